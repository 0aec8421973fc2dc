# yaml-language-server: $schema=workload.schema.json
description: Light traffic that a development server can take.
rate: 100  # requests a second, over all regions
keys: 100
zipf: 1.0  # a few keys get most of the requests; 0 is uniform
value_bytes: 40  # it must fit your column
mix: {read: 95, update: 5}  # also insert, delete, absent_read, multi_get, sql_write
probes:  # each changes a cached key, and times how long the old value is still served
  rate: 10
  max_polls_per_s: 200
