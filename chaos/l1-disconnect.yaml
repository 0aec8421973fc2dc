description: An app that cannot hear invalidations must drop the copies in its memory.
topology: one-cache
workload: contended
set:
  regions.virginia.apps: 2
  cache.l1.entries: 1000
duration: 2s
settle: 500ms
faults:
  - {at: 1s, do: reset, link: virginia-app-2.invalidator}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # it keeps them
  set: {cache.l1.on_disconnect: keep}
  breaks: stuck_keys
