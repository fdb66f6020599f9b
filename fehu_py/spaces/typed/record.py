"""`Record`: a Dict whose elements are instances of the user's class."""

import operator
import re
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, overload

import numpy as np
from numpy.random import Generator

from fehu_py import value
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    FehuError,
    Ok,
    UnsupportedSpaceError,
    describe,
    each_item,
    explaining,
    printable,
    under,
)
from fehu_py._core.numbers import MEMBER, PASS, Policy
from fehu_py._core.pickling import cached_property
from fehu_py.spaces.base import Draw, Space, space_argument
from fehu_py.spaces.dict import Dict, Keyed, tuple_getter
from fehu_py.spaces.numeric.sampling import accepting_sampler, draw_accepted
from fehu_py.spaces.optional import Omittable
from fehu_py.spaces.product import RecordNotes
from fehu_py.spaces.typed.record_class import (
    Constant,
    RecordClass,
    class_doc,
    describe_refusal,
    is_pydantic_class,
    is_record_class,
    is_typed_dict,
    read_class,
    same_data,
)
from fehu_py.spec.spelling import spell_items
from fehu_py.value import Value

T = TypeVar("T")

# Normalising a vector a second time still moves it, by up to this share of its largest item.
_ROUNDING_MARGIN = 1e-5
# To number the members of a class that may refuse some, each combination must be tried.
_MOST_COMBINATIONS_TRIED = 2**16


class _Rebuilt(NamedTuple):
    """A new instance, and the first field that the constructor changed, if it changed any."""

    instance: Any
    field: str | None = None


