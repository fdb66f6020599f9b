"""The batched cart-pole example."""

import gymnasium
import numpy as np

from examples.cart_pole import CartPoles, draw


def test_each_step_is_the_one_that_gymnasiums_cart_pole_takes():
    envs, single = CartPoles(8), gymnasium.make("CartPole-v1").unwrapped
    observations, rng, ends = envs.reset(seed=0)[0], np.random.default_rng(0), 0
    for _ in range(40):
        actions = rng.integers(2, size=8)
        step = envs.step(actions)
        for row in range(8):
            single.reset()
            single.state = observations[row].astype(np.float64)
            observation, reward, terminated, _, _ = single.step(actions[row])
            np.testing.assert_allclose(step.final_observations[row], observation, atol=1e-6)
            assert (step.rewards[row], step.terminated[row]) == (reward, terminated)
        observations, ends = step.observations, ends + step.terminated.sum()
        assert (abs(observations[step.terminated]) <= 0.05).all()
    assert ends >= 8


def test_a_pole_that_stays_up_is_truncated_after_500_steps():
    envs = CartPoles(2)
    observations = envs.reset(seed=0)[0]
    for count in range(1, 501):
        observations, _, terminated, truncated, _ = envs.step(observations @ [0.1, 0.5, 10, 2] > 0)
        assert not terminated.any()
        assert truncated.all() == (count == 500)


def test_the_picture_shows_the_cart_and_the_lean_of_its_pole():
    def middle(frame, row):
        return np.flatnonzero((frame[row] != 255).any(axis=1)).mean()

    frame = draw(1.0, 0.2)
    assert middle(frame, 105) == 220
    assert 228 < middle(frame, 50) < 232
