"""The `cached_property` of spaces."""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Takes no lock. That of Python 3.11 is shared by all instances, and may deadlock."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            found = self.func(instance)
            setattr(instance, self.attrname, found)
            return found
