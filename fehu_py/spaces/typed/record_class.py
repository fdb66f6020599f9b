"""Users' classes: one description of any that can be a record, and comparing their instances."""

import copy
import dataclasses
import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, time
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from fehu_py._core.errors import ArgumentTypeError, describe, describe_exception, printable

# Returns a shallow copy of an instance, in which the named fields hold these parts.
Replace: TypeAlias = Callable[[Any, Sequence[str], Sequence[Any]], Any]

_set_attribute = object.__setattr__
_NUMBER_TYPES = (bool, int, float)
# The first release that can build an instance by its fields' names, whatever their aliases.
_OLDEST_PYDANTIC = (2, 11)
# Methods that run as a model is built, and leave no mark in its core schema.
_MODEL_HOOKS = frozenset({"__new__", "model_validate", "__get_pydantic_core_schema__"})
_CHANGING_KEYS = (
    *("function", "custom_init", "post_init", "revalidate_instances"),
    *("str_strip_whitespace", "str_to_lower", "str_to_upper"),
)


class Constant:
    """Makes a default that is always the same object."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __call__(self) -> object:
        """Return that object."""
        return self.value


class RecordClass(NamedTuple):
    """What a record needs to know of its class."""

    # For each field that the constructor takes, the keyword that it takes it by.
    keywords: dict[str, str]
    # For each field that has one, what makes its default.
    defaults: dict[str, Callable[[], Any]]
    # Fields that count in `==`, but that the constructor does not take.
    computed: Sequence[str]
    # True if building an instance and reading its fields runs none of the user's code.
    is_plain: bool
    is_frozen: bool
    construct: Callable[..., Any]
    replace: Replace
    # True if a field is set through a property or another descriptor.
    has_properties: bool = False
    # True if copying an instance's `__dict__` copies the instance, and runs no code.
    is_only_a_dict: bool = False
    # True if a new instance holds the constructor's arguments in that dict, and nothing else.
    is_only_fields: bool = False
    # The fields in the order that the constructor takes them, if it takes them all by position.
    positional: Sequence[str] | None = None
    # Each other key that the class's library has for a field in JSON, with that field's name.
    aliases: Sequence[tuple[str, str]] = ()
    # The key and the value with which a tagged Struct names its class in JSON.
    tag: tuple[str, str | int] | None = None
    # Only for a pydantic model: completes a bare instance whose `__dict__` holds every field.
    finish_model: Callable[[Any], None] | None = None
    # Names the fields that an instance holds and its class does not declare, as pydantic allows.
    extras: Callable[[Any], Collection[str] | None] | None = None


def is_record_class(cls: type[Any]) -> bool:
    """Say whether `read_class` can describe `cls`."""
    return _reader_of(cls) is not None


def is_typed_dict(cls: type[Any]) -> bool:
    """Say whether `cls` is a TypedDict, also one of typing_extensions."""
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def is_pydantic_class(cls: type[Any]) -> bool:
    """Say whether pydantic builds `cls`. It does not build a stdlib dataclass over its own."""
    return "__pydantic_decorators__" in vars(_declaring_class(cls))


def describe_refusal(error: Exception) -> str:
    """Say why a constructor raised, on one short line.

    pydantic's own text adds the input and a link to each fault, which crowd out the next fault.
    """
    core = sys.modules.get("pydantic_core")
    if core is None or not isinstance(error, core.ValidationError):
        return describe_exception(error)
    faults = (
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" if fault["loc"] else fault["msg"]
        for fault in error.errors()
    )
    return printable("; ".join(faults)[:300])


def _declaring_class(cls: type[Any]) -> type[Any]:
    """Return the nearest base that attrs or dataclasses decorated, whose fields `cls` has."""
    marks = {"__attrs_attrs__", "__dataclass_fields__"}
    return next((base for base in cls.__mro__ if not marks.isdisjoint(vars(base))), cls)


def read_class(cls: type[Any], *, fields_pass: bool = False) -> RecordClass:
    """Describe `cls`. Raises `ArgumentTypeError` if it is no record's class.

    A model is plain only if `fields_pass`: its annotations take the fields' members as they are.
    """
    if (reader := _reader_of(cls)) is None:
        raise ArgumentTypeError(
            "record needs a TypedDict, attrs class, dataclass, NamedTuple, msgspec Struct or "
            f"pydantic model, got {describe(cls)}"
        )
    if reader is _read_model or is_pydantic_class(cls):
        _require_recent_pydantic(cls)
    found = reader(cls)
    if found.replace is _replace_attributes:
        _require_only_attributes(cls)
    found = found._replace(has_properties=_has_properties(cls, list(found.keywords)))
    runs_no_hooks = (
        type(cls).__call__ is type.__call__
        and not inspect.isfunction(cls.__getattribute__)
        and not hasattr(cls, "__post_init__")
        and not found.has_properties
        and (reader is not _read_model or (fields_pass and _only_checks_annotations(cls)))
    )
    is_plain = found.is_plain and runs_no_hooks and not found.computed
    replace = _forgetting_caches(cls, found)
    has_slots = any(vars(base).get("__slots__") for base in cls.__mro__)
    is_only_a_dict = (
        replace is _replace_attributes
        and cls.__dictoffset__ != 0
        and not (has_slots or found.has_properties or attrs.has(cls))  # attrs may cache a hash.
    )
    return found._replace(
        is_plain=is_plain,
        replace=replace,
        is_only_a_dict=is_only_a_dict,
        is_only_fields=is_only_a_dict and len(dataclasses.fields(cls)) == len(found.keywords),
        positional=_positional_fields(found),
        aliases=_aliases(cls),
        tag=_tag(cls),
        finish_model=_model_finisher() if reader is _read_model else None,
    )


def _aliases(cls: Any) -> list[tuple[str, str]]:
    if not is_pydantic_class(cls):
        keys = getattr(cls, "__struct_encode_fields__", ())
        return list(zip(keys, getattr(cls, "__struct_fields__", ()), strict=True))
    return [
        (alias, name)
        for name, field in cls.__pydantic_fields__.items()
        for given in (field.alias, field.validation_alias, field.serialization_alias)
        for alias in getattr(given, "choices", [given])
        if isinstance(alias, str)
    ]


def _tag(cls: Any) -> tuple[str, str | int] | None:
    config = getattr(cls, "__struct_config__", None)
    return None if config is None or config.tag is None else (config.tag_field, config.tag)


def _model_finisher() -> Callable[[Any], None]:
    """Return what fills a model's slots as `model_construct` does, in a fraction of its time."""
    slots = vars(sys.modules["pydantic"].BaseModel)
    set_given, set_extra, set_private = (
        slots[f"__pydantic_{name}__"].__set__ for name in ("fields_set", "extra", "private")
    )

    def finish(x: Any) -> None:
        set_given(x, set(x.__dict__))
        set_extra(x, None)
        set_private(x, None)

    return finish


