"""What a write does to the cache, besides changing the database."""
