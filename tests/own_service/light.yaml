rate: 60
keys: 20
value_bytes: 30
mix: {read: 90, update: 10}
probes: {rate: 5, max_polls_per_s: 100, grace: 200ms}
