"""What the metadata of `Annotated` asks for: limits, or a space that must fit the type."""

import collections.abc
import math
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Final, Literal, Self, get_args, get_origin

import annotated_types
import attrs
import numpy as np
from typing_extensions import Doc

from fehu_py._core.arguments import DTYPES, int_argument
from fehu_py._core.errors import UnsupportedSpaceError, describe, printable
from fehu_py._core.extras import is_gymnasiums
from fehu_py._core.numbers import INT_RANGES
from fehu_py.spaces.annotations.forms import Peeled, marker_of, peel, union_members
from fehu_py.spaces.base import Space
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.map import Map
from fehu_py.spaces.optional import Omittable, Optional
from fehu_py.spaces.scalars import Float, Int
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.tuple import Tuple
from fehu_py.spaces.typed.choice import Choice
from fehu_py.spaces.typed.derived import Derived
from fehu_py.spaces.typed.record import Placeholder, is_required_key
from fehu_py.spaces.typed.record_class import is_pydantic_class, is_typed_dict, same_data
from fehu_py.spaces.typed.union import Union
from fehu_py.spec import Spec
from fehu_py.spec.composites import is_finite
from fehu_py.spec.diff import is_subspec

# The three libraries agree on these names.
BOUNDS: Final = ("gt", "ge", "lt", "le", "allow_inf_nan")
LENGTHS: Final = ("min_length", "max_length")
# What a pydantic class checks by itself on a date, a Decimal or the like.
FORMAT_RULES: Final = (*BOUNDS, "max_digits", "decimal_places", "UuidVersion")
# The types whose elements are dicts, and those whose elements are lists.
MAPPINGS: Final = (dict, collections.abc.Mapping, collections.abc.MutableMapping)
LISTS: Final = (list, collections.abc.Sequence, collections.abc.MutableSequence)
_META_FIELDS = (*BOUNDS[:4], *LENGTHS, "multiple_of", "pattern", "tz", "description")
# These leave the set of members as it is.
_HARMLESS = frozenset({"strict", "unit", "fail_fast", "union_mode", "discriminator"})
# The limits in pydantic's configuration, each with the type that it is for and its rule.
_CONFIGURED = [
    ("str_min_length", str, "min_length"),
    ("str_max_length", str, "max_length"),
    ("allow_inf_nan", float, "allow_inf_nan"),
]


@attrs.frozen
class Constraints:
    """The rules of one annotation, as pairs of a name and a value, with its space and its text."""

    rules: list[tuple[str, Any]]
    space: Space[Any] | None
    doc: str | None

    def require_only(self, allowed: Iterable[str], what: str) -> None:
        """Refuse a rule that the space of `what` could not keep."""
        for name, item in self.rules:
            if name not in allowed:
                rule = f"{name}={describe(item)}" if isinstance(item, int | float | str) else name
                raise UnsupportedSpaceError(
                    f"the constraint {printable(rule)} cannot be kept on {what}: "
                    "remove it, or write Annotated[X, space] with a space that holds it"
                )

    def configured(self, cls: type, config: Mapping[str, Any]) -> Self:
        """Add pydantic's limits for every `cls`. As there, a field's own rule replaces one."""
        added = [
            (rule, config[key])
            for key, limited, rule in _CONFIGURED
            if cls is limited and config.get(key) is not None and rule not in dict(self.rules)
        ]
        return attrs.evolve(self, rules=self.rules + added)

    def _all(self, name: str) -> list[Any]:
        found = [item for own, item in self.rules if own == name]
        for item in found:
            if not isinstance(item, int | float | np.number) or item != item:
                raise UnsupportedSpaceError(f"{name} must be a number, got {describe(item)}")
        return [x.item() if isinstance(x, np.number) else x for x in found]

    def lengths(self) -> dict[str, Any]:
        """Return the `min_length` and `max_length` that every rule allows."""
        shortest, longest = ([int_argument(n, x, 0) for x in self._all(n)] for n in LENGTHS)
        return {"min_length": max(shortest, default=0), "max_length": min(longest, default=None)}

    def floats(self) -> Float:
        """Return the floats that every rule allows."""
        largest = sys.float_info.max if ("allow_inf_nan", False) in self.rules else math.inf
        # Of two equal bounds the open one is the narrower, and sorts last.
        lows = [(x, True) for x in self._all("gt")] + [(x, False) for x in self._all("ge")]
        highs = [(-x, True) for x in self._all("lt")] + [(-x, False) for x in self._all("le")]
        (low, low_open), (high, high_open) = (max([(-largest, False), *b]) for b in (lows, highs))
        return Float(low, -high, low_open=low_open, high_open=high_open)

    def integers(self) -> Int:
        """Return the integers of int64 that every rule allows."""
        lowest, highest = INT_RANGES[DTYPES["int64"]]

        def near(name: str) -> list[Any]:  # `floor` and `ceil` take no infinity.
            return [min(max(x, lowest - 1), highest + 1) for x in self._all(name)]

        low = max([lowest, *map(math.ceil, near("ge")), *[math.floor(x) + 1 for x in near("gt")]])
        high = min([highest, *map(math.floor, near("le")), *[math.ceil(x) - 1 for x in near("lt")]])
        return Int(None if low == lowest else low, None if high == highest else high)


