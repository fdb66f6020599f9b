import numpy as np
import pytest

import fehu_py as fh
from tests.sample_spaces import CELL, Cell, Even, Move, same_element


def f32(*numbers):
    return np.array(numbers, np.float32)


@pytest.mark.parametrize(
    ("space", "x"),
    [
        (fh.Tuple(fh.Text(3), fh.Box(0, 1, (1,))), ("Z ", f32(0.1))),
        (fh.Dict(empty=fh.Dict(), at=fh.Box(0, 1, (1,))), {"empty": {}, "at": f32(0.1)}),
        (fh.Tuple(fh.Box(0, 2**62, (), np.int64), fh.Box(0, 1)), (np.array(2**60), f32(0.1))),
        (fh.Discrete(200, start=-100, dtype=np.int8), 99),
        (fh.MultiDiscrete([200, 200], dtype=np.uint8), np.array([199, 199], np.uint8)),
        (fh.MultiDiscrete([3], start=2**64 - 3, dtype=np.uint64), np.array([2**64 - 1], np.uint64)),
        (fh.Sequence(fh.Box(0, 1, (), bool), max_length=300), (np.array(True),) * 300),
    ],
)
def test_round_trips_are_exact(space, x):
    assert same_element(fh.unflatten(space, fh.flatten(space, x)), x)
    batch = fh.concatenate(space, [x, x])
    assert same_element(fh.unflatten_batch(space, fh.flatten_batch(space, batch)), batch)


def test_a_bounded_sequence_is_its_length_its_items_and_zeros():
    space = fh.Sequence(fh.Box(1, 2, (2,)), min_length=1, max_length=2)
    assert same_element(fh.flatten(space, (f32(1, 2),)), f32(1, 1, 2, 0, 0))
    assert fh.flatten_space(space) == fh.Box([1, 1, 1, 0, 0], 2)


def test_typed_spaces_flatten_as_their_base():
    assert fh.flatten(CELL, Cell(row=2, column=1)).tolist() == [1, 0, 0, 0, 0, 0, 1]
    assert fh.flatten(fh.Choice(Move), Move.JUMP).tolist() == [0, 0, 1]
    assert fh.flatten_batch(fh.Choice(Move), [2]).tolist() == [[0, 0, 1]]


BIG = fh.Dict(count=fh.Box(0, 2**63 - 1, (1,), np.int64), at=fh.Box(0, 1))


@pytest.mark.parametrize(
    ("space", "x", "path", "words"),
    [
        (BIG, {"count": [2**53 + 1], "at": [0]}, ("count", 0), "would round"),
        (BIG, {"count": [2**63 - 1], "at": [0]}, ("count", 0), "would round"),
        (BIG, {"count": [1]}, (), "missing key 'at'"),
        (fh.Discrete(3), -1, (), "below"),
        (fh.Discrete(3), 0.5, (), "integer"),
        (fh.MultiDiscrete([2, 2]), [2, 1], (0,), "above"),
        (fh.MultiBinary(2), [0, 2], (1,), "above"),
        (fh.Box(0, 1, (2,)), np.zeros(5, np.float32), (), "shape"),
        (fh.Box(0, 1, (2,)), np.array([0.5, 0.1]), (1,), "would change"),
        (fh.Box(0, 9, (1,), np.uint8), [300], (0,), "does not fit"),
        (fh.Text(2), "abc", (), "max_length"),
        (fh.Text(2), "a!", (1,), "charset"),
        (fh.OneOf(fh.Discrete(2)), (1, 0), (0,), "branch"),
        (fh.OneOf(fh.Discrete(2)), (0, 2), (1,), "above"),
        (fh.Sequence(fh.Discrete(2), max_length=1), (0, 0), (), "max_length"),
        (fh.Sequence(fh.Discrete(2), max_length=2), (0, 2), (1,), "above"),
        (fh.Choice(Move), 0, (), "options"),
    ],
)
def test_what_cannot_be_encoded_is_refused(space, x, path, words):
    with pytest.raises(fh.ElementError, match=words) as raised:
        fh.flatten(space, x)
    assert raised.value.path == path


@pytest.mark.parametrize(
    ("space", "batch", "path"),
    [
        (BIG, {"count": [[0], [2**53 + 1]], "at": [[0], [0]]}, ("count", 1, 0)),
        (BIG, {"count": [[0], [0]], "at": [[0]]}, ("at",)),
        (fh.Discrete(3), [0, -1], (1,)),
        (fh.MultiDiscrete([2, 2]), [[0, 0], [2, 1]], (1, 0)),
        (fh.Text(2), ("a", "a!"), (1, 1)),
        (fh.Text(2), ("a", "abc"), (1,)),
        (fh.Box(0, 1, (2,)), f32(0, 0), ()),
    ],
)
def test_a_bad_batch_is_refused(space, batch, path):
    with pytest.raises(fh.ElementError) as raised:
        fh.flatten_batch(space, batch)
    assert raised.value.path == path


