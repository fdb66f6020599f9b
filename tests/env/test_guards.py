"""Copies, rewards, rounding and `out_of_bounds`."""

import pickle
import warnings
from dataclasses import dataclass

import numpy as np
import pytest

import fehu_py as fh
from fehu_py import wrappers as w
from fehu_py.env.environment import silence_bounds_warnings
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from tests.env.scripted import Scripted, started
from tests.sample_spaces import same_element

UNIT = fh.Box(0, 1, (2,))


class Passing(w.TimeLimit):
    """A user's subclass of a built-in wrapper."""


STACKS = {
    "alone": lambda env: env,
    "wrapper": fh.Wrapper,
    "built-in": lambda env: w.ClipReward(w.RecordEpisodeStatistics(w.TimeLimit(env, 99))),
    "mapped": lambda env: w.MapObservation(w.TimeLimit(env, 99), env.observation_space, same),
    "mixed": lambda env: w.TimeLimit(Passing(w.TimeLimit(env, 99), 99), 99),
}
every_stack = pytest.mark.parametrize("wrap", STACKS.values(), ids=list(STACKS))


def same(x):
    return x


def showing(space, observation, **options):
    env = Scripted(space, **options)
    env.start, env.result = (space.sample(), {}), fh.Step(observation)
    return env


def floats(*numbers):
    return np.array(numbers, np.float32)


@dataclass
class Reading:
    lidar: np.ndarray


class Careless(fh.Env):
    """Draws every observation over the last, and scales its action in place."""

    def __init__(self):
        readings = fh.record(Reading(fh.field(fh.Box(0, 99, (1,)))))
        super().__init__(observation_space=readings, action_space=fh.Dict(push=UNIT))
        self.reading = Reading(floats(0))

    def _reset(self, seed, options):
        (options or {}).clear()
        self.reading.lidar[:] = 0
        return self.reading, {}

    def _step(self, action):
        action["push"] *= 0
        action.clear()
        self.reading.lidar += 1
        return fh.Step(self.reading)


@every_stack
def test_neither_side_can_change_what_the_other_holds(wrap):
    env, action, options = wrap(Careless()), {"push": floats(1, 1)}, {"level": 2}
    seen = [env.reset(options=options)[0], *(env.step(action).observation for _ in range(2))]
    assert [reading.lidar.item() for reading in seen] == [0, 1, 2]
    assert (action["push"].tolist(), options) == ([1, 1], {"level": 2})
    seen[-1].lidar[:] = 50
    assert env.step(action).observation.lidar.item() == 3


def test_a_users_code_in_a_wrapper_cannot_change_the_environments_buffer():
    def spoil(reading):
        reading.lidar += 10
        return reading

    class Spoiling(w.TimeLimit):
        def _step(self, action):
            step = super()._step(action)
            spoil(step.observation)
            return step

    space = Careless().observation_space
    for env in (w.MapObservation(Careless(), space, spoil), Spoiling(Careless(), 9)):
        env = started(w.TimeLimit(env, 9))
        assert [env.step({"push": [0, 0]})[0].lidar.item() for _ in range(2)] == [11, 12]


@every_stack
@pytest.mark.parametrize(
    ("reward", "reason"),
    [
        (np.nan, "NaN is no reward"),
        (np.float32("nan"), "NaN is no reward"),
        (np.ones(2), "vector rewards are not supported"),
        ({"red": 1.0}, "give their sum, and the parts in the info"),
    ],
)
def test_a_bad_reward_names_the_environment_and_ends_the_episode(wrap, reward, reason):
    class Paying(Scripted):
        def _step(self, action):
            return fh.Step(0, reward)

    env = started(wrap(Paying()))
    with pytest.raises(fh.ElementError, match=rf"^reward: .*{reason}.* from Paying\)"):
        env.step(0)
    with pytest.raises(fh.StateError, match="gave a bad step"):
        env.step(0)


def test_a_nan_from_a_map_is_refused_before_a_sign_can_hide_it():
    env = started(w.ClipReward(w.MapReward(Scripted(), lambda reward: np.nan)))
    with pytest.raises(fh.ElementError, match=r"^reward: NaN .*MapReward\(Scripted\)"):
        env.step(0)