def read_metadata(metadata: Iterable[Any]) -> Constraints:
    """Sort out the metadata of an annotation. What no library of the three defines is ignored."""
    pairs = [(name, x) for item in metadata for name, x in _pairs(item) if x is not None]
    last = dict(pairs)
    rules = [pair for pair in pairs if pair[0] not in {"space", "description", *_HARMLESS}]
    return Constraints(rules, last.get("space"), last.get("description"))


def is_pydantic_hook(item: object) -> bool:
    """Say whether `item` is a validator or the like, which only a pydantic class would run."""
    is_hook = hasattr(item, "__get_pydantic_core_schema__")
    return is_hook and not _is_constraint(item) and not _is_serializer(item)


def _is_excluded(field: Any) -> bool:
    """Say whether pydantic may leave out the field that this `Field` describes."""
    return bool(field.exclude or getattr(field, "exclude_if", None))


def hidden_fields(cls: type[Any]) -> set[str]:
    """Name the fields that pydantic excludes, or that a method serialises. "*" stands for all."""
    found = [x for base in cls.__mro__ for x in vars(base).values()]
    infos = [x.decorator_info for x in found if type(x).__name__ == "PydanticDescriptorProxy"]
    # In its own classes, pydantic has moved the decorators out of the body.
    if moved := getattr(cls, "__pydantic_decorators__", None):
        infos += [x.info for x in (moved.field_serializers | moved.model_serializers).values()]
    fields = cls.__pydantic_fields__ if is_pydantic_class(cls) else {}
    names = {name for x in infos if _is_serializer(x) for name in getattr(x, "fields", ["*"])}
    # pydantic reads the metadata of a stdlib dataclass's field as the arguments of a `Field`.
    for name, field in getattr(cls, "__dataclass_fields__", {}).items():
        if field.metadata.get("exclude") or field.metadata.get("exclude_if"):
            names.add(name)
    return names | {name for name, field in fields.items() if _is_excluded(field)}


def hidden_field() -> UnsupportedSpaceError:
    """Refuse what pydantic would not send as it is."""
    return UnsupportedSpaceError(
        "this is excluded from serialising or has a serializer, but a space would send it as it "
        "is: to hide it, move it out of the class; to send it, make the class's space with record",
    )


def _is_serializer(item: object) -> bool:
    bases = type(item).__mro__
    return any(x.__module__.startswith("pydantic.") and "Serializer" in x.__name__ for x in bases)


def declares_a_field(x: object) -> bool:
    """Say whether `x` is a space or the like, which describes a field and is no value of one."""
    return isinstance(x, Space) or _is_mistaken_for_a_space(x) or _is_pydantic_field(x)


def _is_mistaken_for_a_space(x: object) -> bool:
    is_kind = isinstance(x, type) and issubclass(x, Space)
    return is_kind or isinstance(x, Spec | Placeholder) or is_gymnasiums(x, "Space")


def _is_pydantic_field(x: object) -> bool:
    return type(x).__module__.startswith("pydantic.") and hasattr(x, "metadata")


def _is_constraint(item: object) -> bool:
    # `UrlConstraints` cannot be left to a model, which applies it to text and never to a URL.
    is_pydantics = any(
        x.__name__ in {"PydanticMetadata", "UrlConstraints"} for x in type(item).__mro__
    )
    return is_pydantics or isinstance(item, annotated_types.BaseMetadata | annotated_types.Not)


