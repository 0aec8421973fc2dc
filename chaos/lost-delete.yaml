description: Deletes that could not reach the cache must be sent again.
topology: one-cache
workload: contended
duration: 2s
settle: 500ms
faults:
  - {at: 1s, do: partition, link: virginia-invalidator.cache-virginia, mode: refuse}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # each delete is tried once
  set: {invalidator.delivery: at-most-once}
  breaks: stuck_keys
