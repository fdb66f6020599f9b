"""The classes and functions of the main script, which a worker has if its own import made them.

Those are sent by name, so that each exists once in the worker. But the caller may have changed
the variables that they read, as under `if __name__ == "__main__":`, so those are sent along.
"""

import contextlib
import dis
import functools
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

# A spawned worker imports the main script under the second name.
_MAIN_MODULES = ("__main__", "__mp_main__")

_KINDS_OF_DEFINITION = (type, FunctionType, type(functools.cache(len)))


def answer_to_workers_name() -> None:
    """Let this process find the classes that a worker's pickles name.

    multiprocessing does so on import, but a runner such as IPython may swap `__main__` later.
    """
    sys.modules["__mp_main__"] = sys.modules["__main__"]


def outlines() -> dict[str, object]:
    """Describe each top-level class and function, well enough to tell it from a later namesake."""
    return {
        name: (
            [function.__code__.co_firstlineno for function in _functions_of(definition)],
            list(vars(definition).get("_member_map_", ())),
            vars(definition).get("__match_args__"),
        )
        for name, definition in _definitions().items()
    }


def top_level_name(x: Any) -> str | None:
    """If `x` can be found by name in the main script, return the first part of that name."""
    if not _is_defined_in_main(x):
        return None
    steps: list[str] = x.__qualname__.split(".")
    found: Any = sys.modules["__main__"]
    for step in steps:
        found = getattr(found, step, None)
    return steps[0] if found is x else None


def variables_of(name: str) -> Iterator[tuple[str | None, str, object]]:
    """List what a top-level definition depends on, each as its owner, its name and its value.

    The owner is a class's name, or None for a global. Bases come as the variable `__bases__`.
    """
    definition = _definitions()[name]
    if isinstance(definition, type):
        yield name, "__bases__", definition.__bases__
        for key, value in vars(definition).items():
            is_special = (key.startswith("_") and key.endswith("_")) or key == "_abc_impl"
            if not (is_special or hasattr(value, "__get__") or type(value) is definition):
                yield name, key, value
    for function in _functions_of(definition):
        for key in _globals_read(function.__code__) & function.__globals__.keys():
            if not key.endswith("__"):
                yield None, key, function.__globals__[key]


def namespace_of(owner: str | None) -> Any:
    """Return an object whose attributes are the variables of `owner`."""
    if owner is not None:
        return _definitions()[owner]
    # In a worker, the module `__main__` holds only a copy of the globals that its functions use.
    functions = (f for definition in _definitions().values() for f in _functions_of(definition))
    return _Globals(next(functions).__globals__)


class _Globals:
    """Shows a dict's items as attributes, so that globals are set as a class's variables are."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.__dict__ = variables


def _definitions() -> dict[str, Any]:
    variables = list(vars(sys.modules["__main__"]).items())
    return {name: x for name, x in variables if _is_defined_in_main(x) and x.__qualname__ == name}


def _is_defined_in_main(x: object) -> bool:
    is_definition = issubclass(type(x), _KINDS_OF_DEFINITION)
    return is_definition and getattr(x, "__module__", None) in _MAIN_MODULES


def _functions_of(definition: Any) -> Iterator[FunctionType]:
    """Find the main script's own functions in a definition, beneath decorators and properties."""
    name, parts, seen = definition.__qualname__, [definition], set()
    while parts:
        if id(part := parts.pop()) not in seen:  # A closure may hold its own function.
            seen.add(id(part))
            # The methods that attrs writes have a copy of the globals, from before their class.
            if isinstance(part, FunctionType) and part.__globals__.get(name) is definition:
                yield part
            parts += _parts_of(part)


def _parts_of(x: object) -> list[object]:
    """List what a class defines, or what a decorator or a property may call."""
    if isinstance(x, type):
        inside = f"{x.__qualname__}."
        parts = vars(x).values()
        return [p for p in parts if not isinstance(p, type) or p.__qualname__.startswith(inside)]
    if isinstance(x, property):
        return [x.fget, x.fset]
    if isinstance(x, staticmethod | classmethod):
        return [x.__func__]
    held = [inspect.getattr_static(x, "__wrapped__", None)]
    if isinstance(x, FunctionType):
        for cell in x.__closure__ or ():
            with contextlib.suppress(ValueError):  # Its variable has no value yet.
                held.append(cell.cell_contents)
    elif hasattr(type(x), "__get__"):  # A decorator that is an object, as `cached_property` is.
        held += getattr(x, "__dict__", {}).values()
    return [part for part in held if part is not None and not isinstance(part, type)]


def _globals_read(code: CodeType) -> set[str]:
    instructions = dis.get_instructions(code)
    names = {step.argval for step in instructions if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return names.union(*[_globals_read(c) for c in code.co_consts if isinstance(c, CodeType)])
