"""From an annotation to its space."""

import collections.abc
import contextlib
import datetime
import enum
import functools
import itertools
import os
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from typing_extensions import Doc

from fehu_py._core.arguments import MAX_ANNOTATION_LEAVES, MAX_SPACE_DEPTH
from fehu_py._core.errors import (
    ArgumentError,
    Err,
    FehuError,
    UnsupportedSpaceError,
    describe,
)
from fehu_py.spaces import sequence
from fehu_py.spaces.annotations.constraints import (
    BOUNDS,
    FORMAT_RULES,
    LENGTHS,
    LISTS,
    MAPPINGS,
    Constraints,
    declares_a_field,
    fits,
    hidden_field,
    hidden_fields,
    is_pydantic_hook,
    read_metadata,
    spaces_around,
)
from fehu_py.spaces.annotations.forms import (
    Peeled,
    Scope,
    marker_of,
    own_annotations,
    peel,
    spell,
    substitute,
    union_members,
    variables_by_class,
)
from fehu_py.spaces.annotations.refusals import Refusals, as_one_error, errors_in
from fehu_py.spaces.base import Space
from fehu_py.spaces.json import Json
from fehu_py.spaces.map import Map
from fehu_py.spaces.optional import ABSENT, Omittable, Optional
from fehu_py.spaces.scalars import Bool
from fehu_py.spaces.text import Text
from fehu_py.spaces.tuple import Tuple
from fehu_py.spaces.typed.choice import Choice
from fehu_py.spaces.typed.formatted import Formatted, format_of
from fehu_py.spaces.typed.record import Record, is_required_key, record_of
from fehu_py.spaces.typed.record_class import (
    Constant,
    is_pydantic_class,
    is_record_class,
    is_typed_dict,
    read_class,
)
from fehu_py.spaces.typed.union import label_of, union_of

# What to write instead of a type that has no space, by the class that it derives from.
_ADVICE: list[tuple[Any, str]] = [
    (
        np.ndarray,
        "give its shape and bounds, as in Annotated[NDArray[np.float32], fh.Box(0, 1, 3)]",
    ),
    (np.generic, "write float, int or bool, or Annotated[float, fh.Float(dtype=np.float32)]"),
    (enum.Flag, "write a dataclass with a bool for each flag"),
    (collections.abc.Mapping, "write dict[K, V] or Mapping[K, V]"),
    (os.PathLike, "write str"),
    (bytes | bytearray, "write str, or Annotated[NDArray[np.uint8], fh.Box(0, 255, n, np.uint8)]"),
    (
        str | int | float | datetime.date,
        "write the class that it derives from, or a NewType of that",
    ),
    (collections.abc.Iterable, "write list[X], tuple[X, ...] or tuple[X, Y]"),
    (types.NoneType, "write X | None, or a dataclass with no fields"),
]
_GENERAL_ADVICE = (
    "write bool, int, float, str, a date, an Enum, a Literal, a tuple, a list, a dict, a dataclass "
    "or a union of them, or Annotated[X, space]"
)
# pydantic's types that only its own classes check, each with the class of its elements.
_PYDANTIC_DATES = {
    **dict.fromkeys(["AwareDatetime", "NaiveDatetime"], datetime.datetime),
    **dict.fromkeys(["PastDatetime", "FutureDatetime"], datetime.datetime),
    **dict.fromkeys(["PastDate", "FutureDate"], datetime.date),
}


def read_annotation(annotation: Any, scope: Scope) -> Space[Any]:
    """Return the space of an annotation, or raise `UnsupportedSpaceError` with its path."""
    # `A | B` is a new object each time that it is written.
    parts = annotation.__args__ if isinstance(annotation, types.UnionType) else [annotation]
    kept = {} if scope.namespace else _cache_entry(*map(id, parts))
    if not kept and not scope.namespace:
        # Only what can be read with none of the caller's names means the same to every caller.
        with contextlib.suppress(UnsupportedSpaceError):
            kept.update(space=_read_whole(annotation, Scope({"__builtins__": {}}, {})), parts=parts)
    space: Space[Any] = kept["space"] if kept else _read_whole(annotation, scope)
    # Until this copy, parts may be shared with each other, or be an annotation's seeded space.
    return space._unseeded_copy()


