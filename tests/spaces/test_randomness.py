"""Which generator a sample comes from, in threads and in other processes too."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fehu_py as fh
from tests.sample_spaces import SPACES, every_space, same_element


def wide():
    return fh.Discrete(2**60)


def first_draw(seed):
    return wide().sample(rng=np.random.default_rng(seed))


def first_seeded_draw(seed):
    space = wide()
    space.seed(seed)
    return space.sample()


class Caller(fh.Env):
    """Calls a function inside `_reset`, and observes what it returns."""

    def __init__(self, function):
        super().__init__(observation_space=wide(), action_space=wide())
        self.function = function

    def _reset(self, seed, options):
        return self.function(), {}

    def _step(self, action):
        return fh.Step(self.function())


def test_the_first_source_that_applies_is_used():
    space = wide()
    assert space.sample() != space.sample()
    with fh.rng_scope(4):
        scoped = space.sample()
    with fh.rng_scope(5), fh.rng_scope(4):
        assert space.sample() == scoped
        assert space.seed(np.int64(3)) == [3]
        assert Caller(space.sample).reset(seed=2)[0] == first_draw(2)
        given = Caller(lambda: space.sample(rng=np.random.default_rng(1)))
        assert given.reset(seed=2)[0] == first_draw(1)
        assert space.sample() == first_seeded_draw(3)


def test_np_random_is_the_source_that_applies():
    space = wide()
    with fh.rng_scope(0) as outer:
        with pytest.raises(KeyError), fh.rng_scope(1) as inner:
            assert space.np_random is inner
            raise KeyError
        assert space.np_random is outer
        space.seed(0)
        assert space.np_random is not outer
    assert wide().np_random is not outer


def test_the_seed_from_entropy_reproduces():
    space = wide()
    [seed] = space.seed()
    assert space.sample() == first_seeded_draw(seed)


def test_what_seed_returns_is_a_seed():
    space = wide()
    assert space.seed(space.seed(5)) == [5]
    seed = space.seed(np.random.default_rng(0))
    assert seed == wide().seed(np.random.default_rng(0))
    assert space.sample() == first_seeded_draw(seed)
    with pytest.raises(fh.ArgumentTypeError, match="all its parts from one stream"):
        fh.Dict(a=space).seed({"a": 1})


def test_a_seeded_space_does_not_draw_what_an_environment_with_that_seed_does():
    assert (
        len({first_seeded_draw(seed) for seed in range(9)} | set(map(first_draw, range(9)))) == 18
    )


def test_a_composite_neither_uses_nor_changes_its_childrens_streams():
    child = wide()
    child.seed(1)
    parent = fh.Tuple(child)
    parent.seed(2)
    assert parent.sample() == (first_seeded_draw(2),)
    assert child.sample() == first_seeded_draw(1)


@every_space
def test_a_seeded_space_keeps_its_stream_through_copy_and_pickle(space):
    space = copy.copy(space)
    space.seed(7)
    space.sample()
    data = pickle.dumps(space)
    twins = [copy.copy(space), copy.deepcopy(space), pickle.loads(data)]
    expected = space.sample()
    assert b"numpy." not in data
    assert all(same_element(twin.sample(), expected) for twin in twins)


def test_an_unseeded_space_carries_no_random_state():
    space = wide()
    with fh.rng_scope(0):
        space.sample()
    assert pickle.dumps(space) == pickle.dumps(wide())
    assert copy.deepcopy(space).sample() != copy.deepcopy(space).sample()


@pytest.mark.parametrize("generator", [np.random.MT19937, np.random.Philox, np.random.PCG64DXSM])
def test_any_generator_gives_members_and_holds_all_the_state(generator):
    rng = np.random.Generator(generator(0))
    for space in SPACES.values():
        twin = copy.deepcopy(rng)
        x = space.sample(rng=rng)
        assert x in space
        assert same_element(space.sample(rng=twin), x)


def run(program, *arguments):
    """Run in a fresh interpreter, since forking this one would copy other tests' threads."""
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
def test_each_forked_process_has_its_own_default_stream():
    program = """
import os, fehu_py as fh
space = fh.Discrete(2**60)
space.sample()
for _ in range(2):
    if not os.fork():
        break
    os.wait()
print(space.sample())
"""
    assert len(set(run(program).split())) == 3


@pytest.mark.slow
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_spaces_cross_to_a_process_of_every_start_method(method):
    program = """
import multiprocessing, operator, sys, fehu_py as fh
from tests.sample_spaces import SPACES, same_element
space = fh.Dict(SPACES)
space.seed(0)
space.sample()
with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
    there = pool.apply_async(operator.methodcaller("sample"), [space]).get(60)
print(same_element(there, space.sample()))
"""
    assert run(program, method).split() == ["True"]


@pytest.fixture
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.usefixtures("frequent_switches")
def test_threads_share_a_fresh_space_and_keep_their_own_scopes():
    def work(space, seed):
        with fh.rng_scope(seed):
            samples = [space.sample() for _ in range(5)]
        assert all(map(space.contains, samples))
        return list(map(space.pack, samples))

    shared, alone = copy.deepcopy(fh.Dict(SPACES)), fh.Dict(SPACES)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(work, [shared] * 8, range(8)))
    assert together == [work(alone, seed) for seed in range(8)]


@pytest.mark.usefixtures("frequent_switches")
def test_threads_that_share_a_stream_get_different_draws():
    space = wide()
    space.seed(0)
    with ThreadPoolExecutor(4) as pool:
        batches = pool.map(lambda _: [space.sample() for _ in range(500)], range(4))
    assert len(set().union(*batches)) == 2000
