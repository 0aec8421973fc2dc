description: A 3 s partition makes frankfurt stale for about that long, and virginia not at all.
duration: 7s
faults:
  - {at: 2s, do: partition, region: frankfurt, for: 3s}
invariants:
  - {metric: window_max_ms, max: 3750, region: frankfurt}
  - {metric: window_p99_ms, max: 250, region: virginia}
  - {metric: error_rate, max: 0.01}
