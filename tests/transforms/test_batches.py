import numpy as np
import pytest

import fehu_py as fh
from tests.sample_spaces import CELL, Cell, Move, same_element

NO_EDGES = fh.GraphInstance(np.array([1, 0]), None, None)


@pytest.mark.parametrize(
    ("space", "batched"),
    [
        (fh.Discrete(3, start=1, dtype=np.int8), fh.MultiDiscrete([3, 3], start=1, dtype=np.int8)),
        (fh.Box([0, 1], 2), fh.Box([[0, 1], [0, 1]], 2)),
        (fh.MultiBinary(3), fh.MultiBinary([2, 3])),
        (fh.MultiDiscrete([2, 3]), fh.MultiDiscrete([[2, 3], [2, 3]])),
        (fh.Text(), fh.Tuple(fh.Text(), fh.Text())),
        (fh.Choice(Move), fh.MultiDiscrete([3, 3])),
        (CELL, fh.Dict(column=fh.MultiDiscrete([4, 4], start=1), row=fh.MultiDiscrete([3, 3]))),
    ],
)
def test_the_batched_form_of_each_kind(space, batched):
    assert fh.batch_space(space, 2) == batched


def test_seeding_one_batch_space_leaves_the_next_alone():
    space = fh.Discrete(2**40)
    fh.batch_space(space, 2).seed(0)
    with fh.rng_scope(1) as rng:
        assert fh.batch_space(space, 2).np_random is rng


@pytest.mark.parametrize(
    ("space", "rows"),
    [
        (fh.Sequence(fh.Box(0, 1, (2,)), stack=True), [np.zeros((0, 2), np.float32)] * 2),
        (fh.Graph(fh.Discrete(2), fh.Discrete(2)), [NO_EDGES, NO_EDGES]),
        (fh.Tuple(fh.Dict(), fh.Discrete(2)), [({}, 1), ({}, 0)]),
    ],
)
def test_empty_parts_survive(space, rows):
    assert same_element(list(fh.iterate(space, fh.concatenate(space, rows))), rows)


def test_key_order_stays():
    space = fh.Dict({"b": fh.Discrete(2), "a": fh.Discrete(2)}, sort_keys=False)
    assert list(fh.batch_space(space, 2)) == ["b", "a"]
    assert list(fh.concatenate(space, [{"a": 0, "b": 1}])) == ["b", "a"]
    assert list(fh.create_empty_array(space, 2)) == ["b", "a"]


def test_a_generator_and_no_elements():
    batch = fh.concatenate(CELL, (Cell(row, 1) for row in range(2)))
    assert same_element(batch, {"column": np.array([1, 1]), "row": np.array([0, 1])})
    assert same_element(fh.concatenate(fh.Box(0, 1, (3,)), []), np.zeros((0, 3), np.float32))


def test_a_choice_batches_as_indices():
    assert fh.concatenate(fh.Choice([4, 2, 1]), [1, 4]).tolist() == [2, 0]
    assert list(fh.iterate(fh.Choice([4, 2, 1]), np.array([2, 0]))) == [1, 4]
    with pytest.raises(fh.ElementError, match="index"):
        fh.iterate(fh.Choice([4, 2, 1]), [-1])


def test_bounds_are_not_checked():
    assert fh.concatenate(fh.Discrete(2), [7]).tolist() == [7]
    assert next(fh.iterate(fh.Box(0, 1), [[7.0]])).tolist() == [7.0]


PIXELS = fh.Dict(first=fh.Discrete(9), second=fh.Box(0, 255, (2,), np.uint8))


@pytest.mark.parametrize(
    ("second", "path"),
    [
        ([1, 300], (1, "second", 1)),
        (np.array([-1, 0]), (1, "second", 0)),
        ([0.5, 1], (1, "second", 0)),
        (7, (1, "second")),
        (np.zeros(3, np.uint8), (1, "second")),
        (["1", "2"], (1, "second", 0)),
    ],
)
def test_a_refused_row_is_named_and_leaves_out_as_it_was(second, path):
    out = fh.create_empty_array(PIXELS, 2)
    rows = [{"first": 1, "second": [1, 1]}, {"first": 2, "second": second}]
    with pytest.raises(fh.ElementError) as raised:
        fh.concatenate(PIXELS, rows, out)
    assert raised.value.path == path
    assert same_element(out, fh.create_empty_array(PIXELS, 2))


def test_wider_floats_pass_only_unchanged():
    space = fh.Box(0, 1)
    assert same_element(fh.concatenate(space, [np.array([0.5])]), np.array([[0.5]], np.float32))
    with pytest.raises(fh.ElementError, match="would change"):
        fh.concatenate(space, [np.array([0.1])])


@pytest.mark.parametrize("size", [2, 100_000])
def test_out_is_filled_even_from_its_own_rows(size):
    space = fh.Box(0, 9, (size,), np.uint8)
    out = fh.create_empty_array(space, 2)
    assert fh.concatenate(space, [np.full(size, i, np.uint8) for i in (1, 2)], out) is out
    fh.concatenate(space, reversed(list(fh.iterate(space, out))), out)
    assert out[:, -1].tolist() == [2, 1]


