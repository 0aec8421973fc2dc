description: One region, with six Redis servers on a consistent-hash ring, and a gutter.
regions:
  virginia: {databases: 1}
cache: {layout: sharded, primaries: 6, gutter: 1}
service: reference
