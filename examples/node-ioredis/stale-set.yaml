description: A slow read must not put an old row back after its invalidation.
topology: topology.yaml
set:
  workload.rate: 150
  workload.keys: 60
  workload.zipf: 0
  workload.mix: {read: 5, update: 1}
  workload.probes.rate: 2
duration: 5s
faults:  # rows are read at once, but reach the app late
  - {do: latency, link: "*-app-*.db-read", direction: in, add: 500ms}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # GET, SET and DEL
  set: {service.env.CACHE_FILLS: plain}
  breaks: stuck_keys
