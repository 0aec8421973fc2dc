description: The changes that a dead primary never delivered cannot be listed, so the cache is flushed.
topology: one-cache
workload: contended
set:
  workload.keys: 600
  workload.mix: {read: 90, update: 10}
duration: 3s
settle: 1s
faults:
  - {at: 0.3s, do: stall-invalidator, for: 2s}
  - {at: 0.3s, do: partition, link: virginia-invalidator.db-write, mode: drop, for: 1.7s}
  - {at: 1.3s, do: kill-primary, tier: db, for: 1s}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.05}
control:  # the invalidator carries on with a new slot
  set: {invalidator.ignores: [lost-slot]}
  breaks: stuck_keys
