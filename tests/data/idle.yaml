description: The smallest lab, around a service that does nothing.
regions: {virginia: {databases: 1}}
cache: {layout: single}
service:
  image: cachelab
  command: ${python} -m http.server --bind ${listen.host} ${listen.port}
  requests:
    read: {path: "/${key}"}
    write: {method: PUT, path: "/${key}", body: "${value}"}
  sql: {truth: "select ${key}"}
