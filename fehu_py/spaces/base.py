"""`Space[T]`: the public calls, and the hooks that each kind fills in."""

from __future__ import annotations

import functools
import secrets
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.random import Generator

from fehu_py._core.arguments import Integer, int_argument
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    FehuError,
    UnsupportedSpaceError,
    describe,
    describe_exception,
    located,
)
from fehu_py._core.numbers import CAST, MEMBER, Array, DType, Rule, Shape
from fehu_py._core.result import Err, Ok, Result
from fehu_py._core.rng import ambient_rng, env_stream, make_rng
from fehu_py.spaces.caching import cached_property
from fehu_py.spec import Spec
from fehu_py.value import Value

T = TypeVar("T")
V = TypeVar("V")

Draw: TypeAlias = Callable[[Generator], T]

# Pairs of a caller's array and what to put there, held back until the whole batch has passed.
Writes: TypeAlias = list[tuple[Array, Any]]

_MOST_CACHED_BATCH_SIZES = 128


class Space(Generic[T]):
    """A set of elements of type `T`, described by a `Spec`.

    Apart from its random stream a space never changes. To define one, subclass `Derived`.

    >>> from fehu_py import Discrete
    >>> space = Discrete(3)
    >>> 2 in space, space.sample() in space
    (True, True)
    >>> print(space.check(7))
    7 is above the upper bound 2
    """

    def __init__(self, spec: Spec, subspaces: Sequence[Space[Any]] = ()) -> None:
        if type(self)._admit is Space._admit:  # An ABC would slow every `isinstance`.
            raise ArgumentTypeError("to define a space of your own, subclass Derived, not Space")
        self._spec = spec
        self._subspaces = tuple(subspaces)
        self._own_stream: Generator | None = None
        # False if a record, a Choice or a user's space is anywhere in the tree.
        self._is_builtin: bool = all([space._is_builtin for space in subspaces])
        # True if some element of `from_spec(spec)` may stand for no member.
        self._is_partial: bool = any([space._is_partial for space in subspaces])

    @property
    def spec(self) -> Spec:
        """The frozen description of this space's structure."""
        return self._spec

    @property
    def shape(self) -> Shape | None:
        """The shape of an element, or None for scalars and composites."""
        return None

    @property
    def dtype(self) -> DType | None:
        """The dtype of an element or of a batch, or None for Text and composites."""
        return None

    @property
    def is_np_flattenable(self) -> bool:
        """False if the space holds a Graph or an unbounded Sequence."""
        return all(space.is_np_flattenable for space in self._subspaces)

    def contains(self, x: object) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        try:
            self._admit(x, MEMBER)
        except Exception:
            return False
        return True

    def __contains__(self, x: object) -> bool:
        return self.contains(x)

    def check(self, x: object, *, cast: bool = False) -> Result[T]:
        """Return `x` in the declared type, or the place and the reason that it is no member.

        `cast=True` also rounds wider floats, takes whole-number floats as integers, and takes
        anything with `__array__`.
        """
        try:
            return Ok(self._admit(x, CAST if cast else MEMBER))
        except FehuError as error:
            return Err.of(error)
        except Exception as error:  # Reading a foreign object runs its code.
            return Err((), f"reading {describe(x)} raised {describe_exception(error)}")

    def sample(
        self, mask: object = None, *, probability: object = None, rng: Generator | None = None
    ) -> T:
        """Draw a member, among those that `mask` allows or as `probability` weighs them.

        Raises `ArgumentError` if the mask does not fit the space, or allows nothing.
        """
        if rng is None:
            # This is `np_random`, less the call that would add a fifth to a Discrete's time.
            rng = env_stream.get() or self._own_stream or ambient_rng()
        elif type(rng) is not Generator:
            rng_argument(rng)
        if mask is None and probability is None:
            return self._sample(rng)
        return self._masked(*mask_argument(mask, probability))(rng)

    def seed(self, n: Integer | None = None) -> list[int]:
        """Give this space a stream of its own, from `n` or else from entropy. Return `[n]`."""
        n = secrets.randbits(128) if n is None else n
        self._own_stream = make_rng(n)
        return [int(n)]

    @property
    def np_random(self) -> Generator:
        """The generator that `sample` would use now, with no `rng` argument."""
        return env_stream.get() or self._own_stream or ambient_rng()

    def pack(self, x: T) -> Value:
        """Convert a member to a `Value`. Raises `ElementError` on anything else."""
        return self._pack(self.check(x).unwrap())

    def unpack(self, v: Value) -> Result[T]:
        """Convert a `Value` of this space's variant to a member. Floats round to the dtype."""
        try:
            return Ok(self._unpack(v))
        except FehuError as error:  # A batch that claims too many rows is an `ArgumentError`.
            return Err.of(error)

    def boundary_values(self, *, thorough: bool = False) -> list[Value]:
        """List distinct members at the edges of the space, always the same ones.

        `thorough=True` adds mixed corners, zero, each bound's neighbour and the longest text.
        """
        edges = self._edge_values(False)
        return list(dict.fromkeys(edges + self._edge_values(True) if thorough else edges))

    def near_misses(self) -> list[Value]:
        """List values that are wrong in exactly one place. Each fails `unpack`."""
        return self._near_miss_values()

    def clip(self, x: object) -> T:
        """Return the nearest member of a numeric space, or of a product of them.

        Raises `ElementError` on NaN or a wrong shape, and `UnsupportedSpaceError` on other kinds.
        """
        return self._nearest(x)

    def cardinality(self) -> int | None:
        """Count the members exactly. A space with floats or with no bound gives None."""
        return self._member_count

    def elements(self) -> Iterator[T]:
        """Iterate lazily over a finite space, in the order of `index_of`."""
        return map(self._member_at, range(self._finite_count()))

    def index_of(self, x: T) -> int:
        """Number a member of a finite space, from 0. The last part varies fastest."""
        self._finite_count()
        return self._member_index(self._admit(x, MEMBER))

    def element_at(self, i: Integer) -> T:
        """Return the member whose `index_of` is `i`."""
        count, index = self._finite_count(), int_argument("i", i, 0)
        if index >= count:
            raise ArgumentError(f"i is {describe(index)}, but the last is {describe(count - 1)}")
        return self._member_at(index)

    def _finite_count(self) -> int:
        if (count := self._member_count) is None:
            raise UnsupportedSpaceError(f"{self!r} holds floats or has no bound: it is not finite")
        return count

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Space):
            return NotImplemented
        return self._spec == other._spec and self._type_key() == other._type_key()

    def __hash__(self) -> int:
        return hash(self._spec)

    def __repr__(self) -> str:
        return f"{self._spec.kind}({self._spec._spelled_arguments()})"

    def __getstate__(self) -> dict[str, Any]:
        found: Any = super().__getstate__()
        attributes, slots = found if isinstance(found, tuple) else (found, {})
        # What a cached property holds can be rebuilt, and is often a closure.
        state = {
            name: item
            for name, item in (attributes | slots).items()
            if not isinstance(getattr(type(self), name, None), functools.cached_property)
        }
        state["_own_stream"] = self._own_stream and self._own_stream.bit_generator.state
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, item in state.items():
            setattr(self, name, item)
        if state["_own_stream"] is not None:
            self._own_stream = make_rng(0)
            self._own_stream.bit_generator.state = state["_own_stream"]

    # What a kind is. Each hook raises `ElementError`, with a path, on data that does not fit.

    @abstractmethod
    def _admit(self, x: Any, rule: Rule) -> T:
        """Define membership: return `x` in the declared type.

        A kind may override `contains` as a fast path. It must agree with this.
        """

    @abstractmethod
    def _sample(self, rng: Generator) -> T:
        """Draw a member from `rng`, and from nothing else."""

    def _sample_many(self, rng: Generator, n: int) -> Sequence[T]:
        return [self._sample(rng) for _ in range(n)]

    @abstractmethod
    def _masked(self, mask: Any, weighted: bool) -> Draw[T]:
        """Check a whole mask (or weights) before any draw, and return its sampler."""

    def _draw_for(self, mask: object, weighted: bool) -> Draw[T]:
        """Return the sampler for one part of a composite's mask, where None allows all."""
        return self._sample if mask is None else self._masked(mask, weighted)

    @abstractmethod
    def _pack(self, x: T) -> Value:
        """Convert an element that `_admit` returned."""

    @abstractmethod
    def _unpack(self, v: Value) -> T:
        """Convert and check a value."""

    @abstractmethod
    def _edge_values(self, thorough: bool) -> list[Value]:
        """List edge members, perhaps with repeats."""

    def _some_edge_values(self, thorough: bool = False) -> list[Value]:
        """List at least one member, for a composite to build its own edges from."""
        return self._edge_values(thorough) or [self._pack(self._sample(make_rng(0)))]

    @abstractmethod
    def _near_miss_values(self) -> list[Value]:
        """List distinct values with one fault each."""

    def _nearest(self, x: Any) -> T:
        raise UnsupportedSpaceError(
            f"clip needs numeric spaces or products of them, and got {self._spec.kind}"
        )

    def _is_finite(self) -> bool:
        """Say whether there is a count, which for a sibling of a float Box is wasted work."""
        return all(space._is_finite() for space in self._subspaces)

    @cached_property
    def _member_count(self) -> int | None:
        return self._count_members()

    @abstractmethod
    def _count_members(self) -> int | None:
        """Count the members. The next two hooks are called only if this is a number."""

    def _member_index(self, x: T) -> int:
        raise NotImplementedError

    def _member_at(self, i: int) -> T:
        raise NotImplementedError

    # The way to and from `from_spec(spec)`, which operations take at their edge.

    def _type_key(self) -> Hashable:
        """Stand for the element type, which is all that a spec leaves out."""
        keys = () if self._is_builtin else tuple(s._type_key() for s in self._subspaces)
        return keys if any(keys) else None

    @property
    def _builtin(self) -> Space[Any]:
        """A space that equals `from_spec(spec)`."""
        return self if self._is_builtin else self._builtin_twin

    @cached_property
    def _builtin_twin(self) -> Space[Any]:
        return self._over([space._builtin for space in self._subspaces])

    def _over(self, subspaces: list[Space[Any]]) -> Space[Any]:
        """Make the built-in of this kind, with other subspaces."""
        raise NotImplementedError

    def _to_builtin(self, x: Any) -> Any:
        """Convert an element to one of `_builtin`. The leaves are not checked."""
        return x

    def _from_builtin(self, x: Any) -> T:
        """Invert `_to_builtin`, on an element that is in its declared type."""
        element: T = x
        return element

    @cached_property
    def _plans(self) -> dict[Hashable, Any]:
        """What an operation, such as flatten, has worked out once for this space."""
        return {}

    # The batched form. Any space stacks and unstacks; the rest is asked only of built-ins.

    @cached_property
    def _batch_spaces(self) -> dict[int, Space[Any]]:
        return {}

    def _batched(self, n: int) -> Space[Any]:
        """Return the space of batches of `n`. It is shared, so it must not be seeded."""
        batched = self._batch_spaces.get(n)
        if batched is None:
            batched = self._make_batched(n)
            # A large batch of Text is a large Tuple, too costly to keep for each size.
            if len(self._batch_spaces) >= (_MOST_CACHED_BATCH_SIZES if n <= 4096 else 1):
                self._batch_spaces.clear()
            self._batch_spaces[n] = batched
        return batched

    def _make_batched(self, n: int) -> Space[Any]:
        raise NotImplementedError

    def _batch_length(self, batch: Any) -> int:
        """Read the length of a batch from one leaf, and check no more than that takes."""
        raise NotImplementedError

    @cached_property
    def _length_evidence(self) -> int:
        """Rank `_batch_length`: 0 has no leaves, 1 only empty arrays, 2 data in every row."""
        return 2

    def _stack_rows(self, rows: Sequence[Any], out: Any, writes: Writes) -> Any:
        """Make a batch of `rows`, read by the FIT rule. Into `out`, it only plans `writes`.

        This and the next convert row by row, for a space that is no built-in.
        """
        converted = located(range(len(rows)), map(self._to_builtin, rows))
        return self._builtin_twin._stack_rows(converted, out, writes)

    def _unstack_rows(self, batch: Any, n: int) -> Iterator[Any]:
        """Check a batch of `n` by the FIT rule at once, and iterate over its rows."""
        rows = self._builtin_twin._unstack_rows(batch, n)
        return iter(located(range(n), map(self._from_builtin, rows)))


