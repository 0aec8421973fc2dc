description: A region that falls too far behind stops answering from its own data.
topology: two-caches
workload: contended
set:
  workload.rate: 400
  cache.staleness_bound: 750ms
duration: 3s
settle: 500ms
faults:
  - {at: 0.5s, do: replica-lag, region: frankfurt, delay: 2s}
invariants:
  - {metric: staleness_max_ms, max: 750}
  - {metric: error_rate, max: 0.01}
control:  # no bound
  set: {cache.staleness_bound: null}
  breaks: staleness_max_ms
