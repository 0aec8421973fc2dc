"""Builds each process from the parts. Nothing outside this package reads a setting."""
