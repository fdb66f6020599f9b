"""`space_of`: the space that a type annotation describes."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from fehu_py._core.errors import ArgumentTypeError, describe
from fehu_py.spaces.base import Space

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


def space_of(annotation: TypeForm[T], *, namespace: Mapping[str, Any] | None = None) -> Space[T]:
    """Return a new, unseeded space whose elements have this type.

    It reads `bool`, `int`, `float`, `str`, Enums, `Literal`, dates and the like, unions, tuples,
    lists, dicts and record classes. Inside those, `Any` is JSON. `Annotated` narrows a type with
    bounds and lengths, or gives a space outright. Anything else raises `UnsupportedSpaceError`,
    which lists each such place and what to write instead.

    The last 128 annotations are remembered, so a string in one keeps the meaning that it had first.

    Args:
        annotation: The type.
        namespace: Local names that string annotations use, such as `locals()`. A class that is
            defined in a function needs it to name another. With it, everything is read anew.

    >>> from typing import Annotated, Literal
    >>> from annotated_types import Interval
    >>> space_of(tuple[Annotated[float, Interval(ge=0, le=1)], Literal["up", "down"] | None])
    Tuple(Float(0.0, 1.0), Optional(Choice(['down', 'up'])))
    """
    # These import annotated_types, which `import fehu_py` need not wait for.
    from fehu_py.spaces.annotations.forms import Scope
    from fehu_py.spaces.annotations.reading import read_annotation

    if namespace is not None and not isinstance(namespace, Mapping):
        raise ArgumentTypeError(f"namespace must be a dict or None, got {describe(namespace)}")
    return read_annotation(annotation, Scope(sys._getframe(1).f_globals, namespace or {}))
