"""A pickle that is made today names nothing private, so that any file may move later."""

import importlib
import io
import pickle

import array_api_strict
import gymnasium
import numpy as np
import pytest

import fehu_py as fh
from fehu_py import episodes, testing, vector, wire, wrappers
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.vector import wrappers as vector_wrappers
from tests.sample_spaces import same_element
from tests.stored import subjects

PACKAGES = "", ".value", ".wire", ".vector", ".vector.wrappers", ".wrappers", ".episodes"
PUBLIC_NAMES = {
    (f"fehu_py{package}", name)
    for package in (*PACKAGES, ".testing", ".interop.gymnasium")
    for name in importlib.import_module(f"fehu_py{package}").__all__
}


def public_copy(x):
    """Return a pickled copy of `x`, and fail if that takes a private name."""
    names = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    copy = Watcher(io.BytesIO(pickle.dumps(x))).load()
    assert not {pair for pair in names if pair[0].startswith("fehu_py")} - PUBLIC_NAMES
    return copy


class Camera(fh.Env):
    observation_space = fh.Dict(frame=fh.Box(0, 255, (4, 4, 3), np.uint8), at=fh.Box(0, 1, (2,)))
    action_space = fh.Dict(turn=fh.Box(0, 1, (2,)))

    def _reset(self, seed, options):
        return self.observation_space.sample(), {}

    def _step(self, action):
        reward = action["turn"][0] - self.rng.random()
        return fh.Step(self.observation_space.sample(), reward, self.rng.random() < 0.1)


class Radar(Camera):
    observation_space = fh.Sequence(fh.Float(0, 1), max_length=3)


class Dice(vector.BatchEnv):
    def __init__(self, **options):
        space = fh.Box(0, 1, (2,))
        super().__init__(3, observation_space=space, action_space=space, **options)

    def _reset(self, mask, options):
        pass

    def _step(self, actions):
        luck = self.uniform(0.0, 1.0, (3,))
        return actions[:, 0] - luck, luck < 0.5, luck > 1

    def _observe(self):
        return self.uniform(0.0, 1.0, (3, 2))


def cameras(**options):
    return vector.VectorEnv([Camera] * 2, **options)


ENVIRONMENTS = {
    "ClipAction": lambda: wrappers.ClipAction(Camera()),
    "RescaleAction": lambda: wrappers.RescaleAction(Camera()),
    "ClipObservation": lambda: wrappers.ClipObservation(Camera(), 0.2, 0.8),
    "ClipReward": lambda: wrappers.ClipReward(wrappers.TimeLimit(Camera(), 9)),
    "FlattenObservation": lambda: wrappers.FlattenObservation(Camera()),
    "Grayscale": lambda: wrappers.Grayscale(Camera(), at="frame"),
    "Resize": lambda: wrappers.Resize(Camera(), 2, 2, at="frame"),
    "StackFrames": lambda: wrappers.StackFrames(Camera(), 3, at="frame"),
    "MaxAndSkip": lambda: wrappers.MaxAndSkip(Camera(), 2, at="frame"),
    "RecordEpisodeStatistics": lambda: wrappers.RecordEpisodeStatistics(Camera()),
    "from_gymnasium": lambda: from_gymnasium(gymnasium.make("CartPole-v1")),
    "to_gymnasium": lambda: to_gymnasium(Camera()),
    "VectorEnv": cameras,
    "threads": lambda: cameras(threads=True),
    "BatchEnv": lambda: Dice(autoreset="next_step"),
    "vector ClipAction": lambda: vector_wrappers.ClipAction(cameras()),
    "vector RescaleAction": lambda: vector_wrappers.RescaleAction(Dice()),
    "NormalizeObservation": lambda: vector_wrappers.NormalizeObservation(cameras()),
    "padded NormalizeObservation": lambda: vector_wrappers.NormalizeObservation(
        vector.VectorEnv([lambda: wrappers.PadObservation(Radar())] * 2)
    ),
    "NormalizeReward": lambda: vector_wrappers.NormalizeReward(Dice()),
    "vector statistics": lambda: vector_wrappers.RecordEpisodeStatistics(Dice()),
    "on a device": lambda: vector_wrappers.ConvertArrays(
        vector_wrappers.FlattenObservation(Dice(xp=array_api_strict)), np
    ),
    "vector from_gymnasium": lambda: from_gymnasium(gymnasium.make_vec("CartPole-v1", 2)),
    "vector to_gymnasium": lambda: to_gymnasium(Dice(autoreset="next_step")),
}


def test_spaces_specs_values_and_errors():
    spaces = subjects.spaces()
    for space in spaces.values():
        space.seed(0)
        fh.concatenate(space, [space.sample()])
    assert public_copy(spaces) == spaces
    public_copy([wire.Codec(spaces["one_of"]), subjects.objects(), subjects.errors()])


@pytest.mark.parametrize("make", ENVIRONMENTS.values(), ids=list(ENVIRONMENTS))
def test_an_environment_in_mid_episode_goes_on_alike(make):
    env = make()
    env.reset(seed=1)
    env.action_space.seed(0)
    env.step(env.action_space.sample())
    copy, action = public_copy(env), env.action_space.sample()
    assert same_element(copy.step(action)[:4], env.step(action)[:4])
    for each in (env, copy):
        each.close()


@pytest.mark.parametrize("is_vector", [False, True])
def test_a_recorder_and_what_it_has_recorded(tmp_path, is_vector):
    recorder = episodes.VectorRecorder if is_vector else episodes.Recorder
    with recorder(vector.VectorEnv([Camera]) if is_vector else Camera(), tmp_path) as env:
        env.reset(seed=1)
        action = env.action_space.sample()
        env.step(action)
        with public_copy(env) as copy:
            copy.step(action)
        env.step(action)
    recorded = episodes.load(tmp_path, observation_space=Camera.observation_space)
    first, second = public_copy(recorded)
    assert len(first) == 2 and first == second == public_copy(recorded[0])
    assert [episode.number for episode in public_copy(recorded[1:])] == [1]


def test_a_report_keeps_its_coverage():
    report = testing.check_env(Camera(), episodes=2)
    copy = public_copy(report)
    for each in (report, copy):
        each.coverage.add_reward(7.0)
    assert copy.coverage.rows() == report.coverage.rows()


def test_a_shared_batch():
    with fh.SharedBatch(fh.Discrete(3), 2) as shared, public_copy(shared) as copy:
        shared.write(1, 2)
        assert copy.read().tolist() == [0, 2]
