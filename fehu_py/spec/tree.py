"""A space as a tree with one row for each part, which a notebook and `fehu show` both print."""

from collections.abc import Iterator
from typing import NamedTuple, assert_never

from fehu_py._core.arguments import DTYPE_NAMES
from fehu_py._core.errors import Path, describe, format_path
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import Array
from fehu_py._core.tables import html_table
from fehu_py.spec.composites import (
    DictSpec,
    GraphSpec,
    MapSpec,
    OmittableSpec,
    OneOfSpec,
    OptionalSpec,
    SequenceSpec,
    Spec,
    TupleSpec,
    children_of,
    fingerprint,
)
from fehu_py.spec.leaves import (
    DEFAULT_CHARSET,
    ArraySpec,
    BoxSpec,
    DiscreteSpec,
    JsonSpec,
    MultiBinarySpec,
    MultiDiscreteSpec,
    NumbersSpec,
    ScalarSpec,
    TextSpec,
    bounds_of,
)
from fehu_py.spec.spelling import spell_array, spell_items

_CHARSET_NAMES = {None: "any Unicode", DEFAULT_CHARSET: "a-z, A-Z, 0-9 and space"}


class TreeRow(NamedTuple):
    """One part in words. Its `name` is indented by its depth."""

    name: str
    kind: str
    shape: str = ""
    dtype: str = ""
    values: str = ""


def tree_rows(spec: Spec, name: str, path: Path = ()) -> Iterator[tuple[Path, TreeRow]]:
    """Give the row of `spec` and then those of its parts, each with its path as in a diff."""
    yield path, _row(spec, "  " * len(path) + name)
    for key, part in children_of(spec):
        yield from tree_rows(part, format_path((key,)), (*path, key))


def tree_html(spec: Spec) -> str:
    """Return the table that a notebook shows for a space."""
    rows = [row for _, row in tree_rows(spec, "space")]
    return html_table(("", *TreeRow._fields[1:]), rows, f"fingerprint: {fingerprint(spec)}")


def _row(spec: Spec, name: str) -> TreeRow:
    row = TreeRow(name, spec.kind, values=_values(spec))
    if isinstance(spec, ScalarSpec):  # One kind of spec, which people know by three names.
        row = row._replace(kind={"f": "Float", "b": "Bool"}.get(spec.dtype.kind, "Int"))
    if isinstance(spec, ArraySpec):
        row = row._replace(shape=str(spec.shape))
    return row._replace(dtype=DTYPE_NAMES[spec.dtype]) if isinstance(spec, NumbersSpec) else row


def _values(spec: Spec) -> str:
    match spec:
        case DiscreteSpec(labels=tuple(labels)):
            return f"{_range(spec)}: {spell_items(map(describe, labels))}"
        case BoxSpec() | DiscreteSpec() | MultiBinarySpec() | MultiDiscreteSpec() | ScalarSpec():
            return _range(spec)
        case TextSpec(format=str(name)):
            return f"format: {name}"
        case TextSpec():
            letters = _CHARSET_NAMES.get(spec.charset, describe(spec.charset))
            return f"{_lengths(spec)} characters of {letters}"
        case OptionalSpec():
            return "None, or its base"
        case OmittableSpec():
            return "absent, or its base"
        case MapSpec():
            return f"{_lengths(spec)} entries"
        case SequenceSpec():
            return f"{_lengths(spec)} items{', stacked' if spec.stack else ''}"
        case GraphSpec(edge_space=None):
            return "no edges"
        case TupleSpec() | DictSpec() | OneOfSpec() | GraphSpec() | JsonSpec():
            return ""
        case _:
            assert_never(spec)


def _range(spec: NumbersSpec) -> str:
    low, high = bounds_of(spec)
    return f"{_bound(low)} to {_bound(high)}" if low.size else ""


def _bound(bound: Array) -> str:
    """Spell a bound once along each axis where it repeats."""
    core = core_of(bound)
    return spell_array(core.reshape(()) if core.size == 1 else core).replace("np.inf", "inf")


def _lengths(spec: TextSpec | SequenceSpec | MapSpec) -> str:
    upper_end = "or more" if spec.max_length is None else f"to {spec.max_length}"
    return f"{spec.min_length} {upper_end}"
