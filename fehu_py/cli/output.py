"""What the commands print: their outcome, a progress bar, and the tree of a space."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fehu_py._core.errors import FehuError
from fehu_py._core.tables import text_table
from fehu_py.spec import Spec, fingerprint
from fehu_py.spec.tree import tree_rows
from fehu_py.transforms import flat_offsets
from fehu_py.wire import EnvSpecs


class Outcome(NamedTuple):
    """What a command prints, and whether it found all well. `main` escapes control characters."""

    text: str
    is_well: bool = True


_BAR_WIDTH = 30


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Give a function of `(done, total)` that draws a bar on a terminal. Wipe it at the end."""

    def draw(done: int, total: int) -> None:
        filled = "#" * (_BAR_WIDTH * done // max(total, 1))
        _overwrite_line(f"[{filled:<{_BAR_WIDTH}}] {done}/{total} episodes")

    try:
        yield draw
    finally:
        _overwrite_line(" " * 2 * _BAR_WIDTH)


def _overwrite_line(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text}\r", end="", file=sys.stderr, flush=True)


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
        for path, row in tree_rows(spec, name)
    ]
    table = text_table(("", "kind", "shape", "dtype", "flat", "values"), rows)
    return f"{table}\nflat size: {flat_size}\nfingerprint: {fingerprint(spec)}"
