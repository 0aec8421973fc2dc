description: After cache nodes are swapped for empty ones, a limit on misses lets a small database refill them.
topology: memcached
workload: lookups
set:
  workload.rate: 600
  workload.keys: 200
  workload.zipf: 0.3
  workload.timeout: 2s
  cache.miss_limit: 2
  cache.query_timeout: 100ms
  cache.retries: 2
duration: 5s
settle: 500ms
faults:
  - {at: 0.6s, do: capacity, concurrency: 2, query_time: 30ms}
  - {at: 0.8s, do: rolling-restart, role: cache, gap: 0s}
invariants:
  - {metric: recovery_ms, max: 3200}
  - {metric: error_rate, max: 0.01}
control:  # every miss may have a query running, so they all time out
  set: {cache.miss_limit: 100}
  breaks: recovery_ms
