import collections
import copy
import sys
import threading
from functools import partial

import gymnasium
import numpy as np
import pytest

import fehu_py as fh
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.vector import EnvError, RayVectorEnv, VectorEnv
from fehu_py.vector.pool.pool import shares_of
from fehu_py.vector.snapshots import snapshot
from tests.sample_spaces import Cell, every_space, same_element
from tests.vector.envs import Counter, Faulty, Sampler, Scripted, Unpicklable
from tests.vector.making import maker
from tests.vector.pool_conformance import (
    PoolConformance,
    assert_follows_the_definition,
    assert_has_failed,
)


@pytest.fixture
def make():
    yield from maker(VectorEnv)


class TestConformance(PoolConformance):
    pass


@every_space
def test_each_kind_alone_gives_the_trajectory_of_single_environments(make, space):
    assert_follows_the_definition(make, space, "same_step")


@pytest.mark.parametrize(
    ("options", "error", "reason"),
    [
        ({"factories": []}, fh.ArgumentError, "at least one"),
        ({"factories": Counter}, fh.ArgumentTypeError, "factories must be a list"),
        ({"factories": [Counter, Counter()]}, fh.ArgumentTypeError, r"factories\[1\]"),
        ({"workers": -1}, fh.ArgumentError, "workers"),
        ({"workers": True}, fh.ArgumentTypeError, "workers"),
        ({"timeout": 0}, fh.ArgumentError, "timeout"),
        ({"timeout": float("nan")}, fh.ArgumentError, "timeout"),
        ({"timeout": 10**400}, fh.ArgumentError, "timeout"),
        ({"timeout": "1"}, fh.ArgumentTypeError, "timeout"),
        ({"threads": 4}, fh.ArgumentTypeError, "threads"),
        ({"threads": True, "workers": 2}, fh.ArgumentError, "not both"),
        ({"autoreset": "never"}, fh.ArgumentError, "autoreset"),
    ],
)
def test_bad_arguments_are_refused(options, error, reason):
    with pytest.raises(error, match=reason):
        VectorEnv(**{"factories": [Counter]} | options)


@pytest.mark.parametrize(
    "arguments", [{"seed": -1}, {"seed": 1.0}, {"seed": [1]}, {"seed": [1, "2"]}, {"options": 3}]
)
def test_a_refused_reset_changes_nothing(make, arguments):
    envs = make([Counter] * 2)
    envs.reset()
    envs.step([1, 1])
    with pytest.raises(fh.FehuError, match=next(iter(arguments))):
        envs.reset(**arguments)
    assert envs.step([1, 2])[0].tolist() == [[2], [3]]


def test_one_environment_cannot_stand_for_two():
    env = Counter()
    with pytest.raises(EnvError, match=r"environment 1 .* same object as environment 0"):
        VectorEnv([lambda: env, lambda: fh.Wrapper(env)])


def test_environments_may_share_one_observation_buffer(make):
    buffer = np.zeros(1, np.float32)

    def observe(action):
        buffer[0] = action
        return buffer

    envs = make([partial(Scripted, fh.Box(0, 9, (1,)), fh.Discrete(9), observe)] * 3)
    envs.reset()
    assert envs.step([1, 2, 3])[0].tolist() == [[1], [2], [3]]


NESTED = fh.Dict(goal=fh.Tuple(fh.Discrete(3), fh.Box(0, 1, (2,), np.uint8), fh.Text(2)))


@pytest.mark.parametrize(
    "goal",
    [
        (np.int8(1), [1.0, 0], "ab"),
        [2.0, np.array([True, False]), ""],
        (3, [0, 0], ""),
        (0, [0, 2], ""),
        (0, np.array([0, 256]), ""),
        (0, [0, 0.5], ""),
        (0, 1, ""),
        (0, [0, 0], "abc"),
        (0, [0, 0]),
        None,
    ],
)
def test_observations_get_the_verdict_of_the_single_guard(make, goal):
    envs = make([partial(Scripted, NESTED, fh.Discrete(2), lambda _: {"goal": goal})])
    envs.reset()
    match NESTED.check({"goal": goal}, cast=True):
        case fh.Ok(member):
            (row,) = fh.transforms.iterate(NESTED, envs.step([0])[0])
            assert NESTED.pack(row) == NESTED.pack(member)
        case fh.Err(path, reason):
            with pytest.raises(EnvError) as caught:
                envs.step([0])
            assert caught.value.__cause__.path == path
            assert reason in caught.value.__cause__.reason


def test_an_observation_of_varying_size_is_cast(make):
    space = fh.Sequence(fh.Box(0, 1, (1,)))
    envs = make([partial(Scripted, space, fh.Discrete(2), lambda _: [np.array([0.1])])])
    envs.reset()
    assert same_element(envs.step([0])[0], ((np.array([0.1], np.float32),),))


def test_the_exception_itself_is_the_cause(make):
    envs = make([partial(Faulty, "raising")])
    envs.reset()
    with pytest.raises(EnvError) as caught:
        envs.step([3])
    assert type(caught.value.__cause__) is Unpicklable


