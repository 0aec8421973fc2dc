"""Baselines, and comparisons between sets of runs."""
