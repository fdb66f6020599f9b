"""Float, Int, Bool, Optional, Union, labelled OneOf and open Text. test_laws.py has the laws."""

import collections
import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py import value
from tests.refusals import raises_at
from tests.sample_spaces import CELL, READING, Cell, Gear, Move, Reading

OPEN = fh.Text(None, charset=None)


@dataclasses.dataclass(frozen=True)
class Drop:
    pass


@dataclasses.dataclass(frozen=True)
class Wait:
    pass


DROP, WAIT = fh.record(Drop()), fh.record(Wait())


def samples(space, mask=None, n=200):
    rng = np.random.default_rng(0)
    return [space.sample(mask, rng=rng) for _ in range(n)]


@pytest.mark.parametrize(
    ("space", "members", "others"),
    [
        (
            fh.Float(0, 1),
            [0.5, 1, np.float32(1), np.array(0.5)],
            [True, np.True_, math.nan, "0", 2],
        ),
        (fh.Float(), [math.inf], [math.nan, 10**400, [0.5], None]),
        (fh.Float(0, 1, np.float32), [0.1, 1 + 1e-9], [np.float64(0.1), 1.001]),
        (fh.Float(dtype=np.float16), [65504.0], [1e5]),
        (fh.Float(0, 1, low_open=True, high_open=True), [5e-324], [0.0, 1.0]),
        (fh.Int(0, 9), [3, np.uint8(3), np.array(3)], [True, np.array(True), 3.0, 10, "3"]),
        (fh.Int(), [-(2**63)], [2**63]),
        (fh.Bool(), [True, np.False_, np.array(True)], [0, 1, 1.0, np.int8(1), None]),
        (OPEN, ["", "Hello, world.\0\N{ROBOT FACE}", "x" * 10**6], ["\ud800", b"a"]),
        (fh.Optional(fh.Int(0, 1)), [None, 1], [2, (0, ())]),
    ],
    ids=lambda x: repr(x)[:30],
)
def test_membership(space, members, others):
    for x in members:
        assert x in space
        assert type(space.check(x).unwrap()) in (float, int, bool, str, type(None))
    for x in others:
        assert x not in space
        assert isinstance(space.check(x), fh.Err)


@given(
    st.sampled_from([np.float16, np.float32, np.float64]),
    st.lists(st.floats(-6e4, 6e4) | st.just(0.0), min_size=2, max_size=2).map(sorted),
    st.floats() | st.integers(-3, 3) | st.floats().map(np.float64),
    st.booleans(),
)
def test_a_float_follows_the_rules_of_a_box(dtype, bounds, x, cast):
    scalar, box = fh.Float(*bounds, dtype), fh.Box(*bounds, (), dtype)
    for number in (x, *bounds):
        verdict = box.check(number, cast=cast)
        expected = fh.Ok(verdict.value.item()) if isinstance(verdict, fh.Ok) else verdict
        assert scalar.check(number, cast=cast) == expected
        assert scalar.contains(number) == box.contains(number)
    assert all(x in box for x in samples(scalar, n=3))


@pytest.mark.parametrize(
    "space", [fh.Int(), fh.Int(0), fh.Int(high=-5), fh.Int(-(10**9))], ids=repr
)
def test_an_int_with_a_missing_bound_samples_small_numbers(space):
    drawn = samples(space)
    assert all(x in space and abs(x) < 200 for x in drawn)
    assert len(set(drawn)) > 15


def test_a_bound_at_a_dtypes_limit():
    assert max(samples(fh.Int(0, 65535, np.uint16))) > 60_000
    for space in (fh.Float(low_open=True, high_open=True), fh.Float(0, high_open=True)):
        drawn = [*samples(space), *fh.Sequence(space, min_length=50).sample()]
        assert all(x in space and abs(x) < 100 for x in drawn)


