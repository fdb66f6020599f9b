"""How Codec and plain data check an element under each `out_of_bounds` setting."""

from collections.abc import Callable
from typing import Any, TypeAlias

from fehu_py._core.errors import ElementError, describe, describe_exception
from fehu_py._core.numbers import CLIP, MEMBER, Rule
from fehu_py.spaces.base import Space
from fehu_py.structure import OutOfBounds, admit, admitter, crossing_of, unbounded

Admit: TypeAlias = Callable[[Any, Rule], Any]


def passing(space: Space[Any], setting: OutOfBounds) -> Space[Any]:
    """Return the built-in space of the elements that travel unchanged under a setting."""
    return unbounded(space) if setting == "warn" else crossing_of(space).builtin


def admitter_under(space: Space[Any], setting: OutOfBounds) -> Admit:
    """Return the check of a space's built-in elements. No setting relaxes anything but bounds."""
    admit_passing = admitter(passing(space, setting))
    if setting != "clip":
        return admit_passing
    admit_unbounded = admitter(unbounded(space))
    return lambda x, rule: admit_passing(admit_unbounded(x, rule), CLIP)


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
