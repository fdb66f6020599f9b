"""Errors about plain data, in JSON's words, so that a person or a model can correct the call."""

import enum
import itertools
import textwrap
from collections.abc import Collection, Iterable, Mapping
from typing import Any, assert_never

from fehu_py._core.errors import ElementError, Err, describe
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import Shape
from fehu_py.spaces.base import Space
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.wire.syntax import nearest

_MOST_NAMES = 50
_MOST_FAULTS = 3
_LONGEST_FAULT = 100
_BY_INDEX = "to read data that holds indices, pass indices=True"


def expected(words: str, data: object, advice: str = "") -> ElementError:
    """Say what should stand in the place of `data`."""
    return ElementError(f"expected {words}, got {_found(data)}{advice and '; '}{advice}")


def wrong_label(data: object, labels: Mapping[str, object]) -> ElementError:
    """List the right labels, after a wrong one or an index. Each maps to what it stands for."""
    for label, option in labels.items():
        # An Enum's value is told its label, since as an index it would mean another member.
        if isinstance(option, enum.Enum) and type(data) in (int, str) and option.value == data:
            advice = f"for that value, write the string {describe(label)}"
            return expected(f"one of the labels {_list(labels)}", data, advice)
    if isinstance(data, str):
        guess = _guess(data, labels)
        return ElementError(
            f"unknown label {describe(data)}{guess}; the labels are {_list(labels)}"
        )
    advice = _BY_INDEX if type(data) is int else ""
    if isinstance(data, int | float) and describe(data) in labels:
        advice = f"write the string {describe(data)!r}{advice and ', or '}{advice}"
    return expected(f"one of the labels {_list(labels)}", data, advice)


def pair_for_label(space: Sum, data: object) -> ElementError:
    """Refuse what may be a branch's index and its element."""
    advice = f"a list that could be an index and an element needs its label; {_BY_INDEX}"
    return expected(wanted(space, indices=False), data, advice)


def needs_label(data: object, labels: Collection[str]) -> ElementError:
    """Refuse data with no label that all these branches take."""
    return ElementError(
        f"{_found(data)} fits each of {_list(labels)}: "
        "put it in an object whose one key is the label that you mean"
    )


def no_branch(space: Sum, data: object, refusals: Mapping[str, Err]) -> ElementError:
    """Say why no branch takes data with no label, given what each one says."""
    # A refusal with a path comes from a branch that took the outermost level.
    near = [label for label, refusal in refusals.items() if refusal.path]
    if len(near) == 1:
        return ElementError(refusals[near[0]].reason, (*near, *refusals[near[0]].path))
    if not near and isinstance(data, dict) and len(data) == 1:
        return wrong_label(next(iter(data)), refusals)
    # That a branch is of another type in JSON goes without saying.
    obvious = {expected(wanted(branch, indices=False), data).reason for branch in space.branches}
    telling = near or [label for label in refusals if refusals[label].reason not in obvious]
    faults = (
        f"as {describe(label)}, {textwrap.shorten(str(refusals[label]), _LONGEST_FAULT)}"
        for label in telling[:_MOST_FAULTS]
    )
    return expected(wanted(space, indices=False), data, "; ".join(faults))


def wrong_keys(
    data: Mapping[Any, object], known: Collection[str], missing: Mapping[str, str]
) -> ElementError:
    """Name the keys that are absent, with what they should hold, and those that are unknown."""
    absent = [key for key in known if key not in data]
    unknown = (
        f"unexpected key {describe(key)}{_guess(key, absent)}" for key in data if key not in known
    )
    lacking = (f"missing key {describe(key)} ({wants})" for key, wants in missing.items())
    faults = [*itertools.islice(lacking, _MOST_FAULTS), *itertools.islice(unknown, _MOST_FAULTS)]
    keys = f"the keys are {_list(known)}" if known else "there are no keys"
    return ElementError(f"{', '.join(faults)}; {keys}")


def wanted(space: Space[Any], *, indices: bool) -> str:
    """Describe the outermost level of a space's plain data."""
    match kind := underlying(space):
        case Numbers() if kind.labels and not indices:
            return f"one of the labels {_list(kind.labels)}"
        case Numbers():
            return number_wanted(kind, kind.array_shape)
        case Text() if kind.format:
            return f"a string in the format {kind.format!r}"
        case Json():
            return "any JSON"
        case Map():
            return "an object" + _count(kind.min_length, kind.max_length, "keys")
        case Text():
            return "a string" + _count(kind.min_length, kind.max_length, "characters")
        case Product() if kind.is_keyed:
            return f"an object with the keys {_list(kind.part_keys)}" if kind.part_keys else "{}"
        case Product():
            return f"a list of length {len(kind.parts)}"
        case Sum() if kind.nothing is not None:
            return wanted(kind.branches[1], indices=indices)
        case Sum() if kind.is_optional:
            return f"null or {wanted(kind.branches[1], indices=indices)}"
        case Sum() if kind.labels and not indices:
            return f"an object with one key, which is one of {_list(kind.labels)}"
        case Sum():
            return "a list of a branch's index and its element"
        case SequenceSpace() if kind.stack:
            return "a batch, with a list for each leaf"
        case SequenceSpace():
            return "a list" + _count(kind.min_length, kind.max_length, "items")
        case Graph():
            return "an object with the keys 'nodes', 'edges', 'edge_links'"
        case _:
            assert_never(kind)


def number_wanted(space: Numbers, shape: Shape) -> str:
    """Describe one number of a leaf, or nested lists of them. Bounds that vary are left out."""
    kind = space.dtype.kind
    words = "true or false" if kind == "b" else "a number" if kind == "f" else "an integer"
    lows, highs = core_of(space.lows), core_of(space.highs)
    if kind != "b" and lows.size == highs.size == 1:
        low, high = lows.flat[0], highs.flat[0]
        # Nobody needs telling about an infinity, or a limit of 64 bits.
        has_low, has_high = float(low) > -(2**63), float(high) < 2**63
        if has_low and has_high:
            words += f" from {describe(low)} to {describe(high)}"
        elif has_low or has_high:
            words += f" of at least {describe(low)}" if has_low else f" of at most {describe(high)}"
    if not shape:
        return words
    lists = f"a list of length {shape[0]}" if len(shape) == 1 else f"lists of the shape {shape}"
    return f"{lists}, each item {words}"


def _count(least: int, most: int | None, noun: str) -> str:
    if most is None:
        return f" of at least {least} {noun}" if least else ""
    return f" of {least} to {most} {noun}"


def _guess(name: object, names: Iterable[str]) -> str:
    meant = nearest(name, itertools.islice(names, 1000))
    return "" if meant is None else f" (did you mean {describe(meant)}?)"


def _list(names: Collection[object], most: int = _MOST_NAMES) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(describe, itertools.islice(names, most))) + rest


def _found(data: object) -> str:
    if data is None or type(data) is bool:
        return {None: "null", True: "true", False: "false"}[data]
    if type(data) is dict:
        return f"an object with the keys {_list(data, _MOST_FAULTS)}" if data else "{}"
    return f"the string {describe(data)}" if isinstance(data, str) else describe(data)
