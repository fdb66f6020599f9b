"""What a pickle holds: public names, and nothing that an object works out on first use."""

import functools
import sys
from types import FunctionType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Takes no lock. That of Python 3.11 is shared by all instances, and may deadlock."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            found = self.func(instance)
            object.__setattr__(instance, self.attrname, found)
            return found


class PicklesWithoutCaches:
    """Keeps this module's cached properties out of a pickle. A copy works them out again.

    They hold private classes and functions, which a later release may move or remove.
    """

    def __getstate__(self) -> Any:
        state: Any = super().__getstate__()
        has_slots, cls = isinstance(state, tuple), type(self)
        attributes = (state[0] if has_slots else state).items()
        kept = {k: x for k, x in attributes if type(getattr(cls, k, None)) is not cached_property}
        return (kept, state[1]) if has_slots else kept


def name_publicly(package: str) -> None:
    """Name what is in a package's `__all__` after that package, which stays when a file moves."""
    module = sys.modules[package]
    for name in module.__all__:
        if isinstance(item := vars(module).get(name), type | FunctionType):
            item.__module__ = package
