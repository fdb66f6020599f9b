"""What every spec has: a table of its fields, and one digest behind `==` and the fingerprint."""

import hashlib
import inspect
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Final, TypeAlias

import numpy as np

from fehu_py._core.arguments import DTYPE_NAMES
from fehu_py._core.frozen_arrays import Immutable, PortableArray, core_of, little_endian_bytes
from fehu_py._core.numbers import Array, DType, Shape
from fehu_py.spec.spelling import spell_call, spell_field

# The table of a spec's fields, from which `repr`, pickles and documents take names and defaults.
# The table is the constructor's signature: each argument is also an attribute of the same name.


REQUIRED: Final = inspect.Parameter.empty


_TABLES: dict[type, Mapping[str, Any]] = {}


def fields_of(cls: type) -> Mapping[str, Any]:
    """Map each field of a spec class, in order, to its default or to `REQUIRED`."""
    if cls not in _TABLES:
        _TABLES[cls] = {name: x.default for name, x in inspect.signature(cls).parameters.items()}
    return _TABLES[cls]


def has_default(spec: Any, name: str) -> bool:
    """Return whether a field holds its default, so that it may be left out."""
    field, default = getattr(spec, name), fields_of(type(spec))[name]
    if default is REQUIRED:
        return False
    if default is None and name in ("low", "high"):  # A scalar holds None as its dtype's limit.
        default = getattr(type(spec)(dtype=spec.dtype), name)
    return bool(
        (core_of(field) == default).all() if type(field) is np.ndarray else field == default
    )


# What makes two specs the same: one digest behind `==`, `hash` and the fingerprint.
# The bytes that are hashed are part of the wire format (docs/wire-format.md), and never change.


Part: TypeAlias = "str | int | bytes | Shape | DType | SpecBase | None"


class SpecBase(Immutable):
    """The behaviour that all spec classes share."""

    # The name of the class without "Spec", as documents and fingerprints hold it.
    kind: ClassVar[str]
    # How many of the first arguments `repr` gives by position.
    _positional: ClassVar[int] = 1
    # How many composites enclose the deepest leaf, this one included.
    depth = 0
    # How many parts at the bottom of the tree hold no others. A shared one counts each time.
    leaf_count = 1

    def __init_subclass__(cls) -> None:
        cls.kind = cls.__name__.removesuffix("Spec")

    def _identity(self) -> Iterable[Part]:
        """List everything that tells this spec from another of its kind: by default, its fields."""
        return [getattr(self, name) for name in fields_of(type(self))]

    def spelled_arguments(self, *stand_ins: object) -> str:
        """Spell the constructor's arguments, leaving defaults out.

        Args:
            stand_ins: What to show in place of the first arguments, such as a typed base.
        """
        fields = fields_of(type(self))
        leading = [
            spell_field(self, name)
            for name in list(fields)[len(stand_ins) : self._positional]
            if getattr(self, name) is not None or fields[name] is not None
        ]
        named = {
            name: spell_field(self, name)
            for name in list(fields)[self._positional :]
            if not has_default(self, name)
        }
        return spell_call(*map(repr, stand_ins), *leading, **named)

    @cached_property
    def digest(self) -> bytes:
        """The SHA-256 of everything that tells this spec from another."""
        hasher = hashlib.sha256()
        for data in map(_bytes_of, (self.kind, *self._identity())):
            hasher.update(len(data).to_bytes(8, "little"))
            hasher.update(data)
        return hasher.digest()

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return self.digest == other.digest

    def __hash__(self) -> int:
        return int.from_bytes(self.digest[:7], "little")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.spelled_arguments()})"

    def __reduce__(self) -> tuple[Any, ...]:
        fields = (getattr(self, name) for name in fields_of(type(self)))
        return type(self), tuple(map(_picklable, fields))


def _picklable(field: object) -> object:
    if isinstance(field, np.ndarray):
        return PortableArray(field)
    if isinstance(field, np.dtype):
        return DTYPE_NAMES[field]
    return dict(field) if isinstance(field, Mapping) else field


def _bytes_of(part: Part) -> bytes:
    match part:
        case None:
            return b""
        case bytes():
            return part
        case SpecBase():
            return part.digest
        case str():
            return part.encode()
        case int():
            return b"%d" % part  # A bool is 0 or 1.
        case tuple():
            return b",".join(map(_bytes_of, part))
        case _:
            return DTYPE_NAMES[part].encode()


def bound_parts(bound: Array) -> tuple[Part, Part]:
    """Return the parts that stand for a compact array: its core's shape and bytes."""
    core = core_of(bound)
    return core.shape, little_endian_bytes(core)
