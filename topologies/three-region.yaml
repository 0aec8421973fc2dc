description: two-region, with a third region that has a replica and a cache of its own.
regions:
  virginia: {databases: 2}
  frankfurt: {databases: 1}
  singapore: {databases: 1}
wan:
  latency: 40ms
service: reference
