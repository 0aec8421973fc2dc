"""The link shortener and invalidator that the shipped topologies test."""