@functools.lru_cache(maxsize=128)
def _cache_entry(*ids: int) -> dict[str, Any]:
    """Return where a recent annotation's space is kept, with the objects that have these ids.

    Equal annotations may have different spaces, as `A | B` and `B | A` do, and some have no hash.
    """
    return {}


def _read_whole(annotation: Any, scope: Scope) -> Space[Any]:
    try:
        form = peel(annotation, scope._replace(spaces={}))
        if _is_anything(form.origin) and not spaces_around(form):
            raise UnsupportedSpaceError(
                f"{spell(form.type)} has no space by itself: name the type, or write fh.JsonValue"
            )
        return _read(form)
    except FehuError as error:  # A constructor, too, may refuse what is asked of it.
        raise as_one_error(error) from None
    except RecursionError:
        raise UnsupportedSpaceError(f"spaces nest to at most {MAX_SPACE_DEPTH} levels") from None


def _is_anything(annotation: object) -> bool:
    return annotation is Any or annotation is object


def _read_parts(
    steps: Sequence[str | int], annotations: Sequence[Any], scope: Scope
) -> list[Space[Any]]:
    spaces = []
    with Refusals() as refusals:
        for step, annotation in zip(steps, annotations, strict=True):
            with refusals.under_part(step):
                spaces.append(_read(peel(annotation, scope)))
    return spaces


def _read(form: Peeled) -> Space[Any]:
    if form.origin in list(form.scope.config.get("json_encoders") or ()):
        raise hidden_field()
    space = _read_constrained(form, read_metadata(form.metadata))
    if space.spec.leaf_count > MAX_ANNOTATION_LEAVES:
        raise UnsupportedSpaceError(
            f"this has {space.spec.leaf_count} leaves, and the limit for an annotation is 2**16: "
            "hold the parts that repeat in a list or an array"
        )
    return space


def _read_constrained(form: Peeled, constraints: Constraints) -> Space[Any]:
    if constraints.space is not None:
        return _given_space(constraints.space, constraints, form)
    if form.is_union:
        return _once(lambda union: _read_union(list(_alternatives(union))), form, *form.metadata)
    if getattr(form.type, "__unpacked__", False):
        raise _no_space(form)
    origin, arguments = form.origin, form.arguments
    constraints = constraints.configured(origin, form.scope.config)
    if origin is int or origin is float:
        constraints.require_only(BOUNDS, spell(origin))
        return constraints.integers() if origin is int else constraints.floats()
    is_repeated = origin is tuple and arguments[1:] == (Ellipsis,)
    is_list = origin in LISTS and len(arguments) <= 1
    is_map = origin in MAPPINGS and len(arguments) in (0, 2)
    if origin is str or is_repeated or is_list or is_map:
        constraints.require_only(LENGTHS, spell(origin))
        if origin is str:
            return Text(charset=None, **constraints.lengths())
        if is_map:
            key, item = _read_parts(("key", "value"), arguments or (Any, Any), form.scope)
            key = Text(None, charset=None) if isinstance(key, Json) else key  # As JSON's keys are.
            return Map(key, item, **constraints.lengths())
        [item] = _read_parts(["base"], arguments[:1] or [Any], form.scope)
        return sequence.Sequence(item, as_list=is_list, **constraints.lengths())
    if form.scope.is_validated and format_of(cls := _pydantic_date(origin) or origin):
        constraints.require_only(FORMAT_RULES, spell(origin))
        unchecked = [x for x in form.metadata if type(x).__module__.startswith("msgspec")]
        read_metadata(unchecked).require_only((), f"{spell(origin)} by msgspec's Meta")
        return Formatted(cls)
    space = _once(_read_unconstrained, form)
    constraints.require_only((), spell(form.type))
    return space


def _pydantic_date(origin: Any) -> type | None:
    is_pydantics = isinstance(origin, type) and origin.__module__ == "pydantic.types"
    return _PYDANTIC_DATES.get(origin.__name__) if is_pydantics else None