def _pairs(item: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(item, Space):
        yield "space", item
    elif _is_mistaken_for_a_space(item):
        hint = " of Gymnasium: convert it with from_gymnasium" * is_gymnasiums(item, "Space")
        raise UnsupportedSpaceError(
            f"Annotated takes a space, such as fh.Float(0, 1), and got {describe(item)}{hint}"
        )
    elif isinstance(item, Doc):
        yield "description", item.documentation
    elif isinstance(item, annotated_types.GroupedMetadata):
        for member in item:
            yield from _pairs(member)
    elif _is_serializer(item) or (_is_pydantic_field(item) and _is_excluded(item)):
        raise hidden_field()
    elif _is_pydantic_field(item):
        yield "description", item.description
        for member in item.metadata:
            yield from _pairs(member)
    elif type(item).__module__.startswith("msgspec") and type(item).__name__ == "Meta":
        yield from ((name, getattr(item, name)) for name in _META_FIELDS)
    elif is_pydantic_hook(item):
        yield type(item).__name__, item
    elif isinstance(item, annotated_types.Predicate) and item.func is math.isfinite:
        yield "allow_inf_nan", False
    elif isinstance(item, annotated_types.Predicate | annotated_types.Not):
        yield type(item).__name__, item
    elif _is_constraint(item):
        names = [*getattr(item, "__dataclass_fields__", ()), *getattr(item, "__dict__", ())]
        for name in dict.fromkeys(names):
            # `Timezone(None)` is a rule, though its value is None.
            yield name, item if name == "tz" else getattr(item, name)


# Whether the elements of a space have the type that it is attached to.


def fits(space: Space[Any], wanted: Peeled) -> bool:
    """Say whether every element is of the wanted type. What Python cannot judge is let through."""
    if isinstance(space, Choice):
        return all(_value_fits(option, wanted) for option in space.options)
    if not all(_lies_within(space, other) for other in spaces_around(wanted)):
        return False
    wanted = wanted._replace(metadata=())
    if isinstance(space, Optional | Omittable):
        return _value_fits(space.nothing, wanted) and fits(space.base, wanted)
    if isinstance(space, Union):
        return all(fits(branch, wanted) for branch in space)
    if wanted.is_union:
        return any(fits(space, member) for member in union_members(wanted))
    if marker_of(wanted.type) is not None:
        return False
    if wanted.origin is Literal:
        if space._is_partial or not is_finite(space.spec):
            return False
        # One more element than there are options cannot all be among them.
        some = islice(space.elements(), len(wanted.arguments) + 1)
        return all(_value_fits(x, wanted) for x in some)
    if not all(_class_fits(cls, wanted.origin) for cls in space._element_classes()):
        return False
    return isinstance(space, Derived) or _parts_fit(space, wanted)


def spaces_around(form: Peeled) -> list[Space[Any]]:
    """Return the spaces that `Annotated` attaches to a type, the innermost first."""
    return [item for item in form.metadata if isinstance(item, Space)]


def _lies_within(space: Space[Any], other: Space[Any]) -> bool:
    # A partial space refuses more than its spec says, in a way that only its own class repeats.
    refuses_alike = not other._is_partial or same_data(space._type_key(), other._type_key())
    return refuses_alike and is_subspec(space.spec, other.spec)


def _value_fits(x: object, wanted: Peeled) -> bool:
    if not all(x in space for space in spaces_around(wanted)):
        return False
    if wanted.is_union:
        return any(_value_fits(x, member) for member in union_members(wanted))
    if wanted.origin is Literal:
        return any(type(x) is type(option) and x == option for option in wanted.arguments)
    if (marker := marker_of(wanted.type)) is not None:
        return x is marker
    return _class_fits(type(x), wanted.origin)


def _class_fits(cls: type, wanted: Any) -> bool:
    if wanted is Any or not isinstance(wanted, type):
        return True
    if wanted is float and cls is int:  # As type checkers have it.
        return True
    try:
        return issubclass(cls, dict if is_typed_dict(wanted) else wanted)
    except TypeError:  # A Protocol need not say at run time.
        return cls is not types.NoneType


def _parts_fit(space: Space[Any], wanted: Peeled) -> bool:
    origin, arguments = wanted.origin, wanted.arguments
    if isinstance(space, Dict | Map) and isinstance(origin, type) and is_typed_dict(origin):
        known = origin.__annotations__
        required = {key for key in known if is_required_key(origin, key)}
        return isinstance(space, Dict) and (
            required <= space.keys() - space.absent_markers.keys() and space.keys() <= known.keys()
        )
    if isinstance(space, Map) and origin in MAPPINGS:
        return all(map(fits, space._subspaces, (peel(x, wanted.scope) for x in arguments)))
    if origin is np.ndarray and arguments and space.dtype is not None:
        [scalar] = get_args(arguments[-1]) or [Any]
        peeled = peel(scalar, wanted.scope)
        members = union_members(peeled) if peeled.is_union else [peeled]
        return any(_dtype_fits(space.dtype, member.origin) for member in members)
    if origin not in (tuple, *LISTS) or not get_origin(wanted.type):
        return True
    is_fixed = origin is tuple and Ellipsis not in arguments
    if isinstance(space, Tuple):
        each = arguments if is_fixed else arguments[:1] * len(space)
        pairs = zip(space, each, strict=False)
        return len(each) == len(space) and all(fits(s, peel(a, wanted.scope)) for s, a in pairs)
    if isinstance(space, Sequence) and not space.stack:
        if is_fixed and not space.min_length == space.max_length == len(arguments):
            return False
        each = arguments if is_fixed else arguments[:1]
        return all(fits(space.base, peel(argument, wanted.scope)) for argument in each)
    return True


def _dtype_fits(dtype: np.dtype[Any], scalar: Any) -> bool:
    return scalar is Any or not isinstance(scalar, type) or np.issubdtype(dtype, scalar)
