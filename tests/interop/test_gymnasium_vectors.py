"""Gymnasium's vector environments as ours: Sync, Async and native ones."""

import contextlib
import copy
import warnings

import ale_py
import array_api_strict
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

import fehu_py as fh
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.vector import VectorEnv
from tests.batch.envs import Walkers
from tests.interop.test_gymnasium_envs import Echo, GymEcho, Words
from tests.interop.test_gymnasium_kinds import KINDS
from tests.sample_spaces import same_element
from tests.vector.conformance import Conformance, Walker

gymnasium.register_envs(ale_py)

MODES = {
    "same_step": AutoresetMode.SAME_STEP,
    "next_step": AutoresetMode.NEXT_STEP,
    "disabled": AutoresetMode.DISABLED,
}


def gymnasium_walker():
    return to_gymnasium(Walker())


class TestSync(Conformance):
    def build(self, n, autoreset):
        return from_gymnasium(
            SyncVectorEnv([gymnasium_walker] * n, autoreset_mode=MODES[autoreset])
        )


class TestSyncWithOneBuffer(Conformance):
    modes = ("same_step",)

    def build(self, n, autoreset):
        factories = [gymnasium_walker] * n
        return from_gymnasium(SyncVectorEnv(factories, copy=False, autoreset_mode=MODES[autoreset]))


# Gymnasium forks its workers, and other tests may have left threads.
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.slow
class TestAsync(Conformance):
    has_attributes = False  # It has no call_at.
    modes = ("next_step", "disabled")

    def test_same_step_mode_is_refused_and_leaves_it_open(self):
        theirs = AsyncVectorEnv([gymnasium_walker], autoreset_mode=AutoresetMode.SAME_STEP)
        with contextlib.closing(theirs):
            for envs in (theirs, gymnasium.vector.VectorWrapper(theirs)):
                with pytest.raises(fh.ArgumentError, match=r"NEXT_STEP.*workers="):
                    from_gymnasium(envs)
            assert theirs.reset(seed=0)[0] in theirs.observation_space

    def build(self, n, autoreset):
        factories = [gymnasium_walker] * n
        return from_gymnasium(AsyncVectorEnv(factories, autoreset_mode=MODES[autoreset]))

    def test_attributes_and_what_it_cannot_do(self):
        with self.build(2, "next_step") as envs:
            envs.set_attr("stride", [1.0, 2.0])
            for call in (envs.get_attr, envs.call):
                with pytest.raises(AttributeError, match="absent"):
                    call("absent")
            with pytest.raises(fh.ArgumentError, match=r"use call\(\)"):
                envs.call_at([1], "scaled", 2)
            with pytest.raises(fh.StateError, match="cannot be copied"):
                copy.deepcopy(envs)
            assert (envs.get_attr("stride"), envs.call("scaled", 2)) == ([1, 2], [2, 4])


class TestThereAndBack(Conformance):
    def build(self, n, autoreset):
        return from_gymnasium(to_gymnasium(VectorEnv([Walker] * n, autoreset=autoreset)))


class TestBatchThereAndBack(Conformance):
    """A batch that stays on its device until the bridge fetches it."""

    has_row_options = False

    def build(self, n, autoreset):
        device = array_api_strict.Device("device1")
        walkers = Walkers(n, autoreset=autoreset, xp=array_api_strict, device=device)
        return from_gymnasium(to_gymnasium(walkers))


def cartpoles(mode="native", n=3):
    if mode == "sync":
        return SyncVectorEnv([lambda: gymnasium.make("CartPole-v1")] * n)
    return gymnasium.make_vec("CartPole-v1", n)


def trajectory(envs, count=60):
    actions = np.random.default_rng(0).integers(2, size=(count, envs.num_envs))
    return [envs.reset(seed=3)[:1], *(envs.step(batch)[:4] for batch in actions)]


@pytest.mark.parametrize("mode", ["native", "sync"])
def test_cartpoles_step_as_they_do_in_gymnasium(mode):
    expected, ours = trajectory(cartpoles(mode)), from_gymnasium(cartpoles(mode))
    assert (ours.autoreset, ours.has_row_seeds) == ("next_step", mode == "sync")
    assert sum(step[2].sum() for step in expected[1:]) > 3
    np.testing.assert_equal(trajectory(ours), expected)
    np.testing.assert_equal(trajectory(to_gymnasium(ours)), expected)
    assert fh.testing.check_env(ours, episodes=3, max_steps=30).findings == ()


