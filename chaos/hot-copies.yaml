description: A hot key is cached under several names, and each change removes them all.
topology: ring
workload: lookups
set:
  workload.hot_key_share: 0.9
  workload.mix: {read: 500, update: 1}
  cache.copies: 16
duration: 2s
settle: 500ms
invariants:
  - {metric: cache_node_peak_per_s, max: 600}
  - {metric: staleness_max_ms, max: 250}
  - {metric: error_rate, max: 0.01}
control:  # one copy
  set: {cache.copies: 1}
  breaks: cache_node_peak_per_s
