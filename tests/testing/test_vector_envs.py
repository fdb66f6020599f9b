"""`check_env` takes every sort of vector environment, in each autoreset mode."""

import contextlib
from functools import partial

import gymnasium
import numpy as np
import pytest

import fehu_py as fh
from examples.tic_tac_toe import TicTacToe, against_random
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.remote import connect, serve
from fehu_py.testing import check_env
from fehu_py.vector import BaseVectorEnv, BatchEnv, VectorEnv, VectorStep
from fehu_py.vector.wrappers import ConvertArrays, NormalizeObservation, RecordEpisodeStatistics
from tests.testing.test_check_env import (
    Alternating,
    CrashesOnTopAction,
    Overshoots,
    Walk,
    only_finding,
)

every_mode = pytest.mark.parametrize("mode", ["same_step", "next_step", "disabled"])


class Counters(BatchEnv):
    """Row `i` counts to `i + 2`, and is rewarded 1 for each step."""

    def __init__(self, autoreset=None, highest=4, **options):
        spaces = {"observation_space": fh.Float(0, highest), "action_space": fh.Discrete(2)}
        super().__init__(3, **spaces, autoreset=autoreset, **options)
        self.counts = np.zeros(3)

    def _reset(self, mask, options):
        self.counts[mask] = 0

    def _step(self, actions):
        self.counts += 1
        return np.ones(3), self.counts == [2, 3, 4], np.zeros(3, bool)

    def _observe(self):
        return self.counts


def bridged(mode, kind=gymnasium.vector.SyncVectorEnv, **options):
    theirs = gymnasium.vector.AutoresetMode[mode.upper()]
    return kind([partial(gymnasium.make, "CartPole-v1")] * 2, autoreset_mode=theirs, **options)


SOUND = {
    "pool": lambda mode: VectorEnv([Walk] * 2, autoreset=mode),
    "threads": lambda mode: VectorEnv([Walk] * 2, threads=True, autoreset=mode),
    "masked": lambda mode: VectorEnv([against_random] * 3, autoreset=mode),
    "games": lambda mode: VectorEnv([TicTacToe] * 3, autoreset=mode),
    "rows": lambda mode: fh.agents.AgentRows(VectorEnv([TicTacToe] * 2, autoreset=mode)),
    "batch": Counters,
    "wrapped": lambda mode: RecordEpisodeStatistics(Counters(mode)),
    "bridged": lambda mode: from_gymnasium(bridged(mode)),
    "Gymnasium's": bridged,
}


@every_mode
@pytest.mark.parametrize("sort", SOUND)
def test_nothing_is_found_in_a_sound_vector_environment(sort, mode):
    envs = SOUND[sort](mode)
    report = check_env(envs, episodes=1, max_steps=40)
    envs.close()
    assert (report.findings, report.remarks) == ((), ())
    assert "episode (end): no episode ended" not in report.coverage.remarks


@every_mode
def test_batches_on_another_device_are_checked(mode):
    xp = pytest.importorskip("array_api_strict")
    assert check_env(ConvertArrays(Counters(mode), xp, xp.Device("device1")), episodes=1).ok


@pytest.mark.slow
def test_asking_gymnasiums_workers_for_a_mask_does_not_end_them():
    envs = bridged("next_step", gymnasium.vector.AsyncVectorEnv, context="spawn")
    try:
        assert check_env(envs, episodes=0, max_steps=5).findings == ()
    finally:
        envs.close()


@every_mode
def test_a_normaliser_that_goes_on_learning_is_no_fault_of_the_seed(mode):
    envs = NormalizeObservation(Counters(mode))
    before = envs.state_dict()
    assert check_env(envs, episodes=1).findings == ()
    assert (repr(envs.state_dict()), envs.frozen) == (repr(before), False)


@every_mode
def test_the_coverage_counts_final_observations_and_no_step_that_only_resets(mode):
    rows = {row.part: row for row in check_env(Counters(mode), episodes=0).coverage.rows()}
    assert rows["observation"].seen == (0, 4)
    assert rows["reward"].seen == (1, 1)
    assert rows["episode (length)"].seen == (2, 4)
    assert rows["action"].count == rows["reward"].count
    assert rows["episode (end)"].missing == ("truncated", "cut off")


@every_mode
@pytest.mark.parametrize("setting", ["raise", "warn", "clip"])
def test_a_final_observation_past_a_bound_is_reported_whatever_the_setting(mode, setting):
    envs = Counters(mode, highest=3.5, out_of_bounds=setting)
    finding = only_finding(RecordEpisodeStatistics(envs), episodes=0)
    assert (finding.kind, finding.path, len(finding.actions)) == ("observation", (2,), 4)
    assert envs.out_of_bounds == setting


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "workers"), [("warn", 0), ("clip", 0), ("clip", 1)])
def test_a_pools_rows_are_held_to_their_bounds(setting, workers):
    with VectorEnv([partial(Overshoots, setting)] * 2, workers=workers) as envs:
        finding = only_finding(envs, episodes=0)
    assert (finding.kind, finding.path) == ("observation", ("x",))


