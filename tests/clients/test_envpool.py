"""EnvPool's environments through `from_gymnasium`."""

import copy

import envpool
import gymnasium
import numpy as np
import pytest

import fehu_py as fh
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium

# EnvPool builds its own spaces from float64 bounds.
pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


def cartpoles(**settings):
    return envpool.make_gymnasium("CartPole-v1", num_envs=4, num_threads=1, **settings)


def trajectory(envs, **arguments):
    actions = np.random.default_rng(0).integers(2, size=(80, 4))
    return [envs.reset(**arguments)[:1], *(envs.step(batch)[:4] for batch in actions)]


def test_cartpole_steps_as_it_does_in_envpool():
    expected = trajectory(cartpoles(seed=5))
    assert sum(step[2].sum() for step in expected[1:]) > 4
    with from_gymnasium(cartpoles(seed=5)) as envs:
        assert (envs.autoreset, envs.single_action_space) == ("next_step", fh.Discrete(2))
        np.testing.assert_equal(trajectory(envs), expected)
        assert [info["env_id"] for info in envs.step(np.zeros(4, int)).infos] == [0, 1, 2, 3]
    np.testing.assert_equal(trajectory(to_gymnasium(from_gymnasium(cartpoles(seed=5)))), expected)


def test_the_seed_of_a_reset_counts():
    with from_gymnasium(cartpoles(seed=1)) as envs:
        for seed in (5, 5, 6):
            np.testing.assert_equal(trajectory(envs, seed=seed), trajectory(cartpoles(seed=seed)))
        assert fh.testing.check_env(envs, episodes=3, max_steps=30).findings == ()


def test_a_mask_resets_only_its_rows():
    with from_gymnasium(cartpoles()) as envs:
        envs.reset()
        before = envs.step(np.ones(4, int)).observations
        after, infos = envs.reset(mask=[False, True, False, True])
        assert (after == before).all(axis=1).tolist() == [True, False, True, False]
        assert [info.get("env_id") for info in infos] == [None, 1, None, 3]
        assert [info["elapsed_step"] for info in envs.step(np.ones(4, int)).infos] == [2, 1, 2, 1]


def test_what_a_pool_cannot_do_is_refused():
    with pytest.raises(fh.ArgumentError, match="leave batch_size out"):
        from_gymnasium(cartpoles(batch_size=2))
    with pytest.raises(fh.ArgumentError, match="the pool itself"):
        from_gymnasium(gymnasium.wrappers.vector.RecordEpisodeStatistics(cartpoles()))
    with pytest.raises(fh.ArgumentTypeError, match="make_gymnasium"):
        from_gymnasium(envpool.make_dm("CartPole-v1", num_envs=1))
    with pytest.raises(fh.ArgumentTypeError, match=r"EnvPool.*from_gymnasium"):
        fh.wrappers.TimeLimit(cartpoles(), 5)
    with from_gymnasium(cartpoles()) as envs:
        envs.reset()
        with pytest.raises(fh.ArgumentError, match="no options"):
            envs.reset(options={"low": 0}, keep_options=False)
        with pytest.raises(fh.ArgumentError, match="no mask"):
            envs.reset(seed=1, mask=[True, False, False, False])
        with pytest.raises(fh.StateError, match="cannot be copied"):
            copy.deepcopy(envs)
        assert envs.step(np.ones(4, int)).rewards.tolist() == [1] * 4
