"""Optional dependencies: a missing one names the command that installs it."""

import contextlib
import sys
from collections.abc import Iterator

from fehu_py._core.errors import MissingExtraError


def is_gymnasiums(x: object, class_name: str) -> bool:
    """Say whether `x` is an instance of one of Gymnasium's classes, without importing it."""
    # Whoever made a Gymnasium object has imported Gymnasium.
    gymnasium = sys.modules.get("gymnasium")
    return gymnasium is not None and isinstance(x, getattr(gymnasium, class_name))


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that the extra named `extra` provides."""
    try:
        yield
    except MissingExtraError:
        raise
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs the module {error.name!r}, from fehu_py's {extra!r} extra. "
            f'In a checkout of fehu_py, run: pip install ".[{extra}]"'
        ) from error
