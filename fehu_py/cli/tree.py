"""The trees that `show` prints: a space's rows, with each part's place in the flat vector."""

from fehu_py._core.errors import FehuError
from fehu_py._core.tables import text_table
from fehu_py.spaces.kinds import from_spec
from fehu_py.spaces.tree import tree_rows
from fehu_py.spec import Spec, fingerprint
from fehu_py.transforms import flat_offsets
from fehu_py.wire import EnvSpecs


def format_specs(specs: Spec | EnvSpecs) -> str:
    """Return the tree of one spec, or those of an environment's two."""
    named = specs._asdict() if isinstance(specs, EnvSpecs) else {"space": specs}
    return "\n\n".join(_format_tree(name, spec) for name, spec in named.items())


def _format_tree(name: str, spec: Spec) -> str:
    try:
        offsets = flat_offsets(spec)
        flat_size = str(offsets[()].stop)
    except FehuError as error:
        offsets, flat_size = {}, f"none ({error})"
    slices = {path: f"{span.start}:{span.stop}" for path, span in offsets.items()}
    rows = [
        (row.name, row.kind, row.shape, row.dtype, slices.get(path, ""), row.values)
        for path, row in tree_rows(from_spec(spec), name)
    ]
    table = text_table(("", "kind", "shape", "dtype", "flat", "values"), rows)
    return f"{table}\nflat size: {flat_size}\nfingerprint: {fingerprint(spec)}"
