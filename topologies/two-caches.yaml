description: Two regions, each with one Postgres server, one Redis server and a gutter.
regions:
  virginia: {databases: 1}
  frankfurt: {databases: 1}
cache: {layout: single, gutter: 1}
service: reference
