"""What the metadata of `Annotated` asks for, in annotated-types, msgspec or pydantic."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Final, Self

import annotated_types
import attrs
import numpy as np
from typing_extensions import Doc

from fehu_py._core.arguments import DTYPES, int_argument
from fehu_py._core.errors import Path, UnsupportedSpaceError, describe, printable
from fehu_py._core.extras import is_gymnasiums
from fehu_py._core.numbers import INT_RANGES
from fehu_py.spaces.base import Space
from fehu_py.spaces.scalars import Float, Int
from fehu_py.spaces.typed.templates import Placeholder
from fehu_py.spec import Spec

# The three libraries agree on these names.
BOUNDS: Final = ("gt", "ge", "lt", "le", "allow_inf_nan")
LENGTHS: Final = ("min_length", "max_length")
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


def is_excluded(field: Any) -> bool:
    """Say whether pydantic may leave out the field that this `Field` describes."""
    return bool(field.exclude or getattr(field, "exclude_if", None))


def serialized_fields(cls: type[Any]) -> set[str]:
    """Name the fields that a method of `cls` serialises for pydantic. "*" stands for all."""
    found = [x for base in cls.__mro__ for x in vars(base).values()]
    infos = [x.decorator_info for x in found if type(x).__name__ == "PydanticDescriptorProxy"]
    # In its own classes, pydantic has moved the decorators out of the body.
    if moved := getattr(cls, "__pydantic_decorators__", None):
        infos += [x.info for x in (moved.field_serializers | moved.model_serializers).values()]
    return {name for x in infos if _is_serializer(x) for name in getattr(x, "fields", ["*"])}


def hidden_field(path: Path = ()) -> UnsupportedSpaceError:
    """Refuse what pydantic would not send as it is."""
    return UnsupportedSpaceError(
        "this is excluded from serialising or has a serializer, but a space would send it as it "
        "is: to hide it, move it out of the class; to send it, make the class's space with record",
        path,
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
    is_pydantics = any(base.__name__ == "PydanticMetadata" for base in type(item).__mro__)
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
    elif _is_serializer(item) or (_is_pydantic_field(item) and is_excluded(item)):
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
