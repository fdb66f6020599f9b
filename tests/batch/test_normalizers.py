"""`NormalizeObservation` and `NormalizeReward`."""

import copy
import json

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import fehu_py as fh
from examples.cart_pole import CartPoles
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.vector import VectorEnv
from fehu_py.vector.wrappers import NormalizeObservation, NormalizeReward
from tests.batch.envs import Puppet, Walkers
from tests.batch.library_cases import MODES, play
from tests.sample_spaces import same_element

COUNTS_RESETS = tuple(map(int, gymnasium.__version__.split(".")[:2])) < (1, 4)


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize(
    ("wrapper", "mode"),
    [
        (NormalizeObservation, "next_step"),
        (NormalizeReward, "next_step"),
        (NormalizeReward, "same_step"),
    ],
)
def test_they_give_gymnasiums_numbers(wrapper, mode, task):
    if wrapper is NormalizeReward and COUNTS_RESETS:
        pytest.skip("before 1.4, Gymnasium's NormalizeReward ignores the autoreset mode")

    def make():
        return gymnasium.make(task, max_episode_steps=17)

    ours = wrapper(VectorEnv([lambda: from_gymnasium(make())] * 3, autoreset=mode))
    theirs = gymnasium.vector.SyncVectorEnv([make] * 3, autoreset_mode=AutoresetMode[mode.upper()])
    theirs = getattr(gymnasium.wrappers.vector, wrapper.__name__)(theirs)
    rng = np.random.default_rng(0)
    np.testing.assert_allclose(ours.reset(seed=0)[0], theirs.reset(seed=0)[0], atol=1e-4)
    for turn in range(120):
        ours.frozen = turn >= 100
        theirs.update_running_mean = not ours.frozen
        actions = ours.action_space.sample(rng=rng)
        for got, expected in zip(ours.step(actions)[:2], theirs.step(actions)[:2], strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)  # Theirs are float32.


@pytest.mark.parametrize("mode", MODES)
def test_observations_are_scaled_by_the_moments_of_all_that_were_returned(mode):
    envs, plain = NormalizeObservation(Walkers(4, autoreset=mode)), Walkers(4, autoreset=mode)
    envs.reset()
    seen, rng = list(plain.reset()[0]), np.random.default_rng(0)
    for _ in range(15):
        actions = envs.action_space.sample(rng=rng)
        step, raw = envs.step(actions), plain.step(actions)
        seen += list(raw.observations)
        mean, deviation = np.mean(seen, 0), np.std(seen, 0)
        np.testing.assert_allclose(step[0], (raw[0] - mean) / deviation, atol=2e-3)
        expected = (raw.final_observations - mean) / deviation
        np.testing.assert_allclose(step.final_observations, expected, atol=2e-3)
        if mode == "disabled":
            envs.reset(mask=(ended := step.terminated | step.truncated))
            seen += list(plain.reset(mask=ended)[0][ended])


def test_resetting_by_hand_scales_rewards_as_same_step_does():
    runs = []
    for mode in ("same_step", "disabled"):
        envs = NormalizeReward(Walkers(4, autoreset=mode), gamma=0.9)
        envs.reset()
        runs.append([step[1] for step in play(envs, 20)])
    assert same_element(*runs)


@pytest.mark.parametrize("wrapper", [NormalizeObservation, NormalizeReward])
def test_a_reloaded_normalizer_gives_the_same_output_and_a_frozen_one_learns_nothing(wrapper):
    envs, twin = wrapper(CartPoles(4)), wrapper(CartPoles(4))
    envs.reset(seed=0)
    play(envs, 30)
    twin.load_state_dict(json.loads(json.dumps(envs.state_dict())))
    for frozen in (False, True):
        state = envs.state_dict()
        envs.frozen = twin.frozen = frozen
        assert same_element(envs.reset(seed=1)[0], twin.reset(seed=1)[0])
        assert same_element(play(envs, 30), play(twin, 30))
        assert (envs.state_dict() == state) is frozen


SPACE = fh.Dict(
    arm=fh.Dict(joints=fh.Box(0, 9, (2,), np.float64), grip=fh.Float(0, 9)),
    pixels=fh.Box(0, 255, (2, 2), np.uint8),
    tool=fh.Discrete(5),
)


@pytest.mark.parametrize(
    ("at", "scaled"),
    [(None, {"joints", "grip"}), (("arm", "grip"), {"grip"}), ("pixels", {"pixels"})],
)
def test_at_chooses_the_leaves(at, scaled):
    envs = NormalizeObservation(Puppet(SPACE, n=50), at=at)
    batch, raw = envs.reset()[0], envs.envs.shown
    assert batch in envs.observation_space
    batch, raw = ({**each.pop("arm"), **each} for each in (batch, dict(raw)))
    for name, column in batch.items():
        if name in scaled:
            assert column.dtype == np.float32
            np.testing.assert_allclose(column.std(axis=0), 1, atol=1e-3)
        else:
            assert same_element(column, raw[name])


def test_a_state_for_another_spec_is_refused_with_the_diff():
    other = fh.Dict({**SPACE.spaces, "tool": fh.Discrete(6)})
    for wrapper in (NormalizeObservation, NormalizeReward):
        with pytest.raises(fh.ArgumentError, match="other observations") as caught:
            wrapper(Puppet(other)).load_state_dict(wrapper(Puppet(SPACE)).state_dict())
        assert str(fh.diff_spec(SPACE.spec, other.spec)[0]) in str(caught.value)


def test_a_state_that_is_damaged_or_for_other_settings_changes_nothing():
    envs = NormalizeObservation(Puppet(SPACE))
    fresh = envs.state_dict()
    envs.reset()
    before = envs.state_dict()

    def damaged(**change):
        state = copy.deepcopy(fresh)
        state["moments"][-1].update(change)
        return state

    for state, reason in [
        (NormalizeObservation(Puppet(SPACE), at="pixels").state_dict(), "saved with.*pixels"),
        (NormalizeReward(Puppet(SPACE)).state_dict(), "saved with.*gamma"),
        ({"mean": 0}, r"what state_dict\(\) returned"),
        (fresh | {"moments": {}}, r"moments: .*what state_dict\(\) returned"),
        (damaged(mean=[0, 0]), r"moments\[1\].mean"),
        (damaged(mean=np.nan), "mean: NaN"),
        (damaged(variance=-1), "variance: -1.0 is below"),
        (damaged(variance=np.inf), "variance: inf is above"),
        (damaged(count=0), "count: 0.0 is below"),
    ]:
        with pytest.raises(fh.ArgumentError, match=reason):
            envs.load_state_dict(state)
    assert envs.state_dict() == before


def test_bad_settings_are_refused():
    for make, name in [
        (lambda: NormalizeReward(Walkers(2), gamma=1.5), "gamma"),
        (lambda: NormalizeReward(Walkers(2), epsilon=0), "epsilon"),
        (lambda: NormalizeObservation(Puppet(SPACE), at="leg"), "no part leg"),
        (lambda: NormalizeObservation(Puppet(SPACE), at="tool"), "needs a Box"),
    ]:
        with pytest.raises(fh.FehuError, match=name):
            make()
