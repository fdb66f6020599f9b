"""Python's own kinds across the bridge: scalars, Optional, Union and open text."""

import dataclasses
import pickle

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

import fehu_py as fh
from fehu_py.interop.gymnasium import OpenText, from_gymnasium, to_gymnasium
from fehu_py.interop.gymnasium.elements import converter
from tests.interop.test_gymnasium_envs import Echo, GymEcho
from tests.sample_spaces import same_element


@dataclasses.dataclass(frozen=True)
class Walk:
    speed: float


@dataclasses.dataclass(frozen=True)
class Run:
    speed: float


@dataclasses.dataclass(frozen=True)
class Say:
    text: str
    urgent: bool


WALKS, RUNS = (fh.record(kind, speed=fh.Float(0, 1)) for kind in (Walk, Run))
SAYS = fh.record(Say, text=fh.Text(None, charset=None), urgent=fh.Bool())

KINDS = {
    "float": fh.Float(-1, 1),
    "float32": fh.Float(dtype=np.float32),
    "int": fh.Int(),
    "count": fh.Int(0),
    "die": fh.Int(1, 6),
    "byte": fh.Int(dtype=np.uint8),
    "bool": fh.Bool(),
    "optional": fh.Optional(fh.Int(1, 6)),
    "optional_record": fh.Optional(SAYS),
    "union": fh.Union(WALKS, RUNS, SAYS),
    "union_of_scalars": fh.Union(fh.Int(0, 3), fh.Text(5, charset=None)),
    "text": fh.Text(None, min_length=2, charset=None),
    "long_text": fh.Text(None, charset="ab"),
    "sequence": fh.Sequence(fh.Optional(fh.Bool())),
    "stacked": fh.Sequence(WALKS, stack=True),
    "graph": fh.Graph(fh.Float(0, 1), fh.Float(0, 1)),
    "nested": fh.Dict(a=fh.Tuple(fh.Bool(), fh.Int(-2, 2)), b=fh.Optional(fh.Union(WALKS, SAYS))),
}
every_kind = pytest.mark.parametrize("space", KINDS.values(), ids=KINDS)


def members(space):
    rng = np.random.default_rng(0)
    edges = [space.unpack(edge).unwrap() for edge in space.boundary_values()]
    return [*edges, *(space.sample(rng=rng) for _ in range(8))]


@pytest.mark.parametrize(
    ("ours", "observed", "acted"),
    [
        (fh.Float(-1, 1), spaces.Box(-1, 1, (1,), np.float64), None),
        (fh.Int(1, 6), spaces.Box(1, 6, (1,), np.int64), spaces.Discrete(6, start=1)),
        (fh.Int(0, 3, np.uint8), spaces.Box(0, 3, (1,), np.uint8), spaces.Discrete(4)),
        (fh.Int(0), spaces.Box(0, np.inf, (1,), np.int64), None),
        (fh.Bool(), spaces.MultiBinary(1), None),
        (fh.Optional(fh.Bool()), spaces.OneOf([spaces.Discrete(1), spaces.MultiBinary(1)]), None),
        (
            fh.Union(b=fh.Bool(), a=fh.Int(0, 1)),
            spaces.OneOf([spaces.Box(0, 1, (1,), np.int64), spaces.MultiBinary(1)]),
            spaces.OneOf([spaces.Discrete(2), spaces.MultiBinary(1)]),
        ),
    ],
    ids=repr,
)
def test_what_gymnasium_sees(ours, observed, acted):
    env = to_gymnasium(Echo(ours))
    assert to_gymnasium(ours) == env.observation_space == observed
    assert env.action_space == (observed if acted is None else acted)


@every_kind
def test_gymnasiums_samples_are_actions_and_observations_are_its_members(space):
    env = to_gymnasium(Echo(space))
    env.action_space.seed(0)
    assert env.reset(seed=0)[0] in env.observation_space
    for _ in range(20):
        assert env.step(env.action_space.sample())[0] in env.observation_space


@every_kind
def test_each_member_comes_back_the_same_through_both_bridges(space):
    env = from_gymnasium(to_gymnasium(Echo(space)), observation_space=space, action_space=space)
    env = pickle.loads(pickle.dumps(env))
    env.reset(seed=0)
    for x in members(space):
        assert same_element(env.step(x).observation, x)


