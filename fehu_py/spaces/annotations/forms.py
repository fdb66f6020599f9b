"""Peeling an annotation: strings, aliases, NewTypes and `Annotated`, down to the type itself."""

import builtins
import sys
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import (
    Annotated,
    Any,
    ForwardRef,
    Generic,
    NamedTuple,
    TypeAlias,
    TypeVar,
    TypeVarTuple,
    get_args,
    get_origin,
)

import typing_extensions

from fehu_py._core.arguments import MAX_SPACE_DEPTH
from fehu_py._core.errors import UnsupportedSpaceError, describe, describe_exception, printable
from fehu_py.spaces.json import JsonValue
from fehu_py.spaces.optional import ABSENT

# What the type variables of a generic class stand for, along its bases.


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


_ALIASES = (
    typing_extensions.TypeAliasType,
    getattr(typing, "TypeAliasType", typing_extensions.TypeAliasType),  # From Python 3.12.
)
# These say how a field may be set, not what it holds.
_QUALIFIERS = (typing.Final, typing.Required, typing.NotRequired, typing_extensions.ReadOnly)
# A level of a space may take a class and a few aliases.
_MOST_ENCLOSING = 4 * MAX_SPACE_DEPTH


class Scope(NamedTuple):
    """Where an annotation was written: what its names mean, and which definitions enclose it."""

    module: dict[str, Any]
    namespace: Mapping[str, Any]
    variables: Variables = types.MappingProxyType({})
    enclosing: tuple[Any, ...] = ()
    # What a class body defines, the class itself, and its type parameters.
    class_names: Mapping[str, Any] = types.MappingProxyType({})
    # False for a definition at the top of a module, which never saw a function's local names.
    is_local: bool = True
    # pydantic's configuration, from the nearest enclosing class that has one.
    config: Mapping[str, Any] = types.MappingProxyType({})
    # A dict of the spaces that this reading has made, so that no class or alias is read twice.
    spaces: Any = None
    # True in a field of a pydantic class, which checks it whenever an element is built.
    is_validated: bool = False

    def inside(self, definition: Any) -> "Scope":
        """Note that a class or an alias is being read, and refuse one that holds itself."""
        if definition in self.enclosing or len(self.enclosing) > _MOST_ENCLOSING:
            raise _holds_itself(definition)
        return self._replace(enclosing=(*self.enclosing, definition))

    def of(self, owner: Any, variables: Variables) -> "Scope":
        """Return the scope of what a class or an alias defines."""
        names = {x.__name__: x for x in (*getattr(owner, "__type_params__", ()), owner)}
        if isinstance(owner, type):
            names |= _body_names(owner)
        module = vars(sys.modules[owner.__module__]) if owner.__module__ in sys.modules else {}
        is_local = "<locals>" in getattr(owner, "__qualname__", "")
        return self._replace(
            module=module, variables=variables, class_names=names, is_local=is_local
        )


def own_annotations(cls: type) -> dict[str, Any]:
    """Return the annotations in the body of `cls`, also if some name in them is undefined."""
    return typing_extensions.get_annotations(cls, format=typing_extensions.Format.FORWARDREF)


def _body_names(cls: type) -> dict[str, Any]:
    """Return a class's constants and inner types. A field or a method must hide no type's name."""
    fields = {name for name, x in own_annotations(cls).items() if "ClassVar" not in str(x)}
    return {
        name: x
        for name, x in vars(cls).items()
        if isinstance(x, type) or not (name in fields or hasattr(type(x), "__get__"))
    }


class Peeled(NamedTuple):
    """A type with what was around it. `name` is that of the outermost alias or NewType."""

    type: Any
    scope: Scope
    metadata: tuple[Any, ...] = ()
    name: str | None = None

    @property
    def origin(self) -> Any:
        """The type without its arguments: `list` for `list[int]`."""
        return get_origin(self.type) or self.type

    @property
    def arguments(self) -> tuple[Any, ...]:
        """What stands between the type's brackets."""
        return get_args(self.type)

    @property
    def is_union(self) -> bool:
        """Whether the type is `A | B`, in either spelling."""
        return get_origin(self.type) in (typing.Union, types.UnionType)


