"""Pickles between the caller and one worker, such that each class exists once on either side.

What the main script defines on both sides goes by name. cloudpickle sends the rest, such as a
notebook's classes, by value. Both ends number the classes that the first request brings, so that
an instance in each step's info does not bring its class again.
"""

import abc
import contextlib
import dis
import enum
import functools
import inspect
import io
import marshal
import mmap
import multiprocessing.synchronize
import os
import pickle
import pkgutil
import random
import sys
import threading
import typing
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any, TypeAlias

import cloudpickle
import msgspec
import numpy as np

from fehu_py._core.errors import ArgumentError, describe_exception
from fehu_py._core.extras import is_gymnasiums
from fehu_py.env import Env

_GENERATOR_TYPES = (
    np.random.Generator,
    np.random.RandomState,
    np.random.BitGenerator,
    random.Random,
)

# Each library's global generator, such as the one behind `from random import gauss`. Each process
# has its own, which is the one that `random.seed` and the like set.
_GLOBAL_GENERATORS = {
    "random": "random:random.__self__",
    "numpy": "numpy.random:random.__self__",
    "torch": "torch:default_generator",
}


def _global_generator_recipe(x: object) -> tuple[Any, ...] | None:
    """Return how to pickle `x` by name, if it is one of the generators that each process has."""
    if _is_generator(x):
        for library, name in _GLOBAL_GENERATORS.items():
            if library in sys.modules and x is pkgutil.resolve_name(name):
                return pkgutil.resolve_name, (name,)
    return None


class CopiedGenerators:
    """Finds the user's generators that several workers would get, whose copies would draw alike."""

    def __init__(self) -> None:
        # By its `id`: a generator, where it was first found, and the workers' ends that send it.
        self._found: dict[int, tuple[object, str, set[Pickling]]] = {}
        self._own_streams: set[int] = set()

    def note(self, sender: "Pickling", place: str, x: object) -> None:
        """Look at an object that `sender` is pickling as a part of `place`."""
        if _is_generator(x):
            self._found.setdefault(id(x), (x, place, set()))[2].add(sender)
        elif isinstance(x, Env) or is_gymnasiums(x, "Env"):
            # The first reset tells copies of these apart. The public names would make a stream.
            stream = vars(x).get("_Env__rng") or vars(x).get("_np_random")
            self._own_streams |= {id(stream), id(getattr(stream, "bit_generator", None))}

    def refuse_shared(self) -> None:
        """Raise if several workers would get a generator that is no environment's own stream."""
        for key, (generator, place, workers) in self._found.items():
            if len(workers) > 1 and key not in self._own_streams:
                raise ArgumentError(
                    f"a {type(generator).__name__} in {place} would be copied to {len(workers)} "
                    "workers, which would all draw the same numbers. Draw from self.rng; or give "
                    "each factory its own, as in [partial(make, own) for own in rng.spawn(n)]; or "
                    "make what holds it inside the factory"
                )


def _is_generator(x: object) -> bool:
    return isinstance(x, (_GENERATOR_TYPES, getattr(sys.modules.get("torch"), "Generator", ())))


# The classes and functions of the main script, which a worker has if its own import made them.
# Those are sent by name, so that each exists once in the worker. But the caller may have changed
# the variables that they read, as under `if __name__ == "__main__":`, so those are sent along.


# A spawned worker imports the main script under the second name.
_MAIN_MODULES = ("__main__", "__mp_main__")

_KINDS_OF_DEFINITION = (type, FunctionType, type(functools.cache(len)))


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


def _top_level_name(x: Any) -> str | None:
    """If `x` can be found by name in the main script, return the first part of that name."""
    if not _is_defined_in_main(x):
        return None
    steps: list[str] = x.__qualname__.split(".")
    found: Any = sys.modules["__main__"]
    for step in steps:
        found = getattr(found, step, None)
    return steps[0] if found is x else None


def _variables_of(name: str) -> Iterator[tuple[str | None, str, object]]:
    """List what a top-level definition depends on, each as its owner, its name and its value.

    The owner is a class's dotted name, or None for a global. Bases are the variable `__bases__`.
    A default argument belongs to the definition, under a name that `_default_arguments` gives.
    """
    definition = _definitions()[name]
    if isinstance(definition, type):
        yield from _attributes_of(definition)
    for function in _functions_of(definition):
        for key in _globals_read(function.__code__) & function.__globals__.keys():
            if not key.endswith("__"):
                yield None, key, function.__globals__[key]
    for key, (function, parameter) in _default_arguments(definition).items():
        yield name, key, _defaults_of(function)[parameter]


