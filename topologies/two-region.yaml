description: A Postgres primary and standby in virginia, a replica in frankfurt, a Redis Cluster in each.
regions:
  virginia: {databases: 2}  # the first region has the primary
  frankfurt: {databases: 1}
wan:
  latency: 40ms  # each way
cache:
  layout: cluster
  primaries: 3
  replicas: 1  # per primary
  gutter: 1
service: reference
