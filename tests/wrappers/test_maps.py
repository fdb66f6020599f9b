import math

import numpy as np
import pytest

import fehu_py as fh
from fehu_py import wrappers
from tests.sample_spaces import SPACES, Move, same_element
from tests.wrappers.sample_envs import Film, episode, started, still

FLAT = {name: space for name, space in SPACES.items() if space.is_np_flattenable}


def counter(**options):
    return Film(fh.Discrete(4), range(4), **options)


def test_map_observation_maps_the_reset_and_each_step():
    env = wrappers.MapObservation(counter(), fh.Text(), lambda n: "a" * n)
    assert env.reset() == ("", {"time": 0})
    assert episode(env)[-1] == ("aaa", 3.0, True, False, {"time": 3})


def test_a_mapped_observation_must_be_in_the_new_space():
    env = started(wrappers.MapObservation(counter(), fh.Discrete(4), lambda n: -n))
    with pytest.raises(fh.ElementError, match=r"observation from MapObservation\(Film\)"):
        env.step(0)


def test_a_mapped_action_that_is_refused_leaves_the_episode_as_it_was():
    numbers = {Move.LEFT: 2, Move.JUMP: 9}
    env = started(wrappers.MapAction(counter(), fh.Choice(Move), numbers.get))
    with pytest.raises(fh.ElementError, match=r"9 is above .* action for Film"):
        env.step(Move.JUMP)
    assert (env.step(Move.LEFT).observation, env.unwrapped.actions) == (1, [2])


def test_map_reward_gives_floats():
    env = started(wrappers.MapReward(counter(), lambda reward: np.float32(reward / 2)))
    assert same_element([step.reward for step in episode(env)], [0.5, 1.0, 1.5])


def test_a_function_that_samples_follows_the_seed():
    noise = fh.Box(0, 1, ())
    env = wrappers.MapReward(counter(), lambda reward: noise.sample())
    assert episode(started(env)) == episode(started(env))


def test_clip_reward_gives_the_sign_and_hides_no_nan():
    rewards = [0.01, -7, 0, math.inf, math.nan]
    env = started(wrappers.ClipReward(Film(fh.Discrete(6), range(6), rewards=rewards)))
    assert [env.step(0).reward for _ in range(4)] == [1, -1, 0, 1]
    with pytest.raises(fh.ElementError, match=r"^reward: NaN .* from Film"):
        env.step(0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.int64])
def test_clip_action_takes_any_number_of_the_dtype(dtype):
    inner = counter(action_space=fh.Box([-1, 0, 0], [1, 2, 9], dtype=dtype))
    env = started(wrappers.ClipAction(inner))
    assert env.action_space == fh.Box(-np.inf, np.inf, (3,), dtype)
    action = np.array([-100, 100, 5], dtype)
    env.step(action)
    assert same_element(inner.actions, [np.array([-1, 2, 5], dtype)])
    assert action.tolist() == [-100, 100, 5]


def test_clip_action_takes_infinity_and_refuses_nan():
    env = started(wrappers.ClipAction(counter(action_space=fh.Box(-1, 1, ()))))
    with pytest.raises(fh.ElementError, match="NaN"):
        env.step(np.nan)
    env.step(-np.inf)
    assert same_element(env.unwrapped.actions, [np.array(-1, np.float32)])


def test_clip_observation_keeps_what_both_boxes_hold():
    inner = still(fh.Box([-np.inf, 0], [np.inf, 9]), [-50, 5])
    env = wrappers.ClipObservation(inner, -1, [1, 2])
    assert env.observation_space == fh.Box([-1, 0], [1, 2])
    assert env.reset()[0].tolist() == env.step(0).observation.tolist() == [-1, 2]


@pytest.mark.parametrize("space", FLAT.values(), ids=list(FLAT))
def test_flatten_observation_flattens_every_kind_that_can_be(space):
    inner = still(space)
    env = wrappers.FlattenObservation(inner)
    assert env.observation_space == fh.flatten_space(space)
    flat = fh.flatten(space, inner.frames[0])
    assert same_element([env.reset()[0], env.step(0).observation], [flat, flat])