def _positional_fields(described: RecordClass) -> list[str] | None:
    try:
        signature = inspect.signature(described.construct, follow_wrapped=False)
    except (NameError, ValueError):  # From Python 3.14, it evaluates the annotations.
        return None
    fields = {keyword: name for name, keyword in described.keywords.items()}
    parameters = signature.parameters.values()
    keywords = [item.name for item in parameters if item.kind is item.POSITIONAL_OR_KEYWORD]
    is_positional = len(keywords) == len(parameters) and set(keywords) == fields.keys()
    return [fields[keyword] for keyword in keywords] if is_positional else None


def _require_recent_pydantic(cls: type[Any]) -> None:
    version = sys.modules["pydantic"].VERSION
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_PYDANTIC:
        raise ArgumentTypeError(
            f"the record of {printable(cls.__name__)} needs pydantic 2.11 or later, and this is "
            f'{version}: run pip install "pydantic>=2.11"'
        )


def _require_only_attributes(cls: type[Any]) -> None:
    for base in cls.__mro__[:-1]:
        if inspect.isbuiltin(vars(base).get("__new__")):
            raise ArgumentTypeError(
                f"{printable(cls.__name__)} derives from {printable(base.__name__)}, which holds "
                "data outside its fields: use a class without that base, or a Derived space"
            )


