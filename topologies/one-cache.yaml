description: One region, with a Postgres primary and standby, one Redis server and a gutter.
regions:
  virginia: {databases: 2}
cache: {layout: single, gutter: 1}
service: reference
