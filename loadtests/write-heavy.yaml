description: Two requests in five change data, in every way that data can change.
rate: 600
keys: 2000
zipf: 0.9
value_bytes: 200
mix:
  read: 52
  multi_get: 3
  absent_read: 5
  update: 24
  insert: 5
  delete: 4
  aborted_write: 3
  sql_write: 3
  sql_delete: 1