def _once(read: Callable[[Peeled], Space[Any]], form: Peeled, *metadata: object) -> Space[Any]:
    """Read a form once for each place that writes it: aliases may double at every level."""
    scope = form.scope
    place = scope.config, scope.is_validated, *scope.class_names.values(), *scope.variables.values()
    # These may have no hash, so they go by their ids, and the entry keeps them alive.
    key = tuple(map(id, (form.type, *metadata))), tuple(map(id, place))
    if key not in scope.spaces:
        try:
            scope.spaces[key] = read(form), form
        except FehuError as error:  # Where the form comes again, its first refusal is enough.
            scope.spaces[key] = Err.of(errors_in(error)[0]), form
            raise
    found: Space[Any] | Err = scope.spaces[key][0]
    if isinstance(found, Err):
        raise UnsupportedSpaceError(found.reason, found.path)
    return found


def _given_space(space: Space[Any], constraints: Constraints, form: Peeled) -> Space[Any]:
    constraints.require_only((), "an annotation that has a space")
    if not fits(space, form):
        wants_lists = (
            form.origin is list
            and isinstance(space, sequence.Sequence)
            and list not in space._element_classes()
        )
        within = "".join(f" and within {inner!r}" for inner in spaces_around(form)[:-1])
        raise UnsupportedSpaceError(
            f"the elements of {space!r} are not all of the type {_spelled(form)}{within}: "
            f"change the annotation or the space{' (as_list=True gives lists)' * wants_lists}"
        )
    return space


def _read_unconstrained(form: Peeled) -> Space[Any]:
    origin, arguments = form.origin, form.arguments
    if origin is bool:
        return Bool()
    if _is_anything(origin):
        return Json()
    if format_of(origin):
        return Formatted(origin)
    if origin is Literal:
        return _read_union([form._replace(metadata=())])
    if origin is tuple and hasattr(form.type, "__args__"):
        return Tuple(_read_parts(range(len(arguments)), arguments, form.scope))
    if isinstance(origin, type):
        if issubclass(origin, enum.Enum) and not issubclass(origin, enum.Flag):
            return Choice(origin)
        if is_typed_dict(origin) or is_record_class(origin):
            return _read_record(form)
    raise _no_space(form)


def _no_space(form: Peeled) -> UnsupportedSpaceError:
    origin, advice = form.origin, _GENERAL_ADVICE
    if isinstance(origin, Space):
        return UnsupportedSpaceError(
            f"{origin!r} is a space, not a type: write Annotated[X, space]"
        )
    if isinstance(origin, TypeVar):
        advice = "give the generic class its arguments, as in Pair[int]"
    elif cls := _pydantic_date(origin):
        advice = f"only a pydantic class checks it, so write {cls.__name__}"
    elif isinstance(origin, type):
        advice = next((text for base, text in _ADVICE if issubclass(origin, base)), advice)
    return UnsupportedSpaceError(f"{_spelled(form)} has no space: {advice}")


def _spelled(form: Peeled) -> str:
    return spell(substitute(form.type, form.scope.variables))


def _alternatives(form: Peeled) -> Iterator[Peeled]:
    """Give the members of a union, and of each union in it that has no space of its own."""
    for member in union_members(form):
        if member.is_union and read_metadata(member.metadata).space is None:
            yield from _alternatives(member)
        else:
            yield member


def _branches(members: Iterable[Peeled]) -> list[Peeled]:
    """Leave out None and the markers of absence."""
    return [m for m in members if m.type is not types.NoneType and marker_of(m.type) is None]


def _is_json(form: Peeled) -> bool:
    given = spaces_around(form)
    return isinstance(given[-1], Json) if given else _is_anything(form.origin)


def _read_union(members: Sequence[Peeled]) -> Space[Any]:
    branches = _branches(members)
    branches = [*filter(_is_json, branches)][:1] or branches
    literals = [m for m in branches if m.origin is Literal and not spaces_around(m)]
    options = {(type(x), x): x for literal in literals for x in literal.arguments}
    has_none = options.pop((types.NoneType, None), False) is None
    has_none |= any(member.type is types.NoneType for member in members)
    named = _read_branches(
        [m for m in branches if not any(m is x for x in literals)], len(branches) == 1
    )
    for literal in literals if options else ():
        read_metadata(literal.metadata).require_only((), spell(literal.type))
    # In `Literal["a"] | str`, the Literal adds nothing.
    if own := [x for x in options.values() if not any(_holds(space, x) for _, space in named)]:
        choice = _choice_of(sorted(own, key=_literal_order))
        named.append(((len(literals) == 1 and literals[0].name) or label_of(choice), choice))
    if not named:
        raise _no_space(Peeled(types.NoneType, members[0].scope))
    space = named[0][1] if len(named) == 1 else union_of(named)
    space = Optional(space) if has_none and not space.contains(None) else space
    for member in members:
        space = _or_absent(space, marker_of(member.type))
    return space


