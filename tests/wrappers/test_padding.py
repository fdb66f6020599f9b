"""`PadObservation` and `PadAction`, and the guards around them."""

import pickle

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.vector import VectorEnv
from fehu_py.wrappers import MapObservation, PadAction, PadObservation
from tests.refusals import raises_at
from tests.routes.routes import Echo
from tests.transforms.test_padding import ROAD, Car, Light, Wait

CARS = {"cars": [Car(7.0, Light.GREEN), Wait()]}


def padded_echo():
    return PadAction(PadObservation(Echo(ROAD, {"cars": []})))


class Shows(fh.Env):
    """Shows a list of the one item, unchecked."""

    def __init__(self, base, item, out_of_bounds="raise"):
        super().__init__(
            observation_space=fh.Sequence(base, max_length=2),
            action_space=fh.Discrete(1),
            out_of_bounds=out_of_bounds,
        )
        self.item = item

    def _reset(self, seed, options):
        return (), {}

    def _step(self, action):
        return fh.Step([self.item])


def stepped(env):
    env.reset(seed=0)
    return env.step(0).observation


def test_arrays_go_in_and_come_out_also_after_pickling():
    env = padded_echo()
    assert env.observation_space == env.action_space == fh.pad_space(ROAD)
    assert not env.reset(seed=0)[0]["cars"]["mask"].any()
    for each in (env, pickle.loads(pickle.dumps(env))):
        assert fh.unpad(ROAD, each.step(fh.pad(ROAD, CARS)).observation) == CARS


def test_a_vector_gives_and_takes_only_arrays():
    actions = fh.pad_batch(ROAD, fh.concatenate(ROAD, [CARS, {"cars": []}]))
    with VectorEnv([padded_echo] * 2, workers=0) as envs:
        envs.reset(seed=0)
        np.testing.assert_equal(envs.step(actions).observations, actions)


def test_too_few_items_are_a_refused_action_and_the_episode_goes_on():
    env = PadAction(Echo(fh.Sequence(fh.Int(0, 9), min_length=1, max_length=2), (1,)))
    env.reset(seed=0)
    with pytest.raises(fh.ElementError, match="in an action for") as caught:
        env.step({"mask": [False, False], "value": [3, 4]})
    assert caught.value.changed_nothing
    assert env.step({"mask": [False, True], "value": [3, 4]}).observation == (4,)


@pytest.mark.parametrize(
    ("base", "item", "path"),
    [
        (fh.Float(0, 1), 2.0, ("value", 0)),
        (fh.Float(0, 1), np.nan, ("value", 0)),
        (fh.Discrete(2), 2, ("value", 0)),
        (fh.Float(0, 1), "a", (0,)),
        (fh.Float(0, 1, low_open=True), 0.0, (0,)),
    ],
)
def test_a_bad_observation_is_refused_also_beneath_another_wrapper(base, item, path):
    env = PadObservation(Shows(base, item))
    for outer in (env, MapObservation(env, fh.Bool(), bool)):
        with raises_at(fh.ObservationError, *path):
            stepped(outer)
        with pytest.raises(fh.StateError):
            outer.step(0)


def test_the_inner_setting_decides_about_a_number_past_its_bound():
    assert stepped(PadObservation(Shows(fh.Float(0, 1), 2.0, "clip")))["value"][0] == 1
    with pytest.warns(fh.BoundsWarning):
        assert stepped(PadObservation(Shows(fh.Float(0, 1), 2.0, "warn")))["value"][0] == 2


def test_an_inner_space_that_was_replaced_is_heeded():
    env = PadObservation(Shows(fh.Float(0, 9), 2.0))
    env.env.observation_space = fh.Sequence(fh.Float(0, 1), max_length=2)
    with raises_at(fh.ObservationError, 0):
        stepped(env)
