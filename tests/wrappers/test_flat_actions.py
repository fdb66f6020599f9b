"""`FlattenAction`: every vector of its Box stands for an action."""

import pickle
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.spaces.base import is_partial
from fehu_py.testing import check_env
from fehu_py.wrappers import FlattenAction, MapAction, TimeLimit
from tests.refusals import raises_at
from tests.routes.cases import every_family, spaces_of
from tests.routes.typed_spaces import same


class Listener(fh.Env):
    def __init__(self, space):
        super().__init__(observation_space=fh.Bool(), action_space=space)
        self.heard = []

    def _reset(self, seed, options):
        return True, {}

    def _step(self, action):
        self.heard.append(action)
        return fh.Step(True)


def actions(space, vectors):
    env = FlattenAction(inner := Listener(space))
    env.reset(seed=0)
    for vector in vectors:
        env.step(np.array(vector, np.float32, ndmin=1))
    return inner.heard


@dataclass(frozen=True)
class Move:
    dx: Annotated[float, fh.Float(-2, 2)]
    steps: Annotated[int, fh.Int(1, 4)]


@dataclass(frozen=True)
class Say:
    word: Literal["no", "yes"]
    loud: bool


@dataclass(frozen=True)
class Span:
    first: Annotated[int, fh.Int(0, 9)]
    last: Annotated[int, fh.Int(0, 9)]

    def __post_init__(self):
        if self.first > self.last:
            raise ValueError("first is past last")


ORDER = fh.space_of(Move | Say)


@every_family
def test_every_vector_gives_a_member(family):
    rng, taken = np.random.default_rng(0), 0
    for space in spaces_of(family):
        try:
            if (size := fh.flatdim(fh.pad_space(space))) > 1000:
                continue
            env = FlattenAction(inner := Listener(space))
        except fh.UnsupportedSpaceError:
            continue
        assert env.action_space == fh.Box(-1, 1, (size,), np.float32)
        env.reset(seed=0)
        corners, inside = rng.choice([-1, 1], (2, size)), rng.uniform(-1, 1, (2, size))
        for vector in [*np.outer([-1, 0, 1], np.ones(size)), *corners, *inside]:
            try:
                env.step(vector.astype(np.float32))
            except fh.ElementError:
                assert is_partial(space)
        assert all(action in space for action in inner.heard)
        taken += len(inner.heard)
    assert taken


def test_the_vector_is_laid_out_as_its_names_say():
    def vector(numbers):
        return [numbers.get(name, 0) for name in fh.flat_names(ORDER, padded=True)]

    move = {"#branch=Say": -0.1, "Move.dx": 0.25, "Move.steps": 1}
    say = {"#branch=Say": 1e-30, "Say.word=no": -0.5, "Say.loud": 1e-30}
    assert actions(ORDER, [vector(move), vector(say)]) == [Move(0.5, 4), Say("yes", True)]


@pytest.mark.parametrize(
    "space",
    [
        fh.Float(-0.3, 0.9),
        fh.Float(0, 1, low_open=True, high_open=True),
        fh.Float(0.1, 0.7, np.float32, low_open=True, high_open=True),
        fh.Float(0, 1, np.float16, low_open=True, high_open=True),
        fh.Float(-1.7e308, 1.7e308),
        fh.Float(0.1, 0.1),
        fh.Int(-(2**52) + 1, 2**52 - 1),
        fh.Int(dtype=np.int8),
        fh.Box(0, 255, (), np.uint8),
        fh.Bool(),
    ],
    ids=repr,
)
def test_the_corners_give_the_bounds(space):
    low, inside, high = actions(space, [-1, 0.3, 1])
    assert space.low == low <= inside <= high == space.high


@pytest.mark.parametrize("low", [-2, 2**51])
def test_each_integer_has_an_equal_share(low):
    counts = Counter(actions(fh.Int(low, low + 4), np.linspace(-1, 1, 100)))
    assert counts == dict.fromkeys(range(low, low + 5), 20)


