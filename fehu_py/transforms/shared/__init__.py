"""Batches in shared memory."""
