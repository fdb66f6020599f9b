"""Single environments stepped as a batch: here, in threads, in worker processes or on Ray.

A `Pool` deals requests out to one `Group` of environments for each worker, over a `Transport`.
"""
