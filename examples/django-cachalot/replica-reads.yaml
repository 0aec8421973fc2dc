description: A write to the primary must invalidate what was read from the replica.
topology: topology.yaml
set:
  workload.rate: 40
  workload.keys: 10
  # Only the probes write. Any write invalidates the whole table, so only the last one can leave
  # an old row behind, and a probe reads its key straight after writing it.
  workload.mix: {read: 1}
  workload.probes: {rate: 1, max_polls_per_s: 40, grace: 2s}
duration: 3s
settle: 2s  # longer than the service waits to invalidate again
faults:
  - {do: replica-lag, region: ohio, delay: 500ms}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # cachalot as installed
  set: {service.env.INVALIDATE_REPLICA: never}
  breaks: stuck_keys
