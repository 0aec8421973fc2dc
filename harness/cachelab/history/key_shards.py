"""Which Postgres shard has each key. Log positions compare only within one shard."""

from cachelab.history.schema import Table

KEY_SHARDS = Table("key_shards", {"key": "text", "shard": "integer"})
