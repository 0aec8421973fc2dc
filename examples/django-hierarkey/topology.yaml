description: Shop settings in Django, cached in one Redis by django-hierarkey.
regions:
  virginia: {databases: 2}
cache: {layout: single}
service:
  command: .venv/2.0.2/bin/gunicorn
  migrate: .venv/2.0.2/bin/python -m django migrate
  ready: /health
  env:
    BIND: ${listen.host}:${listen.port}
    DJANGO_SETTINGS_MODULE: shops.settings
    DATABASE_URL: ${db.write.url}
    REDIS_URL: ${cache.url}
  cache_key: ":1:hierarkey_shop_${key}"
  keys: integer
  seed: api
  requests:
    read:
      path: /shops/${key}/banner
      value: {json: banner}
    write:
      method: PUT
      path: /shops/${key}/banner
      json:
        banner: ${value}
  sql:
    truth: select value from shops_shop_settingsstore where object_id = ${key} and key = 'banner'
