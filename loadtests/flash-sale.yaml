description: Product pages of 20 KB, one of which takes a fifth of the reads, and a rush.
rate: 800
keys: 500
zipf: 0.8
hot_key_share: 0.2
value_bytes: 20000
mix: {read: 99, update: 1}
spikes:
  - {at: 3s, for: 2s, times: 2}