def _default_arguments(definition: Any) -> dict[str, tuple[FunctionType, str]]:
    """Find the parameters that have a default, under names such as `step(config)`.

    Functions and classes are left out, since `_functions_of` looks into those.
    """
    found: dict[str, tuple[FunctionType, str]] = {}
    for function in _functions_of(definition):
        for parameter, default in _defaults_of(function).items():
            key = f"{function.__code__.co_name}({parameter})"
            while key in found:  # Two functions may have one name, as lambdas do.
                key += "'"
            if not isinstance(default, _KINDS_OF_DEFINITION):
                found[key] = function, parameter
    return found


def _defaults_of(function: FunctionType) -> dict[str, object]:
    """Return the defaults by their parameters' names, the positional ones first."""
    code, defaults = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
    return dict(zip(names, defaults, strict=True)) | (function.__kwdefaults__ or {})


def _attributes_of(cls: type) -> Iterator[tuple[str, str, object]]:
    """List the variables of a class, and those of the classes that its body defines."""
    owner = cls.__qualname__
    yield owner, "__bases__", cls.__bases__
    for key, value in vars(cls).items():
        is_special = (key.startswith("_") and key.endswith("_")) or key == "_abc_impl"
        if not (is_special or hasattr(value, "__get__") or type(value) is cls):
            yield owner, key, value
        if isinstance(value, type) and value.__qualname__ == f"{owner}.{key}":
            yield from _attributes_of(value)


