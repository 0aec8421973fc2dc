description: When a memcached server returns, no reader goes back to an older value.
topology: memcached
workload: contended
set:
  workload.mix: {read: 92, update: 8}
duration: 3s
settle: 500ms
faults:
  - {at: 0.5s, do: partition, role: cache, for: 1.2s}
invariants:
  - {metric: monotonic_read_violations, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # its keys move to its neighbours while it is away
  set: {cache.on_failure: rehash}
  breaks: monotonic_read_violations
