description: A delete must wait until the region's replica has the row, or the refill is old.
topology: two-caches
workload: contended
duration: 2s
settle: 500ms
faults:
  - {at: 0.5s, do: replica-lag, region: frankfurt, delay: 300ms}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # deletes come straight from the primary's log
  set: {cache.invalidation: primary-log}
  breaks: stuck_keys