def _script_globals() -> dict[str, Any]:
    """Return the globals that its functions use. A worker's `__main__` holds only a copy."""
    functions = (f for definition in _definitions().values() for f in _functions_of(definition))
    return next(functions).__globals__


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
    """List what a class defines, or what a decorator, a property or a function may call."""
    if isinstance(x, type):
        inside = f"{x.__qualname__}."
        parts = list(vars(x).values())
        for field in vars(x).get("__attrs_attrs__", ()):
            parts += [getattr(field.default, "factory", None), field.validator, field.converter]
        return [p for p in parts if not isinstance(p, type) or p.__qualname__.startswith(inside)]
    if isinstance(x, property):
        return [x.fget, x.fset]
    if isinstance(x, staticmethod | classmethod):
        return [x.__func__]
    held = [inspect.getattr_static(x, "__wrapped__", None)]
    if isinstance(x, FunctionType):
        held += [*(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()]
        if isinstance(registry := vars(x).get("registry"), Mapping):  # That of `singledispatch`.
            held += registry.values()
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


# A variable of the main script: its owner, its name and its pickled value.
_Variable: TypeAlias = tuple[str | None, str, bytes]

# Is shown each object that is pickled.
_Note: TypeAlias = Callable[[object], None]

# If a variable is one of these and cannot be pickled, it stays as the worker's own import made it.
_STAYS_IN_ITS_PROCESS = (
    type(threading.Lock()),
    type(threading.RLock()),
    multiprocessing.synchronize.Lock,
    multiprocessing.synchronize.RLock,
    io.IOBase,
)

# No ordinary pickle starts with this.
_OUR_FORMAT = b"\0"

# The classes that go by value, and that this process has whole.
_complete_classes: weakref.WeakSet[type] = weakref.WeakSet()


class Pickling:
    """One end of a conversation. The other end must load all that this one dumps, in order.

    Args:
        common_names: The main script's classes and functions that the other end has too.
    """

    def __init__(self, common_names: Collection[str] = ()) -> None:
        self._common_names = common_names
        self._names_sent: set[str] = set()
        self._classes: list[type] = []
        self._numbers: dict[int, int] = {}
        # It is kept, since making a pickler costs more than pickling a step.
        self._data_pickler = _DataPickler()

    def dumps(self, x: object, generators: CopiedGenerators | None = None) -> bytes:
        """Pickle anything that cloudpickle can, with the variables that it reads.

        `generators` comes with the first request, the factories, whose classes are then numbered.
        """
        pickler = _Pickler(
            self._common_names, self._numbers, self._noting(generators, "the factories")
        )
        pickler.dump(x)
        new_classes = pickler.by_value if generators else []
        pickler.dump(new_classes)
        variables = self._variables(pickler.names, generators)
        self._number(new_classes)
        return b"".join([_OUR_FORMAT, pickle.dumps(variables), pickler.file.getbuffer()])

    def dumps_data(self, x: object) -> bytes:
        """Pickle what is most likely plain data, which `pickle` does in a third of the time."""
        try:
            return self._data_pickler.dumps(x)
        except Exception:  # It refuses any class that came by value.
            return self.dumps(x)

    def loads(self, data: bytes) -> Any:
        """Invert the other end's `dumps` or `dumps_data`."""
        if data[0] != _OUR_FORMAT[0]:
            return pickle.loads(data)
        file = io.BytesIO(data)
        file.seek(len(_OUR_FORMAT))
        for variable in pickle.load(file):
            _adopt(*variable)
        unpickler = _Unpickler(file)
        unpickler.classes = self._classes
        x = unpickler.load()
        self._number(unpickler.load())
        return x

    def _noting(self, generators: CopiedGenerators | None, place: str) -> _Note | None:
        return functools.partial(generators.note, self, place) if generators else None

    def _number(self, classes: list[type]) -> None:
        for cls in classes:
            self._numbers[id(cls)] = len(self._classes)
            self._classes.append(cls)

    def _variables(self, names: set[str], generators: CopiedGenerators | None) -> list[_Variable]:
        """Pickle the variables of these definitions, and of those that they lead to."""
        found: dict[tuple[str | None, str], bytes] = {}
        sent = set(self._names_sent)
        while unsent := names - sent:
            sent |= unsent
            for owner, name, value in [v for n in unsent for v in _variables_of(n)]:
                if (owner, name) in found:
                    continue
                place = f"the attribute {owner}.{name}" if owner else f"the global {name}"
                place = f"the default argument {name} in {owner}" if "(" in name else place
                pickler = _VariablePickler(self._common_names, {}, self._noting(generators, place))
                try:
                    pickler.dump(value)
                except Exception as error:
                    if isinstance(value, _STAYS_IN_ITS_PROCESS):
                        continue
                    raise pickle.PicklingError(
                        f"{place} cannot be pickled ({describe_exception(error)}), so a worker "
                        "would not see its value. Make it inside the factory, or keep a lock or a "
                        "file in a global of its own, or move it to a module that workers import"
                    ) from error
                found[owner, name] = pickler.file.getvalue()
                names = names | pickler.names
        self._names_sent = sent
        return [(owner, name, data) for (owner, name), data in found.items()]


class _DataPickler(pickle.Pickler):
    """Sends a small array of numbers in a third of the time that NumPy's own way takes."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        super().__init__(SimpleNamespace(write=self._chunks.append), pickle.HIGHEST_PROTOCOL)

    def dumps(self, x: object) -> bytes:
        try:
            self.dump(x)
            return b"".join(self._chunks)
        finally:
            self._chunks.clear()
            self.clear_memo()

    def reducer_override(self, x: Any) -> Any:
        if type(x) is np.ndarray and x.dtype.kind in "biuf" and x.dtype.metadata is None:
            return np.ndarray, (x.shape, x.dtype.str, bytearray(x.tobytes()))
        return NotImplemented


def _adopt(owner: str | None, name: str, data: bytes) -> None:
    """Take the other end's value of a variable. An equal one stays, since `is` may test it."""
    if owner is None:
        if not _holds(_script_globals(), name, data):
            _script_globals()[name] = pickle.loads(data)
        return
    definition = pkgutil.resolve_name(f"__main__:{owner}")
    if "(" not in name:
        if not _holds(vars(definition), name, data):
            setattr(definition, name, pickle.loads(data))
    elif place := _default_arguments(definition).get(name):  # A saved pool's script may lack it.
        _adopt_default(*place, data)


def _adopt_default(function: FunctionType, parameter: str, data: bytes) -> None:
    if not _holds(defaults := _defaults_of(function), parameter, data):
        defaults[parameter] = pickle.loads(data)
        function.__kwdefaults__ = {key: defaults.pop(key) for key in function.__kwdefaults__ or ()}
        function.__defaults__ = tuple(defaults.values())


def _holds(variables: Mapping[str, object], name: str, data: bytes) -> bool:
    """Say whether a variable has the value that was pickled as `data`."""
    try:
        own = _dumped(variables[name])
        # Equal values can pickle differently, until both have been through a pickle.
        return own == data or _dumped(pickle.loads(own)) == _dumped(pickle.loads(data))
    except Exception:
        return False


def _dumped(x: object) -> bytes:
    pickler = _VariablePickler((), {})
    pickler.dump(x)
    return pickler.file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """Notes the names that it has used, and the classes that it has written by value."""

    def __init__(
        self,
        common_names: Collection[str],
        numbers: dict[int, int],
        note: _Note | None = None,
    ) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file)
        self._common_names, self._numbers, self._note = common_names, numbers, note
        self.names: set[str] = set()
        self.by_value: list[type] = []

    def reducer_override(self, obj: Any) -> Any:
        if recipe := _global_generator_recipe(obj):
            return recipe
        if self._note:
            self._note(obj)
        if (number := self._numbers.get(id(obj))) is not None:
            return _numbered_class, (number,)
        if (name := _top_level_name(obj)) is not None and name in self._common_names:
            self.names.add(name)
            return NotImplemented
        if type(obj) is CodeType:  # cloudpickle may drop the file's name, which tracebacks need.
            return marshal.loads, (marshal.dumps(obj),)
        if type(obj) is functools.cached_property:  # On Python 3.11 it holds a lock.
            return functools.cached_property, (obj.func,), {"attrname": obj.attrname}
        if type(obj) is msgspec.Meta:  # It may be in a field's annotation, and has no pickle.
            return functools.partial(msgspec.Meta, **dict(obj.__rich_repr__())), ()
        reduced = super().reducer_override(obj)
        if not isinstance(obj, type) or reduced is NotImplemented or len(reduced) < 6:
            return reduced
        self.by_value.append(obj)
        return _class_by_value(obj, reduced)


