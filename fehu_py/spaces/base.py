"""`Space[T]`: the public calls, and the hooks that each kind fills in."""

from __future__ import annotations

import copy
import functools
import secrets
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar, get_origin

import numpy as np
from numpy.random import Generator

from fehu_py._core.arguments import Integer, int_argument
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    Err,
    FehuError,
    Ok,
    Result,
    UnsupportedSpaceError,
    describe,
    printable,
    unreadable,
)
from fehu_py._core.numbers import CAST, MEMBER, DType, Policy, Shape
from fehu_py._core.pickling import cached_property
from fehu_py._core.rng import (
    default_stream,
    env_stream,
    make_rng,
    scope_stream,
    space_rng,
    stream_in_force,
)
from fehu_py.spaces.typed.record_class import same_data
from fehu_py.spec import Spec
from fehu_py.spec.composites import is_finite, unbounded_part, with_children
from fehu_py.spec.tree import tree_html
from fehu_py.value import Value

T = TypeVar("T")
V = TypeVar("V")
F = TypeVar("F", bound=Callable[..., Any])
SomeSpace = TypeVar("SomeSpace", bound="Space[Any]")
S = TypeVar("S", bound=Spec)
Draw: TypeAlias = Callable[[Generator], T]


class Space(Generic[T]):
    """A set of elements of type `T`, described by a `Spec`.

    Apart from its random stream a space never changes. To define one, subclass `Derived`: only
    the library's own kinds pass a `spec` and their `subspaces` to this constructor.

    >>> from fehu_py import Discrete
    >>> space = Discrete(3)
    >>> 2 in space, space.sample() in space
    (True, True)
    >>> print(space.check(7))
    7 is above the upper bound 2
    """

    # What a kind derives from its spec lives in slots, and what it works out later in cached
    # properties. So any other attribute is the user's own.
    __slots__ = (
        *("__dict__", "__weakref__", "_own_stream", "_spec", "_subspaces"),
        *("_compiled_contains", "_contains_calls", "_leaves", "_plans"),
    )

    # The slots that hold constructor arguments which the spec leaves out, with their defaults.
    _arguments: ClassVar[dict[str, Any]] = {}
    # True for our own classes, which say `is_kind=True`, and False for a user's subclass of them.
    _is_kind: ClassVar[bool] = True
    # The class that `from_spec` gives for this one's specs.
    _builtin_class: ClassVar[type[Space[Any]]]

    def __init_subclass__(cls, *, is_kind: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._is_kind = is_kind
        if is_kind and "_builtin_class" not in vars(cls):
            cls._builtin_class = cls
        for name in ("contains", "__contains__", "check"):
            owner = next(base for base in cls.__mro__ if name in vars(base))
            if not vars(owner).get("_is_kind"):
                raise ArgumentTypeError(
                    f"{printable(cls.__name__)} overrides {name}, which the guards and sample "
                    "would ignore: to narrow a space, subclass Derived with partial=True, and "
                    "raise ValueError in _to_base"
                )

    def __init__(self, spec: Spec, subspaces: Sequence[Space[Any]] = ()) -> None:
        if type(self)._validate is Space._validate:  # An ABC would slow every `isinstance`.
            raise ArgumentTypeError("to define a space of your own, subclass Derived, not Space")
        self._spec = spec
        self._subspaces = tuple(subspaces)
        self._own_stream: Generator | None = None
        self._derive_attributes()

    @classmethod
    def _of(cls, spec: Spec, subspaces: Sequence[Space[Any]] = ()) -> Self:
        """Make the space of a spec that has already been checked."""
        space = cls.__new__(cls)
        for name, default in cls._arguments.items():
            setattr(space, name, default)
        Space.__init__(space, spec, subspaces)
        return space

    def _derive_attributes(self) -> None:
        """Fill the remaining slots from the spec, also after unpickling.

        It must not look into the subspaces or a user's class. If a method of that class refers to
        this space, unpickling calls this before the class and the subspaces are complete.
        """
        # What each operation, such as flatten, has worked out once for this space.
        self._plans: dict[Hashable, Any] = {}
        self._compiled_contains: Callable[[object], bool] | None = None
        self._contains_calls = 0
        self._leaves: Any = None

    @cached_property
    def _is_builtin(self) -> bool:
        """False if a record, a Choice, a Union, a list or a user's space is in the tree."""
        return self._type_marker() is None and all(space._is_builtin for space in self._subspaces)

    @cached_property
    def _is_partial(self) -> bool:
        """True if some element of `from_spec(spec)` may stand for no member."""
        return any(space._is_partial for space in self._subspaces)

    @cached_property
    def _is_subclassed(self) -> bool:
        """True if a subclass of a kind is anywhere in the tree. Its attributes count in `==`."""
        return not self._is_kind or any(space._is_subclassed for space in self._subspaces)

    @cached_property
    def _has_settings(self) -> bool:
        """True if a space anywhere in the tree has `_settings`."""
        return self._settings() is not None or any(space._has_settings for space in self._subspaces)

    @cached_property
    def _is_only_its_spec(self) -> bool:
        return self._is_builtin and not self._is_subclassed and not self._has_settings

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
        """False if the space holds a Graph, a Map, Json, or a Sequence or a Text of any length."""
        return unbounded_part(self._spec) is None

    def contains(self, x: object) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        try:
            self._validate(x, MEMBER)
        except Exception:
            return False
        return True

    def __contains__(self, x: object) -> bool:
        return self.contains(x)

    def check(self, x: object, *, cast: bool = False) -> Result[T]:
        """Return `x` in the declared type, or the place and the reason that it is no member.

        Args:
            x: Any object.
            cast: Also rounds wider floats, takes whole-number floats as integers, and takes
                anything with `__array__`.
        """
        try:
            return Ok(self._validate(x, CAST if cast else MEMBER))
        except Exception as error:
            return Err.of(unreadable(x, error))

    def sample(
        self, mask: object = None, *, probability: object = None, rng: Generator | None = None
    ) -> T:
        """Draw a member, among those that `mask` allows or as `probability` weighs them.

        Raises `ArgumentError` if the mask does not fit the space, or allows nothing.

        Args:
            mask: Zeros and ones for what may be drawn, nested as the space is. None frees a part.
                Lists, bools and any numeric dtype will do.
            probability: Weights in the same form, instead of a mask. They need not add up to 1.
            rng: The generator to draw from. By default it is `np_random`.
        """
        if rng is None:
            # The same as `np_random`, written out: that call would make a Discrete a third slower.
            rng = env_stream.get() or self._own_stream or scope_stream.get() or default_stream()
        elif type(rng) is not Generator:
            rng_argument(rng)
        if mask is None and probability is None:
            return self._sample(rng)
        return self._masked(*mask_argument(mask, probability))(rng)

    def seed(self, n: Integer | list[int] | Generator | None = None) -> list[int]:
        """Give this space a stream of its own, and return a list of the seed that repeats it.

        Args:
            n: A seed, what an earlier call returned, or a generator to draw the seed from. With
                None, the seed comes from entropy.
        """
        if isinstance(n, list) and len(n) == 1:
            n = n[0]
        elif isinstance(n, Generator):
            n = int(n.integers(2**63))
        elif isinstance(n, Mapping | list | tuple):
            raise ArgumentTypeError(
                f"seed must be one integer, got {describe(n)}: a space draws all its parts from "
                "one stream"
            )
        number = secrets.randbits(128) if n is None else int_argument("seed", n, 0)
        self._own_stream = space_rng(number)
        return [number]

    @property
    def np_random(self) -> Generator:
        """The generator that `sample` would use now, with no `rng` argument."""
        return stream_in_force(self._own_stream)

    def pack(self, x: T) -> Value:
        """Convert the member `x` to a `Value`. Raises `ElementError` on anything else."""
        return self._pack(self.check(x).unwrap())

    def unpack(self, v: Value) -> Result[T]:
        """Convert `v`, a `Value` of this space's variant, to a member. Floats are rounded."""
        try:
            return Ok(self._unpack(v))
        except FehuError as error:  # A batch that claims too many rows is an `ArgumentError`.
            return Err.of(error)

    def boundary_values(self, *, thorough: bool = False) -> list[Value]:
        """List distinct members at the edges of the space, always the same ones.

        Args:
            thorough: Adds mixed corners, zero, each bound's neighbour, the largest finite number
                under an infinite bound, and the longest text.
        """
        edges = self._edge_values(False)
        return list(dict.fromkeys(edges + self._edge_values(True) if thorough else edges))

    def near_misses(self) -> list[Value]:
        """List values that are wrong in exactly one place. Each fails `unpack`.

        The faults are a step past a bound, NaN, an item too many, a missing key or a wrong variant.
        """
        return self._near_miss_values()

    def clip(self, x: object) -> T:
        """Return the member nearest to `x`, which may hold numbers of any type.

        It takes numeric spaces, and Tuples, Dicts, records, Optionals and Unions of them. In an
        integer space it rounds fractions. Raises `ElementError` on NaN or a wrong shape, and
        `UnsupportedSpaceError` on other kinds.
        """
        return self._nearest(x)

    def cardinality(self) -> int | None:
        """Count the members exactly. A space with floats, a Map or no bound gives None."""
        return self._member_count

    def elements(self) -> Iterator[T]:
        """Iterate lazily over a finite space, in the order of `index_of`."""
        return map(self._member_at, range(self._finite_count()))

    def index_of(self, x: T) -> int:
        """Number the member `x` of a finite space, from 0.

        The last part varies fastest, shorter texts and Sequences come first, and a record's fields
        are in sorted order.
        """
        self._finite_count()
        return self._member_index(self._validate(x, MEMBER))

    def element_at(self, i: Integer) -> T:
        """Return the member whose `index_of` is `i`."""
        count, index = self._finite_count(), int_argument("i", i, 0)
        if index >= count:
            raise ArgumentError(f"i is {describe(index)}, but the last is {describe(count - 1)}")
        return self._member_at(index)

    def _finite_count(self) -> int:
        if (count := self._member_count) is None:
            raise UnsupportedSpaceError(
                f"{self!r} holds floats or a Map, or has no bound: it is not finite"
            )
        return count

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Space):
            return NotImplemented
        if self._spec.digest != other._spec.digest:
            return False
        ours, theirs = self._type_key(), other._type_key()
        return ours is theirs or same_data(ours, theirs)

    def __hash__(self) -> int:
        return hash(self._spec)

    def __repr__(self) -> str:
        return f"{self._spec.kind}({self._spec.spelled_arguments(*self._subspaces)})"

    def _repr_html_(self) -> str:
        return tree_html(self._spec)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "_spec": self._spec,
            "_subspaces": self._subspaces,
            "_own_stream": self._own_stream and self._own_stream.bit_generator.state,
            **{name: getattr(self, name) for name in self._arguments},
            **self._own_attributes(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, item in (self._arguments | state).items():
            if not self._is_cached(name):  # That is always worked out again.
                object.__setattr__(self, name, item)
        if (stream := state["_own_stream"]) is not None:
            self._own_stream = Generator(getattr(np.random, stream["bit_generator"])(0))
            self._own_stream.bit_generator.state = stream
        self._derive_attributes()

    @classmethod
    def _is_cached(cls, name: str) -> bool:
        return isinstance(getattr(cls, name, None), functools.cached_property)

    def _own_attributes(self) -> dict[str, Any]:
        """Return the attributes that a subclass or a user has set."""
        cls = type(self)
        own = {name: item for name, item in vars(self).items() if not self._is_cached(name)}
        own.pop("__orig_class__", None)  # `Box[np.float32](...)` sets it.
        if not cls._is_kind:
            found: Any = object.__getstate__(self)
            for name, item in found[1].items():
                if not getattr(getattr(cls, name).__objclass__, "_is_kind", False):
                    own[name] = item
        return own

    def _unseeded_copy(self) -> Self:
        # `copy.copy` is slow, but only it honours a user's attributes and ways of copying them.
        is_bare = self._is_kind and not self._own_attributes()
        twin = object.__new__(type(self)) if is_bare else copy.copy(self)
        for name in self._arguments:
            setattr(twin, name, getattr(self, name))
        Space.__init__(twin, self._spec, [space._unseeded_copy() for space in self._subspaces])
        if not self._is_subclassed:  # A user's class may read attributes that the copy can change.
            twin._plans = self._plans
        return twin

    # What a kind is. Each hook raises `ElementError`, with a path, on data that does not fit.

    @abstractmethod
    def _validate(self, x: Any, policy: Policy) -> T:
        """Define membership: return `x` in the declared type.

        A leaf's own `contains` and the compiled jobs must agree with this.
        """

    @abstractmethod
    def _sample(self, rng: Generator) -> T:
        """Draw a member from `rng`, and from nothing else."""

    def _sample_many(self, rng: Generator, n: int) -> Sequence[T]:
        return [self._sample(rng) for _ in range(n)]

    def _masked(self, mask: Any, weighted: bool) -> Draw[T]:
        """Check a whole mask (or weights) before any draw, and return its sampler."""
        raise ArgumentError(f"{self!r} takes no {mask_name(weighted)}: pass None for it")

    def _draw_for(self, mask: object, weighted: bool) -> Draw[T]:
        """Return the sampler for one part of a composite's mask, where None allows all."""
        return self._sample if mask is None else self._masked(mask, weighted)

    @abstractmethod
    def _pack(self, x: T) -> Value:
        """Convert an element that `_validate` returned."""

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

    @cached_property
    def _member_count(self) -> int | None:
        return self._count_members() if is_finite(self._spec) else None

    # Only a finite space is asked for the next three.

    def _count_members(self) -> int:
        raise NotImplementedError

    def _member_index(self, x: T) -> int:
        raise NotImplementedError

    def _member_at(self, i: int) -> T:
        raise NotImplementedError

    @property
    def _underlying(self) -> Space[Any]:
        """The space beneath every `Derived` one."""
        return self

    @cached_property
    def _builtin_space(self) -> Space[Any]:
        return self._builtin_with([builtin_of(space) for space in self._subspaces])

    def _builtin_with(self, subspaces: list[Space[Any]]) -> Space[Any]:
        """Make the built-in composite of this kind, with other subspaces."""
        spec = with_children(self._spec, [space._spec for space in subspaces])
        return self._builtin_class._of(spec, subspaces)

    def _with_subspaces(self, subspaces: list[Space[Any]]) -> Space[Any]:
        """As `_builtin_with`, but a record keeps its class."""
        return self._builtin_with(subspaces)

    @abstractmethod
    def _element_classes(self) -> set[type]:
        """Return the classes of the members, by which a Union tells its branches apart."""

    def _type_marker(self) -> type | None:
        """Return the class that sets this space's elements apart from built-in ones, if any."""
        return None

    def _settings(self) -> object:
        """Return the arguments that change how this space behaves but not its spec, if any."""
        return None

    def _type_key(self) -> object:
        """Return all that `==` compares beyond the spec: types, settings and own attributes."""
        if self._is_only_its_spec:
            return None
        key = [self._type_marker(), self._settings(), *(x._type_key() for x in self._subspaces)]
        if not self._is_kind and (own := self._own_attributes()):
            return type(self), own, key
        return None if all(part is None for part in key) else key


class Kind(Space[T], Generic[T, S], is_kind=True):
    """One of the library's own kinds of space, whose spec is of the class `S`."""

    __slots__ = ()
    _spec: S

    @property
    def spec(self) -> S:
        """The frozen description of this space's structure."""
        return self._spec


def planned(make: F) -> F:
    """Decorate a function of a space, so that it runs once for each space and other arguments.

    The result is kept in `space._plans`. With no other argument its key is the function, so a hot
    path can save the call. Pickles leave it out. An `unseeded_copy` shares it, so it must not draw
    from the space's own stream, or hand the space to a user.
    """

    def find(space: Space[Any]) -> Any:
        if (found := space._plans.get(find)) is None:
            found = space._plans[find] = make(space)
        return found

    def find_by_arguments(space: Space[Any], *arguments: Hashable) -> Any:
        if (found := space._plans.get(key := (find_by_arguments, *arguments))) is None:
            found = space._plans[key] = make(space, *arguments)
        return found

    chosen = find if make.__code__.co_argcount == 1 else find_by_arguments
    return functools.update_wrapper(chosen, make)  # type: ignore[return-value]


def validate(space: Space[T], x: object, policy: Policy) -> T:
    """Return `x` in the declared type, or raise `ElementError`, with nothing compiled."""
    return space._validate(x, policy)


def plain_validator(space: Space[T]) -> Callable[[Any, Policy], T]:
    """Return `validate` for one space, which saves a call on a hot path."""
    return space._validate


def builtin_of(space: Space[Any]) -> Space[Any]:
    """Return the space of the built-in elements, which is like `from_spec(space.spec)`."""
    return space if space._is_builtin else space._builtin_space


def is_builtin(space: Space[Any]) -> bool:
    """Say whether the elements are the built-in ones already."""
    return space._is_builtin


def is_partial(space: Space[Any]) -> bool:
    """Say whether some built-in element may stand for no member."""
    return space._is_partial


def has_settings(space: Space[Any]) -> bool:
    """Say whether a part behaves in a way that its spec does not show, as an open bound does."""
    return space._has_settings


def unseeded_copy(space: SomeSpace) -> SomeSpace:
    """Return an equal space that has no random stream of its own."""
    return space._unseeded_copy()


def stream_of(space: Space[Any]) -> Generator | None:
    """Return the space's own random stream, if it was seeded."""
    return space._own_stream


def set_stream(space: Space[Any], rng: Generator | None) -> None:
    """Give the space this random stream, or none."""
    space._own_stream = rng


def space_argument(name: str, x: Space[T]) -> Space[T]:
    """Return `x`, which must be a space."""
    if not isinstance(x, Space):
        hint = "; convert it with from_gymnasium" if "gymnasium" in type(x).__module__ else ""
        if isinstance(x, type) or get_origin(x) is not None:
            is_ours = isinstance(x, type) and issubclass(x, Space)
            hint = "; call it to make one" if is_ours else "; space_of gives the space of a type"
        raise ArgumentTypeError(f"{name} must be a fehu_py Space, got {describe(x)}{hint}")
    return x


def rng_argument(rng: object) -> Generator:
    """Return `rng`, which must be a NumPy generator."""
    if not isinstance(rng, np.random.Generator):
        raise ArgumentTypeError(f"rng must be a numpy.random.Generator, got {describe(rng)}")
    return rng


def mask_name(weighted: bool) -> str:
    """Return the name of the argument of `sample` that is being read."""
    return "probability" if weighted else "mask"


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
