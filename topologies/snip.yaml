description: A link shortener's tier for 300,000 reads/s, a Redis Cluster of 12 primaries and 12 replicas.
regions:
  virginia: {databases: 2}
cache:
  layout: cluster
  primaries: 12  # 6 at 50,000 reads/s each, doubled
  replicas: 1  # per primary
  gutter: 1
service: reference
