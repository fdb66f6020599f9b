"""Compiles the reading of an element from plain data."""

import contextlib
import enum
import itertools
import math
import struct
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import partial
from operator import countOf
from typing import Any, Final, NamedTuple, NoReturn, cast

import numpy as np

from fehu_py._core.arguments import MAX_JSON_INTEGER_BITS
from fehu_py._core.errors import (
    ElementError,
    Err,
    Ok,
    Path,
    Result,
    call_at,
    describe,
    each_item,
    located,
)
from fehu_py._core.numbers import COPY, MEMBER, Policy, Shape, innermost_items, struct_code
from fehu_py.spaces.base import Space, builtin_of, planned, validate
from fehu_py.spaces.compiler import validator
from fehu_py.spaces.compiler.walk import Compiler, Output
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.graph import GraphInstance
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.lengths import Lengths
from fehu_py.spaces.numeric.numbers import ArraySpace, Numbers
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.stacking import batched
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spaces.typed.choice import Choice
from fehu_py.spaces.typed.formatted import Formatted
from fehu_py.spaces.typed.record_class import Constant, RecordClass
from fehu_py.wire.documents.numbers import HEX_INTEGER, INFINITIES
from fehu_py.wire.plain.advice import (
    expected,
    needs_label,
    no_branch,
    number_wanted,
    pair_for_label,
    wanted,
    wrong_keys,
    wrong_label,
)
from fehu_py.wire.plain.writing import INTEGER_KEY, LINK, omittable_keys

# Stands for a key that the data lacks, whose field is absent or takes its default.
_LEFT_OUT: Final = object()
# By a dtype's kind, the types of JSON that are its numbers with no conversion.
_NUMBER_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "f": {int, float}}


@planned
def plain_reader(space: Space[Any], indices: bool, setting: OutOfBounds, /) -> Callable[[Any], Any]:
    """Return what gives the member that some plain data spells, or raises `ElementError`."""
    return _Reader(indices, setting).compile(space)


