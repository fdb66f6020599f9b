"""A space as a tree with one row for each part, which a notebook and `fehu show` both print."""

from collections.abc import Iterator
from typing import Any, NamedTuple, assert_never

from fehu_py._core.arguments import DTYPE_NAMES
from fehu_py._core.errors import Path, describe, format_path
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import Array
from fehu_py._core.tables import html_table
from fehu_py.spaces.base import Space
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.kinds import Structure, underlying
from fehu_py.spaces.numeric.column import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spec import fingerprint
from fehu_py.spec.composites import children_of
from fehu_py.spec.leaves import DEFAULT_CHARSET
from fehu_py.spec.spelling import spell_array, spell_items


class TreeRow(NamedTuple):
    """One part in words. Its `name` is indented by its depth."""

    name: str
    kind: str
    shape: str = ""
    dtype: str = ""
    values: str = ""


def tree_rows(space: Space[Any], name: str, path: Path = ()) -> Iterator[tuple[Path, TreeRow]]:
    """Give the row of `space` and then those of its parts, each with its path as in a diff."""
    view = underlying(space)
    yield path, _filled_in(TreeRow("  " * len(path) + name, view.spec.kind), view)
    for (step, _), part in zip(children_of(view.spec), view._subspaces, strict=True):
        yield from tree_rows(part, format_path((step,)), (*path, step))


def tree_html(space: Space[Any]) -> str:
    """Return the table that a notebook shows for a space."""
    rows = [row for _, row in tree_rows(space, "space")]
    return html_table(("", *TreeRow._fields[1:]), rows, f"fingerprint: {fingerprint(space.spec)}")


def _filled_in(row: TreeRow, view: Structure) -> TreeRow:
    match view:
        case Numbers():
            return _numbers_row(view, row)
        case Text():
            lengths = _lengths(view.min_length, view.max_length)
            return row._replace(values=f"{lengths} characters of {_letters(view.charset)}")
        case Sum() if view.is_optional:
            return row._replace(values="None, or its base")
        case SequenceSpace():
            lengths = _lengths(view.min_length, view.max_length)
            return row._replace(values=f"{lengths} items{', stacked' if view.stack else ''}")
        case Graph() if view.edge_space is None:
            return row._replace(values="no edges")
        case Product() | Sum() | Graph():
            return row
        case _:
            assert_never(view)


def _numbers_row(view: Numbers, row: TreeRow) -> TreeRow:
    values = f"{_bound(view.lows)} to {_bound(view.highs)}" if view.lows.size else ""
    if view.labels:
        values += f": {spell_items(map(describe, view.labels))}"
    row = row._replace(dtype=DTYPE_NAMES[view.dtype], values=values)
    if view.python_type is None:
        return row._replace(shape=str(view.array_shape))
    # Float, Int and Bool have one kind of spec, and people know them by these three names.
    return row if view.is_categorical else row._replace(kind=view.python_type.__name__.title())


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
