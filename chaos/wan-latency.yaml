description: A slow WAN widens frankfurt's window by its latency, and no more.
duration: 8s
faults:
  - {at: 2s, do: latency, region: frankfurt, add: 200ms, for: 4s}
invariants:
  - {metric: window_p50_ms, max: 300, region: frankfurt, phase: during}
  - {metric: window_p50_ms, max: 100, region: frankfurt, phase: after}
  - {metric: window_p99_ms, max: 250, region: virginia}
  - {metric: error_rate, max: 0.01}
