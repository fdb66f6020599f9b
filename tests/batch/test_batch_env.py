"""What `BatchEnv` promises its subclasses and their callers, beyond the conformance suite."""

import pickle
from dataclasses import dataclass
from typing import Annotated

import gymnasium
import numpy as np
import pytest

import fehu_py as fh
from fehu_py.vector import BatchEnv
from tests.batch.envs import Puppet, Walkers
from tests.batch.library_cases import MODES
from tests.sample_spaces import SPACES, Even, same_element

NO, SECOND = np.zeros(3, bool), np.array([False, True, False])
ZEROS = np.zeros(3, int)


class Samplers(BatchEnv):
    """Observes its actions, and samples after a reset. Row 1 ends at every step."""

    def _reset(self, mask, options):
        space = self.single_observation_space
        self.batch = fh.concatenate(space, [space.sample() for _ in range(3)])

    def _step(self, actions):
        self.batch = actions
        return ZEROS, SECOND, NO

    def _observe(self):
        return self.batch


def test_every_kind_of_space_passes_and_only_the_reset_rows_are_replaced():
    space, rng = fh.Dict(SPACES), np.random.default_rng(0)
    envs = Samplers(3, observation_space=space, action_space=space, indices=True)
    envs.reset(seed=0)
    elements = [space.sample(rng=rng) for _ in range(3)]
    step = envs.step(fh.concatenate(space, elements))
    assert same_element(step.final_observations, fh.concatenate(space, elements))
    assert same_element(step.infos[1]["final_observation"], elements[1])
    expected = [elements[0], list(fh.iterate(space, envs.batch))[1], elements[2]]
    assert same_element(step.observations, fh.concatenate(space, expected))


def test_a_space_with_no_leaves_works():
    envs = Samplers(3, observation_space=fh.Tuple(), action_space=fh.Tuple())
    envs.reset()
    assert envs.step(()).infos[1]["final_observation"] == ()


def test_a_row_that_a_typed_space_leaves_out_is_refused():
    envs = Puppet(fh.Discrete(2), fh.Dict(even=Even(), pick=fh.Choice([1, 2, 4])))
    envs.reset()
    with pytest.raises(fh.ElementError, match="odd") as caught:
        envs.step({"even": [0, 3, 2], "pick": ZEROS})
    assert caught.value.path == (1, "even")
    with pytest.raises(fh.ElementError, match="pick"):
        envs.step({"even": [0, 2, 2], "pick": [1, 2, 4]})
    assert envs.actions == []


@dataclass
class Gauge:
    level: Annotated[float, fh.Float(0, 1)]
    is_open: bool


def test_spaces_come_from_the_type_parameters():
    class Tanks(BatchEnv[Gauge, bool]):
        def _reset(self, mask, options):
            self.is_open = NO

        def _step(self, actions):
            self.is_open = actions
            return ZEROS, actions, NO

        def _observe(self):
            return {"level": np.full(3, 0.5), "is_open": self.is_open}

    envs = Tanks(3)
    envs.reset()
    assert envs.single_action_space == fh.Bool()
    assert envs.step(SECOND).infos[1]["final_observation"] == Gauge(0.5, True)
    with pytest.raises(fh.FehuError, match="observation_space"):
        Samplers(3)


@pytest.mark.parametrize("mode", MODES)
def test_step_never_gets_an_ended_row(mode):
    class Watched(Walkers):
        def _step(self, actions):
            assert (self.position < 2).all() and (self.steps < 4).all()
            return super()._step(actions)

    envs, ends = Watched(3, autoreset=mode), 0
    envs.reset(options={"start": 1.5}, keep_options=True)
    for _ in range(12):
        step = envs.step([[1], [0.3], [0]])
        ends += step.terminated.sum()
        if mode == "disabled":
            envs.reset(mask=step.terminated | step.truncated)
    assert ends >= 6


