# yaml-language-server: $schema=topology.schema.json
#
# The lab that cachelab starts, and your service in it. As it stands, this runs the stand-in in
# cachelab-starter/. Edit the five parts marked CHANGE, and then delete that folder.
description: My service on a Postgres primary, a read replica and one Redis.

regions:
  virginia: {databases: 1, apps: 1}   # the first region has the Postgres primary
  frankfurt: {databases: 1, apps: 1}  # this one has a replica; delete the line for one region
wan:
  latency: 5ms  # each way; an ocean is about 40ms
cache:
  layout: single  # or replicated, sentinel, cluster, memcached
  shared: true    # one cache for all regions; false gives each its own

service:
  # CHANGE 1: where your code is, from this file's folder. For the repository's root, write ..
  directory: ../cachelab-starter

  # CHANGE 2: how to start it. There is no shell. ${python} is cachelab's own interpreter.
  #   Django  command: gunicorn mysite.wsgi --threads 8 --bind ${listen.host}:${listen.port}
  #           migrate: python manage.py migrate
  #   Node    command: node server.js
  #           migrate: npx prisma migrate deploy
  #   Go      command: go run ./cmd/server
  #           migrate: go run ./cmd/migrate
  command: ${python} app.py serve
  migrate: ${python} app.py migrate  # creates the tables in an empty database
  dockerfile: Dockerfile  # or `image:`. Delete the line to run on this machine, without Docker
  ready: /health          # answers 2xx once the service is up

  # CHANGE 3: the names on the left, to those that your service reads. It gets no others.
  env:
    HOST: ${listen.host}
    PORT: ${listen.port}
    DATABASE_URL: ${db.write.url}  # or ${db.write.host}, ${db.write.port}, ${db.name},
    REPLICA_URL: ${db.read.url}    #    ${db.user} and ${db.password}
    REDIS_URL: ${cache.url}        # or ${cache.host}, ${cache.port} and ${cache.password}
  # inherit: [SECRET_KEY]          # passed on from your shell, and never saved

  # CHANGE 4: how to read and write one text field of something that you cache.
  keys: text  # or integer
  requests:
    read:
      path: /items/${key}
      value: {json: name}  # where the value sits in the reply; 404 means absent
    write:                 # it must also create the key, unless you add `insert:`
      method: PUT
      path: /items/${key}
      json: {name: "${value}"}
      # headers: {authorization: Bearer a-test-token}

  # CHANGE 5: the same field, as Postgres holds it.
  sql:
    truth: select name from items where id = ${key}
