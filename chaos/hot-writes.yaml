description: Deletes are gathered, so a key that changes all the time is not refilled after each change.
topology: one-cache
workload: contended
set:
  workload.keys: 2
  workload.rate: 1000
  workload.mix: {read: 60, update: 40}
  invalidator.batch: 100ms
duration: 2s
settle: 500ms
invariants:
  - {metric: db_reads_peak_per_s, max: 60}
  - {metric: staleness_max_ms, max: 350}
  - {metric: error_rate, max: 0.01}
control:  # each delete is sent at once
  set: {invalidator.batch: 0}
  breaks: db_reads_peak_per_s