def _read_branches(members: list[Peeled], is_alone: bool) -> list[tuple[str, Space[Any]]]:
    """Return the distinct spaces of these members of a union, each with its label."""
    named = []
    with Refusals() as refusals:
        for member in members:
            with refusals.under_part(*[] if is_alone else [member.name or spell(member.origin)]):
                space = _read(member)
                if (pair := (member.name or label_of(space), space)) not in named:
                    named.append(pair)
    return named


def _holds(space: Space[Any], option: object) -> bool:
    return type(option) in space._element_classes() and space.contains(option)


def _or_absent(space: Space[Any], marker: object | None) -> Space[Any]:
    is_needless = marker is None or isinstance(space, Omittable)
    return space if is_needless else Omittable(space, absent=marker)


def _choice_of(options: list[Any]) -> Choice[Any]:
    try:
        return Choice(options)
    except ArgumentError:  # They are distinct as Literals, as 1, True and "1" are.
        raise UnsupportedSpaceError(
            "two options of this Literal are equal, or are spelled alike: write an Enum"
        ) from None


def _literal_order(option: object) -> tuple[int, Any]:
    """Sort options, since `typing` may hand back a cached form that lists them in another order."""
    if isinstance(option, enum.Enum):
        kind = type(option)
        return 3, (kind.__qualname__, list(kind.__members__).index(option.name))
    for rank, sort in enumerate((bool, int, str)):
        if isinstance(option, sort):
            return rank, option
    raise UnsupportedSpaceError(
        f"a Literal may hold bools, integers, strings and Enum members, and got {describe(option)}"
    )


def _read_record(form: Peeled) -> Space[Any]:
    cls = form.origin
    spaces, docs, fields_pass = {}, {}, is_pydantic_class(cls)
    defaults = {} if is_typed_dict(cls) else read_class(cls).defaults
    hidden = hidden_fields(cls)
    with Refusals() as refusals:
        for name, (annotation, scope) in _field_annotations(form).items():
            with refusals.under_part(name):
                if name in hidden or "*" in hidden:
                    raise hidden_field()
                field = as_written = peel(annotation, scope)
                if is_pydantic_class(cls):  # The class runs its own validators.
                    rules = itertools.filterfalse(is_pydantic_hook, field.metadata)
                    field = field._replace(metadata=tuple(rules))
                space = _read(field)
                spaces[name] = _or_absent(space, _field_marker(cls, name, defaults.get(name)))
                fields_pass = fields_pass and _passes_pydantic(as_written)
                _require_fitting_field(cls, space, defaults.get(name))
                if doc := _doc_of(field):
                    docs[name] = doc
    record = record_of(cls, spaces, docs)
    if fields_pass and isinstance(record, Record):
        record.record_class = read_class(cls, fields_pass=True)
    return record


def _field_marker(cls: type, name: str, default: object) -> object | None:
    """Return what stands for a field that its class lets be absent, whatever its type says."""
    if is_typed_dict(cls):
        return None if is_required_key(cls, name) else ABSENT
    return marker_of(default.value) if isinstance(default, Constant) else None