@pytest.mark.parametrize("mode", ["native", "sync"])
def test_the_scope_seeds_a_first_reset_and_a_copy_goes_on_identically(mode):
    with fh.rng_scope(1):
        envs = from_gymnasium(cartpoles(mode))
        first = envs.reset()[0]
    with fh.rng_scope(1):
        np.testing.assert_equal(from_gymnasium(cartpoles(mode)).reset()[0], first)
    twin, push = copy.deepcopy(envs), np.ones(3, int)
    np.testing.assert_equal(*([each.step(push)[:4] for _ in range(20)] for each in (envs, twin)))


def test_ales_own_vector_gives_its_final_frames():
    pytest.importorskip("ale_py", minversion="0.11.1", reason="it has no autoreset_mode before")
    settings = {"autoreset_mode": AutoresetMode.SAME_STEP, "max_num_frames_per_episode": 40}
    with from_gymnasium(gymnasium.make_vec("ALE/Pong-v5", 2, noop_max=0, **settings)) as envs:
        first = envs.reset(seed=0)[0]
        while not (step := envs.step(np.array([2, 3]))).truncated.all():
            assert "final_observation" not in step.infos[0]
    np.testing.assert_equal(step.observations, first)
    np.testing.assert_equal(step.infos[1]["final_observation"], step.final_observations[1])
    assert (step.final_observations != first).any()


def test_games_whose_copies_would_start_afresh_are_refused():
    with from_gymnasium(gymnasium.make_vec("ALE/Pong-v5", 1, vectorization_mode="sync")) as envs:
        envs.reset(seed=0)
        with pytest.raises(fh.StateError, match="EzPickle"):
            copy.deepcopy(envs)


@pytest.mark.parametrize("wrap", [lambda: cartpoles(), lambda: DictInfoToList(cartpoles("sync"))])
@pytest.mark.parametrize(
    "arguments",
    [
        {"mask": [True, False, False]},
        {"options": [{"low": 0}, None, None], "keep_options": False},
        {"options": {"low": 0}, "keep_options": True},
    ],
)
def test_one_that_may_ignore_a_mask_refuses_what_needs_one(wrap, arguments):
    envs, twin, push = from_gymnasium(wrap()), wrap(), np.ones(3, int)
    envs.reset(seed=0)
    twin.reset(seed=0)
    with pytest.raises(fh.ArgumentError, match="only all its rows"):
        envs.reset(**arguments)
    np.testing.assert_equal(envs.step(push)[:4], twin.step(push)[:4])


def test_a_native_one_has_one_seed_and_shared_attributes():
    inner = cartpoles()
    envs = from_gymnasium(RecordEpisodeStatistics(inner))
    with pytest.raises(fh.ArgumentError, match="give one integer"):
        envs.reset(seed=[1, 2, 3])
    envs.reset(seed=1)
    envs.step(np.ones(3, int))
    envs.set_attr("gravity", [1.0] * 3)
    assert (inner.gravity, envs.call("gravity"), envs.get_attr("steps")) == (1, [1] * 3, [1] * 3)
    with pytest.raises(fh.ArgumentError, match="must be equal"):
        envs.set_attr("gravity", [1.0, 2.0, 3.0])


@pytest.mark.parametrize("as_list", [False, True])
def test_each_row_gets_only_its_own_info(as_list):
    if as_list and gymnasium.__version__ == "1.2.0":
        pytest.skip("its DictInfoToList fails on its own statistics")
    inner = RecordEpisodeStatistics(cartpoles())
    envs = from_gymnasium(DictInfoToList(inner) if as_list else inner)
    envs.reset(seed=0)
    steps = [envs.step(np.array([1, 0, 0]))]
    while not steps[-1].terminated.any():
        steps.append(envs.step(np.array([1, len(steps) % 2, len(steps) % 2])))
    assert steps[-1].terminated.tolist() == [True, False, False]
    assert [list(info) for info in steps[-1].infos] == [["episode"], [], []]
    assert steps[-1].infos[0]["episode"]["l"] == len(steps)


@pytest.mark.parametrize("name", ["float", "die", "bool", "optional", "union", "text", "nested"])
def test_typed_batches_and_final_observations_cross_both_ways(name):
    space = KINDS[name]
    factories = [lambda: fh.wrappers.TimeLimit(Echo(space), 1)] * 3
    theirs = to_gymnasium(VectorEnv(factories, autoreset="same_step"))
    envs = from_gymnasium(theirs, observation_space=space, action_space=space)
    assert envs.reset(seed=0)[0] in envs.observation_space
    actions = [space.sample(rng=np.random.default_rng(seed)) for seed in range(3)]
    step = envs.step(fh.concatenate(space, actions))
    assert same_element(list(fh.iterate(space, step.final_observations)), actions)
    assert same_element([info["final_observation"] for info in step.infos], actions)


