description: Articles in FastAPI on two instances, cached in one Redis by aiocache.
regions:
  virginia: {databases: 1, apps: 2}
cache: {layout: single}
service:
  command: >-
    .venv/app/bin/uvicorn articles:app --host ${listen.host} --port ${listen.port} --no-access-log
  migrate: .venv/app/bin/python migrate.py
  ready: /openapi.json
  env:
    DATABASE_URL: ${db.write.url}
    REDIS_HOST: ${cache.host}
    REDIS_PORT: ${cache.port}
    REDIS_PASSWORD: ${cache.password}
    LEASE_S: 0.3
    SHARE_LOADS: true
  cache_key: article:${key}
  seed: api
  requests:
    read:
      path: /articles/${key}
      value: {json: body}
    write:
      method: PUT
      path: /articles/${key}
      json:
        body: ${value}
  sql:
    truth: select body from articles where slug = ${key}
