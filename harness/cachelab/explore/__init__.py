"""Searching for the faults that break a design, and shrinking what is found."""
