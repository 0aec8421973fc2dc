"""The invalidator's parts, from Postgres's log to deletes on each cache node."""
