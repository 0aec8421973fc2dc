"""How stale can a cache get when things break, and does the database survive?"""
