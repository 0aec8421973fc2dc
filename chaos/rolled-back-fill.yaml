description: A write reaches the cache only once it has committed.
topology: one-cache
workload: contended
set:
  workload.mix: {read: 80, update: 10, aborted_write: 10}
  cache.writes: through
duration: 1s
settle: 500ms
invariants:
  - {metric: phantom_reads, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # the cache is filled inside the transaction
  set: {cache.fill_before_commit: true}
  breaks: phantom_reads
