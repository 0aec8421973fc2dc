description: A fill must bring the row that the last change wrote, so an early delete does no harm.
topology: two-caches
workload: contended
set:
  cache.invalidation: primary-log
  cache.fill: versioned
duration: 2s
settle: 500ms
faults:
  - {at: 0.5s, do: replica-lag, region: frankfurt, delay: 300ms}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # leases, which cannot tell that the replica is behind
  set: {cache.fill: lease}
  breaks: stuck_keys
