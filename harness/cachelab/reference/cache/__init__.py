"""Talking to cache servers: connections, routing and the entry format."""
