description: A change that is delivered again does no harm, since deleting twice is deleting once.
topology: one-cache
workload: contended
set:
  workload.keys: 5
  invalidator.delivery: routed  # no watermark filters the duplicates out
duration: 4s
settle: 500ms
faults:
  - {at: 0s, do: bandwidth, link: virginia-invalidator.db-write, per_second: 100KB}
  - {at: 0.5s, do: redeliver, window: 1s}
invariants:
  - {metric: monotonic_read_violations, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # each change sets the value that it wrote
  set: {invalidator.action: update}
  breaks: monotonic_read_violations
