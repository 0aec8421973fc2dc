"""Run folder in, verdict out: no network, no clock."""