class _Reader(Compiler):
    name = "from_plain"
    reads_typed = False

    def __init__(self, indices: bool, setting: OutOfBounds) -> None:
        self._policy = Policy(bounds=setting)
        super().__init__(self._policy)
        self._indices, self._setting = indices, setting
        # What the parents of a part know about it, by the variable that holds it.
        self._defaults: dict[str, Callable[[], Any]] = {}
        self._options: dict[str, Iterable[object]] = {}
        self._nullable: set[str] = set()
        self._omittable: set[str] = set()
        self._left_out = self.code.constant(_LEFT_OUT, "left_out")

    def convert(self, space: Space[Any], x: str, path: Path) -> Output:
        if isinstance(space, Choice):
            self._options[x] = space.options
        elif isinstance(space, Formatted) and cast(Text, space.base).format == "decimal":
            self.code.when(f"type({x}) is not str", f"{x} = {self.call((), _decimal_text, x)}")
        if (default := self._defaults.pop(x, None)) is None:
            return super().convert(space, x, path)
        result = self.code.variable("field")
        with self.block(f"if {x} is {self._left_out}:"):
            self.assign(result, self._default(space, default, path))
        with self.block("else:"):
            self.assign(result, super().convert(space, x, path))
        return result

    def _default(self, space: Space[Any], default: Callable[[], Any], path: Path) -> str:
        with contextlib.suppress(ElementError):
            # A guard gives back the very object only if it is a member that cannot change.
            if isinstance(default, Constant) and _checked_default(space, default) is default.value:
                return self.code.constant(default.value, "default")
        return self.call(path, partial(_checked_default, space, default))

    def call(self, path: Path, function: Callable[..., Any], *arguments: str) -> str:
        is_nullable = not self._nullable.isdisjoint(arguments)
        return super().call(
            path, partial(_or_null, function) if is_nullable else function, *arguments
        )

    def convert_product(self, space: Product, x: str, path: Path) -> Output:
        items = self.read_parts(space, x, path)
        may_be_missing = [
            (key, item)
            for key, item in zip(space.part_keys, items, strict=True)
            if item in self._defaults or item in self._omittable
        ]
        output = self.write_product(space, self.convert_parts(space, items, path), path)
        if space.record_class and space.record_class.finish_model:
            for key, item in may_be_missing:
                unset = (
                    f"{output}.__pydantic_fields_set__.discard({self.code.constant(key, 'key')})"
                )
                self.code.when(f"{item} is {self._left_out}", unset)
        return output

    def read_parts(self, space: Product, x: str, path: Path) -> list[str]:
        code, count, lines = self.code, len(space.parts), []
        items = [code.variable() for _ in space.parts]
        defaults, omittable = _defaults_of(space), omittable_keys(space)
        test = f"type({x}) is {'dict' if space.is_keyed else 'list'} and len({x}) == {count}"
        if defaults or omittable:
            known = code.constant(set(space.part_keys), "keys")
            test = f"type({x}) is dict and (len({x}) == {count} or {known}.issuperset({x}))"
        for key, item in zip(space.part_keys, items, strict=True):
            name = code.constant(key, "key")
            lines.append(f"{item} = {x}[{name}]")
            if key in omittable:
                self._omittable.add(item)
            elif isinstance(key, str) and key in defaults:
                self._defaults[item] = defaults[key]
            else:
                continue
            # With as many keys as fields, one that is missing means that another is unknown.
            lines[-1] += f" if {name} in {x} or len({x}) == {count} else {self._left_out}"
        self.take_apart(
            items, test, lines, self.call(path, partial(_parts, space, self._indices), x)
        )
        return items

    def read_branch(self, space: Sum, x: str, path: Path) -> tuple[str, str]:
        if x in self._omittable:
            return f"{x} is not {self._left_out}", self.code.let(x)
        if space.nothing is not None:
            test = f"type({x}) is list and len({x}) < 2"
            items = self.code.let(f"{x} if {test} else {self.call(path, _at_most_one, x)}")
            return items, self.code.let(f"{items} and {items}[0]")
        if space.is_optional:
            self._nullable.add(base := self.code.let(x))
            return f"{x} is not None", base
        code = self.code
        index, item, label = code.variable("index"), code.variable(), code.variable("label")
        if space.labels is None or self._indices:
            code.add(f"{index}, {item} = {self.call(path, partial(_by_index, space), x)}")
            return index, item
        indices = code.constant({name: i for i, name in enumerate(space.labels)}, "indices")
        lines = f"[{label}] = {x}", f"{index} = {indices}[{label}]", f"{item} = {x}[{label}]"
        fallback = self.call(path, partial(_by_label, space, self._setting), x)
        self.take_apart([index, item], f"type({x}) is dict and len({x}) == 1", lines, fallback)
        return index, item

    def read_items(self, space: Space[Any], lengths: Lengths, x: str, item: str, path: Path) -> str:
        fallback = self.call(path, partial(_items, space, lengths, self._indices), x)
        return self.code.let(
            f"{x} if type({x}) is list and {self.has_length(x, lengths)} else {fallback}"
        )

    def read_entries(self, space: Any, x: str, key: str, item: str, path: Path) -> tuple[str, str]:
        refusal = self.call(path, partial(_of_type, Mapping, space, self._indices), x)
        self.code.when(f"type({x}) is not dict", refusal)
        return super().read_entries(space, x, key, item, path)

    def convert_key(self, space: Space[Any], key: str) -> str:
        if isinstance(kind := underlying(space), Numbers) and (self._indices or not kind.labels):
            key = self.code.let(self.call((), _integer_key, key))
        return super().convert_key(space, key)

    def read_leaf(self, space: Space[Any], x: str, path: Path) -> str:
        if isinstance(space, ArraySpace):
            self.code.add(f"{x} = {self.call(path, _array_reader(space, self._policy), x)}")
            self.test_bounds_later(space, x, super().call(path, self.rule_of(space), x))
        elif isinstance(space, Numbers) and space.labels and not self._indices:
            options = dict(zip(space.labels, self._options.pop(x, space.labels), strict=True))
            by_label = dict(zip(space.labels, itertools.count(int(space.lows))))
            spellings = _labels_by_spelling(options)
            numbers = {text: by_label[label] for text, label in spellings.items()}
            table, refusal = self.code.constant(numbers, "numbers"), partial(_refuse_label, options)
            is_label = f"isinstance({x}, str) and {x} in {table}"
            self.code.add(f"{x} = {table}[{x}] if {is_label} else {self.call(path, refusal, x)}")
        else:
            super().read_leaf(space, x, path)
        return x

    def rule_of(self, space: Space[Any]) -> Callable[[Any], Any]:
        check, indices = super().rule_of(space), self._indices
        if isinstance(space, Numbers):
            return lambda data: check(_numbers(data, space, space.array_shape))
        if isinstance(space, Json):
            return check
        if isinstance(space, Text):
            return lambda data: check(_of_type(str, space, indices, data))
        return lambda data: check(_read_batches(space, indices, self._setting, data))


