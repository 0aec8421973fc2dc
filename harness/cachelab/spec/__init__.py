"""Topologies, workloads and scenarios: frozen models and their loading."""
