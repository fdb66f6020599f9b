"""Pickles between the caller and one worker, in which a class travels at most once.

cloudpickle sends a class from `__main__` by value. Loading it where it already exists replaces
its methods and attributes with copies, which would cut the caller's own class off from its
globals. So both ends number the classes that have crossed, and later pickles hold the number.
"""

import io
import marshal
import pickle
from types import CodeType
from typing import Any

import cloudpickle

# No pickle starts with this.
_USES_TABLE = b"\0"


class Pickling:
    """One end of a conversation. The other end must load all that this one dumps, in order."""

    def __init__(self) -> None:
        self._classes: list[type] = []
        self._numbers: dict[int, int] = {}

    def dumps(self, x: object) -> bytes:
        """Pickle anything that cloudpickle can."""
        file = io.BytesIO()
        file.write(_USES_TABLE)
        pickler = _Pickler(file)
        pickler.numbers, pickler.by_value = self._numbers, []
        pickler.dump(x)
        if pickler.by_value:
            pickler.dump(pickler.by_value)
            self._learn(pickler.by_value)
        return file.getvalue()

    def dumps_data(self, x: object) -> bytes:
        """Pickle what is most likely plain data, which `pickle` does in a third of the time."""
        try:
            return pickle.dumps(x, pickle.HIGHEST_PROTOCOL)
        except Exception:  # It refuses any class that came by value.
            return self.dumps(x)

    def loads(self, data: bytes | bytearray) -> Any:
        """Invert the other end's `dumps` or `dumps_data`."""
        if not data.startswith(_USES_TABLE):
            return pickle.loads(data)
        file = io.BytesIO(data)
        file.seek(len(_USES_TABLE))
        unpickler = _Unpickler(file)
        unpickler.classes = self._classes
        x = unpickler.load()
        if file.tell() < len(data):
            self._learn(unpickler.load())
        return x

    def _learn(self, classes: list[type]) -> None:
        for cls in classes:
            self._numbers[id(cls)] = len(self._classes)
            self._classes.append(cls)


def _known_class(number: int) -> type:
    """Stand, in a pickle, for a look-up in the table of whoever loads it."""
    raise pickle.UnpicklingError(f"class {number} is known only to the other end")


class _Pickler(cloudpickle.Pickler):
    numbers: dict[int, int]
    by_value: list[type]

    def reducer_override(self, obj: Any) -> Any:
        if (number := self.numbers.get(id(obj))) is not None:
            return _known_class, (number,)
        if type(obj) is CodeType:  # cloudpickle may drop the file's name, which tracebacks need.
            return marshal.loads, (marshal.dumps(obj),)
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented and isinstance(obj, type):
            self.by_value.append(obj)
        return reduced


class _Unpickler(pickle.Unpickler):
    classes: list[type]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self.classes.__getitem__ if found is _known_class else found
