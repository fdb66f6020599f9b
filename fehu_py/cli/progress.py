"""The progress bar of the commands that play episodes."""

import contextlib
import sys
from collections.abc import Callable, Iterator

_BAR_WIDTH = 30


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Give a function of `(done, total)` that draws a bar on a terminal. Wipe it at the end."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    line = ""

    def draw(done: int, total: int) -> None:
        nonlocal line
        filled = "#" * (_BAR_WIDTH * done // max(total, 1))
        line = f"[{filled:<{_BAR_WIDTH}}] {done}/{total} episodes"
        print(f"\r{line}", end="", file=sys.stderr, flush=True)

    try:
        yield draw
    finally:
        print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)
