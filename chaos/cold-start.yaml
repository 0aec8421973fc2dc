description: An empty cache is filled from a warm region's, not from its own database.
topology: two-caches
workload: lookups
set:
  cache.warm_from: virginia
  cache.hold_off: 500ms
  workload.regions: {frankfurt: 1}
  workload.rate: 600
duration: 2s
settle: 500ms
faults:
  - {at: 0.75s, do: flush, region: frankfurt}
invariants:
  - {metric: db_reads_peak_per_s, max: 80, phase: after}
  - {metric: error_rate, max: 0.01}
control:  # no warming
  set: {cache.warm_from: null}
  breaks: db_reads_peak_per_s
