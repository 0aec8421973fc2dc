description: One region, with three memcached servers on a consistent-hash ring, and a gutter.
regions:
  virginia: {databases: 1}
cache: {layout: memcached, primaries: 3, gutter: 1}
service: reference
