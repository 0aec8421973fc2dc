# The reference service: an ordinary `service:` entry, which `service: reference` stands for.
image: cachelab
command: ${python} -P -m cachelab.reference.app
migrate: ${python} -P -m cachelab.reference.migrate
ready: /health
env:
  HOST: ${listen.host}
  PORT: ${listen.port}
  REGION: ${region}
  DATABASE_WRITE_URL: ${db.write.urls}
  DATABASE_READ_URL: ${db.read.urls}
  PGSSLMODE: disable
  CACHE_LAYOUT: ${cache.layout}
  CACHE_NODES: ${cache.nodes}
  SPARE_NODES: ${cache.spare}
  CACHE_PASSWORD: ${cache.password}
  GUTTER_NODES: ${gutter.nodes}
  INVALIDATORS: ${workers.invalidator}
  OTHER_APPS: ${apps.elsewhere}
  SETTINGS: ${settings}
workers:
  invalidator:
    command: ${python} -P -m cachelab.reference.invalidator
    ready: /
    per_shard: true
    env:
      SHARD: ${shard}
      OTHER_APPS: ""
tables: [links]
cache_key: link:${key}
keys: text
seed: sql
shard_by: crc32
requests:
  read:
    path: /links/${key}
    not_applied: [503]
    tier_header: x-cache
  multi_get:
    path: /links?keys=${keys}
    not_applied: [503]
  write:
    method: PUT
    path: /links/${key}
    body: ${value}
    status: [204]
    not_applied: [503]
  abort:
    method: PUT
    path: /links/${key}?dry_run=1
    body: ${value}
    status: [409]
    not_applied: [503]
  delete:
    method: DELETE
    path: /links/${key}
    not_applied: [503]
sql:
  truth: select url from links where code = ${key}
  write: >-
    insert into links (code, url) values (${key}, ${value})
    on conflict (code) do update set url = excluded.url
  delete: delete from links where code = ${key}
