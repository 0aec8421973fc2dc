"""The ways in which a region's cache servers can be arranged."""
