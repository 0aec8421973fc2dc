"""Builds each process from the parts. The parts themselves read no setting."""
