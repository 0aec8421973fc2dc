description: A Django catalogue behind a login, with django-cachalot, one Redis and a read replica.
regions:
  virginia: {databases: 1}
  ohio: {databases: 1}  # the replica
wan: {latency: 5ms}
cache: {layout: single, shared: true}
service:
  command: .venv/app/bin/gunicorn
  migrate: .venv/app/bin/python -m django migrate
  ready: /login
  env:
    BIND: ${listen.host}:${listen.port}
    DJANGO_SETTINGS_MODULE: catalogue.settings
    DATABASE_URL: ${db.write.url}
    REPLICA_URL: ${db.read.url}
    REDIS_URL: ${cache.url}
    INVALIDATE_REPLICA: twice
  tables: [catalogue_product]
  keys: integer
  seed: api
  client: client.py:Editor
  sql:
    truth: select description from catalogue_product where id = ${key}