def _forgetting_caches(cls: type[Any], found: RecordClass) -> Replace:
    """Keep each `cached_property` out of a copy: it may be stale, or a view of an old field."""
    attributes = {name: x for base in reversed(cls.__mro__) for name, x in vars(base).items()}
    cached = {name for name, x in attributes.items() if isinstance(x, functools.cached_property)}

    def replace(x: Any, names: Sequence[str], parts: Sequence[Any]) -> Any:
        new = found.replace(x, names, parts)
        for name in cached.difference(names):
            getattr(new, "__dict__", {}).pop(name, None)
        return new

    return replace if cached else found.replace


def _has_properties(cls: type[Any], names: Sequence[str]) -> bool:
    """Say whether one of these fields is set through a property or another descriptor."""
    if issubclass(cls, tuple):
        return False
    found = (inspect.getattr_static(cls, name, None) for name in names)
    return any(inspect.isdatadescriptor(x) and not inspect.ismemberdescriptor(x) for x in found)


def class_doc(cls: type[Any]) -> str | None:
    """Return the docstring that the user wrote for `cls`, not an inherited or a generated one."""
    doc = vars(cls).get("__doc__")
    is_own = isinstance(doc, str) and not doc.startswith(f"{cls.__name__}(")
    return inspect.cleandoc(str(doc)) if is_own else None


def _reader_of(cls: type[Any]) -> Callable[[Any], RecordClass] | None:
    if "__attrs_attrs__" in vars(_declaring_class(cls)):
        return _read_attrs
    if dataclasses.is_dataclass(cls):
        return _read_dataclass
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _read_named_tuple
    if hasattr(cls, "__struct_fields__"):
        return _read_struct
    # Whoever made a model has imported pydantic.
    pydantic = sys.modules.get("pydantic")
    return _read_model if pydantic and pydantic.BaseModel in cls.__mro__[1:] else None


def _code_of(function: object) -> types.CodeType:
    """Return the code of a function, and for one that is written in C, code of no interest."""
    return getattr(function, "__code__", _code_of.__code__)


def _read_dataclass(cls: Any) -> RecordClass:
    fields = dataclasses.fields(cls)
    given = [field for field in fields if field.init]
    is_generated = _code_of(cls.__init__).co_qualname.startswith("__create_fn__")
    if is_generated:
        _require_no_other_arguments(cls, {field.name for field in given})
    defaults: dict[str, Callable[[], Any]] = {}
    for field in given:
        if field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory
        elif field.default is not dataclasses.MISSING:
            defaults[field.name] = Constant(field.default)
    construct = cls
    if is_pydantic_class(cls):  # There a default may be a `Field`, with an alias.
        defaults, construct = _pydantic_defaults(cls.__pydantic_fields__), _builder_by_name(cls)
    is_frozen = cls.__dataclass_params__.frozen
    sets_plainly = is_frozen or cls.__setattr__ is _set_attribute
    return RecordClass(
        keywords={field.name: field.name for field in given},
        defaults=defaults,
        computed=[field.name for field in fields if field.compare and not field.init],
        is_plain=is_generated and sets_plainly and cls.__new__ is object.__new__,
        is_frozen=is_frozen,
        construct=construct,
        replace=_replace_attributes,
        extras=_undeclared
        if getattr(cls, "__pydantic_config__", {}).get("extra") == "allow"
        else None,
    )


def _undeclared(x: Any) -> set[str]:
    return set(getattr(x, "__dict__", ())).difference(x.__dataclass_fields__, dir(type(x)))


def _builder_by_name(cls: Any) -> Callable[..., Any]:
    """Return a pydantic dataclass's constructor. Its own ignores a field that has an alias."""
    arguments = sys.modules["pydantic_core"].ArgsKwargs
    return lambda **parts: cls.__pydantic_validator__.validate_python(
        arguments((), parts), self_instance=cls.__new__(cls), by_alias=False, by_name=True
    )


def _require_no_other_arguments(cls: Any, names: set[str]) -> None:
    code = cls.__init__.__code__
    positional = code.co_varnames[1 : code.co_argcount]
    required = list(positional[: len(positional) - len(cls.__init__.__defaults__ or ())])
    by_keyword = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    required += [name for name in by_keyword if name not in (cls.__init__.__kwdefaults__ or ())]
    for name in required:
        if name not in names:
            raise ArgumentTypeError(
                f"{printable(cls.__name__)} needs the InitVar {describe(name)}, which no instance "
                "keeps, so no element could be rebuilt: make it a field, or give it a default"
            )


