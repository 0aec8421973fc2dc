description: A node that is slow counts as failed, so that its readers do not wait for it.
topology: ring
workload: lookups
set:
  cache.timeout: 80ms
duration: 3s
settle: 500ms
faults:
  - {at: 0.5s, do: latency, role: cache, add: 300ms}
invariants:
  - {metric: read_p99_ms, max: 300}
  - {metric: error_rate, max: 0.01}
control:  # the app waits
  set: {cache.timeout: 5s}
  breaks: read_p99_ms
