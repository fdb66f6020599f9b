"""Pickles between the caller and one worker, such that each class exists once on either side.

What the main script defines on both sides goes by name. cloudpickle sends the rest, such as a
notebook's classes, by value. Both ends number the classes that the first request brings, so that
an instance in each step's info does not bring its class again.
"""

import abc
import contextlib
import enum
import functools
import io
import marshal
import mmap
import multiprocessing.synchronize
import os
import pickle
import threading
import typing
import weakref
from collections.abc import Callable, Collection
from types import CodeType
from typing import Any, TypeAlias

import cloudpickle
import msgspec
import numpy as np

from fehu_py._core.errors import describe_exception
from fehu_py.vector.pool.transports import main_script
from fehu_py.vector.pool.transports.generators import CopiedGenerators, global_generator_recipe

# A variable of the main script: its owner, its name and its pickled value.
_Variable: TypeAlias = tuple[str | None, str, bytes]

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

    def dumps(
        self,
        x: object,
        generators: CopiedGenerators | None = None,
        *,
        numbers_classes: bool = False,
    ) -> bytes:
        """Pickle anything that cloudpickle can, with the variables that it reads."""
        pickler = _Pickler(self._common_names, self._numbers, generators)
        pickler.dump(x)
        new_classes = pickler.by_value if numbers_classes else []
        pickler.dump(new_classes)
        variables = self._variables(pickler.names, generators)
        self._number(new_classes)
        return b"".join([_OUR_FORMAT, pickle.dumps(variables), pickler.file.getbuffer()])

    def dumps_data(self, x: object) -> bytes:
        """Pickle what is most likely plain data, which `pickle` does in a third of the time."""
        try:
            _DataPickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(x)
        except Exception:  # It refuses any class that came by value.
            return self.dumps(x)
        return file.getvalue()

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
            for owner, name, value in [v for n in unsent for v in main_script.variables_of(n)]:
                if (owner, name) in found:
                    continue
                place = f"the attribute {owner}.{name}" if owner else f"the global {name}"
                pickler = _VariablePickler(self._common_names, {}, generators, place)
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

    def reducer_override(self, x: Any) -> Any:
        if type(x) is np.ndarray and x.dtype.kind in "biuf" and x.dtype.metadata is None:
            return np.ndarray, (x.shape, x.dtype.str, bytearray(x.tobytes()))
        return NotImplemented


def _adopt(owner: str | None, name: str, data: bytes) -> None:
    """Take the other end's value of a variable. An equal one stays, since `is` may test it."""
    namespace = main_script.namespace_of(owner)
    with contextlib.suppress(Exception):
        own = _dumped(getattr(namespace, name))
        # Equal values can pickle differently, until both have been through a pickle.
        if own == data or _dumped(pickle.loads(own)) == _dumped(pickle.loads(data)):
            return
    setattr(namespace, name, pickle.loads(data))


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
        generators: CopiedGenerators | None = None,
        place: str = "the factories",
    ) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file)
        self._common_names, self._numbers = common_names, numbers
        self._generators, self._place = generators, place
        self.names: set[str] = set()
        self.by_value: list[type] = []

    def reducer_override(self, obj: Any) -> Any:
        if recipe := global_generator_recipe(obj):
            return recipe
        if self._generators:
            self._generators.note(obj, self._place)
        if (number := self._numbers.get(id(obj))) is not None:
            return _numbered_class, (number,)
        if (name := main_script.top_level_name(obj)) is not None and name in self._common_names:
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
    """Mend cloudpickle's recipe, which makes an empty class and then fills it in."""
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
    return make, arguments, (set_state, state, _member_attributes(cls)), None, None, _complete


def _member_attributes(cls: type) -> dict[str, dict[str, Any]]:
    """Return what an Enum's `__init__` gave its members, which cloudpickle leaves out."""
    members = cls.__members__ if issubclass(cls, enum.Enum) else {}
    return {name: vars(member) for name, member in members.items()}


def _complete(cls: Any, parts: tuple[Callable[..., Any], Any, dict[str, dict[str, Any]]]) -> None:
    """Fill in a class that came by value, unless it has come home.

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
