"""What holds of all wrappers: refusals, guards, any order, pickling and imports."""

import copy
import itertools
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fehu_py as fh
from fehu_py import wrappers as w
from tests.sample_spaces import same_element
from tests.wrappers.sample_envs import Arcade, Film, episode, started, still

ROOT = Path(__file__).parents[2]

RGB = fh.Box(0, 255, (6, 8, 3), np.uint8)

# These let the inner layer skip the checks that they make themselves.
TRANSFORMS = {
    "TimeLimit": lambda env: w.TimeLimit(env, 9),
    "RecordEpisodeStatistics": lambda env: w.RecordEpisodeStatistics(env, stats_key=repr(env)),
    "ClipReward": w.ClipReward,
    "Noop": lambda env: w.Noop(env, 0),
    "MapObservation": lambda env: w.MapObservation(env, env.observation_space, np.copy),
}
every_transform = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=list(TRANSFORMS))


@pytest.mark.parametrize(
    ("wrap", "space", "need"),
    [
        (w.Grayscale, fh.Discrete(2), "a Box"),
        (w.Grayscale, fh.Box(0, 1, (6, 8)), "RGB frames"),
        (w.Grayscale, fh.Box(0, 1, (3, 6, 8)), "RGB frames"),
        (w.Grayscale, fh.Box(0, 1, (6, 8, 3), np.int64), "pixels of uint8"),
        (lambda env: w.Resize(env, 2, 2), fh.Box(0, 1, (6,)), "frames of shape"),
        (lambda env: w.Resize(env, 2, 2), fh.Box(0, 1, (6, 0)), "pixels"),
        (lambda env: w.Resize(env, 2, 2), fh.Box(0, 1, (4, 84, 84)), "channels on the last axis"),
        (lambda env: w.StackFrames(env, 2), fh.Dict(image=RGB), "a Box"),
        (w.MaxAndSkip, fh.Text(), "a Box"),
        (lambda env: w.ClipObservation(env, 0, 1), fh.MultiBinary(2), "a Box"),
        (lambda env: w.ClipObservation(env, 2, 3), fh.Box(0, 1), "a Box that overlaps"),
        (w.ClipAction, fh.Discrete(2), "a Box"),
        (w.Noop, fh.Discrete(2, start=1), "a Discrete that holds 0"),
        (w.Noop, fh.Box(0, 1, ()), "a Discrete"),
        (w.FireReset, fh.Discrete(1), "a Discrete that holds 1"),
    ],
)
def test_a_wrong_space_is_refused_with_what_is_needed_and_what_was_got(wrap, space, need):
    with pytest.raises(fh.UnsupportedSpaceError, match=rf"^[A-Z]\w+ needs {need}") as caught:
        wrap(Film(space, [], space))
    assert str(caught.value).endswith(f"space of Film is {space!r}")


def test_a_space_with_no_flat_vector_is_refused_with_its_path():
    with pytest.raises(fh.UnsupportedSpaceError, match=r"^items: "):
        w.FlattenObservation(still(fh.Dict(items=fh.Sequence(fh.Discrete(2)))))


@pytest.mark.parametrize(
    ("wrap", "name"),
    [
        (lambda env: w.TimeLimit(env, 0), "max_episode_steps"),
        (lambda env: w.TimeLimit(env, 2.5), "max_episode_steps"),
        (lambda env: w.RecordEpisodeStatistics(env, buffer_length=-1), "buffer_length"),
        (lambda env: w.MaxAndSkip(env, 0), "skip"),
        (lambda env: w.Noop(env, -1), "noop_max"),
        (lambda env: w.Resize(env, 0, 2), "width"),
        (lambda env: w.Resize(env, 2, "2"), "height"),
        (lambda env: w.Resize(env, 10**6, 10**6), "limit"),
        (lambda env: w.StackFrames(env, 0), "n_frames"),
        (lambda env: w.StackFrames(env, 10**9), "limit"),
        (lambda env: w.StackFrames(env, 2, axis=4), "axis"),
        (lambda env: w.ClipObservation(env, 2, 1), "low"),
        (lambda env: w.MapReward(env, 2), "f must be"),
        (lambda env: w.MapObservation(env, abs, RGB), "space must be"),
        (lambda env: w.MapAction(env, None, abs), "space must be"),
    ],
)
def test_a_bad_argument_is_named(wrap, name):
    with pytest.raises(fh.FehuError, match=name):
        wrap(still(RGB))


