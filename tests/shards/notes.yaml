regions:
  home: {databases: 2}
database: {shards: 2}
cache: {layout: single}
service:
  command: ${python} notes.py
  migrate: ${python} notes.py migrate
  env:
    PORT: ${listen.port}
    DATABASE_URLS: ${db.write.urls}
    PGSSLMODE: disable
  requests:
    read: {path: "/${key}"}
    write: {method: PUT, path: "/${key}", body: "${value}"}
  sql:
    truth: select text from notes where id = ${key}
