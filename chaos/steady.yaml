description: With nothing broken, a change reaches every region in about one WAN crossing.
duration: 5s
invariants:
  - {metric: window_p99_ms, max: 500}
  - {metric: db_read_share, max: 0.2}
  - {metric: error_rate, max: 0.01}
