description: A commit is in the log before queries can see it, so its delete must wait.
topology: one-cache
workload: contended
set:
  workload.mix: {read: 90, update: 10}
duration: 2s
settle: 500ms
faults:
  - {at: 0.5s, do: slow-standby, delay: 150ms}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # deletes are sent at once
  set: {cache.invalidation: primary-log}
  breaks: stuck_keys