class Record(Keyed[T], is_kind=True):
    """The space that `record` and `space_of` make for a class whose instances are not dicts.

    If the class runs code of its own as it is built, it may refuse or change a field. Such a
    record tries the constructor before it lets an element be sent or stored. So does that of a
    pydantic model, unless `space_of` has seen that the model keeps every member as it is.

    Args:
        cls: The class of the elements.
        spaces: The space of each field that the constructor takes.
        field_docs: A description of some of the fields, for `json_schema`.
    """

    __slots__ = ("_class", "_field_docs")

    _arguments: ClassVar[dict[str, Any]] = {"_class": None, "_field_docs": None}
    _builtin_class = Dict

    def __init__(
        self,
        cls: type[T],
        spaces: Mapping[str, Space[Any]],
        field_docs: Mapping[str, str] | None = None,
    ) -> None:
        self._class, self._field_docs = cls, field_docs
        require_fields(cls, spaces, self.record_class.keywords, self.record_class.keywords)
        super().__init__(dict(sorted(spaces.items())))
        for name, default in self.record_class.defaults.items():
            if isinstance(space := spaces[name], Omittable):
                if not (isinstance(default, Constant) and default.value is space.nothing):
                    raise ArgumentError(
                        f"a field that is left out would mean both {space.nothing!r} and its "
                        f"default: make {space.nothing!r} the default, or let it never be absent",
                        (name,),
                    )

    @cached_property
    def record_class(self) -> RecordClass:
        """How to read and build an instance."""
        return read_class(self._class)

    @cached_property
    def _keywords(self) -> list[str]:
        return [self.record_class.keywords.get(name, name) for name in self.part_keys]

    @cached_property
    def _may_refuse(self) -> bool:
        # Even a plain model counts, so that its seeded samples do not depend on how it was read.
        return not self.record_class.is_plain or is_pydantic_class(self._class)

    @cached_property
    def _is_partial(self) -> bool:
        return self._may_refuse or any(space._is_partial for space in self._subspaces)

    @property
    def _name(self) -> str:
        return printable(self._class.__name__)

    def __repr__(self) -> str:
        fields = (f"{name}={space!r}" for name, space in self._by_key.items())
        return f"record({spell_items([self._name, *fields])})"

    def _unseeded_copy(self) -> Self:
        twin = super()._unseeded_copy()
        twin.record_class = self.record_class
        return twin

    def _type_marker(self) -> type:
        return self._class

    def _element_classes(self) -> set[type]:
        return {self._class}

    def _with_subspaces(self, subspaces: list[Space[Any]]) -> Space[Any]:
        return Record(
            self._class, dict(zip(self.part_keys, subspaces, strict=True)), self._field_docs
        )

    @property
    def notes(self) -> RecordNotes:
        """The name, docstrings and defaults of the class."""
        name = self._class.__name__.partition("[")[0]  # pydantic names a generic "Pair[int]".
        return RecordNotes(
            name,
            class_doc(self._class),
            self._field_docs or {},
            self.record_class.defaults,
            self.record_class.keywords,
        )

    # Reading an instance, and copying it.

    @cached_property
    def _get_fields(self) -> Callable[[Any], Sequence[Any]]:
        return tuple_getter(operator.attrgetter, self.part_keys)

    def _split(self, x: Any) -> Sequence[Any]:
        if not isinstance(x, self._class):
            raise ElementError(f"expected an instance of {self._name}, got {describe(x)}")
        try:
            return self._get_fields(x)
        except AttributeError as error:
            raise ElementError(f"missing field {describe(error.name)}") from None

    def _validate(self, x: Any, policy: Policy) -> T:
        parts = self._split(x)
        validated = self._validate_parts(parts, policy)
        may_be_kept = self.record_class.is_frozen or not policy.copy
        if may_be_kept and all(map(operator.is_, parts, validated)):
            return x  # type: ignore[no-any-return]
        return self._with_parts(x, validated)

    def _with_parts(self, x: T, parts: Sequence[Any]) -> T:
        new: T = self.record_class.replace(x, self.part_keys, parts)
        if self.record_class.has_properties:
            if (changed := self._compared(new, parts).field) is not None:
                raise ElementError(self._changes_each_time(), (changed,))
        return new

    def _nearest(self, x: Any) -> T:
        nearest = super()._nearest(x)
        if type(x) is self._class:
            return nearest
        kept: T = self.record_class.replace(x, self.part_keys, self._split(nearest))
        return kept

    def split(self, x: Any) -> Sequence[Any]:
        """Return the fields of `x`, or refuse it if they would not build it again."""
        parts = self._split(x)
        if type(x) is not self._class:
            raise ElementError(
                f"this {printable(type(x).__name__)} would come back as a plain {self._name}: "
                f"pass a {self._name}, or give the subclass a record of its own"
            )
        if (find_extras := self.record_class.extras) and (extras := find_extras(x)):
            raise ElementError(
                f"this extra field would be lost: declare it in {self._name}, or keep such data "
                "in a field that is a dict[str, Any]",
                (min(extras),),
            )
        if self.record_class.is_plain:
            return parts
        rebuilt = self._rebuild(parts)
        if rebuilt.field is not None:
            raise ElementError(self._changes_each_time(), (rebuilt.field,))
        for name in self.record_class.computed:
            if not same_data(getattr(x, name, None), getattr(rebuilt.instance, name, None)):
                raise ElementError(
                    f"this field would be lost, since the constructor of {self._name} does not "
                    "take it: make it an ordinary field or, if it may be lost, mark it "
                    "compare=False in a dataclass and eq=False in attrs",
                    (name,),
                )
        return parts

    # Building an instance.

    @cached_property
    def _by_position(self) -> Callable[[Sequence[Any]], Sequence[Any]] | None:
        """Put parts in the constructor's order, if it takes them so: that halves its time."""
        if (names := self.record_class.positional) is None:
            return None
        positions = {name: position for position, name in enumerate(self.part_keys)}
        return tuple_getter(operator.itemgetter, [positions[name] for name in names])

    @cached_property
    def _absent_defaults(self) -> dict[str, object]:
        """The marker of each field that is absent by default, under its keyword."""
        return {
            self.record_class.keywords[name]: space.nothing
            for name, space in self._by_key.items()
            if isinstance(space, Omittable) and name in self.record_class.defaults
        }

    def _construct(self, parts: Sequence[Any]) -> T:
        in_order = self._by_position
        try:
            if in_order is not None:
                return self._class(*in_order(parts))
            given = dict(zip(self._keywords, parts))  # noqa: B905
            for keyword, marker in self._absent_defaults.items():
                if given[keyword] is marker:  # pydantic would refuse it in `x: int = MISSING`.
                    del given[keyword]
            x: T = self.record_class.construct(**given)
            return x
        except Exception as error:
            reason = f"{self._name} refused its fields: {describe_refusal(error)}"
            raise ElementError(reason) from error

    def join(self, parts: Sequence[Any]) -> T:
        """Build an instance from new `parts`, and take what the class makes of them."""
        if self.record_class.is_plain:
            return self._construct(parts)
        x: T
        x, changed = self._rebuild(parts)
        if changed is not None:  # A class may clamp or normalise, if a second build keeps that.
            x, changed = self._rebuild(self._split(x))
        if changed is not None:
            raise ElementError(self._changes_each_time(), (changed,))
        return x

    def _restore(self, parts: Sequence[Any]) -> T:
        if self.record_class.is_plain:
            return self._construct(parts)
        x: T
        x, changed = self._rebuild(parts)
        if changed is not None:
            raise ElementError(
                f"{self._name} would change this field, and what was sent or stored must come back "
                "as it was: read it with from_spec(space.spec), and convert it yourself",
                (changed,),
            )
        return x

    def _join_columns(self, columns: Sequence[Iterable[Any]]) -> Iterator[T]:
        return iter(each_item(self.join, list(zip(*columns, strict=True))))

    def _changes_each_time(self) -> str:
        return (
            f"{self._name} changes this field each time that it is built, "
            "so no copy would equal its original: convert it outside the class"
        )

    def _rebuild(self, parts: Sequence[Any]) -> _Rebuilt:
        """Call the constructor on copies of the parts, which it might change in place."""
        return self._compared(self._construct(self._validate_parts(parts, PASS)), parts)

    def _compared(self, x: T, parts: Sequence[Any]) -> _Rebuilt:
        """See whether `x` holds these parts. What only rounding moved is put back."""
        fields = self._split(x)
        kept = list(fields)
        for position, (name, space) in enumerate(self._by_key.items()):
            before, after = parts[position], fields[position]
            if type(before) is not type(after) or not same_data(before, after):
                with under(name):
                    exact = space._validate(before, PASS)
                    if type(exact) is type(after) and same_data(exact, after):
                        continue  # We converted it, so its bounds are not the class's doing.
                    old, new = space._pack(exact), self._packed_field(space, after)
                if not _differ_only_by_rounding(old, new):
                    return _Rebuilt(x, name)
                kept[position] = after if old == new else exact
        is_same = all(map(operator.is_, kept, fields))
        return _Rebuilt(x if is_same else self.record_class.replace(x, self.part_keys, kept))

    def _packed_field(self, space: Space[Any], field: Any) -> Value:
        with explaining(before=f"{self._name} made it a non-member: "):
            return space._pack(space._validate(field, MEMBER))

    # What the class refuses is never drawn, listed or numbered.

    def _sample(self, rng: Generator) -> T:
        return draw_accepted(super()._sample, rng) if self._may_refuse else super()._sample(rng)

    def _sample_many(self, rng: Generator, n: int) -> Sequence[T]:
        return (
            Space._sample_many(self, rng, n) if self._may_refuse else super()._sample_many(rng, n)
        )

    def _masked(self, mask: Any, weighted: bool) -> Draw[T]:
        draw = super()._masked(mask, weighted)
        return accepting_sampler(draw) if self._may_refuse else draw

    def _edge_values(self, thorough: bool) -> list[Value]:
        edges = super()._edge_values(thorough)
        if not self._may_refuse:
            return edges
        return [
            self._pack(found.value) for found in map(self.unpack, edges) if isinstance(found, Ok)
        ]

    @cached_property
    def _kept_combinations(self) -> list[int]:
        """The numbers of those combinations of the fields that the class keeps as they are."""
        if (count := super()._count_members()) > _MOST_COMBINATIONS_TRIED:
            raise UnsupportedSpaceError(
                f"{self._name} may refuse some of its {describe(count)} combinations of fields, "
                "and the limit for trying them is 2**16: from_spec(space.spec) numbers them all"
            )
        return [i for i in range(count) if self._keeps(self._parts_at(i))]

    @cached_property
    def _kept_positions(self) -> dict[int, int]:
        return {number: position for position, number in enumerate(self._kept_combinations)}

    def _keeps(self, parts: Sequence[Any]) -> bool:
        try:
            return self._rebuild(parts).field is None
        except FehuError:
            return False

    def _count_members(self) -> int:
        return len(self._kept_combinations) if self._may_refuse else super()._count_members()

    def _member_index(self, x: T) -> int:
        number = super()._member_index(x)
        if not self._may_refuse:
            return number
        if number not in self._kept_positions:  # A field was set after the instance was built.
            raise ElementError(
                f"the constructor of {self._name} refuses or changes these fields, so they have "
                "no number: build the instance with it, and set no field afterwards"
            )
        return self._kept_positions[number]

    def _member_at(self, i: int) -> T:
        return super()._member_at(self._kept_combinations[i] if self._may_refuse else i)


