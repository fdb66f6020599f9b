"""The user's random generators on their way to workers, where copies would all draw alike."""

import pkgutil
import random
import sys
from typing import Any

import numpy as np

from fehu_py._core.errors import ArgumentError
from fehu_py._core.extras import is_gymnasiums
from fehu_py.env import Env

_KINDS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)

# Each library's global generator, such as the one behind `from random import gauss`. Each process
# has its own, which is the one that `random.seed` and the like set.
_GLOBAL_GENERATORS = {
    "random": "random:random.__self__",
    "numpy": "numpy.random:random.__self__",
    "torch": "torch:default_generator",
}


def global_generator_recipe(x: object) -> tuple[Any, ...] | None:
    """Return how to pickle `x` by name, if it is one of the generators that each process has."""
    if _is_generator(x):
        for library, name in _GLOBAL_GENERATORS.items():
            if library in sys.modules and x is pkgutil.resolve_name(name):
                return pkgutil.resolve_name, (name,)
    return None


class CopiedGenerators:
    """Notes which generators are pickled for which workers. Set `worker` before each one's part."""

    def __init__(self) -> None:
        self.worker = 0
        # By its `id`: a generator, where it was first found, and the workers that get it.
        self._found: dict[int, tuple[object, str, set[int]]] = {}
        self._own_streams: set[int] = set()

    def note(self, x: object, place: str) -> None:
        """Look at an object that is being pickled as a part of `place`."""
        if _is_generator(x):
            self._found.setdefault(id(x), (x, place, set()))[2].add(self.worker)
        elif isinstance(x, Env) or is_gymnasiums(x, "Env"):
            # The first reset tells copies of these apart. The public names would make a stream.
            stream = vars(x).get("_Env__rng") or vars(x).get("_np_random")
            self._own_streams |= {id(stream), id(getattr(stream, "bit_generator", None))}

    def refuse_shared(self) -> None:
        """Raise if several workers would get a generator that is no environment's own stream."""
        for key, (generator, place, workers) in self._found.items():
            if len(workers) > 1 and key not in self._own_streams:
                raise ArgumentError(
                    f"a {type(generator).__name__} in {place} would be copied to {len(workers)} "
                    "workers, which would all draw the same numbers. Draw from self.rng; or give "
                    "each factory its own, as in [partial(make, own) for own in rng.spawn(n)]; or "
                    "make what holds it inside the factory"
                )


def _is_generator(x: object) -> bool:
    return isinstance(x, (_KINDS, getattr(sys.modules.get("torch"), "Generator", ())))