@every_stack
def test_rounding_alone_is_moved_onto_the_bound_on_both_sides(wrap):
    box = fh.Box(-0.3, 0.9, (1,))
    past = np.nextafter(box.high, np.float32(1))
    inner = showing(box, past, action_space=box)
    env = started(wrap(inner))
    assert same_element([env.step(past).observation, *inner.actions], [box.high.copy()] * 2)
    assert past not in box
    with pytest.raises(fh.ElementError, match=r"0.9001 is above"):
        env.step([0.9001])


@every_stack
def test_raise_names_the_other_settings_and_ends_the_episode(wrap):
    env = started(wrap(showing(UNIT, floats(0, 2))))
    with pytest.raises(
        fh.ObservationError, match=r'^\[1\]: 2.0 is above .*Scripted.*"warn".*"clip"'
    ):
        env.step(0)
    with pytest.raises(fh.StateError, match="gave a bad step"):
        env.step(0)


@every_stack
def test_clip_moves_numbers_onto_their_bounds(wrap):
    space = fh.Dict(box=UNIT, count=fh.Int(0, 3), speed=fh.Optional(fh.Float(0, 1)))
    inner = showing(space, {"box": floats(-1, 2), "count": 9, "speed": 7.0}, out_of_bounds="clip")
    env = started(wrap(inner))
    assert same_element(env.step(0).observation, {"box": floats(0, 1), "count": 3, "speed": 1.0})
    assert env.out_of_bounds == ("clip" if env is inner else "raise")


@every_stack
def test_warn_lets_numbers_pass_with_one_warning_for_each_leaf(wrap):
    first = {"a": floats(0, 2), "b": 0.5}
    inner = showing(fh.Dict(a=UNIT, b=fh.Float(0, 1)), first, out_of_bounds="warn")
    env = started(wrap(inner))
    with pytest.warns(fh.BoundsWarning) as caught:
        assert same_element(env.step(0).observation, first)
        inner.result = fh.Step({"a": floats(-5, 0), "b": 3.0})
        for _ in range(2):
            assert started(env).step(0).observation["b"] == 3.0
    assert [str(each.message).partition("; it")[0] for each in caught] == [
        f"a[1]: 2.0 is above the upper bound 1.0 (in an observation from {env!r}",
        f"b: 3.0 is above the upper bound 1.0 (in an observation from {env!r}",
    ]
    assert {each.filename for each in caught} == {__file__}
    assert pickle.loads(pickle.dumps(env)).step(0).observation["b"] == 3.0


@pytest.mark.parametrize(
    ("space", "past"),
    [
        (fh.Graph(UNIT), fh.GraphInstance(floats(0, 2)[None])),
        (
            fh.Graph(fh.Discrete(1), UNIT),
            fh.GraphInstance(np.array([0]), floats(0, 2)[None], np.int32([[0, 0]])),
        ),
        (fh.Sequence(UNIT), (floats(0, 2),)),
        (fh.Sequence(UNIT, stack=True), floats(0, 2)[None]),
        (fh.OneOf(UNIT), (0, floats(0, 2))),
        (fh.Optional(UNIT), floats(0, 2)),
        (fh.Union(UNIT, fh.Text()), floats(0, 2)),
    ],
    ids=repr,
)
def test_every_kind_keeps_a_bounds_fault_apart_from_others(space, past):
    with pytest.warns(fh.BoundsWarning, match="2.0 is above"):
        assert same_element(started(showing(space, past, out_of_bounds="warn")).step(0)[0], past)
    with pytest.raises(fh.ObservationError, match='out_of_bounds="warn" lets'):
        started(showing(space, past)).step(0)


def test_warn_does_not_move_what_rounding_alone_has_put_outside():
    past = np.nextafter(floats(1, 1), np.float32(2))
    with pytest.warns(fh.BoundsWarning):
        assert same_element(started(showing(UNIT, past, out_of_bounds="warn")).step(0)[0], past)


