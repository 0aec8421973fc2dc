description: A write to the primary must invalidate what was read from the replica.
topology: topology.yaml
set:
  workload.rate: 30
  workload.keys: 1  # any write invalidates the whole table, so more keys would add nothing
  workload.mix: {read: 19, update: 1}
  # Only ohio reads from the replica. A read in virginia would refill the cache from the primary.
  workload.regions: {ohio: 1}
  workload.probes.rate: 0
duration: 4s
settle: 2s  # longer than the service waits to invalidate again
faults:
  - {do: replica-lag, region: ohio, delay: 500ms}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # cachalot as installed
  set: {service.env.INVALIDATE_REPLICA: never}
  breaks: stuck_keys