def test_a_flag_is_set_above_zero():
    assert actions(fh.MultiBinary(3), [[-0.1, 0, 0.1]])[0].tolist() == [0, 0, 1]
    assert actions(fh.Optional(fh.Float(0, 4)), [[0, 1], [0.1, 1]]) == [None, 4.0]


def test_a_list_takes_at_least_its_highest_slots():
    space = fh.Sequence(fh.Int(0, 2), min_length=2, max_length=3)
    masks = [[-0.2, -0.9, -0.5], [-1, -0.5, 1], [-1, -1, -1], [0.1, 0.2, 0.3]]
    found = actions(space, [[*mask, -1, 0, 1] for mask in masks])
    assert found == [(0, 2), (1, 2), (0, 1), (0, 1, 2)]


def test_each_inner_list_takes_its_own_highest_slot():
    space = fh.Sequence(fh.Sequence(fh.Int(0, 1), min_length=1, max_length=2), max_length=2)
    assert actions(space, [[1, 1, -0.1, -0.2, -0.9, -0.8, -1, 1, -1, 1]]) == [((0,), (1,))]


@pytest.mark.parametrize(
    ("refused", "advice", "mended"),
    [
        (float, "Float", Annotated[float, fh.Float(-5, 5)]),
        (fh.Box(0, [1, np.inf]), "give both", fh.Box(0, [1, 5])),
        (int, "Int", Annotated[int, fh.Int(0, 9)]),
        (fh.Int(0, None, np.int32), "give both", fh.Int(0, 10**9, np.int32)),
        (fh.Int(0, 2**60), "too large", fh.Int(0, 2**50)),
        (str, "Literal", Literal["a", "b"]),
        (fh.Graph(fh.Bool(), None), "Graph.*Choice", fh.Choice(["a", "b"])),
        (list[bool], "MaxLen", fh.Sequence(fh.Bool(), max_length=2)),
    ],
)
def test_a_part_with_no_bounds_is_refused_by_path(refused, advice, mended):
    def around(part):
        part = part if isinstance(part, fh.Space) else fh.space_of(part)
        return fh.Dict(orders=fh.Sequence(fh.Dict(part=part), max_length=2))

    with raises_at(fh.UnsupportedSpaceError, "orders", "part", match=advice):
        FlattenAction(Listener(around(refused)))
    space = around(mended)
    assert actions(space, [np.ones(len(fh.flat_names(space, padded=True)))])[0] in space


def test_map_action_can_fill_in_a_text():
    inner = Listener(fh.Tuple(fh.Text(5), fh.Bool()))
    with raises_at(fh.UnsupportedSpaceError, 0, match="MapAction"):
        FlattenAction(inner)
    env = FlattenAction(MapAction(inner, fh.Bool(), lambda flag: ("hi", flag)))
    env.reset()
    env.step([1.0])
    assert inner.heard == [("hi", True)]


@pytest.mark.parametrize("vector", [[1, -1], [0, 1.5], [0, np.nan], [0]])
def test_a_refused_action_changes_nothing(vector):
    env = TimeLimit(FlattenAction(inner := Listener(fh.space_of(Span))), 9)
    env.reset()
    with pytest.raises(fh.ElementError, match="in an action for") as caught:
        env.step(np.array(vector, np.float32))
    assert caught.value.changed_nothing
    env.step([-1.0, 1.0])
    assert inner.heard == [Span(0, 9)]


def test_it_pickles_and_passes_check_env():
    env = FlattenAction(Listener(ORDER))
    env.reset(seed=0)
    env.step(vector := np.ones(7, np.float32))
    copy = pickle.loads(pickle.dumps(env))
    copy.step(vector)
    assert same(copy.env.heard, [Move(2.0, 4)] * 2)
    assert not check_env(TimeLimit(env, 5)).findings