def _or_null(read: Callable[[Any], Any], data: object) -> Any:
    try:
        return read(data)
    except ElementError as error:
        raise error.explained("" if error.path else "; null is allowed too") from None


def _integer_key(key: object) -> object:
    return int(key) if isinstance(key, str) and INTEGER_KEY.fullmatch(key) else key


def _at_most_one(data: object) -> object:
    if not isinstance(data, list | tuple) or len(data) > 1:
        raise expected("[] for an absent element, or a list of the one that is present", data)
    return data


def _of_type(types: Any, space: Space[Any], indices: bool, data: Any) -> Any:
    if not isinstance(data, types):
        raise expected(wanted(space, indices=indices), data)
    return data


def _defaults_of(space: Product) -> Mapping[str, Callable[[], Any]]:
    return {} if (notes := space.notes) is None else notes.defaults


def _checked_default(space: Space[Any], default: Callable[[], Any]) -> Any:
    try:
        return validator(space, COPY)(default())
    except ElementError as error:
        raise ElementError(f"it must be given, since its default is no member: {error}") from None


def _parts(space: Product, indices: bool, data: Any) -> list[Any]:
    """Take apart an object or a list, or say what is wrong with it."""
    if not space.is_keyed:
        if len(_of_type(list | tuple, space, indices, data)) != len(space.parts):
            raise expected(wanted(space, indices=indices), data)
        return list(data)
    _of_type(Mapping, space, indices, data)
    if space.record_class is not None:
        data = _by_field_name(space.record_class, data)
    parts = dict(zip(map(str, space.part_keys), space.parts, strict=True))
    given = {*data, *_defaults_of(space), *omittable_keys(space)}
    missing = [key for key in parts if key not in given]
    if missing or not data.keys() <= parts.keys():
        wants = {key: wanted(parts[key], indices=indices) for key in missing}
        raise wrong_keys(data, parts, wants) from None
    return [data.get(key, _LEFT_OUT) for key in parts]


def _by_label(space: Sum, setting: OutOfBounds, data: Any) -> tuple[int, Any]:
    """Find the branch that `data` names or, if it names none, the one that takes it as it is."""
    if isinstance(data, dict) and len(data) == 1:
        [(label, item)] = data.items()
        if label in space.branch_keys:
            return space.branch_keys.index(label), item
    is_pair = isinstance(data, list | tuple) and len(data) == 2 and type(data[0]) is int
    if is_pair and 0 <= data[0] < len(space.branches):
        raise pair_for_label(space, data)
    return _find_branch(space, _branches(space, setting), data), data


def _by_index(space: Sum, data: object) -> tuple[int, Any]:
    if not isinstance(data, list | tuple) or len(data) != 2:
        raise expected(wanted(space, indices=True), data)
    try:
        return _index_reader(space)(data[0]), data[1]
    except ElementError as error:
        raise error.explained(before="no such branch: ").under(0) from None


@planned
def _index_reader(space: Sum) -> Callable[[Any], int]:
    return plain_reader(Discrete(len(space.branches)), True, "raise")