def test_under_next_step_what_a_restarting_row_gave_is_discarded_unchecked():
    class Wild(Puppet):
        def _reset(self, mask, options):
            self.shown[:] = np.where(mask, 0.5, np.nan)

        def _step(self, actions):
            self.shown[:] = [1, self.number, 1]
            return self.shown, SECOND, NO, {"n": [1, 2, 3]}

    envs = Wild(fh.Box(0, 1, ()), autoreset="next_step")
    envs.reset()
    envs.number = 0
    assert envs.step(ZEROS).terminated[1]
    envs.number = np.nan
    observations, rewards, terminated, _, infos = envs.step(ZEROS)
    assert (observations.tolist(), rewards.tolist()) == ([1, 0.5, 1], [1, 0, 1])
    assert not terminated.any()
    assert infos == [{"n": 1}, {}, {"n": 3}]


def test_neither_side_can_change_what_the_other_holds():
    class Meddling(Puppet):
        def _reset(self, mask, options):
            self.shown[mask], self.result[3]["n"][mask] = 0, 0
            self.result[1][:] = mask[:] = False

        def _step(self, actions):
            self.shown += actions
            self.result[3]["n"] += 1
            self.result[1][1] = True
            actions[:] = 0
            return self.result

    envs, actions = Meddling(fh.Box(0, 9, ())), np.ones(3, int)
    envs.give(ZEROS, NO.copy(), NO, {"n": ZEROS.copy()})
    envs.reset()
    step = envs.step(actions)
    assert (actions.tolist(), step.terminated.tolist()) == ([1, 1, 1], SECOND.tolist())
    step.observations[:], step.terminated[:] = 9, False
    assert envs.reset(mask=SECOND)[0].tolist() == [1, 0, 1]
    envs.step(actions)
    assert step.infos == [{"n": 1}, {"final_info": {"n": 1}, "final_observation": 1}, {"n": 1}]


def test_infos_behave_as_a_list_of_dicts():
    envs = Puppet(fh.Discrete(2))
    envs.give(ZEROS, NO, NO, {"n": np.arange(3), "deep": {"xy": np.eye(3)[:, :2]}})
    envs.reset()
    infos = envs.step(ZEROS).infos
    assert same_element(infos[-2], {"n": 1, "deep": {"xy": np.array([0.0, 1.0])}})
    infos[0]["mine"] = True
    assert [len(info) for info in infos] == [3, 2, 2]
    assert same_element(pickle.loads(pickle.dumps(infos)), infos[:])
    with pytest.raises(IndexError):
        infos[3]


def test_reset_is_called_once_for_each_of_the_different_options():
    envs, hard = Puppet(fh.Discrete(2)), {"level": 9}
    envs.reset(options=[hard, None, hard], keep_options=True)
    hard["level"] = 0
    envs.give(ZEROS, np.array([True, True, False]), NO)
    envs.step(ZEROS)
    assert [(np.flatnonzero(mask).tolist(), options) for mask, options in envs.resets] == [
        *(([0, 2], {"level": 9}), ([1], None)),
        *(([0], {"level": 9}), ([1], None)),
    ]


def test_one_stream_serves_the_batch_and_its_spaces():
    def draws(**arguments):
        space = fh.Discrete(2**62)
        envs = Samplers(3, observation_space=space, action_space=space)
        return [*envs.reset(**arguments)[0], *envs.reset()[0]]

    assert draws(seed=1) == draws(seed=1)
    assert len({*draws(seed=1), *draws(), *draws()}) == 18
    with fh.rng_scope(4):
        scoped = draws()
    with fh.rng_scope(4):
        assert draws() == scoped
    with pytest.raises(fh.ArgumentError, match="give one seed"):
        draws(seed=[1, 2, 3])


def test_a_failed_reset_must_be_repeated_whatever_it_raised():
    class Picky(Puppet):
        def _reset(self, mask, options):
            if options:
                raise fh.ArgumentError("no such level")

    envs = Picky(fh.Discrete(2))
    envs.reset()
    with pytest.raises(fh.ArgumentError):
        envs.reset(options={"level": 3}, keep_options=False)
    with pytest.raises(fh.StateError, match=r"needs a reset\(\).*no such level"):
        envs.step(ZEROS)
    envs.reset(), envs.step(ZEROS)


