"""Stable-Baselines3 takes our environments, single and vector, and learns on them."""

import importlib
from pathlib import Path

import ale_py
import envpool
import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_masked_policy
from stable_baselines3 import PPO, TD3
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import fehu_py as fh
from fehu_py.agents import AgentRows
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.interop.stable_baselines3 import to_vec_env
from fehu_py.vector import VectorEnv
from fehu_py.vector import wrappers as vector_wrappers
from fehu_py.wrappers import MapReward, RecordEpisodeStatistics, TimeLimit, make_atari
from tests.agents.games import Chase
from tests.batch.test_normalizers import Threes
from tests.vector.envs import Sampler, Walker

torch.set_num_threads(1)  # The networks are tiny, and threads only compete.


@pytest.fixture
def example(monkeypatch):
    """Import an example as its own folder's programs do."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module


def cartpoles(n, **settings):
    # A worker that was sent a function of this module would import torch with it.
    return VectorEnv([lambda: from_gymnasium(gymnasium.make("CartPole-v1"))] * n, **settings)


def test_the_grid_world_passes_its_checker(example):
    check_env(to_gymnasium(example("grid_world").make_env()))


def test_ppo_learns_the_grid_world(example):
    world = example("grid_world")
    envs = to_vec_env(VectorEnv([world.make_env] * 16))
    settings = {"learning_rate": 1e-3, "gamma": 0.95, "ent_coef": 0.05, "seed": 0}
    model = PPO("MultiInputPolicy", envs, n_steps=64, batch_size=256, n_epochs=4, **settings)

    def policy(position):
        indices, _ = model.predict(fh.concatenate(world.POSITIONS, [position]), deterministic=True)
        return world.MOVES.element_at(indices[0])

    def solved():
        return [world.route(policy, start) is not None for start in world.STARTS]

    assert not any(solved())
    model.learn(30_000)
    assert all(solved())
    envs.close()


class Throttle(fh.Env):
    def __init__(self):
        super().__init__(observation_space=fh.Box(0, 1), action_space=fh.Box(-0.3, 0.9))
        self.actions = []

    def _reset(self, seed, options):
        return self.observation_space.sample(), {}

    def _step(self, action):
        self.actions.append(action[0])
        return fh.Step(self.observation_space.sample(), reward=action[0])


def test_td3_reaches_both_bounds_of_a_lopsided_box():
    env, noise = Throttle(), NormalActionNoise(np.zeros(1), np.ones(1))
    settings = {"action_noise": noise, "policy_kwargs": {"net_arch": [16]}, "seed": 0}
    TD3("MlpPolicy", to_gymnasium(TimeLimit(env, 20)), batch_size=16, **settings).learn(400)
    assert (min(env.actions), max(env.actions)) == (np.float32(-0.3), np.float32(0.9))


def test_ppo_learns_cartpole_on_workers_under_vec_normalize():
    envs = VecNormalize(
        to_vec_env(vector_wrappers.RecordEpisodeStatistics(cartpoles(8, workers=2)))
    )
    model = PPO("MlpPolicy", envs, n_steps=64, batch_size=256, learning_rate=2e-3, seed=0)

    def mean_length():
        _, lengths = evaluate_policy(model, envs, 8, False, return_episode_rewards=True, warn=False)
        return np.mean(lengths)

    assert mean_length() < 50
    model.learn(16_000)
    assert all(episode["r"] == episode["l"] for episode in model.ep_info_buffer)
    assert len(model.ep_info_buffer) > 50
    assert mean_length() > 150
    envs.close()


def test_maskable_ppo_learns_through_solo_to_beat_a_random_opponent(example):
    # The game refuses an illegal move, so a mask that was lost would end the run.
    envs = to_vec_env(VectorEnv([example("tic_tac_toe").against_random] * 16, workers=2))
    model = MaskablePPO(
        "MultiInputPolicy", envs, n_steps=32, batch_size=256, learning_rate=3e-3, seed=0
    )

    def score():
        return evaluate_masked_policy(model, envs, 400, deterministic=False, warn=False)[0]

    before = score()
    model.learn(10_000)
    assert score() > max(before + 0.25, 0.6)
    envs.close()


def test_ppo_trains_a_shared_policy_through_agent_rows():
    rows = vector_wrappers.RecordEpisodeStatistics(AgentRows(VectorEnv([Chase] * 8)))
    envs = to_vec_env(rows)
    model = PPO("MlpPolicy", envs, n_steps=20, batch_size=320, learning_rate=3e-3, seed=0)

    def score():
        return evaluate_policy(model, envs, 160, deterministic=False)[0]

    assert score() < 2
    model.learn(4_000)
    assert score() > 6  # Of at most 8.5, since the two must first meet.
    envs.close()


def test_maskable_ppo_gets_each_rows_mask_through_agent_rows(example):
    # The game refuses an illegal move, so a mask of the wrong row would end the run.
    rows = AgentRows(VectorEnv([example("tic_tac_toe").TicTacToe] * 4))
    envs = to_vec_env(counted := vector_wrappers.RecordEpisodeStatistics(rows))
    MaskablePPO("MultiInputPolicy", envs, n_steps=32, n_epochs=1, seed=0).learn(256)
    assert sum(counted.return_queue) == 0 < max(counted.return_queue)
    envs.close()


def trajectory(envs):
    envs.seed(3)
    envs.action_space.seed(0)
    results = [envs.reset(), list(envs.reset_infos)]
    for _ in range(12):
        results.append(envs.step(np.array([envs.action_space.sample() for _ in range(3)])))
        results.append(list(envs.reset_infos))
    envs.close()
    return results


SPACES = fh.Dict(speed=fh.Float(0, 1), on=fh.Bool(), gear=fh.Choice(["low", "high"]))


class Gauges(fh.Env):
    def __init__(self):
        super().__init__(observation_space=SPACES, action_space=fh.Float(0, 1))

    def _reset(self, seed, options):
        return SPACES.sample(), {"options": options}

    def _step(self, action):
        return fh.Step(SPACES.sample(), action, action > 0.8, info={"action": action})


@pytest.mark.parametrize("autoreset", [None, "next_step", "disabled"])
@pytest.mark.parametrize("make", [Walker, lambda: TimeLimit(Gauges(), 3)])
def test_it_steps_as_a_dummy_vec_env_does(make, autoreset):
    ours = to_vec_env(VectorEnv([make] * 3, autoreset=autoreset))
    theirs = DummyVecEnv([lambda: to_gymnasium(make())] * 3)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    for envs in (ours, theirs):
        envs.set_options([{"start": 1.0}, {}, {"start": -1.0}])
    np.testing.assert_equal(trajectory(ours), trajectory(theirs))


def test_attributes_and_methods_are_reached_by_row():
    envs = to_vec_env(VectorEnv([lambda: RecordEpisodeStatistics(Walker())] * 3))
    envs.set_attr("stride", 2.0)
    envs.set_attr("stride", 3.0, indices=1)
    assert envs.get_attr("stride") == [2, 3, 2]
    assert envs.env_method("scaled", 2, indices=[1, 0]) == [6, 4]
    assert (envs.has_attr("scaled"), envs.has_attr("absent")) == (True, False)


@pytest.mark.filterwarnings("ignore:.*precision lowered")  # EnvPool's own spaces.
def test_a_batch_on_a_device_and_an_envpool_train_too(example):
    carts = example("cart_pole").CartPoles(8, xp=torch)
    pool = from_gymnasium(envpool.make_gymnasium("CartPole-v1", num_envs=8, num_threads=1))
    for ours in (carts, pool):
        envs = to_vec_env(vector_wrappers.RecordEpisodeStatistics(ours))
        model = PPO("MlpPolicy", envs, n_steps=64, n_epochs=1, seed=0).learn(512)
        assert len(model.ep_info_buffer) > 8
        assert all(episode["r"] == episode["l"] for episode in model.ep_info_buffer)
        envs.close()


def test_numbers_that_it_would_misread_are_refused_and_the_advice_works():
    with pytest.raises(fh.UnsupportedSpaceError, match=r"^action_space: .*use a Choice"):
        to_vec_env(VectorEnv([lambda: Sampler(fh.Int(1, 6))]))
    envs = to_vec_env(VectorEnv([lambda: Sampler(fh.Choice(range(1, 7)))], indices=True))
    assert envs.action_space == gymnasium.spaces.Discrete(6)
    with pytest.raises(fh.ArgumentTypeError, match=r"fehu_py\.vector\.VectorEnv"):
        to_vec_env(Walker())


def test_a_refused_action_is_worded_as_a_pool_words_it():
    envs = to_vec_env(VectorEnv([lambda: Sampler(fh.Float(dtype=np.float32))] * 3))
    envs.reset()
    with pytest.raises(fh.ElementError, match="in the action for environment 2 of VectorEnv"):
        envs.step(np.array([[0], [0], [1e300]]))
    with pytest.raises(fh.ElementError, match="in a batch of actions for 3 environments of"):
        envs.step(np.zeros((3, 2)))
    envs.close()


class RandomPlayer:
    def __init__(self, envs):
        self.space = envs.action_space
        self.space.seed(0)

    def predict(self, observations, **ignored):
        return np.array([self.space.sample() for _ in observations]), None


def scores(envs, episodes):
    envs.seed(0)
    player = RandomPlayer(envs)
    found = evaluate_policy(player, envs, episodes, return_episode_rewards=True, warn=False)
    envs.close()
    return np.array(found)


def test_evaluate_policy_scores_whole_atari_games_as_on_its_own_stack():
    gymnasium.register_envs(ale_py)
    settings = {"episodic_life": True, "fire_reset": True, "clip_reward": True, "sticky_actions": 0}
    ours = to_vec_env(VectorEnv([lambda: make_atari("space_invaders", **settings)] * 2))
    theirs = make_atari_env("SpaceInvadersNoFrameskip-v4", 2, seed=0)
    ours, theirs = scores(ours, 20)[0], scores(theirs, 20)[0]
    standard_error = np.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / 20)
    assert abs(ours.mean() - theirs.mean()) < 3 * standard_error < theirs.mean()
    assert not (ours % 5).any()  # The game's own points come in fives.


def cartpole():
    return gymnasium.make("CartPole-v1")


def halved(env):
    return MapReward(env, lambda reward: reward / 2)


def pool_of(make, **settings):
    return VectorEnv([make] * 2, **settings)


def counted():
    return RecordEpisodeStatistics(from_gymnasium(cartpole()))


@pytest.mark.parametrize(
    "make",
    [
        lambda: pool_of(counted),
        lambda: pool_of(counted, autoreset="next_step"),
        lambda: pool_of(lambda: RecordEpisodeStatistics(halved(counted()), stats_key="halves")),
        lambda: pool_of(lambda: from_gymnasium(Monitor(cartpole()))),
        lambda: pool_of(
            lambda: from_gymnasium(gymnasium.wrappers.RecordEpisodeStatistics(cartpole()))
        ),
        lambda: from_gymnasium(gymnasium.vector.SyncVectorEnv([lambda: Monitor(cartpole())] * 2)),
        lambda: vector_wrappers.RecordEpisodeStatistics(cartpoles(2)),
    ],
)
def test_evaluate_policy_reports_the_true_returns_wherever_they_are_kept(make):
    returns, lengths = scores(to_vec_env(vector_wrappers.NormalizeReward(make())), 4)
    assert returns.tolist() == lengths.tolist()


@pytest.mark.parametrize(
    "make",
    [
        lambda: from_gymnasium(cartpole()),
        lambda: RecordEpisodeStatistics(from_gymnasium(cartpole()), stats_key="other"),
        lambda: TimeLimit(counted(), 3),
        lambda: TimeLimit(from_gymnasium(Monitor(cartpole())), 3),
    ],
)
def test_evaluate_policy_sums_the_rewards_if_statistics_may_never_come(make):
    envs = to_vec_env(pool_of(lambda: halved(make())))
    assert envs.env_is_wrapped(Monitor) == [False, False]
    returns, lengths = scores(envs, 4)
    assert returns.tolist() == (lengths / 2).tolist()


@pytest.mark.parametrize("autoreset", ["same_step", "next_step", "disabled"])
def test_normalize_reward_agrees_with_vec_normalize(autoreset):
    def make():  # Some episodes terminate, and some are truncated.
        return TimeLimit(Gauges(), 3)

    ours = to_vec_env(vector_wrappers.NormalizeReward(VectorEnv([make] * 3, autoreset=autoreset)))
    theirs = DummyVecEnv([lambda: to_gymnasium(make())] * 3)
    theirs = VecNormalize(theirs, norm_obs=False, clip_reward=np.inf)
    ours.reset(), theirs.reset()
    for actions in np.random.default_rng(0).random((200, 3, 1)):
        np.testing.assert_allclose(ours.step(actions)[1], theirs.step(actions)[1], rtol=1e-5)


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_normalize_reward_agrees_with_vec_normalize_across_reset_steps(ending):
    ours = VectorEnv([lambda: Threes(ending)] * 2, autoreset="next_step")
    ours = vector_wrappers.NormalizeReward(ours)
    theirs = DummyVecEnv([lambda: to_gymnasium(Threes(ending))] * 2)
    theirs = VecNormalize(theirs, norm_obs=False, clip_reward=np.inf)
    ours.reset(), theirs.reset()
    for _ in range(90):
        _, expected, ended, _ = theirs.step(np.zeros((2, 1), np.int8))
        np.testing.assert_allclose(ours.step([False, False]).rewards, expected, rtol=1e-5)
        if ended.all():
            assert not ours.step([False, False]).rewards.any()


def test_setting_one_row_leaves_the_others_untouched():
    rows = [Throttle() for _ in range(3)]
    before = [row.actions for row in rows]
    envs = to_vec_env(VectorEnv([lambda row=row: TimeLimit(row, 9) for row in rows]))
    envs.set_attr("actions", [1], indices=[0, -1])
    assert envs.get_attr("actions") == [[1], [], [1]]
    assert rows[1].actions is before[1]
    with pytest.raises(AttributeError, match="absent"):
        envs.set_attr("absent", 1, indices=0)
    with pytest.raises(fh.ArgumentError, match="set it in a factory"):
        envs.set_attr("out_of_bounds", "clip", indices=0)


@pytest.mark.filterwarnings("ignore:.*precision lowered")  # EnvPool's own spaces.
def test_an_envpool_takes_every_seed_that_is_drawn():
    pool = envpool.make_gymnasium("CartPole-v1", num_envs=2, num_threads=1)
    envs = to_vec_env(from_gymnasium(pool))
    for _ in range(20):
        seeds, first = envs.seed(), envs.reset()
        envs.seed(seeds[0])
        np.testing.assert_equal(envs.reset(), first)
    envs.close()
