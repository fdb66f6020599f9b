"""`to_plain` and `from_plain`: elements as JSON's own types, for logs, HTTP and tool calls."""

from collections.abc import Callable
from typing import Any, TypeVar

from fehu_py._core.arguments import bool_argument
from fehu_py._core.errors import Err, Ok, Result, set_ok_value, unreadable
from fehu_py.spaces.base import Space, space_argument
from fehu_py.spaces.out_of_bounds import OutOfBounds, out_of_bounds_argument
from fehu_py.wire.plain.reading import plain_reader
from fehu_py.wire.plain.writing import plain_writer

T = TypeVar("T")

_new = object.__new__


def to_plain(
    space: Space[T], x: T, *, indices: bool = False, out_of_bounds: OutOfBounds = "raise"
) -> Any:
    """Return a member as data that `json.dumps` takes. Raises `ElementError` on anything else.

    Args:
        space: The space of `x`.
        x: The element.
        indices: Writes an option or a branch as its index, as release 0.1 did, not as its label.
        out_of_bounds: What happens to a number past the bound of a Box or a scalar: "raise"
            refuses it, "warn" lets it pass without a warning of its own, and "clip" moves it onto
            the bound. A wrong shape, dtype or category, and NaN, are refused under all three.

    >>> import numpy as np
    >>> from fehu_py import Box, Choice, Dict
    >>> space = Dict(gear=Choice(["low", "high"]), range=Box(0, np.inf, (2,)))
    >>> to_plain(space, {"gear": "high", "range": [0.5, np.inf]})
    {'gear': 'high', 'range': [0.5, 'inf']}
    """
    try:
        write = space._plans[plain_writer, indices, out_of_bounds]
    except (KeyError, AttributeError, TypeError):
        write = _first_use(plain_writer, space, indices, out_of_bounds)
    try:
        return write(x)
    except Exception as error:
        raise unreadable(x, error) from None


def from_plain(
    space: Space[T], data: object, *, indices: bool = False, out_of_bounds: OutOfBounds = "raise"
) -> Result[T]:
    """Invert `to_plain`: return the member that `data` spells, or why it spells none.

    A record's missing field takes its default, and a whole float is an integer. It also reads what
    pydantic and msgspec write: aliases, Enums' text values, tags, and a union's element with no
    label, if just one branch takes it. A float is rounded to its dtype before it meets the bounds.

    A pydantic model's missing field stays unset, so `model_dump(exclude_unset=True)` gives what was
    sent, although its validators see the default. The guards keep it unset, also for a server's
    JSON client. Other routes set every field, so a patch that must travel needs pydantic's
    `MISSING`.

    Args:
        space: The space of the element.
        data: What `json.loads` gave. No data makes this raise.
        indices: Reads an option or a branch by its index, as release 0.1 wrote it. Without it an
            index is refused, and is never taken for a label.
        out_of_bounds: As for `to_plain`.

    >>> from fehu_py import Choice
    >>> from_plain(Choice(["low", "high"]), "high")
    Ok(value='high')
    >>> print(from_plain(Choice(["low", "high"]), "top"))
    unknown label 'top'; the labels are 'low', 'high'
    """
    try:
        read = space._plans[plain_reader, indices, out_of_bounds]
    except (KeyError, AttributeError, TypeError):
        read = _first_use(plain_reader, space, indices, out_of_bounds)
    try:
        set_ok_value(result := _new(Ok), read(data))  # `Ok(...)` would add a tenth to a small call.
    except Exception as error:
        return Err.of(unreadable(data, error))
    return result


def _first_use(job: Callable[..., T], space: Space[Any], indices: bool, setting: OutOfBounds) -> T:
    """Check the arguments, which is needed only until the job is compiled for them."""
    space, indices = space_argument("space", space), bool_argument("indices", indices)
    return job(space, indices, out_of_bounds_argument(setting))
