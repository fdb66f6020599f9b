"""Padded arrays: lists, Optionals and Unions in one fixed shape, with tags that say what is used.

A *slot* is the place of one item of a list. Each list above a leaf gives that leaf an axis.
"""

import math
import struct
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypeAlias, TypeVar, assert_never

import numpy as np

from fehu_py._core.errors import (
    ElementError,
    Path,
    UnsupportedSpaceError,
    call_at,
    each_item,
    located,
)
from fehu_py._core.numbers import CAST, COPY, FIT, MEMBER, Shape, struct_code
from fehu_py.spaces.base import Space, builtin_of, planned, space_argument, validate
from fehu_py.spaces.compiler import from_builtin, to_builtin, validator
from fehu_py.spaces.compiler.walk import Compiler
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import Structure, from_spec, underlying
from fehu_py.spaces.leaves import columns_of, leaves_of
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product, sized_tuple
from fehu_py.spaces.scalars import Bool
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.stacking import batch_length, batched, stack, with_batching_advice
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spaces.tuple import Tuple
from fehu_py.spaces.typed.derived import Derived

T = TypeVar("T")

_Steps: TypeAlias = tuple[str | int | range, ...]

# Every call fills all the slots, however few are used.
_MOST_NUMBERS_A_LIST = 2**24
# Each takes a loop, and Python allows 20 nested blocks in one function.
_MOST_NESTED_LISTS = 12


def pad_space(space: Space[Any]) -> Space[Any]:
    """Return the space of what `pad` gives. It holds no Sequence, Optional or Union.

    Raises `UnsupportedSpaceError` on a Sequence that has no `max_length`, holds a Text, Json,
    a Map or a Graph, would take more than 2**24 numbers, or lies within 12 others.

    Args:
        space: The space of the elements.

    >>> from fehu_py import Int, Optional
    >>> pad_space(Optional(Int(0, 9)))
    Dict({'present': Bool(), 'value': Int(0, 9)})
    """
    return from_spec(_padded_space(space_argument("space", space)).spec)


def pad(space: Space[T], x: T) -> Any:
    """Return `x` as new arrays of one fixed shape. Unused slots hold the numbers nearest to zero.

    The masks, flags and branch indices in an unused slot are false or 0. Raises `ElementError` on a
    wrong type, shape or length. The bounds of numbers are not checked.

    Args:
        space: The space of `x`.
        x: The element.

    >>> from fehu_py import Int
    >>> pad(Sequence(Int(0, 9), max_length=3), (7, 8))
    {'mask': array([ True,  True, False]), 'value': array([7, 8, 0])}
    """
    return padder(space_argument("space", space))(x)


def unpad(space: Space[T], arrays: Any) -> T:
    """Invert `pad`. A list takes the items where its mask is true, in order.

    Unused slots are ignored. Raises `ElementError` if those in use hold no member.

    Args:
        space: The space of the element, not the padded one.
        arrays: The padded form.

    >>> from fehu_py import Int
    >>> unpad(Sequence(Int(0, 9), max_length=3), {"mask": [True, False, True], "value": [7, 0, 9]})
    (7, 9)
    """
    arrays = validator(_padded_space(space_argument("space", space)), FIT)(arrays)
    return from_builtin(space, COPY)(_unpadded(builtin_of(space), arrays, ()))


def pad_batch(space: Space[Any], batch: Any) -> Any:
    """Pad each row of a batch. The result is a new batch of `pad_space(space)`.

    Args:
        space: The space of one row.
        batch: The rows, laid out as by `concatenate`. Pass a list of elements through it first.

    >>> from fehu_py import Int, Optional
    >>> pad_batch(Optional(Int(0, 9)), (None, 4))
    {'present': array([False,  True]), 'value': array([0, 4])}
    """
    _padded_space(space_argument("space", space))  # A refusal names its path in the whole space.
    try:
        columns, n = columns_of(space), batch_length(builtin_of(space), batch)
    except ElementError as error:
        raise with_batching_advice(error, space, batch) from None
    return columns.map_columns([partial(_padded_column, leaf, n) for leaf in columns.spaces], batch)


