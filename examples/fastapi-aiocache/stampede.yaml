description: When a hot key expires and its query is slow, few requests may reach Postgres.
topology: topology.yaml
set:
  workload.rate: 100
  workload.keys: 10
  workload.hot_key_share: 0.9
  workload.mix: {read: 1}
  workload.probes.rate: 0  # their misses would count as database load
duration: 5s
faults:
  - {do: capacity, query_time: 800ms, concurrency: 100}
  - {at: 2s, do: expire-key}
invariants:
  - {metric: db_reads_peak_per_s, max: 10}
  - {metric: error_rate, max: 0.01}
control:  # aiocache's lock alone
  set: {service.env.SHARE_LOADS: false}
  breaks: db_reads_peak_per_s
