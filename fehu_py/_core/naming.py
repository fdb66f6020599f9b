"""The names by which pickles and tracebacks know our classes and functions."""

import sys
from types import FunctionType


def name_publicly(package: str) -> None:
    """Name what is in a package's `__all__` after that package, which stays when a file moves."""
    module = sys.modules[package]
    for name in module.__all__:
        if isinstance(item := vars(module).get(name), type | FunctionType):
            item.__module__ = package