def _padded_column(leaf: Space[Any], n: int, column: Any) -> Any:
    if isinstance(leaf, Numbers):
        return validate(batched(leaf, n), column, FIT._replace(copy=True))
    return stack(_padded_space(leaf), each_item(padder(leaf), sized_tuple(column, n)))


@planned
def _padded_space(space: Space[Any]) -> Space[Any]:
    """Return the padded space that all calls share."""
    return _form(builtin_of(space), 0)


def _form(builtin: Space[Any], lists_above: int) -> Space[Any]:
    """Return the padded space of one part, without the axes of the lists above it."""
    match kind := underlying(builtin):
        case Text() | Json() | Map() | Graph() if lists_above:
            raise UnsupportedSpaceError(
                f"a {kind.spec.kind} inside a list has no padded form: hold numbers or a Choice "
                "there, or move it out of the list"
            )
        case Numbers() | Text() | Json() | Map() | Graph():
            return kind
        case Product():
            parts = located(kind.part_keys, (_form(part, lists_above) for part in kind.parts))
            names: Any = kind.part_keys
            return Dict(list(zip(names, parts, strict=True))) if kind.is_keyed else Tuple(*parts)
        case Sum():
            parts = located(kind.branch_paths, (_form(b, lists_above) for b in kind.branches))
            if kind.is_optional:
                return Dict(present=Bool(), value=parts[1])
            labels = kind.labels
            value = Dict(list(zip(labels, parts, strict=True))) if labels else Tuple(*parts)
            return Dict(branch=Discrete(len(parts), labels=labels), value=value)
        case Sequence():
            return _list_form(kind, lists_above)
        case _:
            assert_never(kind)


def _list_form(kind: Sequence[Any], lists_above: int) -> Space[Any]:
    if (slots := kind.max_length) is None:
        raise UnsupportedSpaceError(
            "a list with no largest length cannot be padded: annotate it with MaxLen, or give "
            "the Sequence a max_length"
        )
    if lists_above == _MOST_NESTED_LISTS:
        raise UnsupportedSpaceError(f"at most {_MOST_NESTED_LISTS} nested lists can be padded")
    slot = Dict(mask=Bool(), value=_form(kind.base, lists_above + 1))
    size = slots * sum(math.prod(leaf.shape or ()) for leaf in leaves_of(slot).spaces)
    if size > _MOST_NUMBERS_A_LIST:
        raise UnsupportedSpaceError(
            f"this list would be padded to {size:,} numbers, and the limit is "
            f"{_MOST_NUMBERS_A_LIST:,}: lower its MaxLen or max_length"
        )
    return batched(slot, slots)


def _unpadded(builtin: Space[Any], arrays: Any, slot: tuple[int, ...]) -> Any:
    """Return the built-in element that one slot holds. Its leaves are not checked."""
    match kind := underlying(builtin):
        case Numbers() if slot:
            return arrays.item(slot) if kind.python_type else arrays[(*slot, ...)]
        case Numbers() | Text() | Json() | Map() | Graph():
            return arrays
        case Product():
            parts = zip(kind.part_keys, kind.parts, strict=True)
            items = (_unpadded(part, arrays[key], slot) for key, part in parts)
            return kind.join(located(kind.part_keys, items))
        case Sum():
            tag = arrays["present" if kind.is_optional else "branch"]
            index, value = int(tag[slot] if slot else tag), arrays["value"]
            if not 0 <= index < len(kind.branches):
                call_at(("branch",), validate, Discrete(len(kind.branches)), index, MEMBER)
            value = value if kind.is_optional else value[kind.branch_keys[index]]
            item = call_at(kind.branch_paths[index], _unpadded, kind.branches[index], value, slot)
            return kind.wrap(index, item)
        case Sequence():
            used = np.flatnonzero(arrays["mask"][slot]).tolist()
            return kind.element_of(
                each_item(lambda i: _unpadded(kind.base, arrays["value"], (*slot, i)), used)
            )
        case _:
            assert_never(kind)


class PaddedSource(NamedTuple):
    """The part of a space that one leaf of its padded form stands for."""

    # A leaf, or the Sum or the Sequence whose tag the padded leaf is.
    kind: Structure
    # Where it is in an element. A range stands for all the slots of a Sequence.
    steps: _Steps

    def paths(self) -> Iterator[Path]:
        """Give its path in each slot, in row-major order."""
        return product(*(step if isinstance(step, range) else [step] for step in self.steps))