def require_fields(
    cls: type, spaces: Mapping[str, object], required: Iterable[str], known: Iterable[str]
) -> None:
    """Refuse spaces that leave out a required field of the class, or name an unknown one."""
    name = printable(cls.__name__)
    if unknown := sorted(spaces.keys() - set(known)):
        raise ArgumentError(f"{name} has no field {describe(unknown[0])}")
    if missing := sorted(set(required) - spaces.keys()):
        raise ArgumentError(f"the field {describe(missing[0])} of {name} needs a space")


def _differ_only_by_rounding(a: Value, b: Value) -> bool:
    """Say whether two values are equal, but for floats within the rounding margin."""
    match a, b:
        case _ if a == b:
            return True
        case (value.FloatArray(), value.FloatArray()) | (value.Float(), value.Float()):
            x, y = (np.asarray(value.to_python(v)) for v in (a, b))
            largest = np.abs(x[np.isfinite(x)], dtype=np.float64).max(initial=0)
            margin = largest * max(_ROUNDING_MARGIN, 4 * float(np.finfo(x.dtype).eps))
            with np.errstate(all="ignore"):
                return x.shape == y.shape and np.allclose(x.astype(np.float64), y, 0, margin)
        case value.List(xs), value.List(ys) if len(xs) == len(ys):
            return all(map(_differ_only_by_rounding, xs, ys))
        case value.Dict(old), value.Dict(new) if old.keys() == new.keys():
            return all(_differ_only_by_rounding(old[key], new[key]) for key in old)
        case _:
            return False


