"""Rescaling, and the wrappers that work on some leaves of a composite."""

import enum
import pickle
from dataclasses import dataclass
from typing import Annotated

import gymnasium
import numpy as np
import pytest
from numpy.typing import NDArray

import fehu_py as fh
from fehu_py import wrappers as w
from fehu_py.interop.gymnasium import from_gymnasium
from tests.sample_spaces import SPACES, same_element
from tests.wrappers.sample_envs import Film, episode, started, still

RGB = fh.Box(0, 255, (6, 8, 3), np.uint8)


class Gear(enum.Enum):
    LOW = 1
    HIGH = 2


@dataclass(frozen=True)
class Drive:
    wheels: Annotated[NDArray[np.float32], fh.Box(0, 10, (2,))]
    steer: Annotated[float, fh.Float(-2, 2)]
    gear: Gear
    horn: Annotated[int, fh.Int(0, 3)]


@dataclass(frozen=True)
class View:
    camera: Annotated[NDArray[np.uint8], RGB]
    gear: Gear | None


DRIVES, VIEWS = fh.space_of(Drive), fh.space_of(View)


def floats(*numbers):
    return np.array(numbers, np.float32)


def received(wrap, space, action):
    """Return what an environment with this action space gets through the wrapper."""
    env = pickle.loads(pickle.dumps(wrap(Film(fh.Discrete(2), [0, 1], space))))
    started(env).step(action)
    return env.unwrapped.actions[0]


def test_clip_action_clips_every_float_leaf_and_keeps_the_class():
    got = received(w.ClipAction, DRIVES, Drive(floats(-1, 99), 7.0, Gear.HIGH, 3))
    assert same_element(got, Drive(floats(0, 10), 2.0, Gear.HIGH, 3))
    with pytest.raises(fh.ElementError, match=r"^horn: 4 is above"):
        received(w.ClipAction, DRIVES, Drive(floats(0, 0), 0.0, Gear.HIGH, 4))


def test_at_chooses_one_part_and_the_others_keep_their_bounds():
    space = fh.Dict(car=DRIVES, arm=fh.Tuple(fh.Float(0, 1), fh.Float(0, 1)))
    car = Drive(floats(0, 0), 0.0, Gear.LOW, 0)

    def clipped(at, arm):
        return received(lambda env: w.ClipAction(env, at=at), space, {"car": car, "arm": arm})[
            "arm"
        ]

    assert clipped("arm", (5.0, -5.0)) == clipped(("arm", 0), (5.0, 0.0)) == (1.0, 0.0)
    with pytest.raises(fh.ElementError, match=r"^arm\[1\]: -5.0 is below"):
        clipped(("arm", 0), (5.0, -5.0))


@pytest.mark.parametrize(
    ("space", "action", "expected"),
    [(fh.Float(0, 1), 9, 1.0), (fh.Int(0, 3), -9, 0), (fh.Float(0, 1, np.float32), -np.inf, 0.0)],
)
def test_a_scalar_is_clipped_to_a_python_number(space, action, expected):
    assert same_element(received(w.ClipAction, space, action), expected)


def test_rescale_action_maps_every_float_leaf():
    got = received(w.RescaleAction, DRIVES, Drive(floats(-1, 0.5), 1.0, Gear.LOW, 2))
    assert same_element(got, Drive(floats(0, 7.5), 2.0, Gear.LOW, 2))


