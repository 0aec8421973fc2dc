"""Plan, start, inspect and tear down a lab."""
