"""The user's random generators on their way to workers, where copies would all draw alike."""

import contextlib
import functools
import pickle
import pkgutil
import random
import sys
from collections.abc import Iterable
from types import FunctionType
from typing import Any

import numpy as np

_KINDS = (np.random.Generator, np.random.RandomState, random.Random)

# The generators behind `from random import gauss` and the like. Each process has its own, which
# is the one that `random.seed` sets.
_BUILT_IN = ("random:random.__self__", "numpy.random:random.__self__")


def built_in_recipe(x: object) -> tuple[Any, ...] | None:
    """Return how to pickle `x` by name, if it is one of the generators that each process has."""
    if type(x) in _KINDS:
        for name in _BUILT_IN:
            if x is pkgutil.resolve_name(name):
                return pkgutil.resolve_name, (name,)
    return None


class SharedGenerators:
    """Decides how generators are pickled in one request. Set `worker` before each one's part.

    A generator is shared if it is a global, a class attribute or a factory's argument, and goes to
    several workers. Each worker but the first then gets a new stream in its place. One inside an
    object is that object's state, and is copied with it.
    """

    def __init__(self) -> None:
        self.worker = 0
        self._variables: dict[int, object] = {}
        self._first_workers: dict[int, int] = {}
        self._note(vars(sys.modules["__main__"]).values())

    def reduce(self, x: Any) -> tuple[Any, ...] | None:
        """Look at an object before it is pickled. Return a recipe, or None for the usual one."""
        if type(x) not in _KINDS:
            self._note(_variables_of(x))
            return None
        is_first = self._first_workers.setdefault(id(x), self.worker) == self.worker
        if is_first or id(x) not in self._variables:
            return None
        return _branch, (pickle.dumps(x), self.worker)

    def _note(self, values: Iterable[object]) -> None:
        self._variables |= {id(x): x for x in list(values) if type(x) in _KINDS}


def _variables_of(x: object) -> Iterable[object]:
    if type(x) is functools.partial:
        return [*x.args, *x.keywords.values()]
    if type(x) is not FunctionType:
        return vars(x).values() if isinstance(x, type) else ()
    values = [*(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()]
    for cell in x.__closure__ or ():
        with contextlib.suppress(ValueError):  # Its variable has no value yet.
            values.append(cell.cell_contents)
    return values


def _branch(pickled: bytes, worker: int) -> object:
    """Return a generator of the same kind, whose stream follows from the state and the worker."""
    parent = pickle.loads(pickled)
    entropy = parent.randbytes(32) if type(parent) is random.Random else parent.bytes(32)
    seed = np.random.SeedSequence(list(entropy), spawn_key=(worker,))
    if type(parent) is random.Random:
        return random.Random(seed.generate_state(8).tobytes())
    if type(parent) is np.random.RandomState:
        return np.random.RandomState(np.random.MT19937(seed))
    return np.random.Generator(type(parent.bit_generator)(seed))