@pytest.mark.parametrize(
    "wrap", [w.ClipAction, w.FlattenObservation, w.Grayscale, w.FireReset, w.EpisodicLife]
)
def test_what_is_no_environment_is_refused(wrap):
    with pytest.raises(fh.ArgumentTypeError, match="env must be a fehu_py Env"):
        wrap(RGB)


@every_transform
def test_a_transform_loses_no_guard(transform):
    inner = Film(fh.Box(0, 1, (1,)), [[0], [0.5], [7], [0]])
    env = started(transform(transform(inner)))
    with pytest.raises(fh.ElementError, match=r"3 is above .* action for .*Film"):
        env.step(3)
    assert same_element(env.step(np.int8(1)).observation, np.array([0.5], np.float32))
    assert same_element(inner.actions, [1])
    with pytest.raises(fh.ElementError, match=r"7.0 is above .* observation from .*Film"):
        env.step(0)
    started(env)
    inner.close()
    with pytest.raises(fh.StateError, match="Film is closed"):
        env.step(0)


@every_transform
def test_a_transform_whose_action_space_was_replaced_keeps_the_inner_guard(transform):
    env = started(transform(still(fh.Discrete(2))))
    env.action_space = fh.Discrete(9)
    with pytest.raises(fh.ElementError, match="action for Film"):
        env.step(7)


@every_transform
def test_a_space_that_is_replaced_in_mid_episode_loses_no_guard_beneath_another(
    transform,
):
    env = started(transform(transform(Film(fh.Box(0, 1, (1,)), [[0], [7], [0]]))))
    env.action_space = fh.Discrete(9)
    with pytest.raises(fh.ElementError, match=r"action for .*Film"):
        env.step(7)
    env = started(transform(transform(Film(fh.Box(0, 1, (1,)), [[0], [7], [0]]))))
    env.observation_space = fh.Box(0, 9, (1,))
    with pytest.raises(fh.ElementError, match=r"observation from .*Film"):
        env.step(0)


@every_transform
@pytest.mark.parametrize("is_outermost", [True, False])
def test_an_inner_environment_that_is_assigned_in_mid_episode_is_stepped(transform, is_outermost):
    space = fh.Box(0, 1, (1,))
    old, new = Film(space, [[0], [0], [0]]), Film(space, [[1], [1], [1]])
    wrapper = transform(transform(old))
    env = started(wrapper if is_outermost else transform(wrapper))
    wrapper.env = new
    with pytest.raises(fh.StateError, match="has not been reset"):
        env.step(0)
    new.reset()
    assert env.step(1).observation == [1]
    assert (old.actions, new.actions) == ([], [1])


def test_a_map_of_actions_loses_no_guard():
    inner = Film(fh.Discrete(2), [0, 7, 0], fh.Box(0, 1))
    doubled = started(w.MapAction(inner, inner.action_space, lambda action: action * 2))
    with pytest.raises(fh.ElementError, match="action for Film"):
        doubled.step([1])
    for env in (doubled, w.ClipAction(inner)):
        with pytest.raises(fh.ElementError, match=r"7 is above .* observation from .*Film"):
            started(env).step([0])


@every_transform
def test_a_function_is_given_only_members_in_their_declared_type(transform):
    seen, inner = [], Film(fh.Box(0, 1), [[0], [1], [7]])
    env = started(w.MapObservation(transform(inner), fh.Discrete(1), lambda x: seen.append(x) or 0))
    with pytest.raises(fh.ElementError, match=r"7.0 is above"):
        episode(env)
    assert same_element(seen, [np.zeros(1, np.float32), np.ones(1, np.float32)])


def test_the_wrappers_that_start_and_end_episodes_compose_in_every_order():
    layers = [
        w.EpisodicLife,
        w.FireReset,
        lambda env: w.Noop(env, 3),
        lambda env: w.MaxAndSkip(env, 2),
        lambda env: w.TimeLimit(env, 5),
        w.RecordEpisodeStatistics,
    ]
    for order in itertools.permutations(layers):
        env = game = Arcade([3, 2], [3, 3, 2, 1, 1, 1, 1, 1, 1, 0], [2] * 9 + [1] * 9)
        for wrap in order:
            env = wrap(env)
        for seed in (0, None, None, None):
            start, info = env.reset(seed=seed)
            assert tuple(start) == info["at"] == (game.game, game.frame), env
            last = episode(env)[-1]
            assert tuple(last.observation) == last.info["at"] == (game.game, game.frame), env


def test_a_stack_pickles_in_the_middle_of_an_episode():
    rng = np.random.default_rng(0)
    film = Film(RGB, [RGB.sample(rng=rng) for _ in range(9)], fh.Box(-1, 1))
    images = w.StackFrames(w.Resize(w.Grayscale(w.MaxAndSkip(w.ClipAction(film), 2)), 3, 2), 2)
    env = started(w.ClipReward(w.FlattenObservation(w.ClipObservation(images, 99, 200))))
    env.step([5])
    assert same_element(episode(pickle.loads(pickle.dumps(env)), [5]), episode(env, [5]))