@pytest.mark.parametrize("out", [np.zeros(3, int), np.zeros(2, np.int8), [0, 0]])
def test_an_unfit_out_is_refused(out):
    with pytest.raises(fh.ArgumentError, match="out must be"):
        fh.concatenate(fh.Discrete(2), [0, 1], out)


def test_iterate_refuses_at_once():
    with pytest.raises(fh.ElementError, match="second"):
        fh.iterate(PIXELS, {"first": [1, 2], "second": [[1, 1]]})
    with pytest.raises(fh.UnsupportedSpaceError, match="no leaves"):
        fh.iterate(fh.Dict(a=fh.Tuple()), {"a": ()})


@pytest.mark.parametrize("space", [PIXELS, fh.Discrete(2), fh.Box(0, 1, (2,)), fh.Text()])
def test_gymnasiums_habit_of_passing_the_batched_space_is_explained(space):
    batched = fh.batch_space(space, 4)
    with pytest.raises(fh.ElementError, match="takes the single space"):
        fh.iterate(batched, batched.sample())


@pytest.mark.parametrize("read", [fh.iterate, fh.flatten_batch, fh.pad_batch])
@pytest.mark.parametrize(
    "space", [fh.Dict(a=fh.Optional(fh.Float(0, 9))), fh.Tuple(fh.Discrete(2), fh.Box(0, 1, (2,)))]
)
def test_a_list_of_elements_is_refused_with_advice_that_works(read, space):
    elements = [space.sample(rng=np.random.default_rng(seed)) for seed in range(3)]
    with pytest.raises(fh.ElementError, match=r"call fh\.concatenate\(space, elements\)"):
        read(space, elements)
    read(space, fh.concatenate(space, elements))
    with pytest.raises(fh.ElementError) as caught:
        read(space, ["no", "such", "elements"])
    assert "concatenate" not in str(caught.value)


def test_a_row_may_be_a_view_of_another_leaf_of_out():
    frame = fh.Box(0, 255, (84, 84, 3), np.uint8)
    space = fh.Dict(now=frame, before=frame)
    out = fh.create_empty_array(space, 2)
    out["now"][:] = 1
    rows = [{"now": np.full(frame.shape, 2, np.uint8), "before": old} for old in out["now"]]
    batch = fh.concatenate(space, rows, out)
    assert (np.unique(batch["now"]).tolist(), np.unique(batch["before"]).tolist()) == ([2], [1])


def test_the_batches_of_a_seeded_space_repeat_and_leave_its_own_draws_alone():
    def draws(seed, with_batches):
        space = fh.Discrete(10**9)
        space.seed(seed)
        batch = fh.batch_space(space, 2).sample().tolist() if with_batches else None
        return batch, [space.sample(), space.sample()]

    batch, own = draws(0, True)
    assert (batch, own) == draws(0, True)
    assert own == draws(0, False)[1]
    assert not set(batch) & {*own, *draws(1, True)[0]}


def test_out_holds_the_leaves_of_varying_size_too():
    space = fh.Tuple(fh.Discrete(3), fh.Dict(name=fh.Text(), load=fh.Optional(fh.Int())))
    rows = [(1, {"name": "up", "load": 4}), (2, {"name": "", "load": None})]
    out = fh.create_empty_array(space, 2)
    fh.concatenate(space, rows, out)
    assert list(fh.iterate(space, out)) == rows


class Tensor:
    """Lends its memory to NumPy, as torch does."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


@pytest.mark.parametrize("lend", [lambda array: array, Tensor])
@pytest.mark.parametrize("leaf", [fh.Box(0, 1, (2,)), fh.Box(0, 1, ()), fh.MultiBinary(2)])
@pytest.mark.parametrize("is_nested", [False, True])
def test_what_was_read_outlives_the_next_use_of_a_buffer(leaf, is_nested, lend):
    nest = (lambda x: {"x": x}) if is_nested else (lambda x: x)
    space = fh.Dict(x=leaf) if is_nested else leaf
    buffer = np.ones((3, *leaf.shape), leaf.dtype)
    matrix = buffer.reshape(3, -1)
    kept = [
        *fh.iterate(space, nest(lend(buffer))),
        fh.unflatten(space, lend(matrix[0])),
        fh.unflatten_batch(space, lend(matrix)),
    ]
    buffer[...] = 0
    assert all(np.all(x["x"] if is_nested else x) for x in kept)


def test_views_are_given_on_request():
    space, batch = fh.Dict(x=fh.Box(0, 1, (2,))), np.ones((3, 2), np.float32)
    for view in (
        next(fh.iterate(space["x"], batch, copy=False)),
        next(fh.iterate(space, {"x": batch}, copy=False))["x"],
        fh.unflatten(space, batch[0], copy=False)["x"],
        fh.unflatten_batch(space, batch, copy=False)["x"],
    ):
        assert np.shares_memory(view, batch)


def test_blank_rows_share_nothing():
    space = fh.OneOf(fh.Dict(arm=fh.Box(0, 1, (2,))), fh.Discrete(2))
    written, other = fh.create_empty_array(space, 2)
    written[1]["arm"][:] = 1
    written[1]["note"] = "mine"
    for row in (other, *fh.create_empty_array(space, 1)):
        assert same_element(row, (0, {"arm": np.zeros(2, np.float32)}))
