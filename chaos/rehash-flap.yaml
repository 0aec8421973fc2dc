description: A node that comes and goes must not bring back entries that changed while it was away.
topology: ring
workload: contended
set:
  workload.keys: 120
duration: 3s
settle: 500ms
faults:
  - {at: 0.5s, do: flap, role: cache, down: 1s, up: 500ms}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # its keys, and their deletes, move to its neighbours
  set: {cache.on_failure: rehash}
  breaks: stuck_keys
