"""What the type variables of a generic class stand for, along its bases."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeAlias, TypeVar, TypeVarTuple, get_args, get_origin

from fehu_py._core.errors import UnsupportedSpaceError

Variables: TypeAlias = Mapping[Any, Any]


def substitute(annotation: Any, variables: Variables) -> Any:
    """Replace the type variables in an annotation. One that is not in `variables` stays."""
    if isinstance(annotation, TypeVar):
        return variables.get(annotation, annotation)
    # A bare generic class has parameters too, but they are its own.
    parameters = getattr(annotation, "__parameters__", ()) if get_origin(annotation) else ()
    if not any(parameter in variables for parameter in parameters):
        return annotation
    return annotation[tuple(variables.get(parameter, parameter) for parameter in parameters)]


def bind(parameters: Sequence[Any], arguments: Sequence[Any]) -> Variables:
    """Pair type variables with arguments. One that is left over takes its default, if any."""
    if arguments and TypeVarTuple in map(type, parameters[:-1]):
        raise UnsupportedSpaceError(
            "type arguments are paired from the left, so *Ts must be the last parameter: "
            "write Generic[T, *Ts]"
        )
    variables = dict(zip(parameters, arguments, strict=False))
    for parameter in parameters[len(arguments) :]:
        if hasattr(parameter, "has_default") and parameter.has_default():
            variables[parameter] = substitute(parameter.__default__, variables)
    return variables


def variables_by_class(cls: type[Any], arguments: Sequence[Any]) -> dict[type[Any], Variables]:
    """Map `cls[*arguments]`, and each of its bases, to what that class's variables stand for."""
    own = bind(getattr(cls, "__parameters__", ()), arguments)
    found = {cls: own}
    for base in vars(cls).get("__orig_bases__", cls.__bases__):
        origin = get_origin(base) or base
        if isinstance(origin, type) and origin is not Generic:
            given = [substitute(argument, own) for argument in get_args(base)]
            for ancestor, variables in variables_by_class(origin, given).items():
                found[ancestor] = found.get(ancestor) or variables
    return found


def type_arguments(cls: type[Any], base: type[Any]) -> tuple[Any, ...]:
    """Return the arguments of the generic class `base`, as its subclass `cls` binds them.

    A parameter that nothing binds is returned as a `TypeVar`.
    """
    variables = variables_by_class(cls, ()).get(base, {})
    return tuple(variables.get(parameter, parameter) for parameter in base.__parameters__)
