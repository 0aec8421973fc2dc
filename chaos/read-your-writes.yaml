description: A region reads a key from the primary after writing it, so writers see their own changes.
topology: two-caches
workload: contended
set:
  workload.regions: {frankfurt: 1}
  workload.rate: 400
  workload.mix: {read: 90, update: 10}
  cache.remote_markers: true
duration: 2s
settle: 500ms
faults:
  - {at: 0s, do: replica-lag, region: frankfurt, delay: 300ms}
invariants:
  - {metric: read_your_writes_violations, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # no markers
  set: {cache.remote_markers: false}
  breaks: read_your_writes_violations
