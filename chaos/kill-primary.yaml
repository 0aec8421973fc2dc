description: Losing a cache primary must not overload Postgres.
workload: redirects
set: {workload.zipf: 1.3, workload.rate: 2400}
duration: 7s
faults:
  - {at: 2s, do: kill-primary, for: 3.5s}
invariants:
  - {metric: db_reads_peak_per_s, max: 300}
  - {metric: error_rate, max: 0.01}
control:  # misses go straight to Postgres
  set: {cache.on_failure: database}
  breaks: db_reads_peak_per_s