def test_rescale_action_gives_gymnasiums_trajectory():
    ours = w.RescaleAction(from_gymnasium(gymnasium.make("Pendulum-v1")), 0, 5)
    theirs = gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), floats(0), floats(5))
    ours.reset(seed=0), theirs.reset(seed=0), ours.action_space.seed(0)
    for action in [ours.action_space.sample() for _ in range(20)]:
        np.testing.assert_allclose(ours.step(action)[0], theirs.step(action)[0], atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_rescaled_action_is_always_a_member_and_reaches_the_bounds(dtype):
    rng = np.random.default_rng(0)
    low, high = np.sort(rng.normal(size=(2, 200)), axis=0)
    low[:2], high[:2] = (np.finfo(dtype).min, 3), (np.finfo(dtype).max, 3)
    box = fh.Box(low, high, dtype=dtype)
    for end, bound in ((-1, box.low), (1, box.high)):
        got = received(w.RescaleAction, box, np.full(200, end, dtype))
        assert got in box
        np.testing.assert_allclose(got, bound, atol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("space", "arguments", "problem"),
    [
        (fh.Dict(a=fh.Float(0, 1), b=fh.Float(0)), {}, r"^b: .*finite bounds \(at= chooses"),
        (fh.Box(0, 9, (1,), np.int8), {}, "needs floats"),
        (fh.Discrete(2), {}, "needs a Box or a Float"),
        (fh.Box(0, 1), {"low": 1, "high": 1}, "finite and well apart"),
        (fh.Box(0, 1), {"high": np.inf}, "finite and well apart"),
        (fh.Box(0, 1), {"low": 2}, "low"),
        (DRIVES, {"at": "wheel"}, "no part wheel; its paths are .*wheels"),
        (DRIVES, {"at": "gear"}, "^gear: RescaleAction needs"),
        (DRIVES, {"at": 1.5}, "at must be"),
    ],
)
def test_what_cannot_be_rescaled_is_refused(space, arguments, problem):
    with pytest.raises(fh.FehuError, match=problem):
        w.RescaleAction(Film(fh.Discrete(2), [], space), **arguments)


def test_clip_observation_narrows_every_float_leaf():
    env = w.ClipObservation(still(DRIVES, Drive(floats(0, 9), -2.0, Gear.LOW, 3)), -1, 1)
    assert same_element(env.reset()[0], Drive(floats(0, 1), -1.0, Gear.LOW, 3))
    assert env.observation_space["wheels"] == fh.Box(0, 1, (2,))
    assert env.observation_space["steer"] == fh.Float(-1, 1)


def test_frame_wrappers_give_at_a_part_what_they_give_alone():
    def stack(env, **at):
        small = w.Resize(w.Grayscale(w.MaxAndSkip(env, 2, **at), **at), 4, 3, **at)
        return w.StackFrames(small, 2, **at)

    rng = np.random.default_rng(0)
    views = [VIEWS.sample(rng=rng) for _ in range(7)]
    whole = started(stack(Film(VIEWS, views), at="camera"))
    alone = started(stack(Film(RGB, [view.camera for view in views])))
    assert whole.observation_space["camera"] == alone.observation_space
    expected = [View(s[0], v.gear) for s, v in zip(episode(alone), views[2::2], strict=True)]
    for env in (pickle.loads(pickle.dumps(whole)), whole):
        assert same_element([step.observation for step in episode(env)], expected)


def test_a_composite_needs_at_and_the_advice_works():
    with pytest.raises(fh.UnsupportedSpaceError, match=r"at=\('camera',\) would choose one"):
        w.Grayscale(still(VIEWS))
    assert w.Grayscale(still(VIEWS), at=("camera",)).reset()[0].camera.shape == (6, 8)
    with pytest.raises(fh.UnsupportedSpaceError, match=r"^gear: StackFrames needs a Box"):
        w.StackFrames(still(VIEWS), 2, at="gear")


@pytest.mark.parametrize("space", SPACES.values(), ids=list(SPACES))
def test_a_leaf_of_any_kind_passes_beside_the_chosen_one(space):
    both = fh.Dict(other=space, x=fh.Box(0, 2, (1,)))
    other = space.sample(rng=np.random.default_rng(0))
    inner = Film(both, [{"other": other, "x": [2]}] * 2, both)
    seen = w.StackFrames(w.ClipObservation(inner, 0, 1, at="x"), 1, at="x")
    env = started(w.ClipAction(w.RescaleAction(seen, at="x"), at="x"))
    observation = env.step({"other": other, "x": [-9]}).observation
    assert same_element(observation, {"other": other, "x": floats([1])})
    assert same_element(inner.actions, [{"other": other, "x": floats(0)}])


ANGLE = fh.Float(0, 180)


@pytest.mark.parametrize(
    "hidden", [fh.Optional(ANGLE), fh.Sequence(fh.Dict(x=ANGLE)), fh.OneOf([fh.Bool(), ANGLE])]
)
def test_floats_out_of_reach_are_refused_unless_at_is_given(hidden):
    space = fh.Dict(angle=ANGLE, hidden=hidden, count=fh.Optional(fh.Int(0, 3)))
    member = space.sample(rng=np.random.default_rng(0))
    env = Film(space, [member, member], space)
    envs = fh.vector.VectorEnv([lambda: env])
    for wrap in [
        lambda **at: w.RescaleAction(env, **at).action_space,
        lambda **at: w.ClipObservation(env, 0, 1, **at).observation_space,
        lambda **at: fh.vector.wrappers.RescaleAction(envs, **at).single_action_space,
        lambda **at: fh.vector.wrappers.NormalizeObservation(envs, **at).single_observation_space,
    ]:
        with pytest.raises(fh.UnsupportedSpaceError, match=r"^hidden: .*cannot reach.*at=\(\)"):
            wrap()
        assert wrap(at=()) == wrap(at="angle") != space
        assert wrap(at=())["hidden"] == hidden
    assert w.ClipAction(env).action_space["hidden"] == hidden


def test_an_optional_with_no_floats_needs_no_at():
    space = fh.Dict(angle=ANGLE, count=fh.Optional(fh.Int(0, 3)))
    assert received(w.RescaleAction, space, {"angle": 1.0, "count": 1})["angle"] == 180
