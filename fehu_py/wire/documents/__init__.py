"""Specs and values as JSON and MessagePack."""
