"""Load, probes, the sweep, and what is sampled beside them."""
