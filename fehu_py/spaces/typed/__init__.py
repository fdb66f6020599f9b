"""Spaces whose elements are the user's own types."""