def test_a_dict_gives_a_stand_in_for_a_custom_column():
    theirs = spaces.Dict(word=Words(), n=spaces.Discrete(2))
    inner = SyncVectorEnv([lambda: GymEcho(theirs, {"word": "go", "n": 1})] * 2)
    words = {"word": fh.Choice(["stop", "go"])}
    envs = from_gymnasium(inner, observation_space=words, action_space=words)
    assert envs.reset()[0]["word"].tolist() == [1, 1]
    step = envs.step({"word": np.array([0, 1]), "n": np.array([0, 0])})
    assert step.observations["word"].tolist() == [0, 1]
    assert [env.received["word"] for env in inner.envs] == ["stop", "go"]


class Odometer(gymnasium.Env):
    """Returns the same dict, array and list from every call. An episode has two steps."""

    observation_space = spaces.Dict(miles=spaces.Box(0, 9, (1,)))
    action_space = spaces.Discrete(1)

    def __init__(self):
        self.shown, self.info = {"miles": np.zeros(1, np.float32)}, {"stops": []}

    def reset(self, *, seed=None, options=None):
        self.shown["miles"][:] = 0
        self.info["stops"].clear()
        return self.shown, self.info

    def step(self, action):
        self.shown["miles"] += 1
        self.info["stops"].append("stop")
        return self.shown, 0.0, False, len(self.info["stops"]) == 2, self.info


def odometers(kind=SyncVectorEnv, mode="same_step"):
    return kind([Odometer] * 2, autoreset_mode=MODES[mode])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "make",
    [
        lambda: from_gymnasium(odometers()),
        lambda: from_gymnasium(DictInfoToList(odometers())),
        # The two ways that the manual gives for workers.
        lambda: from_gymnasium(odometers(AsyncVectorEnv, "next_step")),
        lambda: VectorEnv([lambda: from_gymnasium(Odometer())] * 2, workers=1),
    ],
)
def test_a_reset_that_reuses_its_buffers_leaves_the_end_of_the_episode_alone(make):
    with make() as envs:
        envs.reset(seed=0)
        _, step = (envs.step(np.zeros(2, int)) for _ in range(2))
    assert step.final_observations["miles"].tolist() == [[2], [2]]
    if envs.autoreset == "same_step":
        assert step.observations["miles"].tolist() == [[0], [0]]
        assert step.infos[1]["final_observation"]["miles"] == 2
        assert step.infos[1]["final_info"] == {"stops": ["stop", "stop"]}


def test_a_sync_one_keeps_its_own_environments_though_a_step_fails():
    inner = odometers()
    envs, rows = from_gymnasium(inner), inner.envs
    envs.reset()
    rows[1].shown = None
    with pytest.raises(TypeError):
        envs.step(np.zeros(2, int))
    assert inner.envs is rows


class Native(gymnasium.vector.VectorEnv):
    """Gives whatever step it is told to."""

    num_envs, metadata = 2, {"autoreset_mode": AutoresetMode.SAME_STEP}
    single_observation_space = single_action_space = spaces.Box(0, 1, (1,))
    observation_space = action_space = spaces.Box(0, 1, (2, 1))

    def __init__(self, **fields):
        self.fields = fields

    def reset(self, *, seed=None, options=None):
        return np.zeros((2, 1), np.float32), {}

    def step(self, actions):
        flags = np.zeros(2, bool)
        usual = {"obs": actions, "reward": np.zeros(2), "end": flags, "cut": flags, "info": {}}
        return tuple((usual | self.fields).values())


def one_step(envs):
    envs.reset()
    return envs.step(np.zeros((2, 1), np.float32))


ENDS, STRAYS = np.array([False, True]), np.float32([[0], [1.5]])


@pytest.mark.parametrize("fields", [{"obs": STRAYS}, {"end": ENDS, "info": {"final_obs": STRAYS}}])
def test_each_setting_holds_for_observations_and_final_ones(fields):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        envs = from_gymnasium(Native(**fields))
        assert [one_step(envs).final_observations[1, 0] for _ in range(2)] == [1.5, 1.5]
    assert [warning.category for warning in caught] == [fh.BoundsWarning]
    clipped = one_step(from_gymnasium(Native(**fields), out_of_bounds="clip"))
    assert clipped.final_observations[1, 0] == 1
    assert list(clipped.infos[0]) == []
    with pytest.raises(fh.ObservationError, match="Native") as caught:
        one_step(from_gymnasium(Native(**fields), out_of_bounds="raise"))
    assert caught.value.path == (1, 0)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"reward": np.array([0, np.nan])}, r"^\[1\]\.reward: .*(NaN|nan)"),
        ({"reward": np.zeros((2, 3))}, "reward"),
        ({"obs": np.float32([[np.nan], [0]])}, r"^\[0\]\[0\]"),
        ({"obs": np.zeros((3, 1), np.float32)}, "shape"),
        ({"end": ENDS}, r'^\[1\]: .*no "final_obs"'),
        ({"info": None}, "^info: expected a dict"),
        ({"sixth": 0}, "5 values"),
    ],
)
def test_a_bad_step_is_refused_with_the_environments_name(fields, words):
    envs = from_gymnasium(Native(**fields))
    with pytest.raises(fh.FehuError, match=words) as caught:
        one_step(envs)
    assert "FromGymnasiumVector(Native" in str(caught.value)
    with pytest.raises(fh.StateError, match="reset"):
        envs.step(np.zeros((2, 1), np.float32))


