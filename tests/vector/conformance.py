"""What every vector environment must do, in each autoreset mode.

A subclass of `Conformance` defines `build`, which makes one whose rows behave as `Walker`. Each
result is compared with that of single Walkers, which `Reference` steps by the manual's rules.
"""

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.vector import BaseVectorEnv, VectorStep
from tests.vector.envs import Walker

__all__ = ["Conformance", "Walker"]

N = 4

# Row 0 terminates after two steps and row 1 after three. The others are truncated after four.
ACTIONS = np.array([[1.0], [0.75], [-0.5], [0.25]], np.float32)


class Reference:
    """The definition of a vector environment, written with single environments."""

    def __init__(self, envs, autoreset):
        self.envs, self.autoreset = envs, autoreset
        self.observations = [None] * len(envs)
        self.kept, self.ended = [None] * len(envs), [False] * len(envs)

    def reset(self, seed=None, mask=None, options=None, keep_options=False):
        infos = [{} for _ in self.envs]
        for i, env in enumerate(self.envs):
            if mask is None or mask[i]:
                own = options[i] if isinstance(options, list) else options
                own_seed = None if seed is None else seed + i
                self.observations[i], infos[i] = env.reset(seed=own_seed, options=own)
                self.kept[i], self.ended[i] = own if keep_options else None, False
        return self._batch(self.observations), infos

    def step(self, actions):
        steps, finals = [], []
        for i, (env, action) in enumerate(zip(self.envs, actions, strict=True)):
            if self.ended[i] and self.autoreset == "next_step":
                observation, info = env.reset(options=self.kept[i])
                step = fh.Step(observation, info=info)
            else:
                step = env.step(action)
            finals.append(step.observation)
            self.ended[i] = step.terminated or step.truncated
            if self.ended[i] and self.autoreset == "same_step":
                observation, info = env.reset(options=self.kept[i])
                info |= {"final_info": step.info, "final_observation": step.observation}
                step = fh.Step(observation, *step[1:4], info)
            steps.append(step)
        observations, *arrays, infos = map(list, zip(*steps, strict=True))
        self.observations = observations
        return VectorStep(
            self._batch(observations), *map(np.array, arrays), infos, self._batch(finals)
        )

    def _batch(self, observations):
        return fh.concatenate(self.envs[0].observation_space, observations)


class Pair:
    """Makes each call on the subject and on the reference, and compares what they give."""

    def __init__(self, suite, envs):
        self.suite, self.envs, self.autoreset = suite, envs, envs.autoreset
        self.reference = Reference([Walker() for _ in range(N)], envs.autoreset)

    def reset(self, mask=None, **arguments):
        own_mask = None if mask is None else self.suite.from_numpy(np.array(mask))
        observations, infos = self.envs.reset(mask=own_mask, **arguments)
        self._same_observations(observations, self.reference.reset(mask=mask, **arguments)[0])
        assert len(infos) == N
        assert all("steps" not in info for info in infos)
        return observations

    def step(self):
        return self.compare(self.envs.step(self.actions()))

    def actions(self):
        return self.suite.from_numpy(ACTIONS.copy())

    def play(self, count):
        """Step, and where nothing resets an ended episode, reset it by its mask."""
        steps = []
        for _ in range(count):
            steps.append(self.step())
            if self.autoreset == "disabled" and any(self.reference.ended):
                self.reset(mask=list(self.reference.ended))
        return steps

    def compare(self, step):
        to_numpy = self.suite.to_numpy
        had_ended = list(self.reference.ended)
        expected = self.reference.step(self.suite.acted(ACTIONS.copy()))
        assert isinstance(step, VectorStep)
        skipped = had_ended if self.autoreset == "next_step" else [False] * N
        restarted = self.reference.ended if self.autoreset == "same_step" else skipped
        assert to_numpy(~step.stepped).tolist() == skipped
        assert to_numpy(step.restarted).tolist() == restarted
        assert list(map(_count_in, step.final_infos)) == [
            _count_in(info.get("final_info", info)) for info in expected.infos
        ]
        self._same_observations(step.observations, expected.observations)
        self._same_observations(step.final_observations, expected.final_observations)
        assert to_numpy(step.rewards).shape == (N,)
        if (rewards := self.suite.rewarded(expected.rewards)) is not None:
            np.testing.assert_allclose(to_numpy(step.rewards), rewards, rtol=1e-6)
        for flags, expected_flags in zip(step[2:4], expected[2:4], strict=True):
            assert to_numpy(flags).dtype == bool
            assert to_numpy(flags).tolist() == expected_flags.tolist()
        finals = to_numpy(step.final_observations)
        for info, wanted, final in zip(step.infos, expected.infos, finals, strict=True):
            assert _count_in(info) == _count_in(wanted)
            assert ("final_observation" in info) == ("final_observation" in wanted)
            if "final_observation" in wanted:
                assert _count_in(info["final_info"]) == _count_in(wanted["final_info"])
                np.testing.assert_array_equal(to_numpy(info["final_observation"]), final)
        return step

    def _same_observations(self, ours, walkers):
        assert self.suite.to_numpy(ours) in self.envs.observation_space
        if (expected := self.suite.observed(walkers)) is not None:
            np.testing.assert_allclose(self.suite.to_numpy(ours), expected, rtol=1e-6)