def test_scalars_pack_clip_enumerate_and_take_masks():
    spaces, elements = [fh.Float(), fh.Int(), fh.Bool()], [1, 1, True]
    assert [s.pack(x) for s, x in zip(spaces, elements, strict=True)] == [
        value.Float(1.0),
        value.Int(1),
        value.Bool(True),
    ]
    assert (fh.Float(0, 1).clip(7), fh.Int(0, 9).clip(3.6)) == (1.0, 4)
    assert list(fh.Tuple(fh.Bool(), fh.Int(4, 5)).elements())[1:3] == [(False, 5), (True, 4)]
    assert fh.Float(0, 1).cardinality() is None
    assert fh.Bool().sample([0, 1]) is True
    assert set(samples(fh.Int(4, 6), [1, 0, 1])) == {4, 6}
    with pytest.raises(fh.ArgumentError, match="takes no mask"):
        fh.Float().sample([1])


def test_scalars_batch_as_arrays_and_keep_their_sort():
    space = fh.Tuple(fh.Float(), fh.Int(dtype=np.int8), fh.Bool())
    batch = fh.concatenate(space, [(0.5, 2, True)])
    assert [column.dtype for column in batch] == [np.float64, np.int8, np.bool_]
    assert [type(x) for x in next(fh.iterate(space, batch))] == [float, int, bool]
    with raises_at(fh.ElementError, 1, 2):
        fh.concatenate(space, [(0.5, 2, True), (0.5, 2, 1)])


def test_open_text_numbers_every_character_but_the_surrogates():
    letter = fh.Text(1, min_length=1, charset=None)
    assert letter.cardinality() == 0x110000 - 0x800
    assert [letter.element_at(i) for i in (0xD7FF, 0xD800)] == ["\ud7ff", "\ue000"]
    assert letter.index_of("\U0010ffff") == letter.cardinality() - 1
    assert str(OPEN.check("a\ud800")) == "[1]: the character '\\ud800' is a lone surrogate"
    assert (OPEN.cardinality(), OPEN.is_np_flattenable) == (None, False)


def test_optional():
    space = fh.Optional(fh.Int(1, 2))
    assert (space.pack(None), space.pack(2)) == (value.Null(), value.Int(2))
    assert (space.clip(None), space.clip(9)) == (None, 2)
    assert 70 < samples(space).count(None) < 130
    assert set(samples(space, (False, [0, 1]))) == {2}
    assert set(samples(space, (True, False))) == {None}
    assert fh.Dict(a=space).check({"a": 3}).path == ("a",)


def test_the_spec_of_open_text_is_small():
    assert len(fh.wire.to_json(OPEN.spec)) < 100


def test_a_union_picks_by_class_then_by_base_then_by_acceptance():
    @dataclasses.dataclass(frozen=True)
    class Gently(Drop):
        pass

    branches = [fh.Choice(Gear), fh.Int(0, 3), fh.Float(), fh.Bool(), DROP, CELL, fh.Box(0, 1, 2)]
    space = fh.Union(*branches, pair=fh.Tuple(fh.Text(), fh.Text()))
    assert space.labels == ("Cell", "Drop", "Gear", "bool", "float", "int", "ndarray", "pair")

    def label(x):
        return space.labels[space.pack(x).items[0].value]

    elements = [Gear.LOW, 1, np.int8(1), 1.0, np.float32(1), True, Cell(1, 1), [0, 1], ["a", "b"]]
    labels = ["Gear", "int", "int", "float", "float", "bool", "Cell", "ndarray", "pair"]
    assert list(map(label, elements)) == labels
    assert Gently() in space
    assert str(space.check(Cell(9, 1))) == "Cell.row: 9 is above the upper bound 2"
    assert 7 not in space  # It is an int, so it never falls to the Float.
    assert str(fh.Union(DROP, WAIT).check(3)) == "expected Drop | Wait, got 3"
    assert "fits 'ndarray' and 'tuple'" in str(
        fh.Union(fh.Box(0, 1), fh.Tuple(fh.Int())).check([1])
    )