def test_an_interrupt_in_the_middle_of_a_step_is_final(make):
    def interrupt(action):
        raise KeyboardInterrupt

    envs = make([partial(Scripted, fh.Discrete(2), fh.Discrete(2), interrupt)])
    envs.reset()
    with pytest.raises(KeyboardInterrupt):
        envs.step([0])
    assert_has_failed(envs, "KeyboardInterrupt")


def test_a_call_during_another_is_refused(make):
    def meddle(action):
        for call in (envs.render, envs.close):
            with pytest.raises(fh.StateError, match="middle of another call"):
                call()
        return 1

    envs = make([partial(Scripted, fh.Discrete(2), fh.Discrete(2), meddle)])
    envs.reset()
    assert envs.step([0])[0].tolist() == [1]


def test_a_deep_copy_steps_its_own_environments(make):
    envs = make([partial(Scripted, fh.Discrete(2), fh.Choice(["a", "b"]))])
    envs.reset()
    twin = copy.deepcopy(envs)
    twin.step([1])
    assert (envs.call("actions"), twin.call("actions")) == ([[]], [["b"]])


def test_a_shallow_copy_is_refused(make):
    with pytest.raises(fh.ArgumentTypeError, match="deepcopy"):
        copy.copy(make([Counter]))


def test_attributes_and_arguments_that_are_no_data_pass_by_reference(make):
    envs, policy = make([Counter] * 2), Counter()
    envs.set_attr("mark", [None, policy])
    assert envs.get_attr("mark")[1] is policy
    envs.get_attr("unwrapped")[1].mark = None
    assert envs.get_attr("mark") == [None, None]
    assert envs.call_at([1, 0, 1], "scaled", 2) == [10, 10, 10]


def test_an_attribute_is_set_on_the_layer_that_has_it(make):
    envs = make([lambda: fh.Wrapper(Counter())])
    envs.set_attr("goal", [9])
    assert envs.call("scaled", 1) == [9]
    with pytest.raises(AttributeError, match=r"set_attr.*gaol"):
        envs.set_attr("gaol", [9])
    with pytest.raises(fh.ArgumentError, match="in a factory"):
        envs.set_attr("out_of_bounds", ["clip"])


def test_a_simulator_that_its_constructor_seeded_is_left_so(make):
    def seeded():
        env = gymnasium.make("CartPole-v1")
        env.unwrapped.np_random = np.random.default_rng(3)
        return env

    envs = make([lambda: from_gymnasium(seeded())] * 2)
    first, second = envs.reset()[0].tolist()
    assert first == seeded().reset()[0].tolist() != second
    assert envs.metadata["render_fps"] == 50


def test_shares_are_even_and_cover_every_environment():
    for n in range(1, 20):
        for workers in range(25):
            shares = shares_of(n, workers)
            assert [index for share in shares for index in share] == list(range(n))
            assert len(shares) == min(max(workers, 1), n)
            assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_a_snapshot_keeps_only_what_cannot_be_copied():
    array, lock = np.zeros(2), threading.Lock()
    info = {"rows": [(array,)], "cell": Cell(array, 1), "lock": lock}
    info["self"] = info
    copied = snapshot(info)
    array += 1
    assert not copied["rows"][0][0].any()
    assert not copied["cell"].row.any()
    assert copied["lock"] is lock
    assert copied["self"] is copied is not info


def test_ray_is_an_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(fh.MissingExtraError, match=r"\[ray\]"):
        RayVectorEnv([Counter])


def test_one_gymnasium_environment_behind_two_bridges_is_refused():
    shared = gymnasium.make("CartPole-v1")
    with pytest.raises(EnvError, match="the same object as environment 0"):
        VectorEnv([lambda: from_gymnasium(shared)] * 2)


def test_a_factorys_own_seeds_hold():
    class Maze(Counter):
        def __init__(self):
            seeded, unseeded = fh.Discrete(10**9), fh.Discrete(10**9)
            seeded.seed(42)
            with fh.rng_scope(7):
                super().__init__(goal=(seeded.sample(), unseeded.sample()))

    with VectorEnv([Maze] * 2) as envs:
        assert envs.call("goal") == [Maze().goal] * 2


def test_an_action_adapter_is_read_and_not_called():
    space = fh.DiscreteToMultiDiscrete(fh.MultiDiscrete([2, 2]))
    with VectorEnv([partial(Sampler, space)]) as envs:
        assert envs.call("action_space") == [space]


def test_a_partial_reset_is_refused():
    with VectorEnv([Counter] * 2) as envs, pytest.raises(fh.ArgumentError, match="reset_mask"):
        envs.reset(options={"reset_mask": np.array([True, False])})


def test_an_array_in_a_deque_is_copied():
    frames = collections.deque([np.zeros(1)], maxlen=3)
    copied = snapshot({"frames": frames})["frames"]
    frames[0][0] = 1
    assert (copied[0][0], copied.maxlen) == (0, 3)


def test_an_array_as_the_timeout_is_refused():
    with pytest.raises(fh.ArgumentTypeError, match="timeout"):
        VectorEnv([Counter], timeout=np.array([1.0, 2.0]))
