description: Copies in the app's own memory keep a hot product from swamping its cache node.
topology: ring
workload: flash-sale
set:
  workload.keys: 100
  workload.spikes: [{at: 1s, for: 1.5s, times: 2}]
  workload.probes.rate: 0
  cache.l1.entries: 1000
duration: 3s
settle: 500ms
invariants:
  - {metric: cache_node_peak_per_s, max: 200}
  - {metric: staleness_max_ms, max: 250}
  - {metric: error_rate, max: 0.01}
control:  # no L1
  set: {cache.l1.entries: 0}
  breaks: cache_node_peak_per_s