def clips():
    return Overshoots("clip")


def their_loop(setting):
    return gymnasium.vector.SyncVectorEnv([lambda: to_gymnasium(Overshoots(setting))] * 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda url: VectorEnv([partial(connect, url)] * 2, threads=True),
        lambda url: to_gymnasium(VectorEnv([clips] * 2, autoreset="same_step")),
        lambda url: gymnasium.wrappers.vector.ClipReward(their_loop("clip"), 0, 1),
        lambda url: from_gymnasium(their_loop("warn"), out_of_bounds="clip"),
    ],
)
def test_no_server_or_bridge_hides_what_was_clipped(make):
    with serve(clips) as server, contextlib.closing(make(server.url)) as envs:
        assert only_finding(envs, episodes=0).kind == "observation"


def test_normalisers_on_both_sides_of_a_bridge_learn_nothing():
    ours = NormalizeObservation(from_gymnasium(gymnasium.make_vec("CartPole-v1", 2)))
    theirs = gymnasium.wrappers.vector.NormalizeReward(to_gymnasium(ours))
    before = ours.state_dict()
    assert check_env(theirs, episodes=1).ok
    assert ours.state_dict() == before
    assert theirs.return_rms.count < 1
    assert not ours.frozen


def test_a_pools_rows_get_their_setting_back():
    with VectorEnv([partial(Overshoots, "clip")] * 2) as envs:
        with pytest.raises(ZeroDivisionError):
            check_env(envs, mask=lambda observation, info: 1 / 0)
        envs.reset()
        assert envs.step([0, 0]).observations["x"].tolist() == [1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_a_crash_in_a_pool_names_the_users_line_and_ends_the_check(workers):
    with VectorEnv([CrashesOnTopAction] * 2, workers=workers) as envs:
        report = check_env(envs)
    [finding] = report.findings
    assert finding.reason.count("IndexError: list index out of range (at test_check_env.py:") == 1
    assert [batch.tolist() for batch in finding.actions] == [[999, 999]]
    assert "stopped early" in str(report)


@every_mode
@pytest.mark.parametrize("where", ["method", "info", "dict", "field"])
def test_each_row_plays_only_its_legal_moves(where, mode):
    mask = (lambda turn, info: turn.legal) if where == "field" else None
    with VectorEnv([partial(Alternating, where)] * 2, autoreset=mode) as envs:
        assert check_env(envs, episodes=2, mask=mask).findings == ()


class Unguarded(BaseVectorEnv):
    """Sound, until `changes` replaces some of the fields of its steps."""

    def __init__(self, **changes):
        super().__init__(2, observation_space=fh.Float(0, 1), action_space=fh.Discrete(2))
        self.changes = changes

    def _reset_rows(self, seed, mask, options, keep_options):
        return np.zeros(2), [{}, {}]

    def _send(self, actions):
        pass

    def _receive(self):
        flags = np.zeros(2, bool)
        fields = {"observations": np.zeros(2), "rewards": np.zeros(2), "infos": [{}, {}]}
        fields |= {"terminated": flags, "truncated": flags}
        return VectorStep(**fields | {name: make() for name, make in self.changes.items()})

    def _get_attr(self, name):
        raise AttributeError(name)

    _set_attr = _call = None


BUFFER, GENERATOR = np.zeros(2), np.random.default_rng(0)


def refilled():
    BUFFER[:] = 1 - BUFFER
    return BUFFER


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"observations": lambda: np.zeros(3)}, "observation", "shape"),
        ({"final_observations": lambda: np.array([0, 2.0])}, "observation", "above"),
        ({"rewards": lambda: [0.0, 0.0]}, "reward", "an array of 2 floats"),
        ({"rewards": lambda: np.array([0, np.nan])}, "reward", "row 1 is nan"),
        ({"truncated": lambda: np.zeros(2)}, "crash", "truncated: expected an array of 2 bools"),
        ({"infos": lambda: [{}]}, "crash", "infos: expected 2 dicts"),
        ({"rewards": lambda: GENERATOR.random(2)}, "seed", "reward of row 0"),
        ({"observations": refilled}, "buffer", "overwritten"),
    ],
)
def test_a_vector_environment_with_no_guards_is_checked_in_full(changes, kind, words):
    finding = only_finding(Unguarded(**changes), episodes=0, max_steps=4)
    assert finding.kind == kind
    assert words in finding.reason
    assert check_env(Unguarded(), episodes=0, max_steps=4).ok
