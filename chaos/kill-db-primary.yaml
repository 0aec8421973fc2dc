description: After a Postgres failover, no cache may keep what the new primary does not have.
duration: 8s
faults:
  - {at: 2s, do: kill-primary, tier: db, for: 3s}
invariants:
  - {metric: staleness_max_ms, max: 4000}
  - {metric: db_reads_peak_per_s, max: 800}
  - {metric: error_rate, max: 0.05}
