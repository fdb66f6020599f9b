"""Flat vectors, for networks."""
