# Skew, value size and shares of gets and deletes are cluster 14's, from the statistics that Twitter
# published at https://github.com/twitter/cache-trace under CC BY 4.0. The rest are updates here.
# The rate and the key count are scaled down to fit one machine.
description: Shaped on Twitter's cache cluster 14, with 65% reads and 22% deletes.
rate: 600
keys: 5000
zipf: 1.30
value_bytes: 414
mix: {read: 65, delete: 22, update: 13}