class _VariablePickler(_Pickler):
    """Writes a memory map as its file's name. It may be larger than memory, or be written to."""

    def reducer_override(self, obj: Any) -> Any:
        is_whole_map = type(obj) is np.memmap and isinstance(obj.base, mmap.mmap)
        if is_whole_map and obj.mode != "c" and os.path.isfile(obj.filename or ""):
            mode = "r" if obj.mode == "r" else "r+"  # "w+" would erase the file.
            order = "C" if obj.flags.c_contiguous else "F"
            return np.memmap, (obj.filename, obj.dtype, mode, obj.offset, obj.shape, order)
        return super().reducer_override(obj)


def _class_by_value(cls: type, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """Correct cloudpickle's recipe, which makes an empty class and then fills it in."""
    if issubclass(cls, msgspec.Struct):  # Its fields are fixed when the class is made.
        raise pickle.PicklingError(
            f"the msgspec.Struct {cls.__name__} cannot be sent by value: define it in a module, "
            "or make it a dataclass"
        )
    _complete_classes.add(cls)
    make, arguments, state, _, _, set_state = reduced
    if typing.is_typeddict(cls):
        # One made by a call has only `dict` for a base, which its metaclass adds, and refuses.
        metaclass, name, bases, *rest = arguments
        arguments = metaclass, name, tuple(base for base in bases if base is not dict), *rest
    if vars(cls).get("__slots__") and type(cls) in (type, abc.ABCMeta):
        # With no slots in the copy, its instances could not come back.
        metaclass, name, bases, namespace, *rest = arguments
        arguments = metaclass, name, bases, namespace | {"__slots__": vars(cls)["__slots__"]}, *rest
    # cloudpickle leaves out what an Enum's `__init__` gave its members.
    members = cls.__members__ if issubclass(cls, enum.Enum) else {}
    attributes = {name: vars(member) for name, member in members.items()}
    return make, arguments, (set_state, state, attributes), None, None, _complete


def _complete(cls: Any, parts: tuple[Callable[..., Any], Any, dict[str, dict[str, Any]]]) -> None:
    """Fill in a class that came by value, unless this process already has the whole class.

    cloudpickle would replace its methods with copies, and so cut them off from their globals.
    """
    if cls not in _complete_classes:
        set_state, state, members = parts
        set_state(cls, state)
        for name, attributes in members.items():
            vars(cls[name]).update(attributes)
        _complete_classes.add(cls)


def _numbered_class(number: int) -> type:
    """Stand, in a pickle, for a look-up in the table of whoever loads it."""
    raise pickle.UnpicklingError(f"class {number} is known only to the other end")


class _Unpickler(pickle.Unpickler):
    classes: list[type]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self.classes.__getitem__ if found is _numbered_class else found
