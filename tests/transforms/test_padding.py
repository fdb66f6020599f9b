"""The padded form of each part, and what is refused. `tests/routes` has the round trips."""

import enum
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from annotated_types import Interval, MaxLen

import fehu_py as fh
from tests.refusals import raises_at


class Light(enum.Enum):
    RED = 1
    GREEN = 2


@dataclass(frozen=True)
class Car:
    speed: Annotated[float, Interval(ge=1, le=50)]
    light: Light | None


@dataclass(frozen=True)
class Wait:
    pass


ROAD = fh.Dict(cars=fh.space_of(Annotated[list[Car | Wait], MaxLen(3)]))


def up_to(n, base, **options):
    return fh.Sequence(base, max_length=n, **options)


def test_each_part_has_its_form_and_unused_slots_are_nearest_to_zero():
    cars = fh.pad(ROAD, {"cars": [Wait(), Car(7.0, Light.GREEN)]})["cars"]
    car = cars["value"]["value"]["Car"]
    assert cars["mask"].tolist() == [True, True, False]
    assert cars["value"]["branch"].tolist() == [1, 0, 0]
    assert cars["value"]["value"]["Wait"] == {}
    assert car["speed"].tolist() == [1, 7, 1]
    assert car["light"]["present"].tolist() == [False, True, False]
    assert car["light"]["value"].tolist() == [0, 1, 0]


def test_labels_stay_and_branches_without_them_are_a_tuple():
    padded = fh.pad_space(fh.space_of(Light | Wait))
    assert padded["branch"].labels == ("Light", "Wait")
    assert padded["value"]["Light"].labels == ("RED", "GREEN")
    either = fh.OneOf(fh.Int(-5, -2), fh.Text(4, min_length=0), fh.Bool())
    assert fh.pad(either, (2, True)) == {"branch": 2, "value": (-2, "", True)}


@pytest.mark.parametrize("stack", [False, True])
def test_each_list_adds_an_axis(stack):
    space = up_to(2, up_to(3, fh.Box(0, 9, (2,), np.int8), stack=stack))
    arrays = fh.pad(space, [[[1, 2]], [[3, 4], [5, 6]]])["value"]
    assert arrays["mask"].tolist() == [[True, False, False], [True, True, False]]
    assert arrays["value"].tolist() == [[[1, 2], [0, 0], [0, 0]], [[3, 4], [5, 6], [0, 0]]]


def test_results_are_writable_and_share_nothing():
    box, x = fh.Box(0, 9, (2,)), np.ones(2, np.float32)
    space = fh.Tuple(box, fh.Optional(box), up_to(1, box), up_to(1, fh.Float()))
    for _ in range(2):
        own, absent, boxes, numbers = fh.pad(space, (x, None, (), ()))
        for array in (absent["value"], boxes["value"], numbers["mask"], numbers["value"]):
            assert not array.any()
            array[:] = 1
        assert not np.shares_memory(own, x)
    assert not np.shares_memory(fh.unpad(box, x), x)
    assert not np.shares_memory(fh.pad_batch(box, x[None]), x)


def test_unpad_takes_the_used_slots_in_order_and_ignores_the_rest():
    arrays = fh.pad(ROAD, {"cars": [Car(2.0, None), Car(3.0, None), Car(4.0, None)]})
    items = arrays["cars"]["value"]
    arrays["cars"]["mask"][1], items["branch"][1] = False, 9
    items["value"]["Car"]["speed"][1] = np.nan
    items["value"]["Car"]["light"]["value"][:] = -1
    assert fh.unpad(ROAD, arrays) == {"cars": [Car(2.0, None), Car(4.0, None)]}
    arrays["cars"]["mask"][1] = True
    with raises_at(fh.ElementError, "cars", 1, "branch"):
        fh.unpad(ROAD, arrays)
    items["branch"][1] = 0
    with raises_at(fh.ElementError, "cars", 1, "Car", "speed"):
        fh.unpad(ROAD, arrays)
    arrays["cars"]["mask"] = [True]
    with raises_at(fh.ElementError, "cars", "mask"):
        fh.unpad(ROAD, arrays)


@pytest.mark.parametrize(
    ("base", "items", "path"),
    [
        (fh.Float(), [1.0] * 3, ()),
        (fh.Float(), [], ()),
        (fh.Float(), [1.0, True], (1,)),
        (fh.Float(dtype=np.float32), [1.0, 1e300], (1,)),
        (fh.Int(dtype=np.int8), [1, 300], (1,)),
        (fh.Int(), [1.5], (0,)),
        (fh.Box(0, 1, (2,)), [np.zeros(1, np.float32)], (0,)),
        (fh.space_of(Car), [Car(2.0, "RED")], (0, "light")),
    ],
)
def test_an_element_that_does_not_fit_is_refused_with_its_path(base, items, path):
    space = fh.Dict(n=fh.Int(), items=up_to(2, base, min_length=1))
    with raises_at(fh.ElementError, "items", *path):
        fh.pad(space, {"n": 0, "items": items})


def test_a_batch_is_refused_with_its_row():
    space = fh.Dict(n=fh.Int(), items=up_to(1, fh.Int()))
    with raises_at(fh.ElementError, 1, "items"):
        fh.pad_batch(space, {"n": [1, 2], "items": ((), (1, 2))})
    with raises_at(fh.ElementError, "items"):
        fh.pad_batch(space, {"n": [1, 2], "items": ((),)})


def test_a_number_past_its_bound_is_kept():
    assert fh.pad(up_to(1, fh.Float(0, 1)), [2.0])["value"].tolist() == [2]


def nested(depth):
    return up_to(1, nested(depth - 1)) if depth else fh.Optional(fh.Dict(n=fh.Int(0, 1)))


@pytest.mark.parametrize(
    ("refused", "advice", "mended"),
    [
        (fh.space_of(list[int]), "MaxLen", fh.space_of(Annotated[list[int], MaxLen(2)])),
        (fh.Sequence(fh.Int()), "max_length", up_to(0, fh.Int())),
        (up_to(2, fh.Text(3)), "a Choice", up_to(2, fh.Choice(["a", "b"]))),
        (up_to(2, fh.Text(3)), "out of the list", fh.Tuple(up_to(2, fh.Int()), fh.Text(3))),
        (up_to(2**31, fh.Int()), "lower its MaxLen", up_to(99, fh.Int())),
        (up_to(9999, up_to(9999, fh.Dict())), "lower its MaxLen", up_to(9, up_to(9, fh.Dict()))),
        (nested(13), "at most 12", nested(12)),
    ],
)
def test_a_space_with_no_padded_form_is_refused_and_the_advice_works(refused, advice, mended):
    space = fh.Dict(part=fh.Optional(refused))
    calls = [
        lambda: fh.pad_space(space),
        lambda: fh.pad(space, {"part": None}),
        lambda: fh.unpad(space, {}),
        lambda: fh.pad_batch(space, {"part": (None,)}),
    ]
    for call in calls:
        with raises_at(fh.UnsupportedSpaceError, "part", match=advice):
            call()
    x = mended.sample(rng=np.random.default_rng(0))
    assert fh.unpad(mended, fh.pad(mended, x)) == x


def test_a_batch_of_a_dict_is_padded_in_each_column():
    space, elements = fh.Dict(wind=fh.Optional(fh.Float(0, 9))), [{"wind": None}, {"wind": 2.0}]
    padded = fh.pad_batch(space, fh.concatenate(space, elements))
    assert padded["wind"]["present"].tolist() == [False, True]