def _items(space: Space[Any], lengths: Lengths, indices: bool, data: object) -> Iterable[Any]:
    if isinstance(space, Product):
        return _parts(space, indices, data)
    return lengths.items_of(_of_type(list | tuple, space, indices, data), MEMBER)


def _refuse_label(options: Mapping[str, object], data: object) -> NoReturn:
    raise wrong_label(data, options)


def _array_reader(space: Numbers, policy: Policy) -> Callable[[Any], Any]:
    """Return what makes an array of nested lists. Its bounds may be left to test."""
    dtype, shape, size = space.dtype, space.array_shape, math.prod(space.array_shape)
    # `struct` converts a list faster than NumPy does, and refuses what overflows.
    pack = struct.Struct(f"={size}{struct_code(dtype)}").pack
    usual_type, are_numbers = type(dtype.type().item()), _NUMBER_TYPES[dtype.kind].issuperset

    def read(data: Any) -> Any:
        if type(data) is list and shape:
            items = data if len(shape) == 1 else innermost_items(data, shape)
            # Counting one type is quicker than looking each up.
            if items is not None and (
                countOf(map(type, items), usual_type) == size or are_numbers(map(type, items))
            ):
                try:
                    return np.ndarray(shape, dtype, bytearray(pack(*items)))
                except (struct.error, OverflowError):  # The other way says which item.
                    pass
        return validate(space, _numbers(data, space, shape), policy)

    return read


def _numbers(data: Any, space: Numbers, shape: Shape) -> object:
    """Read infinities, whole floats and hex in nested lists, and refuse JSON's other types."""
    if isinstance(data, np.ndarray | np.generic):
        return data  # The space judges it.
    if shape:
        if not isinstance(data, list | tuple) or len(data) != shape[0]:
            raise expected(number_wanted(space, shape), data)
        return located(range(len(data)), (_numbers(row, space, shape[1:]) for row in data))
    kind = space.dtype.kind
    if type(data) in _NUMBER_TYPES[kind]:
        return data
    if kind == "f" and type(data) is str and data in INFINITIES:
        return INFINITIES[data]
    if kind in "iu" and type(data) is float and data.is_integer():
        return int(data)
    if kind in "iu" and type(data) is str and HEX_INTEGER.fullmatch(data):
        return int(data, 16)  # JavaScript's numbers are exact only up to 2**53.
    raise expected(number_wanted(space, ()), data)


def _read_batches(space: Any, indices: bool, setting: OutOfBounds, data: Any) -> Any:
    """Read a stacked Sequence's element or a graph. Whether its lengths agree is left to check."""

    def read(typed: Any, data: Any) -> Any:
        """A batch is spelled as the products of a row, with a list in the place of each leaf."""
        rows = builtin_of(typed)
        if isinstance(rows, Product):
            parts = cast(Product, underlying(typed)).parts
            columns = _parts(
                cast(Product, batched(rows, 0)) if omittable_keys(rows) else rows, indices, data
            )
            return rows.join(located(rows.part_keys, map(read, parts, columns)))
        if not isinstance(data, list | tuple | np.ndarray):
            each = wanted(rows, indices=indices)
            raise expected(f"a list with one item for each row, each item {each}", data)
        if isinstance(rows, Numbers) and (indices or not rows.labels):
            column: Any = batched(rows, len(data))
            return _array_reader(column, Policy(bounds=setting))(data)
        try:
            return each_item(plain_reader(rows, indices, setting), data)
        except ElementError:
            # Only the typed space knows an Enum's values, and so which label to advise.
            if typed is not rows:
                each_item(plain_reader(typed, indices, setting), data)
            raise

    def read_or_null(rows: Space[Any] | None, data: Any) -> Any:
        if data is None:
            return None
        if rows is None:
            raise expected("null, since the Graph has no edge_space", data)
        return _or_null(partial(read, rows), data)

    space = underlying(space)
    if isinstance(space, Sequence):
        return read(space.base, data)
    if not isinstance(data, dict) or data.keys() != set(GraphInstance._fields):
        raise expected(wanted(space, indices=indices), data)
    return GraphInstance(
        call_at(("nodes",), read, space.node_space, data["nodes"]),
        call_at(("edges",), read_or_null, space.edge_space, data["edges"]),
        call_at(("edge_links",), read_or_null, LINK, data["edge_links"]),
    )


