"""`flat_names` agrees with `flatten` in number and in position."""

import enum
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from annotated_types import MaxLen

import fehu_py as fh
from fehu_py._core.errors import format_path
from fehu_py.spaces.compiler import to_builtin
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sum import Sum
from tests.refusals import raises_at
from tests.routes.cases import cases_of, every_family


class Light(enum.Enum):
    RED = 1
    GREEN = 2


@dataclass
class Car:
    speed: float
    light: Light


@dataclass
class Go:
    far: float


@dataclass
class Stop:
    pass


@dataclass
class Road:
    move: Go | Stop
    goal: float | None
    cars: Annotated[list[Car], MaxLen(2)]


ROAD, ELEMENT = fh.space_of(Road), Road(Go(7.0), 5.0, [Car(3.0, Light.GREEN)])


def test_the_names_of_a_record():
    assert list(zip(fh.flat_names(ROAD), fh.flatten(ROAD, ELEMENT), strict=True)) == [
        ("cars#length", 1),
        *[("cars[0].light=RED", 0), ("cars[0].light=GREEN", 1), ("cars[0].speed", 3)],
        *[("cars[1].light=RED", 0), ("cars[1].light=GREEN", 0), ("cars[1].speed", 0)],
        *[("goal#present", 1), ("goal", 5), ("move#branch", 0), ("move#0", 7)],
    ]


def test_the_names_of_its_padded_form():
    flat = fh.flatten(fh.pad_space(ROAD), fh.pad(ROAD, ELEMENT))
    assert list(zip(fh.flat_names(ROAD, padded=True), flat, strict=True)) == [
        *[("cars[0]#mask", 1), ("cars[1]#mask", 0)],
        *[("cars[0].light=RED", 0), ("cars[0].light=GREEN", 1)],
        *[("cars[1].light=RED", 1), ("cars[1].light=GREEN", 0)],
        *[("cars[0].speed", 3), ("cars[1].speed", 0), ("goal#present", 1), ("goal", 5)],
        *[("move#branch=Go", 1), ("move#branch=Stop", 0), ("move.Go.far", 7)],
    ]


def test_the_names_of_arrays_and_text():
    space = fh.Tuple(fh.Box(0, 1, (1, 2)), fh.MultiDiscrete([2], start=[-1]), fh.Text(2))
    names = ["[0][0][0]", "[0][0][1]", "[1][0]=-1", "[1][0]=0", "[2][0]", "[2][1]"]
    assert fh.flat_names(space) == fh.flat_names(space, padded=True) == names


def named_numbers(space, x, padded, path=()):
    """Give some of the names that a built-in element has, each with its number."""
    kind, name = underlying(space), format_path(path)
    if isinstance(kind, Numbers):
        for index, number in np.ndenumerate(x):
            item = format_path((*path, *index))
            label = kind.labels[int(number) - int(kind.lows)] if kind.labels else number
            yield (f"{item}={label}", 1) if kind.is_one_hot else (item, number)
    elif isinstance(kind, Product):
        for key, part, item in zip(kind.part_keys, kind.parts, kind.split(x), strict=True):
            yield from named_numbers(part, item, padded, (*path, key))
    elif isinstance(kind, fh.Optional | fh.Omittable):
        yield f"{name}#{'present' if kind.nothing is None else 'given'}", x is not kind.nothing
        if x is not kind.nothing:
            yield from named_numbers(kind.base, x, padded, path)
    elif isinstance(kind, Sum) and padded:
        key = kind.branch_keys[x[0]]
        yield f"{name}#branch={key}", 1
        yield from named_numbers(kind.branches[x[0]], x[1], padded, (*path, key))
    elif isinstance(kind, Sum):
        yield f"{name}#branch", x[0]
    elif isinstance(kind, fh.Sequence):
        for slot, item in enumerate(fh.iterate(kind.base, x) if kind.stack else x):
            if padded:
                yield f"{format_path((*path, slot))}#mask", 1
            yield from named_numbers(kind.base, item, padded, (*path, slot))


@every_family
@pytest.mark.parametrize("padded", [False, True])
def test_each_number_lies_at_its_name(family, padded):
    checked = 0
    for space, (x, *_) in cases_of(family):
        try:
            target = fh.pad_space(space) if padded else space
            if fh.flatdim(target) > 300:
                continue
            flat = fh.flatten(target, fh.pad(space, x) if padded else x, dtype=np.float64)
        except (fh.UnsupportedSpaceError, fh.ElementError):  # A float64 holds no huge integer.
            continue
        by_name = dict(zip(fh.flat_names(space, padded=padded), flat, strict=True))
        assert len(by_name) == len(flat)
        for name, number in named_numbers(fh.from_spec(space.spec), to_builtin(space)(x), padded):
            assert by_name[name] == number
            checked += 1
    assert checked


@pytest.mark.parametrize("padded", [False, True])
def test_what_has_no_flat_vector_has_no_names(padded):
    with raises_at(fh.UnsupportedSpaceError, "items"):
        fh.flat_names(fh.Dict(items=fh.Sequence(fh.Bool())), padded=padded)
    with raises_at(fh.UnsupportedSpaceError, match="limit"):
        fh.flat_names(fh.Discrete(2**40), padded=padded)
    with pytest.raises(fh.ArgumentTypeError, match="space_of"):
        fh.flat_names(Road, padded=padded)
