description: Skewed reads of 500 keys that never change, so that every query is a cache's miss.
rate: 1000
keys: 500
zipf: 0.8
mix: {read: 1}
probes: {rate: 0}
