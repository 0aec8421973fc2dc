"""Where nodes run: containers or local processes."""
