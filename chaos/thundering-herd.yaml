description: Leases let one reader refill a hot key that was just changed, while the rest wait.
topology: memcached
workload: lookups
set:
  workload.rate: 1200
  workload.keys: 1
  workload.mix: {read: 400, update: 1}
  cache.coalesce: false  # every reader stands for a web server of its own
  cache.miss_limit: 100
  cache.lease_wait: 500ms
duration: 3s
settle: 500ms
faults:
  - {at: 0s, do: latency, link: virginia-app-1.db-read, add: 40ms}
invariants:
  - {metric: db_reads_peak_per_s, max: 60}
  - {metric: error_rate, max: 0.01}
control:  # no leases
  set: {cache.fill: blind}
  breaks: db_reads_peak_per_s