def _passes_pydantic(form: Peeled) -> bool:
    """Say whether pydantic is sure to take each member of this annotation's space as it is."""
    origin = form.origin
    if any(map(is_pydantic_hook, form.metadata)):
        return False
    if given := spaces_around(form):  # It stands in for whatever constraints lie beneath it.
        is_json = origin is Any and isinstance(given[-1], Json)
        limits = read_metadata(()).configured(str if is_json else origin, form.scope.config).rules
        is_leaf = not given[-1]._subspaces and given[-1]._element_classes() == {origin}
        return not limits and (is_json or is_leaf)
    parts = (peel(x, form.scope) for x in form.arguments if x is not Ellipsis)
    if form.is_union:
        branches = _branches(union_members(form))
        # pydantic might choose a branch that converts. Left to itself, it keeps a scalar's type.
        are_scalars = all(branch.type in (bool, int, float, str) for branch in branches)
        is_exact = are_scalars and all(isinstance(item, Doc) for item in form.metadata)
        return (len(branches) == 1 or is_exact) and all(map(_passes_pydantic, branches))
    if origin in (tuple, *LISTS, *MAPPINGS):
        return all(map(_passes_pydantic, parts))
    if format_of(origin) and read_metadata(form.metadata).rules:
        return False
    # It builds a NamedTuple or a TypedDict anew, and leaves an instance of another class alone.
    return origin is Literal or (
        not issubclass(origin, tuple | dict)
        and (is_pydantic_class(origin) or not is_pydantic_hook(origin))
    )


def _require_fitting_field(cls: type, space: Space[Any], default: object) -> None:
    """Refuse what the class says of a field, if the space of its annotation would ignore that."""
    if isinstance(default, Constant) and declares_a_field(default.value):
        raise UnsupportedSpaceError(
            "this field's default is a space or a Field, which would be ignored there: "
            "move it into the annotation, as in Annotated[int, fh.Int(0, 9)]"
        )
    if _config_of(cls, {}).get("use_enum_values") and _holds_an_enum(space):
        raise UnsupportedSpaceError(
            f"with use_enum_values, {spell(cls)} never holds the Enum that this field is "
            "annotated with: turn that off, or write a Literal of the values"
        )


def _config_of(cls: type, otherwise: Mapping[str, Any]) -> Mapping[str, Any]:
    is_model = hasattr(cls, "__pydantic_root_model__")  # Elsewhere `model_config` may be a field.
    return getattr(cls, "model_config" if is_model else "__pydantic_config__", otherwise)


def _holds_an_enum(space: Space[Any]) -> bool:
    if isinstance(space, Choice):
        return any(isinstance(option, enum.Enum) for option in space.options)
    return not isinstance(space, Record) and any(map(_holds_an_enum, space._subspaces))


def _doc_of(form: Peeled) -> str | None:
    """Find a field's description, also in `Annotated[X, Doc(...)] | None`."""
    members = list(union_members(form)) if form.is_union else []
    forms = [form, *members] if len(members) == 2 or len(_branches(members)) == 1 else [form]
    return next(filter(None, (read_metadata(each.metadata).doc for each in forms)), None)


def _field_annotations(form: Peeled) -> dict[str, tuple[Any, Scope]]:
    """Return the annotation of each field, with the scope of the class that declared it."""
    cls, outer = form.origin, form.scope
    scope = outer.inside(substitute(form.type, outer.variables))
    scope = scope._replace(
        config=_config_of(cls, outer.config), is_validated=is_pydantic_class(cls)
    )
    owners = variables_by_class(cls, [substitute(x, outer.variables) for x in form.arguments])
    declared: dict[str, tuple[Any, Scope]] = {}
    # A TypedDict has no bases at run time, and repeats their annotations as its own.
    for owner in [*reversed(cls.__mro__), *(owners if is_typed_dict(cls) else ())]:
        inner = scope.of(owner, owners.get(owner, {}))
        for name, annotation in own_annotations(owner).items():
            if not is_typed_dict(cls) or declared.get(name, (annotation,))[0] == annotation:
                declared[name] = annotation, inner
    if is_typed_dict(cls):
        return declared
    for name, field in cls.__pydantic_fields__.items() if is_pydantic_class(cls) else ():
        # pydantic has resolved the annotation, and moved its constraints into the field.
        extras = [*field.metadata, *filter(None, [field.description and Doc(field.description)])]
        annotation = Annotated[field.annotation, *extras] if extras else field.annotation
        declared[name] = annotation, declared[name][1]
    names = read_class(cls).keywords
    for name in names:
        if name not in declared:
            raise UnsupportedSpaceError(
                f"this field of {spell(cls)} has no annotation: add one, or use record", (name,)
            )
    return {name: declared[name] for name in names}
