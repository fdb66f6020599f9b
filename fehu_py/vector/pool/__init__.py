"""Single environments stepped as a batch: here, in worker processes or on Ray."""
