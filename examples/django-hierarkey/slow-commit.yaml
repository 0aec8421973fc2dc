description: A setting that is read while its change commits must not stay old.
topology: topology.yaml
set:
  workload.rate: 150
  workload.keys: 5
  workload.zipf: 0
  workload.mix: {read: 97, update: 3}
  workload.probes.rate: 2
duration: 2.8s
faults:
  - {do: slow-standby, delay: 300ms}
invariants:
  - {metric: stuck_keys, max: 0}
  - {metric: error_rate, max: 0.01}
control:  # the release before the fix
  set: {service.command: .venv/2.0.1/bin/gunicorn}
  breaks: stuck_keys