def test_only_the_outermost_environment_warns():
    def wayward():
        return showing(UNIT, floats(0, 2), out_of_bounds="warn")

    with pytest.warns(fh.BoundsWarning, match="FromGymnasium") as caught:
        started(from_gymnasium(to_gymnasium(wayward()))).step(0)
    assert len(caught) == 1
    silent = wayward()
    silence_bounds_warnings(silent)
    with warnings.catch_warnings(action="error"):
        assert started(silent).step(0).observation[1] == 2
        assert started(w.ClipObservation(wayward(), 0, 1)).step(0).observation[1] == 1


@pytest.mark.parametrize("setting", ["raise", "warn", "clip"])
@pytest.mark.parametrize(
    "bad", [(floats(2, np.nan), 0), (floats(2), 0), (floats(2, 2), 3), (np.array(["a", "b"]), 0)]
)
def test_no_setting_lets_nan_a_shape_a_category_or_a_dtype_pass(setting, bad):
    env = started(showing(fh.Tuple(UNIT, fh.Discrete(3)), bad, out_of_bounds=setting))
    with pytest.raises(fh.ObservationError, match="from Scripted"):
        env.step(0)


@pytest.mark.parametrize("setting", ["warn", "clip"])
def test_no_setting_applies_to_actions(setting):
    with pytest.raises(fh.ElementError, match="in an action"):
        started(Scripted(action_space=UNIT, out_of_bounds=setting)).step([0, 2])


def test_each_layer_applies_its_own_setting():
    strict = fh.Wrapper(showing(UNIT, floats(0, 2), out_of_bounds="warn"), out_of_bounds="raise")
    lenient = w.TimeLimit(w.TimeLimit(showing(UNIT, floats(0, 2)), 9), 9)
    lenient.out_of_bounds = "clip"
    for env in (strict, lenient):
        with pytest.raises(fh.ObservationError):
            started(env).step(0)
    doubled = w.MapObservation(
        showing(UNIT, floats(0, 1)), UNIT, lambda x: x * 2, out_of_bounds="clip"
    )
    assert started(doubled).step(0).observation.tolist() == [0, 1]


def test_the_setting_may_stand_in_the_class_and_a_wrong_one_is_named():
    class Clipping(Scripted):
        out_of_bounds = "clip"

    assert (Clipping().out_of_bounds, Clipping(out_of_bounds="warn").out_of_bounds) == (
        "clip",
        "warn",
    )
    with pytest.raises(fh.ArgumentError, match="out_of_bounds must be"):
        Scripted(out_of_bounds="ignore")
    with pytest.raises(fh.ArgumentTypeError, match=r"Grid defines out_of_bounds.*rename"):
        type("Grid", (Scripted,), {"out_of_bounds": lambda self, cell: False})


@pytest.mark.parametrize(
    ("space", "action", "at"),
    [
        (fh.Float(0, 1), 2.0, None),
        (fh.Dict(a=UNIT), {"a": [0, 2]}, None),
        (fh.Dict(a=UNIT, gear=fh.Int(0, 3)), {"a": [0, 0], "gear": 9}, ("gear",)),
    ],
)
def test_the_advice_to_clip_an_action_works(space, action, at):
    inner = Scripted(action_space=space)
    advice = f"ClipAction wrapper, with at={at!r}, clips" if at else "ClipAction wrapper clips"
    with pytest.raises(fh.ElementError) as caught:
        started(inner).step(action)
    assert advice in str(caught.value)
    started(w.ClipAction(inner, at=at)).step(action)
    assert inner.actions[0] in space


def test_clip_action_is_not_named_for_what_it_cannot_reach():
    with pytest.raises(fh.ElementError) as caught:
        started(Scripted(action_space=fh.Optional(UNIT))).step([0, 2])
    assert "ClipAction" not in str(caught.value)


@every_stack
def test_an_environment_that_narrows_its_actions_in_an_episode_is_still_guarded(wrap):
    inner = Scripted()
    env = started(wrap(inner))
    inner.action_space = fh.Discrete(1)
    with pytest.raises(fh.ElementError, match="action for Scripted"):
        env.step(1)
