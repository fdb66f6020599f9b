"""`VectorWrapper`, and the wrappers that keep no statistics of observations or rewards."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import array_api_strict
import gymnasium
import numpy as np
import pytest

import fehu_py as fh
from fehu_py import wrappers as single
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.testing import check_env
from fehu_py.vector import VectorEnv, VectorStep, VectorWrapper, wrappers
from tests.batch.envs import Puppet, Walkers
from tests.batch.library_cases import MODES, play
from tests.sample_spaces import same_element
from tests.vector.conformance import Conformance, Walker
from tests.vector.envs import Sampler


class Doubled(VectorWrapper):
    """Uses every hook that changes a number."""

    def __init__(self, envs):
        super().__init__(envs, observation_space=fh.Box(-200, 200, (2,)))
        self.buffer = np.zeros((self.num_envs, 2), np.float32)

    def _map_actions(self, actions):
        return -actions

    def _map_observations(self, observations):
        return np.multiply(observations, 2, out=self.buffer)

    def _after_step(self, step):
        return VectorStep(step[0], step.rewards * 2, *step[2:], step.final_observations)


class Through(Conformance):
    def build(self, n, autoreset):
        return self.wrap(VectorEnv([Walker] * n, autoreset=autoreset))


class TestVectorWrapper(Through):
    wrap = VectorWrapper


class TestOwnWrapper(Through):
    def wrap(self, envs):
        return Doubled(Doubled(envs))

    def observed(self, batch):
        return batch * 4

    def rewarded(self, rewards):
        return rewards * 4


class TestClipAction(Through):
    wrap = wrappers.ClipAction


class TestRescaleAction(Through):
    def wrap(self, envs):
        return wrappers.RescaleAction(envs, -0.5, 1)

    def acted(self, actions):
        return (actions - 0.25) * np.float32(4 / 3)


class TestClipObservation(Through):
    def wrap(self, envs):
        return wrappers.ClipObservation(envs, -0.5, 0.5)

    def observed(self, batch):
        return np.clip(batch, -0.5, 0.5)


class TestClipReward(Through):
    wrap = wrappers.ClipReward

    def rewarded(self, rewards):
        return np.sign(rewards)


class TestMaps(Through):
    def wrap(self, envs):
        envs = wrappers.MapAction(envs, envs.single_action_space, np.negative)
        envs = wrappers.MapObservation(envs, fh.Box(-200, 200, (2,)), np.negative)
        return wrappers.MapReward(envs, np.negative)

    def acted(self, actions):
        return -actions

    observed = rewarded = acted


@pytest.mark.parametrize("xp", [np, array_api_strict])
@pytest.mark.parametrize("mode", MODES)
def test_the_maps_give_what_single_wrappers_give_in_any_library(xp, mode):
    def wrapped(module, env, actions):
        env = module.MapAction(env, actions, lambda action: -action)
        env = module.MapObservation(env, fh.Box(-200, 200, (2,)), lambda seen: seen * 2)
        env = module.ClipReward(module.ClipObservation(env, -0.5, 0.75))
        return module.MapReward(env, lambda reward: reward + 3)

    actions = Walker().action_space
    pool = wrappers.ConvertArrays(VectorEnv([Walker] * 3, autoreset=mode), xp)
    ours = wrapped(wrappers, pool, actions)
    singles = VectorEnv([lambda: wrapped(single, Walker(), actions)] * 3, autoreset=mode)
    ours.reset(seed=0), singles.reset(seed=0)
    got, expected = play(ours, 30), play(singles, 30)
    assert any((step[2] | step[3]).any() for step in expected)
    assert same_element(got, expected)


@pytest.mark.parametrize(
    ("wrap", "path"),
    [
        (lambda e: wrappers.MapReward(e, lambda r: r * np.nan), (0, "reward")),
        (lambda e: wrappers.MapReward(e, np.sum), ("reward",)),
        (
            lambda e: wrappers.MapAction(e, e.single_action_space, lambda a: a + 99),
            (0, 0),
        ),
    ],
)
def test_what_a_function_gives_is_checked(wrap, path):
    envs = wrap(VectorEnv([Walker] * 2))
    envs.reset(seed=0)
    with pytest.raises(fh.ElementError) as caught:
        envs.step(envs.action_space.sample())
    assert caught.value.path == path


def test_a_mapped_observation_is_checked_or_clipped():
    def far(**options):
        pool = VectorEnv([Walker] * 2)
        return wrappers.MapObservation(pool, fh.Box(0, 1, (2,)), lambda x: x + 99, **options)

    with pytest.raises(fh.ObservationError):
        far().reset(seed=0)
    assert (far(out_of_bounds="clip").reset(seed=0)[0] == 1).all()


def test_a_hook_that_replaces_a_built_in_one_is_checked_whatever_its_module():
    class Loose(wrappers.ClipObservation):
        def _map_observations(self, observations):
            return observations + 99

        _map_observations.__module__ = "fehu_py.elsewhere"

    with pytest.raises(fh.ObservationError):
        Loose(VectorEnv([Walker] * 2), -1, 1).reset(seed=0)


class TestFlattenObservation(Through):
    wrap = wrappers.FlattenObservation


class TestRecordEpisodeStatistics(Through):
    wrap = wrappers.RecordEpisodeStatistics


class TestConvertArrays(Through):
    def wrap(self, envs):
        return wrappers.ConvertArrays(envs, np)


class TestNormalizeObservation(Through):
    wrap = wrappers.NormalizeObservation

    def observed(self, batch):
        return None


class TestNormalizeReward(Through):
    wrap = wrappers.NormalizeReward

    def rewarded(self, rewards):
        return None


@dataclass
class Order:
    push: Annotated[np.ndarray, fh.Box(-0.3, 0.9, (2,))]
    turn: Annotated[float, fh.Float(0, 360)]
    gear: Annotated[int, fh.Int(0, 3)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ClipAction", {}),
        ("ClipAction", {"at": "gear"}),
        ("RescaleAction", {}),
        ("RescaleAction", {"low": 0, "high": 10, "at": ("turn",)}),
        ("FlattenObservation", {}),
    ],
)
def test_a_vector_wrapper_does_what_its_single_twin_does(name, arguments, mode):
    make = partial(Sampler, fh.space_of(Order))
    ours = getattr(wrappers, name)(VectorEnv([make] * 3, autoreset=mode), **arguments)
    twin = VectorEnv([lambda: getattr(single, name)(make(), **arguments)] * 3, autoreset=mode)
    assert (ours.single_action_space, ours.observation_space) == (
        twin.single_action_space,
        twin.observation_space,
    )
    rng = np.random.default_rng(0)
    assert same_element(ours.reset(seed=0)[0], twin.reset(seed=0)[0])
    for _ in range(10):
        actions = ours.action_space.sample(rng=rng)
        got, expected = ours.step(actions), twin.step(actions)
        assert same_element(list(got.infos), expected.infos)  # They hold the inner actions.
        assert same_element(got.final_observations, expected.final_observations)
        for envs in (ours, twin) if mode == "disabled" else ():
            envs.reset(mask=got.terminated | got.truncated)


@pytest.mark.parametrize("mode", MODES)
def test_statistics_are_those_of_the_single_wrapper(mode):
    ours = wrappers.RecordEpisodeStatistics(Walkers(3, autoreset=mode), buffer_length=1000)
    twin = VectorEnv([lambda: single.RecordEpisodeStatistics(Walker())] * 3, autoreset=mode)
    rng, returns = np.random.default_rng(0), []
    ours.reset(), twin.reset()
    for turn in range(40):
        actions = ours.action_space.sample(rng=rng)
        step = ours.step(actions)
        for got, info in zip(step.infos, twin.step(actions).infos, strict=True):
            expected = info.get("final_info", info).get("episode")
            assert got.get("episode") == got.get("final_info", got).get("episode")
            assert got.get("episode") == (expected and expected | {"t": pytest.approx(0, abs=60)})
            returns += [expected["r"]] if expected else []
        mask = (step.terminated | step.truncated) if mode == "disabled" else np.zeros(3, bool)
        mask[turn % 3] |= turn % 5 == 3
        ours.reset(mask=mask), twin.reset(mask=mask)
    assert list(ours.return_queue) == returns
    assert len(ours.length_queue) == len(ours.time_queue) > 15


def test_statistics_never_replace_an_inner_layers():
    pool = VectorEnv([lambda: single.RecordEpisodeStatistics(Walker())] * 2)
    counted = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"))
    with pytest.raises(fh.ArgumentError, match="another stats_key"):
        wrappers.RecordEpisodeStatistics(VectorEnv([lambda: from_gymnasium(counted)]))
    for inner in (pool, wrappers.ClipAction(wrappers.RecordEpisodeStatistics(Walkers(2)))):
        with pytest.raises(fh.ArgumentError, match="another stats_key"):
            wrappers.RecordEpisodeStatistics(inner)
        envs = wrappers.RecordEpisodeStatistics(inner, stats_key="outer")
        envs.reset(options={"start": 1.5}, keep_options=False)
        assert {"episode", "outer"} <= set(envs.step([[1], [1]]).infos[0]["final_info"])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["BatchEnv", *wrappers.__all__])
def test_check_env_and_gymnasium_take_each(name, mode):
    def make():
        envs = Walkers(3, autoreset=mode)
        if name == "ConvertArrays":
            return wrappers.ConvertArrays(envs, pytest.importorskip("array_api_strict"))
        arguments = {
            "ClipObservation": (-0.5, 0.5),
            "MapAction": (envs.single_action_space, np.copy),
            "MapObservation": (envs.single_observation_space, np.copy),
            "MapReward": (np.negative,),
        }.get(name, ())
        return envs if name == "BatchEnv" else getattr(wrappers, name)(envs, *arguments)

    assert not check_env(make()).findings
    theirs = to_gymnasium(make())
    assert isinstance(theirs, gymnasium.vector.VectorEnv)
    theirs.reset(seed=0)
    for _ in range(4):
        observations, _, _, truncated, _ = theirs.step(np.zeros((3, 1), np.float32))
    assert observations in theirs.observation_space
    assert truncated.all()


def test_what_a_wrapper_adds_to_an_empty_info_reaches_gymnasium():
    class Marking(VectorWrapper):
        def _after_step(self, step):
            step.infos[2]["mark"] = 7
            return step

    inner = Puppet(fh.Box(0, 1, (1,)), autoreset="same_step")
    inner.give(np.ones(3), np.array([True, False, False]), np.zeros(3, bool))
    theirs = to_gymnasium(wrappers.RecordEpisodeStatistics(Marking(inner)))
    theirs.reset()
    infos = theirs.step(np.zeros(3, int))[4]
    assert (infos["mark"].tolist(), infos["episode"]["l"].tolist()) == ([0, 0, 7], [1, 0, 0])


def test_what_a_subclass_gives_is_checked():
    class Careless(VectorWrapper):
        def _after_step(self, step):
            return self.change(step)

    envs = Careless(Walkers(2))
    for envs.change, error, reason in [
        (
            lambda s: VectorStep(s[0] + 500, *s[1:], s.final_observations),
            fh.ObservationError,
            "upper",
        ),
        (lambda s: VectorStep(*s, s.final_observations + 500), fh.ObservationError, "upper"),
        (lambda s: VectorStep(s[0], s[1] * np.nan, *s[2:], s[0] + 0), fh.ElementError, "NaN"),
        (lambda s: VectorStep(*s), fh.ArgumentTypeError, "pass step.final_observations"),
        (
            lambda s: VectorStep(*s[:3], ~s[3], s[4], s[0] + 0),
            fh.ElementError,
            "which episodes end",
        ),
        (tuple, fh.ArgumentTypeError, "must return a VectorStep"),
    ]:
        envs.reset(options={"start": 1.5}, keep_options=False)
        with pytest.raises(error, match=f"{reason}.*Careless|Careless.*{reason}"):
            envs.step([[1], [0]])


def test_a_wrapper_inherits_warn_and_only_one_layer_warns():
    class Same(VectorWrapper):
        def _map_observations(self, observations):
            return observations

    envs = Same(Same(Puppet(fh.Box(0, 1, ()), out_of_bounds="warn")))
    envs.unwrapped.show(np.float32([0, 5, 0]))
    with pytest.warns(fh.BoundsWarning) as warned:
        envs.reset(), play(envs, 2)
    assert len(warned) == 1
    assert Same(Puppet(fh.Box(0, 1, ()), out_of_bounds="clip")).out_of_bounds == "raise"


def test_a_wrapper_of_a_failed_pool_says_that_it_can_only_be_closed():
    envs = wrappers.ClipAction(VectorEnv([Walker] * 2))
    envs.reset()
    envs.set_attr("stride", [1.0, 1000.0])
    with pytest.raises(fh.FehuError, match="upper bound"):
        envs.step([[1], [1]])
    with pytest.raises(fh.StateError, match="can only be closed"):
        envs.step([[1], [1]])


def test_the_wrong_thing_to_wrap_is_named():
    for wrong, advice in [
        (Walker(), "fehu_py.wrappers"),
        (gymnasium.make_vec("CartPole-v1", 2), "from_gymnasium"),
    ]:
        for name in ("VectorWrapper", "ClipAction", "NormalizeObservation", "FlattenObservation"):
            with pytest.raises(fh.ArgumentTypeError, match=advice):
                getattr(wrappers, name)(wrong)
    with pytest.raises(fh.UnsupportedSpaceError, match="ClipAction needs"):
        wrappers.ClipAction(Puppet(fh.Discrete(2)))


@pytest.mark.parametrize("name", ["step", "reset", "close"])
def test_a_wrapper_that_overrides_a_public_call_is_pointed_to_the_hooks(name):
    with pytest.raises(fh.ArgumentTypeError, match=f"overrides {name}.*_after_step"):
        type("Wrong", (VectorWrapper,), {name: lambda self: None})


@pytest.mark.parametrize("wrap", [lambda envs: envs, wrappers.FlattenObservation])
def test_an_info_keeps_its_final_observation_when_the_batch_is_changed_in_place(wrap):
    envs = wrap(Puppet(fh.Box(0, 9, (1,))))
    envs.unwrapped.show(np.float32([[1], [2], [3]]))
    envs.unwrapped.give(np.zeros(3), np.array([False, True, False]), np.zeros(3, bool))
    envs.reset()
    step = envs.step([0, 0, 0])
    step.final_observations[:] = 0
    assert step.infos[1]["final_observation"].tolist() == [2]


def test_the_hooks_of_a_subclass_of_a_built_in_wrapper_are_checked():
    class Cropped(wrappers.FlattenObservation):
        def _map_observations(self, observations):
            return observations[:, :1]

    class Spoiled(wrappers.NormalizeReward):
        def _after_step(self, step):
            return VectorStep(step[0], step.rewards * np.nan, *step[2:], step.final_observations)

    with pytest.raises(fh.ObservationError, match=r"shape .* from Cropped"):
        Cropped(VectorEnv([Walker])).reset()
    envs = Spoiled(VectorEnv([Walker]))
    envs.reset()
    with pytest.raises(fh.ElementError, match=r"NaN.* from Spoiled"):
        envs.step(envs.action_space.sample())


@pytest.mark.parametrize(
    ("autoreset", "stepped", "restarted"),
    [
        ("same_step", [True, True], [True, True]),
        ("next_step", [True, False], [False, True]),
        ("disabled", [True], [False]),
    ],
)
def test_a_step_made_by_hand_says_which_rows_stepped_and_restarted(autoreset, stepped, restarted):
    class Once(fh.Env[bool, bool]):
        def _reset(self, seed, options):
            return False, {}

        def _step(self, action):
            return fh.Step(True, terminated=True)

    class Copying(VectorWrapper):
        def _after_step(self, step):
            return VectorStep(step[0].copy(), *step[1:], step.final_observations)

    envs = Copying(VectorEnv([Once], autoreset=autoreset))
    envs.reset()
    steps = [envs.step([True]) for _ in stepped]
    assert [step.stepped.item() for step in steps] == stepped
    assert [step.restarted.item() for step in steps] == restarted


def test_with_no_reset_a_hook_s_final_observations_stay_the_observations():
    class Remaking(VectorWrapper):
        def _after_step(self, step):
            return VectorStep(*step, step.final_observations)

    envs = Remaking(VectorEnv([Walker]))
    envs.reset()
    step = envs.step(np.zeros((1, 1), int))
    assert not step.restarted.any()
    assert step.final_observations is step.observations
