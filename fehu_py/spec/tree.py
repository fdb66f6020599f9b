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


class TreeRow(NamedTuple):
    """One part in words. Its `name` is indented by its depth."""

    name: str
    kind: str
    shape: str = ""
    dtype: str = ""
    values: str = ""


def tree_rows(spec: Spec, name: str, path: Path = ()) -> Iterator[tuple[Path, TreeRow]]:
    """Give the row of `spec` and then those of its parts, each with its path as in a diff."""
    yield path, _filled_in(TreeRow("  " * len(path) + name, spec.kind), spec)
    for key, part in children_of(spec):
        yield from tree_rows(part, format_path((key,)), (*path, key))


def tree_html(spec: Spec) -> str:
    """Return the table that a notebook shows for a space."""
    rows = [row for _, row in tree_rows(spec, "space")]
    return html_table(("", *TreeRow._fields[1:]), rows, f"fingerprint: {fingerprint(spec)}")


def _filled_in(row: TreeRow, spec: Spec) -> TreeRow:
    match spec:
        case BoxSpec() | DiscreteSpec() | MultiBinarySpec() | MultiDiscreteSpec() | ScalarSpec():
            return _numbers_row(spec, row)
        case TextSpec(format=str(name)):
            return row._replace(values=f"format: {name}")
        case TextSpec():
            lengths = _lengths(spec.min_length, spec.max_length)
            return row._replace(values=f"{lengths} characters of {_letters(spec.charset)}")
        case OptionalSpec():
            return row._replace(values="None, or its base")
        case OmittableSpec():
            return row._replace(values="absent, or its base")
        case MapSpec():
            return row._replace(values=f"{_lengths(spec.min_length, spec.max_length)} entries")
        case SequenceSpec():
            lengths = _lengths(spec.min_length, spec.max_length)
            return row._replace(values=f"{lengths} items{', stacked' if spec.stack else ''}")
        case GraphSpec() if spec.edge_space is None:
            return row._replace(values="no edges")
        case TupleSpec() | DictSpec() | OneOfSpec() | GraphSpec() | JsonSpec():
            return row
        case _:
            assert_never(spec)


def _numbers_row(spec: NumbersSpec, row: TreeRow) -> TreeRow:
    low, high = bounds_of(spec)
    values = f"{_bound(low)} to {_bound(high)}" if low.size else ""
    row = row._replace(dtype=DTYPE_NAMES[spec.dtype], values=values)
    if isinstance(spec, ScalarSpec):  # One kind of spec, which people know by three names.
        return row._replace(kind={"f": "Float", "b": "Bool"}.get(spec.dtype.kind, "Int"))
    if not isinstance(spec, DiscreteSpec):
        return row._replace(shape=str(spec.shape))
    labels = f": {spell_items(map(describe, spec.labels))}" if spec.labels else ""
    return row._replace(values=values + labels)


def _bound(bound: Array) -> str:
    """Spell a bound once along each axis where it repeats."""
    core = core_of(bound)
    return spell_array(core.reshape(()) if core.size == 1 else core).replace("np.inf", "inf")


def _lengths(shortest: int, longest: int | None) -> str:
    return f"{shortest} or more" if longest is None else f"{shortest} to {longest}"


def _letters(charset: str | None) -> str:
    if charset is None:
        return "any Unicode"
    return "a-z, A-Z, 0-9 and space" if charset == DEFAULT_CHARSET else describe(charset)
