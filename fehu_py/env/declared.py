"""Spaces that an environment's class declares by its type parameters, as in `Env[View, Move]`."""

import contextlib
import inspect
import sys
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, TypeVar

from fehu_py._core.errors import ArgumentTypeError, explaining, printable
from fehu_py.spaces.annotations.forms import type_arguments
from fehu_py.spaces.base import (
    Space,
    space_argument,
    unseeded_copy,
)

Side: TypeAlias = Literal["observation_space", "action_space"]

_SIDES: tuple[Side, Side] = ("observation_space", "action_space")


def note_declared_spaces(cls: type[Any], base: type[Any]) -> None:
    """Resolve the parameters of a class that is being defined, and keep the spaces on it.

    Only now are the local names in its annotations within reach. A notebook's class also takes
    its spaces along to a worker, where its module does not exist.
    """
    frame = inspect.currentframe()
    while frame is not None and (
        frame.f_globals.get("__name__") != cls.__module__
        or frame.f_code.co_name.startswith(("__init_subclass__", "<generic parameters"))
    ):
        frame = frame.f_back
    if frame is None:
        return
    is_top_level = frame.f_locals is getattr(sys.modules.get(cls.__module__), "__dict__", None)
    local_names = {} if is_top_level else frame.f_locals
    spaces = {}
    for side in _SIDES:
        owner, annotation = _declaration(cls, base, side)
        if owner is cls and not _is_open(annotation):
            # The constructor may be given this space. If it is not, it tries again, and raises.
            with contextlib.suppress(Exception):
                spaces[side] = _space_of(annotation, frame.f_globals, local_names)
    cls._declared_spaces = spaces


def given_or_assigned(env: object, side: Side, given: Any) -> Space[Any] | None:
    """Return the space that a constructor was given, or that was assigned before it ran, if any."""
    in_body = getattr(type(env), side, None)
    if given is None:
        # `vars` is the last resort: after it, Python 3.11 reads the object's attributes slowly.
        with contextlib.suppress(AttributeError):
            given = object.__getattribute__(env, side) if in_body is None else vars(env).get(side)
    if given is not None:
        return space_argument(side, given)
    if in_body is None or hasattr(type(in_body), "__get__") or inspect.isdatadescriptor(in_body):
        return None  # A property or a slot holds no space.
    return unseeded_copy(space_argument(side, in_body))


def given_or_declared(env: object, base: type[Any], side: Side, given: Any) -> Space[Any]:
    """Return the space that was given or assigned, or else a new one as the class declares."""
    if (space := given_or_assigned(env, side, given)) is not None:
        return space
    cls: Any = type(env)
    if side not in _noted(cls):
        cls._declared_spaces = _noted(cls) | {side: _inherited_or_resolved_now(cls, base, side)}
    return unseeded_copy(_noted(cls)[side])


def _noted(cls: type[Any]) -> dict[Side, Space[Any]]:
    """Return the spaces that are kept on this very class. Those of a base may be overruled."""
    return dict(vars(cls).get("_declared_spaces", {}))


def _inherited_or_resolved_now(cls: type[Any], base: type[Any], side: Side) -> Space[Any]:
    """Find a space that a base declares, or whose type names something defined after the class."""
    owner, annotation = _declaration(cls, base, side)
    if side in _noted(owner):
        return _noted(owner)[side]
    name, advice = printable(cls.__name__), f"pass {side}= to super().__init__"
    if _is_open(annotation):
        got = "Any" if annotation is Any else "left open"
        raise ArgumentTypeError(
            f"{name} has no {side}, and its type for it is {got}: "
            f"name both types, as in {base.__name__}[View, Move], or {advice}"
        )
    module = sys.modules.get(owner.__module__)
    with explaining(f" (in the type of {name}'s {side}; or {advice})"):
        return _space_of(annotation, vars(module) if module else {}, {})


def _declaration(cls: type[Any], base: type[Any], side: Side) -> tuple[type[Any], Any]:
    """Return the class that wrote the type for this side, among `cls` and its bases, and it."""
    position = _SIDES.index(side)
    annotation = type_arguments(cls, base)[position]
    ancestors = (each for each in reversed(cls.__mro__) if issubclass(each, base))
    owners = (each for each in ancestors if type_arguments(each, base)[position] == annotation)
    return next(owners, cls), annotation


def _is_open(annotation: object) -> bool:
    return annotation is Any or isinstance(annotation, TypeVar)


def _space_of(annotation: Any, module: dict[str, Any], names: Mapping[str, Any]) -> Space[Any]:
    """Do what `space_of` would do in the module that wrote the annotation."""
    from fehu_py.spaces.annotations.forms import Scope
    from fehu_py.spaces.annotations.reading import read_annotation

    return read_annotation(annotation, Scope(module, names))