# What `from_plain` reads although `to_plain` never writes it, because pydantic and msgspec do.


def _names_by_spelling(names: Iterable[str], others: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Add other spellings to the names, or none at all if any text would then mean two things."""
    own = {name: name for name in names}
    pairs = {*own.items(), *others}
    return dict(pairs) if len(dict(pairs)) == len(pairs) else own


def _labels_by_spelling(options: Mapping[str, object]) -> dict[str, str]:
    """Say which label each string stands for: a label itself, or an Enum's text value."""
    values = [(x.value, label) for label, x in options.items() if isinstance(x, enum.Enum)]
    return _names_by_spelling(options, (pair for pair in values if isinstance(pair[0], str)))


def _by_field_name(record: RecordClass, data: Mapping[Any, object]) -> dict[Any, object]:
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


def _decimal_text(data: object) -> object:
    """Spell a number with its shortest digits, so that 0.1 is not a Decimal of 55 places."""
    is_integer = type(data) is int and data.bit_length() <= MAX_JSON_INTEGER_BITS
    return repr(data) if is_integer or type(data) is float else data


class _Branch(NamedTuple):
    """A union's branch. If it is a Dict or a record, `keys` has every spelling of its keys."""

    label: str
    read: Callable[[Any], Any]
    keys: frozenset[object] | None


@planned
def _branches(space: Sum, setting: OutOfBounds, /) -> tuple[_Branch, ...]:
    return tuple(
        _Branch(label, plain_reader(branch, False, setting), _known_keys(underlying(branch)))
        for label, branch in zip(space.labels or (), space.branches, strict=True)
    )


def _known_keys(space: Space[Any]) -> frozenset[object] | None:
    if not isinstance(space, Product):
        return None
    keys: list[object] = list(space.part_keys)
    if record := space.record_class:
        keys += [*dict(record.aliases), *(record.tag or ())[:1]]
    return frozenset(keys)


# While a union tries its branches, what each union within has made of each piece of data.
# Otherwise it would try its own again for every branch above it, which doubles at each level.
# An entry holds its data, so that no other object can get that id.
_VERDICTS: ContextVar[dict[tuple[object, int], tuple[Result[int], object]]] = ContextVar("verdicts")


def _find_branch(space: Sum, branches: tuple[_Branch, ...], data: object) -> int:
    """Return the index of the one branch that takes data with no label."""
    token = _VERDICTS.set(verdicts := _VERDICTS.get({}))
    try:
        if (key := (branches, id(data))) not in verdicts:
            verdicts[key] = _try_branches(space, branches, data), data
        return verdicts[key][0].unwrap()
    finally:
        _VERDICTS.reset(token)


def _try_branches(space: Sum, branches: tuple[_Branch, ...], data: object) -> Result[int]:
    def lacks_a_key(branch: _Branch) -> bool:
        return branch.keys is not None and isinstance(data, dict) and not branch.keys >= data.keys()

    elements: dict[str, object] = {}
    refusals: dict[str, Err] = {}
    # Wording a refusal takes far longer than reading, so sure ones wait until no branch is left.
    for branch in sorted(branches, key=lacks_a_key):
        if elements and lacks_a_key(branch):
            break
        try:
            elements[branch.label] = branch.read(data)
        except ElementError as error:
            refusals[branch.label] = Err.of(error)
    if not elements:
        return Err.of(no_branch(space, data, {x.label: refusals[x.label] for x in branches}))
    exact = [label for label, x in elements.items() if type(x) is type(data) in (int, float)]
    if len(labels := exact or list(elements)) > 1:
        return Err.of(needs_label(data, labels))
    return Ok(space.branch_keys.index(labels[0]))
