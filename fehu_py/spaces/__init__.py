"""`Space[T]` and its kinds, one to a file. Import them from `fehu_py`."""
