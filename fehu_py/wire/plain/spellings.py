"""What `from_plain` reads although `to_plain` never writes it: pydantic and msgspec do."""

import enum
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any

from fehu_py._core.arguments import MAX_JSON_INTEGER_BITS
from fehu_py._core.errors import ElementError, Err, Ok, Result, describe
from fehu_py.spaces.base import Space
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.typed.record_class import RecordClass
from fehu_py.wire.plain.advice import expected, needs_label, no_branch

# While a union tries its branches, what each union within has made of each piece of data.
# Otherwise it would try its own again for every branch above it, which doubles at each level.
# An entry holds its data, so that no other object can get that id.
_VERDICTS: ContextVar[dict[tuple[object, int], tuple[Result[int], object]]] = ContextVar("verdicts")


def _names_by_spelling(names: Iterable[str], others: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Add other spellings to the names, or none at all if any text would then mean two things."""
    own = {name: name for name in names}
    pairs = {*own.items(), *others}
    return dict(pairs) if len(dict(pairs)) == len(pairs) else own


def labels_by_spelling(options: Mapping[str, object]) -> dict[str, str]:
    """Say which label each string stands for: a label itself, or an Enum's text value."""
    values = [(x.value, label) for label, x in options.items() if isinstance(x, enum.Enum)]
    return _names_by_spelling(options, (pair for pair in values if isinstance(pair[0], str)))


def by_field_name(record: RecordClass, data: Mapping[Any, object]) -> dict[Any, object]:
    """Put each field's name in the place of its alias, and check and drop a Struct's tag."""
    names = _names_by_spelling(record.keywords, record.aliases)
    keys: dict[Any, Any] = {}
    for key, item in data.items():
        if key not in names and record.tag and key == record.tag[0]:
            if type(item) is not type(tag := record.tag[1]) or item != tag:
                raise expected(f"{describe(tag)} under the key {describe(key)}", item)
        elif (name := names.get(key, key)) in keys:
            raise ElementError(
                f"the keys {describe(keys[name])} and {describe(key)} name one field: give only one"
            )
        else:
            keys[name] = key
    return {name: data[key] for name, key in keys.items()}


def decimal_text(data: object) -> object:
    """Spell a number with its shortest digits, so that 0.1 is not a Decimal of 55 places."""
    is_integer = type(data) is int and data.bit_length() <= MAX_JSON_INTEGER_BITS
    return repr(data) if is_integer or type(data) is float else data


class BranchFinder:
    """Finds the one branch that takes data with no label. `reader_of` compiles a branch."""

    def __init__(self, space: Sum, reader_of: Callable[[Space[Any]], Callable[[Any], Any]]) -> None:
        self._space, self._reader_of = space, reader_of

    def __call__(self, data: object) -> int:
        """Return the index of that branch, or raise `ElementError`."""
        token = _VERDICTS.set(verdicts := _VERDICTS.get({}))
        try:
            if (key := (self, id(data))) not in verdicts:
                verdicts[key] = self._try_each(data), data
            return verdicts[key][0].unwrap()
        finally:
            _VERDICTS.reset(token)

    def _try_each(self, data: object) -> Result[int]:
        space, elements, refusals = self._space, {}, {}
        for label, branch in zip(space.labels or (), space.branches, strict=True):
            try:
                elements[label] = self._reader_of(branch)(data)
            except ElementError as error:
                refusals[label] = Err.of(error)
        exact = [label for label, x in elements.items() if type(x) is type(data) in (int, float)]
        if len(labels := exact or list(elements)) == 1:
            return Ok(space.branch_keys.index(labels[0]))
        return Err.of(needs_label(data, labels) if labels else no_branch(space, data, refusals))
