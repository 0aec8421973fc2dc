description: Each screen that opens asks for three dozen small items at once.
rate: 1800
keys: 5000
zipf: 0.9
value_bytes: 60
burst: 36
multi_get_keys: 12
mix: {read: 90, multi_get: 4, absent_read: 3, update: 2, insert: 1}
