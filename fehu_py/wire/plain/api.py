"""`to_plain` and `from_plain`: elements as JSON's own types, for logs, HTTP and tool calls."""

from typing import Any, TypeVar

from fehu_py._core.arguments import bool_argument
from fehu_py._core.errors import FehuError, describe, describe_exception
from fehu_py._core.result import Err, Ok, Result
from fehu_py.spaces.base import Space
from fehu_py.structure import OutOfBounds, out_of_bounds_argument, plans_of, space_argument
from fehu_py.wire.checking import refusal
from fehu_py.wire.plain.forms import form_of
from fehu_py.wire.plain.leaf_forms import Form, Style

T = TypeVar("T")


def to_plain(
    space: Space[T], x: T, *, indices: bool = False, out_of_bounds: OutOfBounds = "raise"
) -> Any:
    """Return a member as data that `json.dumps` takes. Raises `ElementError` on anything else.

    Args:
        space: The space of `x`.
        x: The element.
        indices: Writes an option or a branch as its index, as release 0.1 did, not as its label.
        out_of_bounds: What happens to a number past the bound of a Box or a scalar: "raise"
            refuses it, "warn" lets it pass, and "clip" moves it onto the bound.

    >>> import numpy as np
    >>> from fehu_py import Box, Choice, Dict
    >>> space = Dict(gear=Choice(["low", "high"]), range=Box(0, np.inf, (2,)))
    >>> to_plain(space, {"gear": "high", "range": [0.5, np.inf]})
    {'gear': 'high', 'range': [0.5, 'inf']}
    """
    try:
        form: Form = plans_of(space)[Form, indices, out_of_bounds]
    except (KeyError, AttributeError, TypeError):
        form = _first_form(space, indices, out_of_bounds)
    try:
        return form.write(x)
    except Exception as error:
        raise refusal(space, x, out_of_bounds, error) from None


def from_plain(
    space: Space[T], data: object, *, indices: bool = False, out_of_bounds: OutOfBounds = "raise"
) -> Result[T]:
    """Invert `to_plain`: return the member that `data` spells, or why it spells none.

    A record's missing field takes its default, and a whole float is an integer.

    Args:
        space: The space of the element.
        data: What `json.loads` gave. No data makes this raise.
        indices: Reads an option or a branch by its index, as release 0.1 wrote it.
        out_of_bounds: As for `to_plain`.

    >>> from fehu_py import Choice
    >>> from_plain(Choice(["low", "high"]), "high")
    Ok(value='high')
    >>> print(from_plain(Choice(["low", "high"]), "top"))
    unknown label 'top'; the labels are 'low', 'high'
    """
    try:
        form: Form = plans_of(space)[Form, indices, out_of_bounds]
    except (KeyError, AttributeError, TypeError):
        form = _first_form(space, indices, out_of_bounds)
    try:
        return Ok(form.read(data))
    except FehuError as error:
        return Err.of(error)
    except Exception as error:  # Reading a foreign object runs its code.
        return Err((), f"reading {describe(data)} raised {describe_exception(error)}")


def _first_form(space: Space[Any], indices: bool, out_of_bounds: OutOfBounds) -> Form:
    """Check the arguments, which is needed only until the space has a form for them."""
    style = Style(bool_argument("indices", indices), out_of_bounds_argument(out_of_bounds))
    return form_of(space_argument("space", space), style)