def _read_attrs(cls: Any) -> RecordClass:
    fields = attrs.fields(cls)
    given = [field for field in fields if field.init]
    defaults: dict[str, Callable[[], Any]] = {}
    for field in given:
        if not isinstance(field.default, attrs.Factory):  # type: ignore[arg-type]
            if field.default is not attrs.NOTHING:
                defaults[field.name] = Constant(field.default)
        elif not field.default.takes_self:
            defaults[field.name] = field.default.factory
    is_generated = _code_of(cls.__init__).co_filename.startswith("<attrs generated")
    has_hooks = hasattr(cls, "__attrs_post_init__") or hasattr(cls, "__attrs_pre_init__")
    has_hooks |= any(field.validator or field.converter for field in fields)
    setter = cls.__setattr__
    sets_plainly = setter is _set_attribute or setter.__module__.startswith("attr.")
    return RecordClass(
        keywords={field.name: field.alias for field in given},
        defaults=defaults,
        computed=[field.name for field in fields if field.eq and not field.init],
        is_plain=is_generated and sets_plainly and not has_hooks and cls.__new__ is object.__new__,
        is_frozen=setter is _FrozenAttrs.__setattr__,
        construct=cls,
        replace=_replace_attributes,
    )


@attrs.frozen
class _FrozenAttrs:
    """attrs gives every frozen class the same `__setattr__` as this one."""


def _read_named_tuple(cls: Any) -> RecordClass:
    is_generated = "_tuple_new" in _code_of(cls.__new__).co_names
    return RecordClass(
        keywords={name: name for name in cls._fields},
        defaults={name: Constant(x) for name, x in cls._field_defaults.items()},
        computed=(),
        is_plain=is_generated and cls.__init__ is tuple.__init__,
        is_frozen=True,
        construct=cls,
        replace=_replace_items,
    )


def _read_struct(cls: Any) -> RecordClass:
    import msgspec

    names = cls.__struct_fields__
    defaults: dict[str, Callable[[], Any]] = {}
    # `msgspec.structs.fields` would evaluate the annotations, which may name local classes.
    for name, default in zip(reversed(names), reversed(cls.__struct_defaults__), strict=False):
        if default is not msgspec.NODEFAULT:
            is_factory = (
                type(default).__module__.startswith("msgspec") and default is not msgspec.UNSET
            )
            defaults[name] = default.factory if is_factory else Constant(default)

    def replace(x: Any, names: Sequence[str], parts: Sequence[Any]) -> Any:
        new = copy.copy(x)
        if hasattr(new, "__dict__"):
            vars(new).update(vars(x))
        for name, part in zip(names, parts, strict=True):
            msgspec.structs.force_setattr(new, name, part)
        return new

    keywords = {name: name for name in names}
    return RecordClass(keywords, defaults, (), True, cls.__struct_config__.frozen, cls, replace)


def _read_model(cls: Any) -> RecordClass:
    fields = cls.model_fields

    def construct(**parts: Any) -> Any:
        given = parts["root"] if cls.__pydantic_root_model__ else parts
        x = cls.model_validate(given, by_alias=False, by_name=True)
        x.__pydantic_fields_set__.update(fields)  # Also those that were left out as absent.
        return x

    def replace(x: Any, names: Sequence[str], parts: Sequence[Any]) -> Any:
        new = x.model_copy()  # With `update=`, every field would count as set by the user.
        vars(new).update(zip(names, parts, strict=True))
        return new

    extra = ["model_extra"] if cls.model_config.get("extra") == "allow" else []
    computed = [*cls.__private_attributes__, *extra]
    is_frozen = bool(cls.model_config.get("frozen"))
    keywords = {name: name for name in fields}
    if cls.__pydantic_custom_init__ and cls.model_config.get("validate_by_alias", True):
        # The user's `__init__` validates anew, and would ignore a field that has an alias.
        aliases = {name: field.validation_alias for name, field in fields.items()}
        keywords |= {name: alias for name, alias in aliases.items() if isinstance(alias, str)}
    return RecordClass(
        keywords,
        _pydantic_defaults(fields),
        computed,
        True,
        is_frozen,
        construct,
        replace,
        # A call may allow what its class forbids.
        extras=operator.attrgetter("__pydantic_extra__"),
    )


