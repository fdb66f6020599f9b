"""Going on after a part of an annotation is refused, so that one error lists every such place."""

import contextlib
from collections.abc import Iterator
from typing import Self

from fehu_py._core.errors import FehuError, UnsupportedSpaceError

# A generic class that holds itself in two ways would have no end of them.
_MOST_LISTED = 50


class Refusals(UnsupportedSpaceError):
    """The errors in the parts of one type. It is raised as its `with` block ends, if it has any."""

    def __init__(self) -> None:
        super().__init__("")
        self.errors: list[FehuError] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if self.errors and kind is None:
            raise self

    @contextlib.contextmanager
    def under_part(self, *steps: str | int) -> Iterator[None]:
        """Keep the errors of the part that `steps` lead to, and go on."""
        try:
            yield
        except FehuError as error:
            self.errors += [each.under(*steps) for each in errors_in(error)]
        if len(self.errors) >= _MOST_LISTED:
            raise self


def errors_in(error: FehuError) -> list[FehuError]:
    """Return an error for each place that is refused."""
    return error.errors if isinstance(error, Refusals) else [error]


def as_one_error(error: FehuError) -> UnsupportedSpaceError:
    """Make the error that users see: it has the first place's path, and a line for each other."""
    first, *others = errors_in(error)[:_MOST_LISTED]
    lines = [first.reason, *map(str, others)]
    lines += ["There may be more."] * (len(lines) == _MOST_LISTED)
    return UnsupportedSpaceError("\n".join(lines), first.path)
