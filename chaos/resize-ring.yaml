description: A seventh server takes a seventh of the keys, so most entries stay where they are.
topology: ring
workload: lookups
set:
  workload.keys: 1000
  workload.zipf: 0
duration: 3s
settle: 500ms
faults:
  - {at: 0.5s, do: add-node}
invariants:
  - {metric: db_reads_peak_per_s, max: 250}
  - {metric: error_rate, max: 0.01}
control:  # nearly every key moves
  set: {cache.routing: modulo}
  breaks: db_reads_peak_per_s
