description: A partition is waited out. Promoting the far side would strand the writes that it lacks.
topology: two-caches
workload: contended
set:
  workload.rate: 400
duration: 3s
settle: 500ms
faults:
  - {at: 0.5s, do: partition, region: frankfurt, for: 1.5s}
invariants:
  - {metric: lost_writes, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # frankfurt is promoted during the partition
  faults: [{at: 1.2s, do: promote, to: frankfurt, for: 0.8s}]
  breaks: lost_writes