def padded_sources(space: Space[Any], steps: _Steps = ()) -> Iterator[PaddedSource]:
    """Give the source of each leaf of `pad_space(space)`, in order.

    The padded form alone does not say enough: a batch has lost its labels, and a mask its
    `min_length`.
    """
    match kind := underlying(builtin_of(space)):
        case Product():
            for key, part in zip(kind.part_keys, kind.parts, strict=True):
                yield from padded_sources(part, (*steps, key))
        case Sum() if kind.is_optional:
            yield PaddedSource(kind, steps)
            yield from padded_sources(kind.branches[1], steps)
        case Sum():
            yield PaddedSource(kind, steps)
            for key, branch in zip(kind.branch_keys, kind.branches, strict=True):
                yield from padded_sources(branch, (*steps, key))
        case Sequence():
            slots = (*steps, range(kind.max_length or 0))
            yield PaddedSource(kind, slots)
            yield from padded_sources(kind.base, slots)
        case _:
            yield PaddedSource(kind, steps)


@planned
def padder(space: Space[T]) -> Callable[[T], Any]:
    """Return the compiled `pad` of a space."""
    return _Padder(_padded_space(space)).compile(space)


class _Padder(Compiler):
    """Keeps one variable for each padded leaf, which starts blank and is filled in by the walk.

    Throughout, `at` is a path in the padded form. `slot` is the variable that counts through all
    the lists above a part, in row-major order, or is empty outside any list.
    """

    name = "pad"
    writes_typed = False

    def __init__(self, padded: Space[Any]) -> None:
        super().__init__(FIT)
        self._padded, leaves = padded, leaves_of(padded)
        self._blanks = dict(zip(leaves.paths, map(_blank, leaves.spaces), strict=True))
        # The expression that gives each padded leaf, once the walk is over.
        self._results: dict[Path, str] = {}

    def write_body(self, space: Space[Any]) -> None:
        code = self.code
        # As local variables, these make the loop over a list a tenth faster.
        code.add(f"type, int, float = {code.constant((type, int, float), 'builtins')}")
        with code.block("try:"):
            self._fill(space, code.let("x"), (), "")
            code.add(f"return {self._joined(self._padded, ())}")
        with code.block("except Exception as error:"):
            code.add("failure = error")
        # The walk keeps no paths, so a full check says where the fault lies.
        code.add(self.call((), lambda x: to_builtin(space, CAST)(x), "x"), "raise failure")

    def _joined(self, padded: Space[Any], at: Path) -> str:
        if not isinstance(padded, Product):
            return self._results[at]
        parts = zip(padded.part_keys, padded.parts, strict=True)
        return str(self.write_product(padded, [self._joined(p, (*at, k)) for k, p in parts], ()))

    def _fill(self, space: Space[Any], x: str, at: Path, slot: str) -> None:
        kind = underlying(space)
        if isinstance(kind, Numbers | Text | Json | Map | Graph):
            self._fill_leaf(space, x, at, slot)
        elif isinstance(space, Derived):
            self._fill(space.base, self.read_base(space, x, ()), at, slot)
        elif isinstance(kind, Product):
            items = self.read_parts(kind, x, ())
            for key, part, item in zip(kind.part_keys, kind.parts, items, strict=True):
                self._fill(part, item, (*at, key), slot)
        elif isinstance(kind, Sum):
            self._fill_sum(kind, x, at, slot)
        else:
            self._fill_list(kind, x, at, slot)

    def _fill_leaf(self, space: Space[Any], x: str, at: Path, slot: str) -> None:
        kind = underlying(space)
        number_type = kind.python_type if isinstance(kind, Numbers) else None
        if slot and number_type and space is kind:
            # `struct` rounds these numbers, and refuses those that do not fit, all in one call.
            rule = self.call((), self.rule_of(kind), x)
            self.code.when(f"type({x}) is not {number_type.__name__}", f"{x} = {rule}")
        else:
            x = self.evaluate(self.convert(space, x, ()))
        self._store(x, at, slot, None if number_type else kind.shape)

    def _fill_sum(self, kind: Sum, x: str, at: Path, slot: str) -> None:
        index, item = self.read_branch(kind, x, ())
        if kind.is_optional:
            with self.block(f"if {index}:"):
                self._store("True", (*at, "present"), slot)
                self._fill(kind.branches[1], item, (*at, "value"), slot)
            return
        self._store(index, (*at, "branch"), slot)
        for position, key in enumerate(kind.branch_keys):
            with self.block(f"if {index} == {position}:"):
                self._fill(kind.branches[position], item, (*at, "value", key), slot)

    def _fill_list(self, kind: Sequence[Any], x: str, at: Path, outer_slot: str) -> None:
        code, item = self.code, self.code.variable()
        if kind.stack:
            x = code.let(self.call((), kind.items_of, self.read_leaf(kind, x, ())))
        items = self.read_items(kind, kind.lengths, x, item, ())
        refusal = self.call((), kind.lengths.require, f"len({items})")
        code.when(f"not {self.has_length(items, kind.lengths)}", refusal)
        slot = code.let(f"{outer_slot or 0} * {code.constant(kind.max_length, 'slots')}", "slot")
        mask_at = (*at, "mask")
        mask = self._declare(self._blanks[mask_at].size, "bytearray({})")
        self._results[mask_at] = self._array_of(mask_at, mask)
        code.add(f"{mask}[{slot}:{slot} + len({items})] = b'\\1' * len({items})")
        with self.block(f"for {item} in {items}:"):
            self._fill(kind.base, item, (*at, "value"), slot)
            code.add(f"{slot} += 1")

    def _store(self, x: str, at: Path, slot: str, shape: Shape | None = None) -> None:
        """Write `x` into a padded leaf, and say how that leaf starts and how it is returned.

        `shape` is that of `x`, if `x` is an array.
        """
        code, blank = self.code, self._blanks[at]
        if not slot:
            leaf = self._declare(blank, "{}")
            is_frozen = isinstance(blank, int | float | str)
            self._results[at] = leaf if is_frozen else self.call((), _copy, leaf)
        elif shape is None:  # A list takes Python's numbers much faster than an array does.
            leaf = self._declare(blank.ravel().tolist(), "{}.copy()")
            pack = code.constant(
                struct.Struct(f"={blank.size}{struct_code(blank.dtype)}").pack, "pack"
            )
            self._results[at] = self._array_of(at, f"bytearray({pack}(*{leaf}))")
        else:
            rows = blank.reshape(math.prod(blank.shape[: blank.ndim - len(shape)]), *shape)
            leaf = self._declare(rows, "{}.copy()")
            self._results[at] = f"{leaf}.reshape({code.constant(blank.shape, 'shape')})"
        code.add(f"{leaf}[{slot}] = {x}" if slot else f"{leaf} = {x}")

    def _declare(self, blank: object, template: str) -> str:
        """Return a new variable, which starts each call as `template` makes it from `blank`."""
        leaf = self.code.variable("leaf")
        self.code.add_first(f"{leaf} = {template.format(self.code.constant(blank, 'blank'))}")
        return leaf

    def _array_of(self, at: Path, buffer: str) -> str:
        constant, blank = self.code.constant, self._blanks[at]
        form = f"{constant(blank.shape, 'shape')}, {constant(blank.dtype, 'dtype')}"
        return f"{constant(np.ndarray, 'ndarray')}({form}, {buffer})"


def blank_of(space: Space[T]) -> T:
    """Return the member nearest to zero. A part that is no number takes its first edge value."""
    leaves = leaves_of(space)
    return leaves.join(list(map(_blank, leaves.spaces)))


def _blank(leaf: Space[Any]) -> Any:
    if not isinstance(leaf, Numbers):
        return leaf.unpack(leaf.boundary_values()[0]).unwrap()
    nearest = np.asarray(np.zeros((), leaf.dtype).clip(leaf.lows, leaf.highs), order="C")
    return nearest.item() if leaf.python_type else nearest


def _copy(leaf: Any) -> Any:
    return leaf.copy() if type(leaf) is np.ndarray else deepcopy(leaf)
