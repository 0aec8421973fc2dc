description: A link shortener's day, with 99% reads on a few popular keys.
rate: 1500
keys: 2000
zipf: 1.0
value_bytes: 100
mix: {read: 99, update: 1}
