description: A write is in the database before it is acknowledged, so a cache crash loses none.
topology: one-cache
workload: contended
set:
  workload.keys: 400
  cache.invalidation: app
  cache.writes: through
  cache.write_behind_delay: 800ms
duration: 2s
settle: 1s
faults:
  - {at: 1.2s, do: restart, role: cache, data: empty}
invariants:
  - {metric: wrong_finals, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # writes are acknowledged from the cache
  set: {cache.writes: behind}
  breaks: wrong_finals
