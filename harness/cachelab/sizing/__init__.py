"""Arithmetic for a cache tier, and a small lab that tests it."""
