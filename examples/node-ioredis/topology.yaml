description: Profiles in Node, with a Redis Cluster and an invalidator in each of two regions.
regions:
  virginia: {databases: 1}
  frankfurt: {databases: 1}
cache: {layout: cluster, primaries: 3, replicas: 0, gutter: 0}
service:
  dockerfile: Dockerfile
  port: 3000
  migrate: node schema.js
  ready: /health
  env:
    DATABASE_URL: ${db.write.url}
    REPLICA_URL: ${db.read.url}
    REDIS_NODES: ${cache.nodes}
    REDIS_PASSWORD: ${cache.password}
    CACHE_FILLS: versioned
  workers:
    invalidator:
      command: node invalidator.js
      env:
        HEALTH_PORT: ${listen.port}
      ready: /
  cache_key: profile:${key}
  seed: sql
  requests:
    read:
      path: /profiles/${key}
      value: {json: profile.bio}
    write:
      method: PUT
      path: /profiles/${key}
      json:
        bio: ${value}
  sql:
    truth: select bio from profiles where name = ${key}
    write: >-
      insert into profiles (name, bio) values (${key}, ${value})
      on conflict (name) do update set bio = excluded.bio
