description: Spare servers take a dead node's keys, so that a small database does not fail its readers.
topology: memcached
workload: lookups
set:
  workload.timeout: 1s
duration: 3s
settle: 500ms
faults:
  - {at: 0s, do: capacity, concurrency: 2, query_time: 20ms}
  - {at: 0.5s, do: kill, role: cache}
invariants:
  - {metric: gutter_hit_rate, min: 0.6}
  - {metric: error_rate, max: 0.01}
control:  # the dead node's reads go to Postgres
  set: {cache.on_failure: database}
  breaks: error_rate
