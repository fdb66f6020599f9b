"""A spec as a tree, with one row for each part."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, assert_never

from fehu_py import spec as specs
from fehu_py._core.arguments import DTYPE_NAMES
from fehu_py._core.errors import FehuError, Path, describe, format_path
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import Array
from fehu_py._core.tables import text_table
from fehu_py.spec import Spec, fingerprint
from fehu_py.spec.composites import children_of
from fehu_py.spec.leaves import DEFAULT_CHARSET
from fehu_py.spec.spelling import spell_array, spell_items
from fehu_py.transforms import flat_offsets
from fehu_py.wire import EnvSpecs


class _Part(NamedTuple):
    values: str = ""
    shape: str = ""
    dtype: str = ""


def format_specs(specs: Spec | EnvSpecs) -> str:
    """Return the tree of one spec, or those of an environment's two."""
    named = specs._asdict() if isinstance(specs, EnvSpecs) else {"space": specs}
    return "\n\n".join(_format_tree(name, spec) for name, spec in named.items())


def _format_tree(name: str, spec: Spec) -> str:
    """Return the table of a spec's parts, with its flat size and its fingerprint beneath."""
    try:
        offsets = flat_offsets(spec)
        flat_size = str(offsets[()].stop)
    except FehuError as error:
        offsets, flat_size = {}, f"none ({error})"
    header = "", "kind", "shape", "dtype", "flat", "values"
    table = text_table(header, _rows(name, spec, (), offsets))
    return f"{table}\nflat size: {flat_size}\nfingerprint: {fingerprint(spec)}"


def _rows(
    name: str, spec: Spec, path: Path, offsets: Mapping[Path, range]
) -> Iterator[tuple[str, ...]]:
    part, span = _part(spec), offsets.get(path)
    flat = "" if span is None else f"{span.start}:{span.stop}"
    yield "  " * len(path) + name, spec.kind, part.shape, part.dtype, flat, part.values
    for step, child in children_of(spec):
        yield from _rows(format_path((step,)), child, (*path, step), offsets)


def _part(spec: Spec) -> _Part:
    match spec:
        case specs.DiscreteSpec(n, start, dtype, labels):
            names = f": {spell_items(map(describe, labels))}" if labels else ""
            return _Part(f"{start} to {start + n - 1}{names}", dtype=DTYPE_NAMES[dtype])
        case specs.BoxSpec() | specs.MultiBinarySpec() | specs.MultiDiscreteSpec():
            bounds = f"{_bound(spec.low)} to {_bound(spec.high)}" if spec.low.size else ""
            return _Part(bounds, str(spec.shape), DTYPE_NAMES[spec.dtype])
        case specs.TextSpec(longest, shortest, charset):
            letters = "a-z, A-Z, 0-9 and space" if charset == DEFAULT_CHARSET else describe(charset)
            return _Part(f"{shortest} to {longest} characters of {letters}")
        case specs.TupleSpec() | specs.DictSpec() | specs.OneOfSpec():
            return _Part()
        case specs.SequenceSpec(_, shortest, most, stack):
            lengths = f"{shortest} or more" if most is None else f"{shortest} to {most}"
            return _Part(f"{lengths} items{', stacked' if stack else ''}")
        case specs.GraphSpec():
            return _Part("no edges" if spec.edge_space is None else "")
        case _:
            assert_never(spec)


def _bound(bound: Array) -> str:
    """Spell a bound once along each axis where it repeats."""
    core = core_of(bound)
    return spell_array(core.reshape(()) if core.size == 1 else core).replace("np.inf", "inf")
