"""Box2D and MuJoCo tasks give Gymnasium's exact trajectory, though some leave their own bounds.

For a long run: STOCK_STEPS=50000 pytest tests/clients/test_stock_environments.py
"""

import functools
import hashlib
import os
import warnings

import gymnasium
import numpy as np
import pytest

import fehu_py as fh
from fehu_py import wrappers
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.vector import VectorEnv

STEPS = int(os.environ.get("STOCK_STEPS", 1000))
LEAVE_THEIR_BOUNDS = ["BipedalWalker-v3", "LunarLander-v3"]
TASKS = [*LEAVE_THEIR_BOUNDS, "Hopper-v5", "HalfCheetah-v5", "Ant-v5"]

# Box2D's bindings warn as they load, and crash if that is made an error.
pytestmark = pytest.mark.filterwarnings("ignore:builtin type", "ignore:.*pkg_resources")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log into the current directory.


def bridged(name):
    return from_gymnasium(gymnasium.make(name))


def wrapped(name):
    env = wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(bridged(name), 10**6))
    if isinstance(env.action_space, fh.Box):
        env = wrappers.ClipAction(env)
    return wrappers.FlattenObservation(env)


def actions_for(name):
    """Hold each action for 40 steps. That soon tumbles the walker and spins the lander."""
    with gymnasium.make(name) as env:
        env.action_space.seed(1)
        held = np.array([env.action_space.sample() for _ in range(STEPS // 40)])
    return np.repeat(np.sign(held) if name == "BipedalWalker-v3" else held, 40, axis=0)


def digest(*arrays):
    return hashlib.sha256(b"".join(np.asarray(x, np.float64).tobytes() for x in arrays)).digest()


def play(env, actions):
    digests = [digest(env.reset(seed=0)[0])]
    for action in actions:
        step = env.step(action)
        digests.append(digest(*step[:4]))
        if np.ndim(step[2]) == 0 and (step[2] or step[3]):
            digests.append(digest(env.reset()[0]))
    env.close()
    return digests


@functools.cache
def gymnasiums_own(name):
    """Return its trajectory, and whether it left its bounds."""
    env, members = gymnasium.make(name), []

    def note(observation):
        members.append(observation in env.observation_space)
        return observation

    noting = gymnasium.wrappers.TransformObservation(env, note, env.observation_space)
    return play(noting, actions_for(name)), not all(members)


def play_and_count_warnings(env, actions):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fh.BoundsWarning)
        digests = play(env, actions)
    return digests, [warning.category for warning in caught].count(fh.BoundsWarning)


@pytest.mark.parametrize("make", [bridged, wrapped])
@pytest.mark.parametrize("name", TASKS)
def test_one_environment(name, make):
    expected, left_its_bounds = gymnasiums_own(name)
    assert left_its_bounds == (name in LEAVE_THEIR_BOUNDS)
    digests, warned = play_and_count_warnings(make(name), actions_for(name))
    assert digests == expected
    assert warned == left_its_bounds


@pytest.mark.parametrize("name", TASKS)
def test_on_workers(name):
    actions = np.stack([actions_for(name), actions_for(name)[::-1]], axis=1)
    theirs = gymnasium.make_vec(name, 2, vectorization_mode="sync")
    ours = VectorEnv([functools.partial(wrapped, name)] * 2, workers=2, autoreset="next_step")
    digests, warned = play_and_count_warnings(ours, actions)
    assert digests == play(theirs, actions)
    assert warned == (name in LEAVE_THEIR_BOUNDS)
