"""Real environments give the same trajectory from the same seed, bridged or not."""

import string
from typing import TypedDict

import ale_py
import gymnasium
import minigrid
import numpy as np
import pytest
from minigrid.core.actions import Actions

import fehu_py as fh
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.testing import check_env

gymnasium.register_envs(ale_py)
gymnasium.register_envs(minigrid)

# The rest of Gymnasium's registry needs Box2D, MuJoCo or JAX.
FAMILIES = ("gymnasium.envs.classic_control", "gymnasium.envs.toy_text")
REGISTERED = [
    name for name, spec in gymnasium.registry.items() if str(spec.entry_point).startswith(FAMILIES)
]
GAMES = [
    ("ALE/Pong-v5", {}),
    ("ALE/Breakout-v5", {"obs_type": "ram"}),
    ("ALE/Seaquest-v5", {"obs_type": "grayscale", "continuous": True, "full_action_space": True}),
]

# Gymnasium's own warnings: old versions of an environment, and Acrobot on NumPy 2.6.
pytestmark = pytest.mark.filterwarnings("ignore:.*is out of date", "ignore:np.append converted")


def trajectory(env, actions):
    calls = [env.reset(seed=11)]
    for action in actions:
        calls.append(tuple(env.step(action)))
        if calls[-1][2] or calls[-1][3]:
            calls.append(env.reset())
    env.close()
    return calls


def actions_for(env, count):
    env.action_space.seed(0)
    return [env.action_space.sample() for _ in range(count)]


def test_the_registry_holds_both_families():
    assert {"CartPole-v1", "Pendulum-v1", "Blackjack-v1", "FrozenLake-v1"} <= set(REGISTERED)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "options"), [*((name, {}) for name in REGISTERED), *GAMES])
def test_a_registered_environment_steps_the_same_through_one_bridge_and_two(name, options):
    plain = gymnasium.make(name, **options)
    ours = from_gymnasium(gymnasium.make(name, **options))
    back = to_gymnasium(from_gymnasium(gymnasium.make(name, **options)))
    assert (back.observation_space, back.action_space) == (
        plain.observation_space,
        plain.action_space,
    )
    actions = actions_for(plain, 60 if name.startswith("ALE") else 250)
    expected = trajectory(plain, actions)
    np.testing.assert_equal(trajectory(ours, actions), expected)
    np.testing.assert_equal(trajectory(back, actions), expected)


@pytest.mark.parametrize("name", REGISTERED)
def test_check_env_finds_nothing_in_a_registered_environment(name):
    assert check_env(gymnasium.make(name), episodes=2, max_steps=100).findings == ()


def test_the_scope_seeds_an_emulator():
    def frames():
        with fh.rng_scope(1), from_gymnasium(gymnasium.make("ALE/Pong-v5", obs_type="ram")) as env:
            env.reset()
            return [env.step(2 + i % 2).observation for i in range(60)]

    np.testing.assert_equal(frames(), frames())


@pytest.mark.filterwarnings("ignore:.*pkg_resources")
def test_rendered_frames_pass_through():
    inner = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    with from_gymnasium(inner) as env:
        env.reset(seed=0)
        assert env.render().shape == (400, 600, 3)
        np.testing.assert_array_equal(env.render(), inner.render())


class View(TypedDict):
    image: np.ndarray
    direction: int
    mission: str


VIEWS = fh.record(
    View(
        image=fh.field(fh.Box(0, 255, (7, 7, 3), np.uint8)),
        direction=fh.field(fh.Discrete(4)),
        mission=fh.field(fh.Text(256, charset=string.ascii_lowercase + " ,")),
    )
)


def test_minigrids_mission_space_is_refused_with_its_path():
    with pytest.raises(fh.UnsupportedSpaceError, match="stand-in") as caught:
        from_gymnasium(gymnasium.make("MiniGrid-Empty-5x5-v0"))
    assert caught.value.path == ("observation_space", "mission")


@pytest.mark.parametrize(
    "name", ["MiniGrid-DoorKey-5x5-v0", "MiniGrid-LockedRoom-v0", "BabyAI-BossLevel-v0"]
)
def test_minigrid_works_through_a_stand_in(name):
    plain = gymnasium.make(name)
    env = from_gymnasium(
        gymnasium.make(name), observation_space=VIEWS, action_space=fh.Choice(Actions)
    )
    actions = actions_for(plain, 50)
    np.testing.assert_equal(trajectory(env, map(Actions, actions)), trajectory(plain, actions))


def test_minigrids_long_missions_with_commas_are_members():
    env = from_gymnasium(gymnasium.make("BabyAI-BossLevel-v0"), observation_space=VIEWS)
    missions = [env.reset(seed=seed)[0]["mission"] for seed in range(15)]
    assert any("," in mission for mission in missions)
    assert max(map(len, missions)) > 100
