description: Scans get a server of their own, so they do not evict what other readers need.
topology: ring
workload: lookups
set:
  cache.primaries: 2
  cache.memory: 4MiB
  cache.pools: {scans: {servers: 1, multi_gets: true}}
  workload.rate: 400
  workload.keys: 1350
  workload.scanned_keys: 1200
  workload.zipf: 0
  workload.value_bytes: 10000
  workload.mix: {read: 97, multi_get: 3}
  workload.multi_get_keys: 80
duration: 3s
settle: 500ms
invariants:
  - {metric: db_reads_peak_per_s, max: 40}
  - {metric: error_rate, max: 0.01}
control:  # all traffic shares both servers
  set: {cache.pools: {}}
  breaks: db_reads_peak_per_s
