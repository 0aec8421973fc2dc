"""What is recorded at the servers while traffic flows."""