def space_argument(name: str, x: Space[T]) -> Space[T]:
    """Return `x`, which must be a space."""
    if not isinstance(x, Space):
        hint = "; convert it with from_gymnasium" if "gymnasium" in type(x).__module__ else ""
        raise ArgumentTypeError(f"{name} must be a fehu_py Space, got {describe(x)}{hint}")
    return x


def rng_argument(rng: object) -> Generator:
    """Return `rng`, which must be a NumPy generator."""
    if not isinstance(rng, np.random.Generator):
        raise ArgumentTypeError(f"rng must be a numpy.random.Generator, got {describe(rng)}")
    return rng


def mask_argument(mask: object, probability: object) -> tuple[object, bool]:
    """Return whichever of the two was given, and whether it holds weights."""
    if mask is not None and probability is not None:
        raise ArgumentError("give either mask or probability, not both")
    return (mask, False) if probability is None else (probability, True)


def expect_variant(v: object, variant: type[V]) -> V:
    """Return `v`, which must be this variant of `Value`."""
    if type(v) is not variant:
        got = type(v).__name__ if issubclass(type(v), Value) else describe(v)
        raise ElementError(f"expected the Value variant {variant.__name__}, got {got}")
    return v


def out_of_bounds(x: object, low: object, high: object, *, is_below: bool) -> str:
    """Say which bound a number has passed."""
    if is_below:
        return f"{describe(x)} is below the lower bound {describe(low)}"
    return f"{describe(x)} is above the upper bound {describe(high)}"
