regions:
  home: {databases: 1, apps: 2}
cache: {layout: single}
service:
  command: ${python} shop.py
  migrate: ${python} shop.py migrate
  ready: /environment
  env:
    PORT: ${listen.port}
    NODE: ${node}
    DATABASE_URL: ${db.write.url}
    REDIS_URL: ${cache.url}
  requests:
    read: {path: "/products/${key}", value: {json: name}}
    write: {method: PUT, path: "/products/${key}", json: {name: "${value}"}}
  sql:
    truth: select name from products where id = ${key}
