description: Slots move with their keys, and the app follows them, so Postgres sees little of it.
topology: single-region
workload: redirects
set:
  workload.rate: 1000
  workload.keys: 300
  workload.zipf: 0.5
  workload.probes.rate: 0
  cache.on_failure: database  # so that no gutter hides a misrouted read
duration: 3s
settle: 500ms
faults:
  - {at: 0.5s, do: reshard, share: 0.3}
invariants:
  - {metric: db_reads_peak_per_s, max: 150}
  - {metric: error_rate, max: 0.01}
control:  # the app keeps its first slot map
  set: {cache.follow_redirects: false}
  breaks: db_reads_peak_per_s
