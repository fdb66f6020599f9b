"""Writes one flat Python function for a space and a job, such as `contains` or a guard.

`walk` holds the one walk over an element, and `jobs` the jobs that stay among Python objects.
`wire` adds those that read and write bytes and plain data. To read a function that was
written, pass it to `inspect.getsource`.
"""
