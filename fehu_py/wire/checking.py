"""Why Codec or plain data refused to write an element."""

from typing import Any

from fehu_py._core.errors import ElementError, describe, describe_exception
from fehu_py._core.numbers import MEMBER
from fehu_py.spaces.base import Space
from fehu_py.structure import OutOfBounds, admit, admitter_under, crossing_of


def refusal(space: Space[Any], x: object, setting: OutOfBounds, error: Exception) -> Exception:
    """Explain why a writer raised `error` on `x`. For speed, writers keep no path themselves."""
    try:
        if setting == "raise":
            admit(space, x, MEMBER)
        admitter_under(space, setting)(crossing_of(space).lower(x), MEMBER)
    except ElementError as explained:
        return explained
    except Exception as other:  # Reading a foreign object runs its code.
        return ElementError(f"reading {describe(x)} raised {describe_exception(other)}")
    return error