def test_an_observation_past_a_bound_names_the_two_ways_out():
    envs = Puppet(fh.Dict(x=fh.Box(0, 1, (1,))))
    envs.show({"x": np.float32([[0], [0], [2]])})
    with pytest.raises(fh.ObservationError, match=r'\[2\].x\[0\]: .*Puppet.*"warn".*"clip"'):
        envs.reset()
    envs.out_of_bounds = "clip"
    assert envs.reset()[0]["x"].tolist() == [[0], [0], [1]]


def test_what_rows_share_cannot_be_changed_for_only_some():
    class Heavy(Walkers):
        gravity = 9.8

        def lighten(self):
            self.gravity /= 2

        def slow(self, mask):
            self.stride[mask] = 0

    envs = Heavy(3)
    with pytest.raises(fh.ArgumentError, match="must be equal"):
        envs.set_attr("gravity", [1.0, 2.0, 3.0])
    with pytest.raises(fh.ArgumentError, match="parameter named mask"):
        envs.call_at([1], "lighten")
    envs.set_attr("gravity", [4.0] * 3)
    assert (envs.call("lighten"), envs.get_attr("gravity")) == ([None] * 3, [2.0] * 3)
    assert (envs.call_at([1], "slow"), envs.get_attr("stride")) == ([None], [1, 0, 1])


@pytest.mark.parametrize("kind", [np.array, list])
def test_only_names_in_per_row_are_split(kind):
    class Mapped(Walkers):
        goal = kind([1, 2, 3, 4])

        def way(self):
            return self.goal

    three, envs = Mapped(3), Mapped(4)
    assert [list(goal) for goal in three.get_attr("goal")] == [[1, 2, 3, 4]] * 3
    for call in (envs.get_attr, envs.call, lambda name: envs.set_attr(name, [0] * 4)):
        with pytest.raises(fh.ArgumentError, match=r"'goal' has 4 items.*per_row.*unwrapped"):
            call("goal")
    with pytest.raises(fh.ArgumentError, match="'way' has 4 items"):
        envs.call("way")
    assert list(envs.unwrapped.goal) == [1, 2, 3, 4]
    Mapped.per_row = ("goal", "way")
    envs.set_attr("goal", [5, 6, 7, 8])
    assert envs.get_attr("goal") == envs.call("way") == [5, 6, 7, 8]
    assert envs.get_attr("way") == [envs.way] * 4
    with pytest.raises(fh.ArgumentError, match=r"'goal' is in per_row.* 3 rows"):
        three.get_attr("goal")


def test_per_row_is_not_one_string():
    with pytest.raises(fh.ArgumentTypeError, match="per_row"):
        type("Wrong", (Walkers,), {"per_row": "position"})


def test_a_close_that_raised_can_be_finished():
    class Stubborn(Walkers):
        tries = 0

        def _close(self):
            self.tries += 1
            if self.tries == 1:
                raise OSError("the disk is full")

    envs = Stubborn(2)
    with pytest.raises(OSError, match="full"):
        envs.close()
    envs.close(), envs.close()
    assert envs.tries == 2


def test_a_copy_that_would_lose_a_simulators_state_is_refused():
    envs = Walkers(2)
    envs.simulator = gymnasium.utils.EzPickle()
    assert pickle.loads(pickle.dumps(envs)).num_envs == 2
    envs.reset()
    with pytest.raises(fh.StateError, match="EzPickle"):
        pickle.dumps(envs)


def test_a_subclass_that_misreads_the_hooks_is_told():
    with pytest.raises(fh.ArgumentTypeError, match="overrides step"):
        type("Wrong", (Walkers,), {"step": lambda self, actions: None})
    envs = Puppet(fh.Discrete(2))
    envs.give(ZEROS, ZEROS, NO, NO, {})
    envs.reset()
    with pytest.raises(fh.ArgumentTypeError, match="observations come from _observe"):
        envs.step(ZEROS)


def test_a_row_has_the_single_spaces_and_cannot_be_given_others():
    envs = Puppet(fh.Discrete(5))
    assert envs.get_attr("observation_space") == [fh.Discrete(5)] * 3
    assert envs.call_at([1], "action_space") == [envs.single_action_space]
    for name in ("observation_space", "single_action_space", "num_envs", "out_of_bounds"):
        with pytest.raises(fh.ArgumentError, match="give it to __init__"):
            envs.set_attr(name, envs.get_attr(name))
