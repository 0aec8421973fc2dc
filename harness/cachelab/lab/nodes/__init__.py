"""How each kind of server is started and asked about."""
