"""Spaces and elements on which generated code can go wrong."""

import dataclasses
import sys

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.wire import Codec, from_plain, to_plain
from tests.routes.typed_spaces import same
from tests.sample_spaces import ARM, Arm

NO_NUMBERS = fh.Box(0, 1, (2, 0))


@pytest.mark.parametrize("item", [NO_NUMBERS, fh.Dict(a=NO_NUMBERS, b=fh.Tuple()), fh.Tuple()])
def test_an_item_of_no_size_is_one_zero_byte(item):
    codec, x = Codec(fh.Sequence(item)), (item.sample(),) * 3
    assert codec.encode(x)[8:] == (3).to_bytes(8, "little") + bytes(3)
    assert same(codec.decode(codec.encode(x)).unwrap(), x)


class Point(fh.Derived):
    """Converts every element in the same array."""

    def __init__(self, is_keyed):
        box = fh.Box(0, 9, (2,))
        super().__init__(fh.Dict(at=box) if is_keyed else box)
        self.is_keyed, self.buffer = is_keyed, np.zeros(2, np.float32)

    def _to_base(self, x):
        self.buffer[:] = x.real, x.imag
        return {"at": self.buffer} if self.is_keyed else self.buffer

    def _from_base(self, b):
        return complex(*(b["at"] if self.is_keyed else b))


@pytest.mark.parametrize("is_keyed", [False, True])
def test_a_derived_space_may_fill_one_array_for_every_element(is_keyed):
    space, x = fh.Tuple([Point(is_keyed)] * 2), (1 + 2j, 3 + 4j)
    assert from_plain(space, to_plain(space, x)) == fh.Ok(x)
    with pytest.raises(fh.ElementError, match=r"11\.0 is above the upper bound"):
        Codec(space).encode((11 + 2j, 3 + 4j))


def test_a_batch_keeps_each_filling_of_one_array():
    point = Point(is_keyed=False)
    assert fh.concatenate(point, [1 + 2j, 3 + 4j]).tolist() == [[1, 2], [3, 4]]
    assert fh.flatten(fh.Tuple(point, point), (1 + 2j, 3 + 4j)).tolist() == [1, 2, 3, 4]


def test_a_batch_keeps_each_filling_of_an_array_in_a_composite_base():
    point = Point(is_keyed=True)
    assert fh.concatenate(point, [1 + 2j, 3 + 4j])["at"].tolist() == [[1, 2], [3, 4]]
    assert fh.flatten(fh.Tuple(point, point), (1 + 2j, 3 + 4j)).tolist() == [1, 2, 3, 4]


def test_a_batch_keeps_each_filling_of_an_array_in_a_record_base():
    class Reaches(fh.Derived):
        def _to_base(self, x):
            arm.joints[:] = x
            return arm

        def _from_base(self, b):
            return float(b.joints[0])

    arm, space = Arm(np.zeros(3, np.float32), 0), Reaches(ARM)
    assert fh.concatenate(space, [1.0, 2.0])["joints"][:, 0].tolist() == [1, 2]


def lines_run_by(function, x):
    events = []

    def note(frame, event, _):
        events.append(event)
        return note

    outer = sys.gettrace()
    sys.settrace(note)
    try:
        function(x)
    finally:
        sys.settrace(outer)
    return events.count("line")


def test_each_of_many_branches_is_found_without_trying_them_all():
    codec = Codec(fh.OneOf([fh.Discrete(1, start=i) for i in range(500)]))
    assert all(codec.decode(codec.encode((i, i))) == fh.Ok((i, i)) for i in range(500))
    assert lines_run_by(codec.decode, codec.encode((499, 499))) < 100


def test_many_branches_on_each_of_32_levels():
    space, x = fh.Bool(), True
    for _ in range(32):
        space, x = fh.OneOf([*[fh.Bool()] * 40, space]), (40, x)
    assert Codec(space).decode(Codec(space).encode(x)) == fh.Ok(x)


@dataclasses.dataclass
class Gauge:
    level: float

    def __post_init__(self):
        pass


@pytest.mark.parametrize("level", [2, 2.1])
def test_a_class_is_not_blamed_for_a_number_that_came_past_its_bound(level):
    space, x = fh.record(Gauge, level=fh.Float(0, 1, np.float32)), Gauge(level)
    assert to_plain(space, x, out_of_bounds="clip") == {"level": 1.0}
    assert to_plain(space, x, out_of_bounds="warn") == {"level": pytest.approx(level)}
    with pytest.raises(fh.ElementError) as refusal:
        to_plain(space, x)
    assert fh.Err.of(refusal.value) == space.check(x)


@pytest.mark.parametrize("leaf", [fh.Text(), fh.Choice(["a", "b"])])
def test_a_refusal_deep_in_stacked_sequences_is_not_read_twice_on_each_level(leaf):
    def lines_to_refuse(depth):
        space, data = leaf, 7
        for _ in range(depth):
            space, data = fh.Sequence(space, stack=True), [data]
        assert from_plain(space, data).path == (0,) * depth
        return lines_run_by(lambda data: from_plain(space, data), data)

    assert lines_to_refuse(12) < 8 * lines_to_refuse(6)
