keys: text
seed: sql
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