def _only_checks_annotations(model: Any) -> bool:
    """Say whether pydantic does no more to build a model than to check its fields' annotations."""
    own_bases = set(model.__mro__) - set(sys.modules["pydantic"].RootModel.__mro__)
    return (
        model.__pydantic_complete__
        and all(_MODEL_HOOKS.isdisjoint(vars(base)) for base in own_bases)
        and not _may_change_values(model.__pydantic_core_schema__)
    )


def _may_change_values(schema: object) -> bool:
    """Search pydantic's core schema for a user's function, or a setting that converts."""
    if isinstance(schema, dict):
        return any(map(schema.get, _CHANGING_KEYS)) or any(map(_may_change_values, schema.values()))
    return isinstance(schema, list | tuple) and any(map(_may_change_values, schema))


def _pydantic_defaults(fields: dict[str, Any]) -> dict[str, Callable[[], Any]]:
    return {
        name: field.default_factory or Constant(field.default)
        for name, field in fields.items()
        if not field.is_required() and not field.default_factory_takes_validated_data
    }


def _replace_attributes(x: Any, names: Sequence[str], parts: Sequence[Any]) -> Any:
    # `copy.copy` takes four times as long, and may run the user's `__new__` or `__reduce__`.
    new = object.__new__(type(x))
    if hasattr(new, "__slots__"):
        state: Any = object.__getstate__(x)
        for name, item in state[1].items() if isinstance(state, tuple) else ():
            _set_attribute(new, name, item)
    if hasattr(new, "__dict__"):
        vars(new).update(vars(x))
    for name, part in zip(names, parts):  # noqa: B905  # The keyword costs 100 ns a call.
        _set_attribute(new, name, part)
    if hasattr(new, "_attrs_cached_hash"):  # With `cache_hash=True`, attrs keeps the old one there.
        _set_attribute(new, "_attrs_cached_hash", None)
    return new


def _replace_items(x: Any, names: Sequence[str], parts: Sequence[Any]) -> Any:
    by_name = dict(zip(names, parts))  # noqa: B905
    new = tuple.__new__(type(x), map(by_name.__getitem__, x._fields))
    if hasattr(new, "__dict__"):
        vars(new).update(vars(x))
    return new


# Comparing users' own objects, which may hold arrays.


def same_data(a: object, b: object) -> bool:
    """Say whether `a == b`, and they would also be stored alike. Never raises.

    So these count too: a dtype, a time's offset, a Decimal's digits, and which of 1, 1.0 and True.
    """
    if a is b:
        return True
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.dtype == b.dtype and np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
    if type(a) is type(b):
        if isinstance(a, list | tuple) and isinstance(b, list | tuple):
            return len(a) == len(b) and all(map(same_data, a, b))
        if isinstance(a, Mapping) and isinstance(b, Mapping):
            return a.keys() == b.keys() and all(same_data(a[key], b[key]) for key in a)
        if (names := compared_fields(a)) is not None:
            return all(same_data(getattr(a, name, None), getattr(b, name, None)) for name in names)
        if isinstance(a, (datetime, time, Decimal)):
            return str(a) == str(b)
    elif type(a) in _NUMBER_TYPES and type(b) in _NUMBER_TYPES:
        return False
    try:
        return bool(a == b) or (a != a and b != b)
    except Exception:  # Two tensors, or two objects that hold arrays, cannot say.
        return False


def compared_fields(x: object) -> list[str] | None:
    """Name the fields that `==` compares, if `x` is of a dataclass or an attrs class."""
    if dataclasses.is_dataclass(x) and not isinstance(x, type):
        return [field.name for field in dataclasses.fields(x) if field.compare]
    if attrs.has(cls := type(x)):
        return [field.name for field in attrs.fields(cls) if field.eq]
    return None
