description: One cache service loads each miss, so four apps cost Postgres no more than one.
topology: one-cache
workload: lookups
set:
  regions.virginia.apps: 4
  cache.reads: look-through
  cache.fill: blind  # a lease would do the same job
  workload.rate: 400
  workload.keys: 1
  cache.ttl: 100ms
duration: 2s
settle: 500ms
faults:
  - {at: 0s, do: latency, link: "*.db-read", add: 25ms}
invariants:
  - {metric: db_reads_peak_per_s, max: 14}
  - {metric: error_rate, max: 0.01}
control:  # each app loads its own misses
  set: {cache.reads: look-aside}
  breaks: db_reads_peak_per_s