class Placeholder:
    """What `field` returns."""

    def __init__(self, space: Space[Any]) -> None:
        self.space = space

    def __repr__(self) -> str:
        return f"<field({self.space!r}): a placeholder for record(...) to read, not an element>"


def field(space: Space[T]) -> T:
    """Stand for an element of `space` in the template that `record` reads.

    To mypy the result is an element. At run time it is a placeholder.
    """
    return Placeholder(space_argument("space", space))  # type: ignore[return-value]


@overload
def record(cls: type[T], /, **spaces: Space[Any]) -> Keyed[T]: ...
@overload
def record(template: T, /) -> Keyed[T]: ...
def record(template: Any, /, **spaces: Space[Any]) -> Keyed[Any]:
    """Make the space of a dataclass, attrs class, NamedTuple, TypedDict, Struct or pydantic model.

    Pass an instance that holds a `field(space)` in each field, and mypy checks them all. A class
    with validators or converters would choke on those: pass the class, and the spaces by name.
    The spec is that of the sorted `Dict` with the same fields. To take the spaces from
    the class's annotations, see `space_of`.

    Args:
        template: An instance that holds placeholders, or the class.
        **spaces: After a class, the space of each field.

    >>> from typing import NamedTuple
    >>> from fehu_py import Discrete
    >>> class Cell(NamedTuple):
    ...     row: int
    ...     column: int
    >>> record(Cell(row=field(Discrete(1)), column=field(Discrete(1, start=4)))).sample()
    Cell(row=0, column=4)
    """
    cls = typing.get_origin(template) or template  # `Pair[int]` stands for `Pair`.
    if isinstance(cls, type):
        return record_of(cls, spaces)
    if isinstance(template, Placeholder):
        raise ArgumentTypeError("record needs a class or an instance of one, not a bare field(...)")
    if spaces:
        raise ArgumentTypeError("record takes spaces by name only after a class, not a template")
    if isinstance(template, dict):
        return Dict({key: _read_field(key, item) for key, item in template.items()}, sort_keys=True)
    names = read_class(type(template)).keywords
    fields = {name: _read_field(name, getattr(template, name)) for name in names}
    return Record(type(template), fields)


def record_of(
    cls: type[Any], spaces: Mapping[str, Space[Any]], field_docs: dict[str, str] | None = None
) -> Keyed[Any]:
    """Make the record of a class, whose fields `spaces` must match."""
    if not is_typed_dict(cls):
        return Record(cls, spaces, field_docs)
    known = cls.__required_keys__ | cls.__optional_keys__
    required = [key for key in known if is_required_key(cls, key)]
    require_fields(cls, spaces, required, known)
    plain = Dict(spaces, sort_keys=True)
    if omitted := sorted(plain.absent_markers.keys() & required):
        raise ArgumentError(
            f"{printable(cls.__name__)} requires this key, so it cannot be absent: mark it "
            "NotRequired",
            (omitted[0],),
        )
    plain._typed_dict = cls.__name__, class_doc(cls), field_docs or {}
    plain._field_order = tuple(filter(spaces.__contains__, cls.__annotations__))
    return plain


def is_required_key(cls: Any, key: str) -> bool:
    """Say whether a TypedDict needs this key. Python cannot tell if its annotation is a string."""
    text = getattr(cls.__annotations__[key], "__forward_arg__", "")
    if qualifier := re.match(r"(?:[\w.]+\[)*?(?:\w+\.)?(Not)?Required\[", text):
        return not qualifier[1]
    return key in cls.__required_keys__


def _read_field(name: str, item: object) -> Space[Any]:
    if isinstance(item, Placeholder):
        return item.space
    if isinstance(item, dict) or (not isinstance(item, type) and is_record_class(type(item))):
        return record(item)
    raise ArgumentTypeError(
        f"the template's field {describe(name)} must be field(space), got {describe(item)}"
    )
