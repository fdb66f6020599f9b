"""One seed gives each role a stream of its own, and the innermost choice of a stream wins."""

import copy
import pickle

import numpy as np
import pytest

import fehu_py as fh
from fehu_py import wrappers as w
from fehu_py._core.rng import inherited_seed, standing_in_for_scope
from fehu_py.env.environment import stream_states
from fehu_py.env.layers import layers_of
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from tests.env.scripted import Dice, Scripted, started

WIDE = fh.Discrete(10**9)


class RockPaperScissors(fh.Env):
    def __init__(self):
        super().__init__(observation_space=fh.Bool(), action_space=fh.Discrete(3))

    def _reset(self, seed, options):
        return False, {}

    def _step(self, action):
        return fh.Step(action == self.action_space.sample())


class Doing(Scripted):
    """Calls a function of itself in `_reset`, and keeps the result."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def _reset(self, seed, options):
        self.found = self.function(self)
        return 0, {}


@pytest.mark.parametrize("is_space_seeded", [False, True])
def test_an_agent_with_the_environments_seed_ties_a_third_of_the_time(is_space_seeded):
    env = started(RockPaperScissors())
    if is_space_seeded:
        env.action_space.seed(0)
    with fh.rng_scope(0):
        ties = sum(env.step(env.action_space.sample()).observation for _ in range(900))
    assert 250 < ties < 350


def test_no_two_roles_share_a_stream_even_across_bridges():
    def there_and_back(env):
        return fh.Wrapper(from_gymnasium(to_gymnasium(fh.Wrapper(env))))

    layers = layers_of(started(there_and_back(there_and_back(Scripted()))))
    streams = [layer.rng for layer in layers if isinstance(layer, fh.Env)]
    assert streams[-1].bit_generator.state == np.random.default_rng(0).bit_generator.state
    space = fh.Discrete(2)
    space.seed(0)
    with fh.rng_scope(0) as scoped:
        streams += [scoped, space.np_random, *streams[-1].spawn(8)]
    assert len({rng.random() for rng in streams}) == 7 + 10


def test_a_scope_inside_reset_wins_until_it_ends():
    def sample(env):
        with fh.rng_scope(7):
            inside = WIDE.sample()
        return inside, WIDE.np_random is env.rng

    with fh.rng_scope(7):
        expected = WIDE.sample(), True
    assert started(Doing(sample)).found == expected


def test_a_stream_assigned_inside_reset_wins_at_once():
    def assign(env):
        env.rng = np.random.default_rng(5)
        return WIDE.sample()

    def assign_in_a_scope(env):
        with fh.rng_scope(1):
            env.rng = np.random.default_rng(5)
        return WIDE.sample()

    for function in (assign, assign_in_a_scope):
        env = started(Doing(function))
        assert env.found == WIDE.sample(rng=np.random.default_rng(5))
        assert WIDE.np_random is not env.rng


def test_a_simulator_is_handed_a_seed_only_if_somebody_chose_one():
    def handed(prepare=lambda env: None):
        env = fh.Wrapper(Doing(lambda env: inherited_seed()))
        prepare(env)
        env.reset()
        return env.unwrapped.found

    def assign(env):
        env.rng = np.random.default_rng(3)

    assert handed() is None
    assert handed(assign) == handed(assign) is not None
    with fh.rng_scope(1):
        first = handed()
        with standing_in_for_scope(None):
            assert handed() is None
    with fh.rng_scope(1):
        assert 0 <= first == handed() < 2**31


def test_a_maps_noise_does_not_depend_on_the_layers_around_it():
    def noisy():
        actions = w.MapAction(Dice(), WIDE, lambda action: WIDE.sample())
        seen = w.MapObservation(actions, WIDE, lambda x: WIDE.sample())
        return w.MapReward(seen, lambda reward: WIDE.sample())

    alone = started(noisy()).step(0)
    assert started(w.RecordEpisodeStatistics(w.TimeLimit(noisy(), 9))).step(0) == alone
    assert started(fh.Wrapper(noisy())).step(0) == alone


def test_copies_are_known_by_their_streams():
    env = fh.Wrapper(Dice())
    assert not stream_states(env)
    env.reset()
    for twin in (copy.deepcopy(env), fh.Wrapper(pickle.loads(pickle.dumps(env.env)))):
        assert stream_states(twin) & stream_states(env)
    assert not stream_states(started(Dice())) & stream_states(env)