@pytest.mark.parametrize(
    ("space", "flat", "words"),
    [
        (fh.Discrete(3), [0.1, 0.1, 0.8], "one-hot"),
        (fh.Discrete(3), [0, 0, 0], "one-hot"),
        (fh.Discrete(3), [0, 2, 0], "one-hot"),
        (fh.Discrete(3), [0, 1], "shape"),
        (fh.Discrete(2), np.array(["0", "1"]), "numbers"),
        (fh.MultiDiscrete([2, 2]), [1, 1, 0, 0], "one-hot"),
        (fh.MultiBinary(2), [0, 0.5], "integer"),
        (fh.Box(0, 9, (1,), np.uint8), np.array([-1]), "does not fit"),
        (fh.Box(0, 1, (1,)), np.array([0.1]), "would change"),
        (fh.Text(3, charset="ab"), [0, 2, 1], "follows the padding"),
        (fh.Text(2, charset="ab"), [0, -1], "below"),
        (fh.Text(2, min_length=1, charset="ab"), [2, 2], "min_length"),
        (fh.OneOf(fh.Box(0, 1)), [-1, 0], "branch"),
        (fh.Sequence(fh.Box(0, 1), max_length=1), [2, 0], "length"),
        (fh.Sequence(fh.Box(0, 1), max_length=1), [0.5, 0], "length"),
    ],
)
def test_what_cannot_be_decoded_is_refused(space, flat, words):
    with pytest.raises(fh.ElementError, match=words):
        fh.unflatten(space, flat)
    with pytest.raises(fh.ElementError, match=words):
        fh.unflatten_batch(space, np.array([flat]))


def test_a_partial_space_refuses_the_rest_of_its_base():
    with pytest.raises(fh.ElementError, match="odd"):
        fh.unflatten(Even(), fh.flatten(fh.Discrete(10), 3))


def test_argmax_reads_a_networks_output():
    assert fh.unflatten(fh.Discrete(3), [0.1, 0.1, 0.8], argmax=True) == 2
    assert fh.unflatten(fh.Discrete(3, start=5), [0, -1, 0], argmax=True) == 5
    with pytest.raises(fh.ElementError, match="NaN"):
        fh.unflatten(fh.Discrete(3), [0.9, np.nan, 0.1], argmax=True)
    space = fh.Tuple(fh.MultiDiscrete([2, 3]), fh.Box(0, 1))
    scores = np.array([-3, -2, 5, 5, -np.inf, 0.1])
    assert same_element(fh.unflatten(space, scores, argmax=True), (np.array([1, 0]), f32(0.1)))
    with pytest.raises(fh.ElementError, match="NaN") as raised:
        fh.unflatten(space, [0, 1, 0, np.nan, 0, 0], argmax=True)
    assert raised.value.path == (0, 1)


def test_an_explicit_dtype_rounds_floats_and_nothing_else():
    space = fh.Tuple(fh.Discrete(2), fh.Box(-np.inf, 0.1, (1,), np.float64))
    flat = fh.flatten(space, (1, np.array([0.1])), dtype=np.float32)
    assert same_element(flat, f32(0, 1, 0.1))
    assert flat in fh.flatten_space(space, dtype=np.float32)
    with pytest.raises(fh.ElementError, match="does not fit"):
        fh.flatten(space, (1, np.array([-1e300])), dtype=np.float32)
    with pytest.raises(fh.ElementError, match="integer"):
        fh.flatten(space, (1, np.array([0.1])), dtype=np.int32)
    with pytest.raises(fh.ElementError, match="would round"):
        fh.flatten(fh.Box(0, 2**30, (1,), np.int32), np.array([2**24 + 1]), dtype=np.float32)
    with pytest.raises(fh.ArgumentError, match="reach 63"):
        fh.flatten(fh.Text(), "a", dtype=bool)


def test_box_bounds_are_not_checked_and_the_vector_is_new():
    x = f32(5, np.inf)
    flat = fh.flatten(fh.Box(0, 1, (2,)), x)
    assert same_element(flat, x)
    assert not np.shares_memory(flat, x)
    assert not np.shares_memory(fh.flatten_batch(fh.Box(0, 1, (2,)), x[None]), x)


@pytest.mark.parametrize(
    ("part", "advice"),
    [(fh.Sequence(fh.Discrete(2)), "give it a max_length"), (fh.Graph(fh.Discrete(2)), "nodes")],
)
def test_unbounded_kinds_are_refused_with_their_path(part, advice):
    space = fh.Dict(seen=fh.Tuple(fh.Discrete(2), part))
    x = space.sample()
    calls = fh.flatdim, fh.flatten_space, lambda s: fh.flatten(s, x), lambda s: fh.unflatten(s, [])
    for call in calls:
        with pytest.raises(fh.UnsupportedSpaceError, match=rf"seen\[1\]: .*{advice}"):
            call(space)


def test_a_huge_vector_is_measured_but_not_made():
    space = fh.MultiDiscrete([2**62] * 4)
    assert fh.flatdim(space) == 2**64
    with pytest.raises(fh.UnsupportedSpaceError, match="limit"):
        fh.flatten(space, space.sample())


@pytest.mark.parametrize(
    ("space", "rest", "unset", "is_set"),
    [
        (fh.Optional(fh.Float(0, 1)), [0.5], None, 0.5),
        (fh.Bool(), [], False, True),
        (fh.MultiBinary(1), [], np.int8([0]), np.int8([1])),
        (fh.Box(0, 1, (1,), bool), [], np.array([False]), np.array([True])),
    ],
)
def test_argmax_sets_a_flag_from_a_half_up(space, rest, unset, is_set):
    for score, x in [(-3, unset), (0.49, unset), (0.5, is_set), (0.9, is_set), (7, is_set)]:
        assert same_element(fh.unflatten(space, [score, *rest], argmax=True), x)
        batch = fh.unflatten_batch(space, [[score, *rest]], argmax=True)
        assert same_element(batch, fh.concatenate(space, [x]))
    for score, argmax in [(np.nan, True), (0.9, False)]:
        with pytest.raises(fh.ElementError):
            fh.unflatten(space, [score, *rest], argmax=argmax)


def test_formatted_text_is_not_told_to_take_a_length_that_it_would_refuse():
    with pytest.raises(fh.UnsupportedSpaceError, match=r"^due: .*format 'date'"):
        fh.flatdim(fh.Dict(due=fh.Text(None, charset=None, format="date")))
