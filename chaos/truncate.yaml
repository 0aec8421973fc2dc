description: TRUNCATE names no rows, so it must flush the cache.
topology: one-cache
workload: lookups
set:
  workload.rate: 400
  workload.keys: 100
duration: 2s
settle: 500ms
faults:
  - {at: 0.5s, do: sql, sql: truncate links}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # only row events count
  set: {invalidator.ignores: [truncate]}
  breaks: stuck_keys
