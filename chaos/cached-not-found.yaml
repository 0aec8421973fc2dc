description: A cached "not found" must not outlive the insert of its key.
topology: one-cache
workload: contended
set:
  workload.mix: {read: 20, absent_read: 70, insert: 10}
duration: 1s
settle: 500ms
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # an insert is thought to have nothing to invalidate
  set: {invalidator.ignores: [insert]}
  breaks: stuck_keys
