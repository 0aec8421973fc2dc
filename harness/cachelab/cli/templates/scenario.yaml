# yaml-language-server: $schema=scenario.schema.json
description: While the replica lags, nothing stale may stay in the cache.
topology: ../topologies/my-service.yaml
workload: ../loadtests/my-service.yaml
duration: 6s

# `cachelab list` names every fault, and `cachelab chaos FAULT --help` gives its options.
faults:
  - {at: 2s, do: replica-lag, delay: 500ms, for: 2s}
  # - {at: 2s, do: flush}
  # - {at: 2s, do: kill, role: cache, for: 2s}

# Always checked too: no value that was never written, and no key left stale at the end.
invariants:
  - {metric: staleness_max_ms, max: 2000}  # how long an old value was served after a write
  - {metric: db_read_share, max: 0.8}      # Postgres queries per read; 1 or more with no cache
  - {metric: error_rate, max: 0.01}
