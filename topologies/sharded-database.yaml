description: Two Postgres shards, each with a primary and standby in virginia and a replica in frankfurt.
regions:
  virginia: {databases: 2}  # of each shard
  frankfurt: {databases: 1}
database:
  shards: 2
cache:
  replicas: 0
service: reference