@every_kind
def test_a_batch_is_laid_out_as_gymnasiums_and_comes_back_the_same(space):
    theirs, rows = to_gymnasium(space), members(space)
    convert, batch = converter(space, theirs), fh.concatenate(space, rows)
    exported = convert.batch_to_gymnasium(batch)
    their_batches = batch_space(theirs, len(rows))
    assert exported in their_batches
    np.testing.assert_equal(
        list(iterate(their_batches, exported)), list(map(convert.to_gymnasium, rows))
    )
    back = fh.iterate(space, convert.batch_from_gymnasium(exported))
    assert same_element(list(back), rows)


@pytest.mark.parametrize("name", ["text", "long_text"])
def test_open_text_is_a_gymnasium_text_that_is_read_back(name):
    theirs = to_gymnasium(KINDS[name])
    assert isinstance(theirs, spaces.Text)
    assert type(theirs) is OpenText
    assert from_gymnasium(pickle.loads(pickle.dumps(theirs))) == KINDS[name]
    assert "ab" * 1000 in theirs
    assert "\ud800\ud800" not in theirs
    assert theirs != spaces.Text(theirs.max_length, charset=theirs.characters)


def test_scalars_stand_in_for_a_box_of_one():
    inner = GymEcho(spaces.Box(-1, 1, (1,)), first=np.float32([0.5]))
    env = from_gymnasium(inner, observation_space=fh.Float(-1, 1), action_space=fh.Int(-1, 1))
    assert same_element(env.reset()[0], 0.5)
    assert same_element(env.step(-1).observation, -1.0)
    assert same_element(inner.received, np.float32([-1]))
    with pytest.raises(fh.ObservationError, match=r"0\.5"):
        from_gymnasium(inner, observation_space=fh.Int()).reset()


@pytest.mark.parametrize(
    ("theirs", "stand_in"),
    [
        (spaces.Box(0, 1, (2,)), fh.Float()),
        (spaces.Box(0, 1, (1,), np.int64), fh.Discrete(2)),
        (spaces.Discrete(2), fh.Float()),
        (spaces.OneOf([spaces.Discrete(2), spaces.MultiBinary(1)]), fh.Optional(fh.Bool())),
        (to_gymnasium(fh.Union(WALKS, RUNS)), fh.Union(amble=WALKS, run=RUNS)),
    ],
    ids=repr,
)
def test_a_stand_in_that_would_change_the_meaning_is_refused(theirs, stand_in):
    with pytest.raises(fh.ArgumentError, match="cannot stand in"):
        from_gymnasium(GymEcho(theirs), action_space=stand_in)


def test_a_union_whose_sorting_could_swap_branches_is_refused_and_the_advice_works():
    inner = GymEcho(spaces.OneOf([spaces.Dict(speed=spaces.Box(0, 1, (1,)))] * 2))
    inner.first = inner.action_space.sample()
    with pytest.raises(fh.ArgumentError, match="Use OneOf with labels="):
        from_gymnasium(inner, action_space=fh.Union(WALKS, RUNS))
    env = from_gymnasium(inner, action_space=fh.OneOf(WALKS, RUNS, labels=["walk", "run"]))
    env.reset()
    env.step((0, Walk(0.5)))
    assert same_element(inner.received, (0, {"speed": np.float32([0.5])}))


@pytest.mark.parametrize(
    ("action", "path"),
    [
        ({"x": 0.5}, ("x",)),
        ({"x": (2, [0.5])}, ("x",)),
        ({"x": (0, 1)}, ("x",)),
        ({"x": (1, [0.5, 0.5])}, ("x",)),
        ({"x": (1, [1.5])}, ("x",)),
        ({}, ()),
    ],
)
def test_a_bad_action_is_refused_with_its_path(action, path):
    env = to_gymnasium(Echo(fh.Dict(x=fh.Optional(fh.Float(0, 1)))))
    env.reset()
    with pytest.raises(fh.ElementError, match="in an action for Echo") as caught:
        env.step(action)
    assert caught.value.path[: len(path)] == path
