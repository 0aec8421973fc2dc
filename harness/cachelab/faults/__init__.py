"""The fault catalogue: each fault injects, confirms and heals."""