def test_the_order_of_a_unions_branches_does_not_count():
    assert fh.Union(WAIT, DROP) == fh.Union(DROP, WAIT)
    assert fh.Union(WAIT, DROP).spec == fh.OneOf(DROP, WAIT, labels=["Drop", "Wait"]).spec
    assert fh.Union(WAIT, DROP) != fh.OneOf(DROP, WAIT, labels=["Drop", "Wait"])
    assert list(fh.Union(WAIT, DROP).elements()) == [Drop(), Wait()]
    assert fh.Union(fh.record(Reading, **READING.spaces), WAIT)["Reading"] == READING


def test_masks_by_label():
    space = fh.Union(DROP, WAIT, fh.Choice(Move))
    drawn = collections.Counter(samples(space, {"Drop": False, "Move": [0, 1, 0]}))
    assert drawn.keys() == {Wait(), Move.RIGHT}
    assert set(samples(fh.OneOf(fh.Bool(), fh.Int(0, 0)), (False, None))) == {(1, 0)}
    with pytest.raises(fh.EmptyMaskError):
        space.sample(dict.fromkeys(space.labels, False))
    with pytest.raises(fh.ArgumentError, match=r"unknown branch 'drop'.*'Drop', 'Move', 'Wait'"):
        space.sample({"drop": False})


def test_a_one_of_whose_branches_could_be_swapped_unseen_needs_labels():
    with pytest.raises(fh.ArgumentError, match=r"equal specs but different types.*labels="):
        fh.OneOf(DROP, WAIT)
    old, new = fh.OneOf(DROP, WAIT, labels=["d", "w"]), fh.OneOf(WAIT, DROP, labels=["w", "d"])
    assert isinstance(fh.wire.Codec(new).decode(fh.wire.Codec(old).encode((0, Drop()))), fh.Err)
    assert fh.diff_spec(old.spec, new.spec)
    assert old.check((1, Drop())).path == ("w",)
    assert len(fh.OneOf(DROP, DROP)) == 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fh.Float(dtype=np.int8), "see Int"),
        (lambda: fh.Float(1, 0), "low is above high"),
        (lambda: fh.Int(0.5), "low"),
        (lambda: fh.Int(dtype=np.float32), "integer type"),
        (lambda: fh.Optional(fh.Optional(fh.Int())), "holds None already"),
        (lambda: fh.Optional(fh.Choice([None, 1], labels=["a", "b"])), "holds None already"),
        (lambda: fh.Union(), "at least one"),
        (lambda: fh.Union(fh.Box(0, 1), fh.MultiBinary(2)), "use OneOf"),
        (lambda: fh.Union(fh.Int(), int=fh.Text()), "two branches have the label 'int'"),
        (lambda: fh.Union(fh.Optional(fh.Int()), DROP), r"Optional\(Union"),
        (lambda: fh.Union(a=3), "a must be a fehu_py Space"),
        (lambda: fh.Sequence(DROP, stack=True, as_list=True), "has no leaves|not both"),
    ],
)
def test_a_bad_definition_is_refused(build, message):
    with pytest.raises(fh.FehuError, match=message):
        build()


def test_gymnasiums_conveniences():
    grid = fh.MultiDiscrete([[2, 3], [4, 5]], start=-1)
    assert (len(grid), grid[1], grid[1][0]) == (
        2,
        fh.MultiDiscrete([4, 5], start=-1),
        fh.Discrete(4, start=-1),
    )
    box = fh.Box([0, -np.inf], [np.inf, 1])
    assert (box.bounded_below.tolist(), box.bounded_above.tolist()) == (
        [True, False],
        [False, True],
    )
    assert fh.Text(charset="ba").character_set == {"a", "b"}
    assert fh.Tuple(spaces=[box]) == fh.Tuple(box)
    assert fh.OneOf(spaces=[box]) == fh.OneOf(box)
