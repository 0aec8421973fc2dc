"""Answering a read: from a cache, by filling it, or from whatever stands behind it."""
