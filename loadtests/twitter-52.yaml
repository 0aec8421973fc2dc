# Skew, value size and share of gets are cluster 52's, from the statistics that Twitter published
# at https://github.com/twitter/cache-trace under CC BY 4.0. Its other commands are updates here.
# The rate and the key count are scaled down to fit one machine.
description: Shaped on Twitter's cache cluster 52, with 91% reads of small, skewed values.
rate: 1500
keys: 5000
zipf: 1.21
value_bytes: 273
mix: {read: 91, update: 9}