def _count_in(info):
    return int(info["steps"]) if "steps" in info else None


class Conformance:
    modes = ("same_step", "next_step", "disabled")
    has_row_options = True  # `options` may be a list.
    has_attributes = True  # `stride` and `scaled` can be reached for each row.

    def build(self, n, autoreset):
        raise NotImplementedError

    def to_numpy(self, array):
        return np.asarray(array)

    def from_numpy(self, array):
        return array

    def observed(self, batch):
        """What the subject makes of the Walkers' observations, or None if that is unknown."""
        return batch

    def rewarded(self, rewards):
        """What the subject makes of the Walkers' rewards, or None if that is unknown."""
        return rewards

    def acted(self, actions):
        """What the Walkers get when the subject is given `actions`."""
        return actions

    def pytest_generate_tests(self, metafunc):
        if "mode" in metafunc.fixturenames:
            metafunc.parametrize("mode", self.modes, scope="class")

    @pytest.fixture
    def pair(self, mode):
        with self.build(N, mode) as envs:
            yield Pair(self, envs)

    def test_it_describes_itself(self, pair, mode):
        envs = pair.envs
        assert isinstance(envs, BaseVectorEnv)
        assert isinstance(envs.unwrapped, BaseVectorEnv)
        assert (envs.num_envs, envs.autoreset, envs.autoreset_was_chosen) == (N, mode, True)
        assert envs.observation_space == fh.batch_space(envs.single_observation_space, N)
        assert envs.action_space == fh.batch_space(envs.single_action_space, N)

    def test_it_gives_the_trajectory_of_single_environments(self, pair):
        pair.reset(seed=0)
        steps = pair.play(11)
        assert any(self.to_numpy(step.terminated).any() for step in steps)
        assert any(self.to_numpy(step.truncated).any() for step in steps)

    def test_what_it_returned_never_changes(self, pair):
        arrays = [pair.reset()]
        copies = [self.to_numpy(arrays[0]).copy()]
        for _ in range(6):
            (step,) = pair.play(1)
            arrays += [*step[:4], step.final_observations]
            copies += [self.to_numpy(array).copy() for array in arrays[len(copies) :]]
        for array, copy in zip(arrays, copies, strict=True):
            np.testing.assert_array_equal(self.to_numpy(array), copy)

    def test_a_masked_reset_leaves_the_other_episodes_alone(self, pair):
        pair.reset()
        pair.play(1)
        pair.reset(mask=[False, True, False, True], options={"start": -3.0}, keep_options=False)
        pair.play(2)
        pair.reset(mask=[False] * N)
        pair.play(4)

    def test_a_reset_after_an_end_takes_the_place_of_the_automatic_one(self, pair):
        for mask in (None, [True, False, False, False]):
            pair.reset()
            pair.step()
            pair.step()
            pair.reset(mask=mask)
            pair.play(2)

    def test_options_hold_for_automatic_resets_only_while_they_are_kept(self, pair):
        pair.reset(options={"start": 0.5}, keep_options=True)
        pair.play(6)
        pair.reset(options={"start": 0.25}, keep_options=False)
        pair.play(6)
        if self.has_row_options:
            pair.reset(options=[{"start": 1.0}, None, {"start": -1.0}, None], keep_options=True)
            pair.play(3)
            pair.reset(mask=[True, False, False, False])
            pair.play(6)

    def test_an_ended_episode_is_stepped_only_if_something_resets_it(self, pair, mode):
        pair.reset()
        while not any(pair.reference.ended):
            pair.step()
        if mode == "disabled":
            with pytest.raises(fh.StateError, match=r"environment 0.*reset\(mask="):
                pair.envs.step(pair.actions())
            pair.reset(mask=list(pair.reference.ended))
        pair.play(2)

    def test_send_and_receive_are_the_halves_of_a_step(self, pair):
        envs, actions = pair.envs, ACTIONS.copy()
        pair.reset()
        with pytest.raises(fh.StateError, match="send"):
            envs.receive()
        envs.send(self.from_numpy(actions))
        actions[:] = 0
        for call in (lambda: envs.send(pair.actions()), envs.reset, envs.render):
            with pytest.raises(fh.StateError, match="receive"):
                call()
        pair.compare(envs.receive())
        envs.send(pair.actions())  # It must close with a step under way.

    def test_a_refused_call_changes_nothing(self, pair):
        envs = pair.envs
        with pytest.raises(fh.StateError, match="has not been reset"):
            envs.step(pair.actions())
        with pytest.raises(fh.StateError, match="no mask"):
            envs.reset(mask=self.from_numpy(np.arange(N) > 0))
        pair.reset()
        pair.play(1)
        spoiled = ACTIONS.copy()
        spoiled[2] = np.nan
        with pytest.raises(fh.ElementError) as caught:
            envs.step(self.from_numpy(spoiled))
        assert caught.value.path[0] == 2
        with pytest.raises(fh.ElementError):
            envs.step(self.from_numpy(ACTIONS[1:].copy()))
        for arguments in (
            {"seed": -1},
            {"options": [{}]},
            {"mask": self.from_numpy(np.ones(N + 1, bool))},
            {"mask": self.from_numpy(np.arange(N, dtype=np.int32))},
        ):
            with pytest.raises(fh.FehuError, match=next(iter(arguments))):
                envs.reset(**arguments)
        pair.play(3)

    def test_attributes_are_read_set_and_called_by_row(self, pair):
        if not self.has_attributes:
            pytest.skip("its rows have no attributes of their own")
        envs, strides = pair.envs, [1.0, 2.0, 0.5, 4.0]
        pair.reset()
        envs.set_attr("stride", strides)
        for walker, stride in zip(pair.reference.envs, strides, strict=True):
            walker.stride = stride
        assert envs.get_attr("stride") == strides
        assert envs.call("scaled", 2) == [2.0, 4.0, 1.0, 8.0]
        assert envs.call_at([3, 0], "scaled", factor=3) == [12.0, 3.0]
        with pytest.raises(AttributeError, match="absent"):
            envs.get_attr("absent")
        with pytest.raises(fh.ArgumentTypeError, match=r"\[value\] \* 4"):
            envs.set_attr("stride", 1.0)
        with pytest.raises(fh.ArgumentError, match="indices"):
            envs.call_at([N], "scaled", 1)
        pair.play(3)

    def test_once_closed_it_refuses_all_but_close(self, pair):
        envs = pair.envs
        pair.reset()
        envs.close()
        envs.close()
        for call in (envs.reset, envs.render, envs.receive, lambda: envs.step(pair.actions())):
            with pytest.raises(fh.StateError, match="is closed"):
                call()