@pytest.mark.slow
def test_importing_loads_no_extra_and_a_missing_one_names_its_command():
    program = """
import sys
import pytest
import fehu_py as fh
from fehu_py import wrappers as w
from tests.wrappers.sample_envs import still

extras = {"cv2", "ale_py", "gymnasium"}
assert not extras & set(sys.modules)
sys.modules.update(dict.fromkeys(extras))
env = still(fh.Box(0, 1, (2, 2, 3)))
w.StackFrames(w.MaxAndSkip(env), 2).reset()
for call in (lambda: w.Grayscale(env), lambda: w.Resize(env, 1, 1), lambda: w.make_atari("pong")):
    with pytest.raises(fh.MissingExtraError, match=r"pip install .*atari"):
        call()
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@every_transform
def test_what_is_replaced_in_a_middle_layer_holds_at_once(transform):
    def changed(**settings):
        middle = transform(w.TimeLimit(Film(fh.Box(0, 9, (1,)), [[0], [7], [0]]), 9))
        env = started(transform(w.TimeLimit(middle, 9)))
        for name, setting in settings.items():
            setattr(middle, name, setting)
        return env

    with pytest.raises(fh.ElementError, match="2 is above"):
        changed(action_space=fh.Discrete(2)).step(2)
    narrow = fh.Box(0, 1, (1,))
    with pytest.raises(fh.ObservationError, match=r"7\.0 is above"):
        changed(observation_space=narrow).step(0)
    assert changed(observation_space=narrow, out_of_bounds="clip").step(0).observation == [1]


def test_a_layer_beneath_the_one_that_truncates_goes_on_and_those_above_it_end():
    beneath = w.ClipReward(Film(fh.Discrete(9), range(9)))
    above = w.ClipReward(w.TimeLimit(beneath, 1))
    assert started(w.ClipReward(above)).step(0).truncated
    with pytest.raises(fh.StateError, match="has ended"):
        above.step(0)
    assert beneath.step(0).observation == 2


def test_a_shallow_copy_counts_its_own_steps():
    env = started(w.TimeLimit(Film(fh.Discrete(9), range(9)), 3))
    env.step(0)
    twin = copy.copy(env)
    assert [twin.step(0).truncated, env.step(0).truncated] == [False, False]


def test_a_subclass_with_a_step_of_its_own_has_the_inner_guards_whatever_its_module():
    class Raised(w.TimeLimit):
        __module__ = "fehu_py.elsewhere"

        def _step(self, action):
            return super()._step(action + 7)

    env = started(w.ClipReward(Raised(w.ClipReward(still(fh.Discrete(2))), 9)))
    with pytest.raises(fh.ElementError, match="7 is above"):
        env.step(0)


class Well(Film):
    """Action 1 draws water, of which there is enough for one step."""

    def __init__(self):
        super().__init__(fh.Box(0, 9, (1,)), [[time] for time in range(9)])

    def _step(self, action):
        if action == 1 and 1 in self.actions:
            raise fh.IllegalAction("the well is dry")
        return super()._step(action)


class Twice(fh.Wrapper):
    def _step(self, action):
        self.env.step(action)
        return self.env.step(action)


def refuse_any_reward(reward):
    raise fh.IllegalAction("the well is dry")


@pytest.mark.parametrize("wrap", [*TRANSFORMS.values(), Twice, w.MaxAndSkip])
def test_an_illegal_action_passes_through_a_wrapper_that_has_not_stepped(wrap):
    env = started(w.TimeLimit(wrap(well := Well()), 9))
    env.step(0)
    well.actions.append(1)
    before = well.time
    with pytest.raises(fh.IllegalAction):
        env.step(1)
    assert well.time == before < env.step(0).observation


@pytest.mark.parametrize(
    "wrap", [Twice, w.MaxAndSkip, lambda env: w.MapReward(env, refuse_any_reward)]
)
def test_a_wrapper_that_has_stepped_raises_a_state_error_for_an_illegal_action(wrap):
    env = started(w.TimeLimit(wrap(w.TimeLimit(Well(), 9)), 9))
    with pytest.raises(fh.StateError, match=r"already stepped.*the well is dry.*call reset"):
        env.step(1)
    with pytest.raises(fh.StateError, match="call reset"):
        env.step(0)
    assert env.reset()[0] == [0]