def peel(annotation: Any, scope: Scope) -> Peeled:
    """Remove all that stands around a type."""
    metadata: tuple[Any, ...] = ()
    name = None
    while True:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if isinstance(annotation, str | ForwardRef):
            annotation = _evaluate(annotation, scope)
            if isinstance(annotation, ForwardRef):  # `typing` leaves one that names itself.
                raise _holds_itself(annotation)
        elif isinstance(annotation, TypeVar) and annotation in scope.variables:
            annotation, scope = scope.variables[annotation], scope._replace(variables={})
        elif origin is Annotated:
            annotation, metadata = arguments[0], (*arguments[1:], *metadata)
        elif origin in _QUALIFIERS:
            annotation = arguments[0]
        elif annotation is getattr(sys.modules.get("pydantic.types"), "JsonValue", JsonValue):
            annotation = JsonValue
        elif isinstance(alias := origin or annotation, _ALIASES):
            given = [substitute(argument, scope.variables) for argument in arguments]
            scope = scope.inside(substitute(annotation, scope.variables))
            scope = scope.of(alias, bind(alias.__type_params__, given))
            annotation, name = alias.__value__, name or alias.__name__
        elif isinstance(annotation, typing.NewType):
            annotation, name = annotation.__supertype__, name or annotation.__name__
        else:
            return Peeled(
                types.NoneType if annotation is None else annotation, scope, metadata, name
            )


def marker_of(annotation: object) -> object | None:
    """Return the marker of an absent field that this is, or that it is the class of."""
    # Whoever uses one has imported its module.
    homes = ("msgspec", "UNSET"), ("pydantic_core", "MISSING")
    markers = [ABSENT, *(getattr(sys.modules.get(module), name, ABSENT) for module, name in homes)]
    return next((x for x in markers if annotation is x or annotation is type(x)), None)


def union_members(union: Peeled) -> Iterator[Peeled]:
    """Give the members of a union. Each gets the union's metadata, after its own."""
    for argument in union.arguments:
        member = peel(argument, union.scope)
        yield member._replace(metadata=(*member.metadata, *union.metadata))


def _evaluate(reference: str | ForwardRef, scope: Scope) -> Any:
    text = reference if isinstance(reference, str) else reference.__forward_arg__
    # A TypedDict holds the fields of its bases, each with the module that it came from.
    home = sys.modules.get(getattr(reference, "__forward_module__", None) or "")
    holder = type("Holder", (), {"__annotations__": {"field": text}})
    module = vars(home) if home else scope.module
    local_names = {
        name: x
        for name, x in scope.namespace.items()
        if scope.is_local or not (name in module or name in vars(builtins))
    }
    try:
        hints = typing.get_type_hints(
            holder, module, {**local_names, **scope.class_names}, include_extras=True
        )
    except Exception as error:
        advice = ": define it at the top of its module, or pass namespace=locals()"
        raise UnsupportedSpaceError(
            f"the annotation {describe(text)} cannot be read ({describe_exception(error)})"
            + (advice if isinstance(error, NameError) else "")
        ) from error
    return hints["field"]


def _holds_itself(definition: object) -> UnsupportedSpaceError:
    return UnsupportedSpaceError(
        f"{spell(definition)} holds itself, and no space can: "
        "use a list of nodes that refer to each other by index, a Graph or, for JSON, fh.JsonValue"
    )


def spell(annotation: Any) -> str:
    """Name an annotation in a message."""
    is_class = isinstance(annotation, type) and get_origin(annotation) is None
    text = annotation.__name__ if is_class else repr(annotation).replace("typing.", "")
    return printable(text[:100])
