"""The sequence of a run, shared by the commands and the pytest API."""
