description: A key that was just deleted is not copied from a warm region, which may still have it.
topology: two-caches
workload: contended
set:
  cache.warm_from: virginia
duration: 2s
settle: 500ms
faults:
  - {at: 1.2s, do: stall-invalidator, region: virginia}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # no hold-off
  set: {cache.hold_off: 0}
  breaks: stuck_keys
