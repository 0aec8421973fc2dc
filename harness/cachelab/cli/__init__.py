"""Typer commands: parse, call, print."""

import atexit
import gc

# Walking the libraries' objects, while they load and again at exit, is a quarter of a start's cost.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
