"""Copies of elements, for a wrapper that keeps or repeats what an environment may change."""

import copy
from typing import TypeVar

from fehu_py.spaces.base import Space

T = TypeVar("T")


def copy_of(space: Space[T], x: T) -> T:
    """Copy a member by way of the built-in, since a copy of a Choice's option may be no member."""
    return space._from_builtin(copy.deepcopy(space._to_builtin(x)))
