description: A value that was read before a delete must not be stored after it.
topology: one-cache
workload: contended
duration: 2s
settle: 500ms
faults:
  - {at: 0.5s, do: latency, link: virginia-app-1.db-read, direction: in, add: 150ms}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # no leases
  set: {cache.fill: blind}
  breaks: stuck_keys
