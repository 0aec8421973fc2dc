description: A screen's many keys cost one round trip to each node, not one each.
topology: ring
workload: lookups
set:
  workload.rate: 100
  workload.mix: {multi_get: 1}
  workload.multi_get_keys: 60
duration: 2s
settle: 500ms
faults:
  - {at: 0s, do: latency, role: cache, all: true, add: 3ms}
invariants:
  - {metric: read_p99_ms, max: 150}
  - {metric: error_rate, max: 0.01}
control:  # one key at a time
  set: {cache.batch_gets: false}
  breaks: read_p99_ms
