description: One region, with a Postgres primary and standby and a Redis Cluster.
regions:
  virginia: {databases: 2}
service: reference
