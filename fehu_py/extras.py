"""Optional dependencies: a missing one names the command that installs it."""

import contextlib
from collections.abc import Iterator

from fehu_py.errors import MissingExtraError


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