def test_an_unknown_mode_is_refused_and_the_advice_works():
    inner = Native()
    inner.metadata = {}
    with pytest.raises(fh.ArgumentError, match=r'metadata\["autoreset_mode"\]'):
        from_gymnasium(inner)
    inner.metadata["autoreset_mode"] = AutoresetMode.NEXT_STEP
    assert from_gymnasium(inner).autoreset == "next_step"


def test_the_advice_for_a_vector_in_a_single_wrapper_works():
    with pytest.raises(fh.ArgumentTypeError, match=r"from_gymnasium.*fehu_py\.vector\.wrappers"):
        fh.wrappers.RecordEpisodeStatistics(cartpoles())
    envs = fh.vector.wrappers.RecordEpisodeStatistics(from_gymnasium(cartpoles()))
    trajectory(envs)
    assert len(envs.length_queue) > 3


ONE_ROW = r"\(in the action for environment 2 of \w+\(.*\)\)$"
WHOLE_BATCH = r"\(in a batch of actions for 3 environments of \w+\(.*\)\)$"


@pytest.mark.parametrize(
    "bridge",
    [
        lambda pool: pool,
        to_gymnasium,
        lambda pool: from_gymnasium(to_gymnasium(pool)),
        lambda pool: fh.vector.wrappers.ConvertArrays(pool, array_api_strict),
    ],
    ids=["pool", "to_gymnasium", "from_gymnasium", "ConvertArrays"],
)
@pytest.mark.parametrize(
    ("actions", "words"),
    [
        ((np.zeros(3, int), np.array([[0], [0], [np.nan]])), ONE_ROW),
        ((np.zeros(3, int), np.array([[0], [0], [1e300]])), ONE_ROW),
        ((np.zeros(3, int), np.zeros((3, 2))), WHOLE_BATCH),
        ((np.zeros(3, int),), WHOLE_BATCH),
    ],
)
def test_a_refused_action_is_worded_as_a_pool_words_it(bridge, actions, words):
    space = fh.Tuple([fh.Discrete(2), fh.Box(-1, 1, (1,))])
    envs = bridge(VectorEnv([lambda: Echo(space)] * 3, autoreset="next_step"))
    envs.reset()
    with pytest.raises(fh.ElementError, match=words):
        envs.step(actions)
    envs.close()


def test_an_action_that_cannot_be_converted_names_its_row_and_not_its_leaf():
    actions = np.zeros(3, int), np.array([[0], [0], [1e300]])
    ours = fh.Tuple([fh.Discrete(2), fh.Float(dtype=np.float32)])
    outward = to_gymnasium(VectorEnv([lambda: Echo(ours)] * 3, autoreset="next_step"))
    theirs = spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (1,))])
    inward = from_gymnasium(
        SyncVectorEnv([lambda: GymEcho(theirs, (0, np.float32([0])))] * 3),
        action_space=fh.Tuple([fh.Discrete(2), fh.Box(0, 1e300, (1,), np.float64)]),
    )
    for envs in (outward, inward):
        envs.reset()
        with pytest.raises(fh.ElementError, match=f"float32.*{ONE_ROW}"):
            envs.step(actions)
        envs.close()


def test_a_stand_in_whose_option_is_another_index_needs_consent():
    push = fh.Choice([-1, 0])
    with pytest.raises(fh.ArgumentError, match="indices=True"):
        from_gymnasium(cartpoles(), action_space=push)
    envs = from_gymnasium(cartpoles(), action_space=push, indices=True)
    np.testing.assert_equal(trajectory(envs), trajectory(cartpoles()))
    with pytest.raises(fh.ArgumentTypeError, match="only for a vector"):
        from_gymnasium(gymnasium.make("CartPole-v1"), action_space=push, indices=True)


def test_as_in_gymnasium_automatic_resets_get_no_options():
    ours = VectorEnv(
        [lambda: fh.wrappers.TimeLimit(Echo(fh.Discrete(2)), 1)], autoreset="next_step"
    )
    envs = DictInfoToList(to_gymnasium(ours))
    assert envs.reset(options={"level": 2})[1] == [{"options": {"level": 2}}]
    envs.step(np.array([0]))
    assert envs.step(np.array([0]))[4] == [{"options": None}]
