"""`NormalizeObservation` and `NormalizeReward`."""

import copy
import json
from dataclasses import dataclass

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import fehu_py as fh
from examples.cart_pole import CartPoles
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.vector import VectorEnv
from fehu_py.vector.wrappers import NormalizeObservation, NormalizeReward, RecordEpisodeStatistics
from fehu_py.wrappers import PadAction, PadObservation, RescaleAction
from tests.batch.envs import Puppet, Walkers
from tests.batch.library_cases import MODES, play
from tests.sample_spaces import same_element


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_observations_get_gymnasiums_numbers(task):
    def make():
        return gymnasium.make(task, max_episode_steps=17)

    ours = VectorEnv([lambda: from_gymnasium(make())] * 3, autoreset="next_step")
    ours = NormalizeObservation(ours)
    theirs = gymnasium.vector.SyncVectorEnv([make] * 3, autoreset_mode=AutoresetMode.NEXT_STEP)
    theirs = gymnasium.wrappers.vector.NormalizeObservation(theirs)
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
        state["normalizers"][0]["moments"][-1].update(change)
        return state

    for state, reason in [
        (NormalizeObservation(Puppet(SPACE), at="pixels").state_dict(), "saved with.*pixels"),
        (NormalizeReward(Puppet(SPACE)).state_dict(), "saved with.*gamma"),
        ({"mean": 0}, r"what state_dict\(\) returned"),
        (fresh["normalizers"][0] | {"moments": {}}, r"moments: .*what state_dict\(\) returned"),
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


class Threes(fh.Env[bool, bool]):
    """Each episode has three rewards of 1."""

    def __init__(self, ending):
        super().__init__()
        self.ending = ending

    def _reset(self, seed, options):
        self.steps = 0
        return False, {}

    def _step(self, action):
        self.steps += 1
        return fh.Step(False, 1.0, **{self.ending: self.steps == 3})


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
@pytest.mark.parametrize("mode", MODES)
def test_the_scale_of_rewards_depends_on_neither_the_mode_nor_the_ending(mode, ending):
    envs = NormalizeReward(VectorEnv([lambda: Threes(ending)] * 2, autoreset=mode))
    envs.reset()
    last_rewards = play(envs, 119 if mode == "next_step" else 90)[-1][1]
    np.testing.assert_allclose(last_rewards, 1 / np.std([1, 1.99, 2.9701]), rtol=1e-4)


def stack(n=4):
    inner = RecordEpisodeStatistics(NormalizeObservation(CartPoles(n)))
    return fh.vector.VectorWrapper(NormalizeReward(inner))


def trained_stack():
    envs = stack()
    envs.reset(seed=0)
    play(envs, 10)
    return envs


def test_a_stack_saves_loads_and_freezes_all_its_normalizers():
    envs, twin = trained_stack(), NormalizeReward(NormalizeObservation(CartPoles(4)))
    state = envs.state_dict()
    twin.load_state_dict(json.loads(json.dumps(state)))
    envs.frozen = twin.frozen = True
    assert same_element(envs.reset(seed=1)[0], twin.reset(seed=1)[0])
    assert same_element(play(envs, 10), play(twin, 10))
    assert envs.state_dict() == state != stack().state_dict()
    twin.envs.frozen = False
    assert (envs.frozen, twin.frozen) == (True, False)


def test_a_check_leaves_a_half_frozen_stack_as_it_was():
    envs = stack(2)
    envs.envs.envs.frozen = True
    assert fh.testing.check_env(envs, episodes=1, max_steps=3).ok
    assert (envs.frozen, envs.envs.envs.frozen) == (False, True)


def test_a_state_that_fits_only_part_of_a_stack_changes_nothing():
    trained, envs = trained_stack(), stack()
    damaged = trained.state_dict()
    damaged["normalizers"][1]["settings"]["epsilon"] = 1.0
    with pytest.raises(fh.ArgumentError, match="saved with"):
        envs.load_state_dict(damaged)
    assert envs.state_dict() == stack().state_dict()
    alone = NormalizeObservation(CartPoles(1))
    with pytest.raises(fh.ArgumentError, match=r"2 in the state, and 1 in .* further down"):
        alone.load_state_dict(trained.state_dict())
    alone.load_state_dict(trained.envs.envs.state_dict())
    assert alone.state_dict()["normalizers"] == trained.state_dict()["normalizers"][1:]


def test_goals_are_scaled_only_on_request():
    box = fh.Box(0, 9, (2,))
    space = fh.Dict(observation=box, achieved_goal=box, desired_goal=box)
    with pytest.raises(fh.UnsupportedSpaceError, match=r'at="observation", or at=\(\)'):
        NormalizeObservation(Puppet(space))
    for at, scaled in [("observation", {"observation"}), ((), set(space.spaces))]:
        envs = NormalizeObservation(Puppet(space), at=at)
        batch = envs.reset()[0]
        assert {key for key in batch if (batch[key] != envs.envs.shown[key]).any()} == scaled


MASK, ITEMS = fh.Box(0, 1, (2,), np.bool_), fh.Box(-9, 9, (2,))


def started(space, batch, **options):
    envs = NormalizeObservation(Puppet(space, n=2), **options)
    envs.envs.show(batch)
    return envs, envs.reset()[0]


def test_a_slot_under_a_false_tag_is_unused_whatever_it_holds():
    space = fh.pad_space(fh.Optional(fh.Sequence(fh.Float(), max_length=2)))
    items = {"mask": np.ones((2, 2), bool), "value": np.array([[1, 3], [np.inf, 1e300]])}
    _, batch = started(space, {"present": np.array([True, False]), "value": items})
    np.testing.assert_allclose(batch["value"]["value"], [[-1, 1], [0, 0]], atol=1e-3)


@pytest.mark.parametrize(
    "space",
    [
        fh.Dict(mask=MASK, value=ITEMS, other=fh.Bool()),
        fh.Dict(mask=MASK, values=ITEMS),
        fh.Dict(legal=MASK, value=ITEMS),
        fh.Dict(mask=fh.Box(0, 1, (2,)), value=ITEMS),
        fh.Dict(mask=fh.Text(3), value=ITEMS),
        fh.Dict(mask=fh.Bool(), value=ITEMS),
        fh.Dict(mask=MASK, value=fh.Box(0, 1, (3,))),
        fh.Dict(mask=MASK, value=fh.Tuple(ITEMS, fh.Float())),
        fh.Dict(present=MASK, value=ITEMS),
        fh.Dict(branch=fh.Discrete(2), value=ITEMS),
        fh.Dict(branch=fh.Discrete(3), value=fh.Tuple(ITEMS, ITEMS)),
        fh.Dict(branch=fh.Discrete(2, labels=["a", "b"]), value=fh.Dict(a=ITEMS, c=ITEMS)),
    ],
    ids=repr,
)
def test_a_dict_of_another_form_is_no_padding(space):
    states = []
    for padding in (True, False):
        envs = NormalizeObservation(Puppet(space), padding=padding)
        envs.reset()
        states.append(envs.state_dict())
    assert states[0] == states[1]


def test_a_list_that_is_always_empty_teaches_nothing():
    for most in (0, 2):
        space = fh.Sequence(fh.Float(1, 2), max_length=most)
        envs, batch = started(fh.pad_space(space), fh.pad_batch(space, [(), ()]))
        (moments,) = envs.state_dict()["normalizers"][0]["moments"]
        assert not batch["value"].any() and (moments["mean"], moments["variance"]) == (0, 1)


def test_a_state_without_padding_or_clip_loads_as_its_refusal_advises():
    space = fh.Dict(mask=MASK, value=ITEMS)
    batch = {"mask": np.eye(2, dtype=bool), "value": np.float32([[1, 2], [3, 6]])}
    envs, scaled = started(space, batch, padding=False)
    np.testing.assert_allclose(scaled["value"], [[-1, -1], [1, 1]], atol=1e-3)
    (state,) = envs.state_dict()["normalizers"]
    assert set(state["settings"]) == {"parts", "epsilon"}  # As release 0.2 saved it.
    for options in ({}, {"padding": False, "clip": 3}):
        with pytest.raises(fh.ArgumentError, match="clip=None or padding=False"):
            NormalizeObservation(Puppet(space), **options).load_state_dict(state)
    loaded = NormalizeObservation(Puppet(space), padding=False)
    loaded.load_state_dict(state)
    assert same_element(loaded.normalize(batch), scaled)


def test_what_normalize_returns_can_be_changed_without_harm_to_the_stored_batch():
    batch = {"mask": np.eye(2, dtype=bool), "value": np.float32([[1, 2], [3, 6]])}
    envs, _ = started(fh.Dict(mask=MASK, value=ITEMS), batch)
    scaled = envs.normalize(batch)
    assert not any(np.shares_memory(scaled[key], batch[key]) for key in batch)


def test_normalize_takes_windows_and_refuses_other_forms():
    batch = {"mask": np.eye(2, dtype=bool), "value": np.float32([[1, 2], [3, 6]])}
    envs, scaled = started(fh.Dict(mask=MASK, value=ITEMS), batch)
    windows = envs.normalize({key: np.stack([x] * 3) for key, x in batch.items()})
    assert np.array_equal(windows["value"], [scaled["value"]] * 3)
    assert same_element(envs.normalize({key: x.tolist() for key, x in batch.items()}), scaled)
    assert envs.normalize({key: x[:0] for key, x in batch.items()})["value"].shape == (0, 2)
    for wrong in (
        {"value": batch["value"]},
        batch | {"value": np.ones((2, 1))},
        batch | {"value": "text"},
        batch | {"mask": np.ones((1, 2), bool)},
        {key: x[0] for key, x in batch.items()},
        None,
    ):
        with pytest.raises(fh.ElementError):
            envs.normalize(wrong)


@pytest.mark.parametrize("wrapper", [NormalizeObservation, NormalizeReward])
@pytest.mark.parametrize("clip", [0, -1, np.nan, np.inf, 1e-60, 1e60, "5", True])
def test_a_bad_clip_is_refused(wrapper, clip):
    with pytest.raises((fh.ArgumentError, fh.ArgumentTypeError), match="clip must be"):
        wrapper(CartPoles(2), clip=clip)


def test_clip_bounds_the_space():
    envs = NormalizeObservation(Puppet(fh.Tuple(ITEMS, fh.Float())), clip=0.1)
    clipped = fh.Tuple(fh.Box(-0.1, 0.1, (2,)), fh.Float(-0.1, 0.1, dtype=np.float32))
    assert envs.single_observation_space == clipped
    assert envs.observation_space.contains(envs.reset()[0])


@dataclass
class Gauge:
    level: float


@pytest.mark.parametrize("space", [fh.Box(0, 1, (2,)), fh.Float(0, 1), fh.space_of(Gauge)])
def test_one_observation_is_refused_with_advice_that_works(space):
    envs, observation = NormalizeObservation(Puppet(space)), space.sample()
    with pytest.raises(fh.ElementError, match=r"for one observation, pass fh\.concatenate"):
        envs.normalize(observation)
    scaled = envs.normalize(fh.concatenate(space, [observation]))
    assert scaled in fh.batch_space(envs.single_observation_space, 1)


def test_a_batch_that_is_not_padded_is_refused_with_advice_that_works():
    space = fh.Optional(fh.Float(0, 1))
    envs, batch = NormalizeObservation(Puppet(fh.pad_space(space))), (None, 0.5)
    with pytest.raises(fh.ElementError, match=r"pad yours with fh\.pad_batch"):
        envs.normalize(batch)
    assert envs.normalize(fh.pad_batch(space, batch))["present"].tolist() == [False, True]


def test_a_float_in_a_map_is_refused_with_a_way_that_reaches_it():
    prices = fh.Map(fh.Text(3), fh.Float(0, 1))
    for space in (prices, fh.Tuple(prices, fh.Float())):
        with pytest.raises(fh.UnsupportedSpaceError, match=r"MapObservation.* in a Map"):
            NormalizeObservation(Puppet(space))


def test_padding_brings_floats_in_reach_as_the_refusal_advises():
    class Echo(fh.Env):
        observation_space = action_space = fh.Optional(fh.Float(10, 30))

        def _reset(self, seed, options):
            return None, {}

        def _step(self, action):
            return fh.Step(action)

    for space in (Echo.observation_space, fh.Tuple(Echo.observation_space, fh.Float())):
        with pytest.raises(fh.UnsupportedSpaceError, match="PadObservation and PadAction"):
            NormalizeObservation(Puppet(space))
    envs = VectorEnv([lambda: PadObservation(RescaleAction(PadAction(Echo())))] * 3)
    envs = NormalizeObservation(envs)
    envs.reset()
    step = envs.step({"present": [True, False, True], "value": [-1.0, 1.0, 1.0]})
    np.testing.assert_allclose(step.observations["value"], [-1, 0, 1], atol=1e-2)
