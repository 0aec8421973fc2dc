"""Answering a read: from the cache, under a lease, or from whatever stands behind it."""
