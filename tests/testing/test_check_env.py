"""`check_env` finds each fault in environments broken on purpose, and none in sound ones."""

import itertools
import math
import pickle
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import fehu_py as fh
from examples.grid_world import make_env
from examples.tic_tac_toe import TicTacToe, against_random
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.remote import connect, serve
from fehu_py.testing import Finding, check_env, episode
from fehu_py.wrappers import MapAction, RecordEpisodeStatistics, TimeLimit
from tests.sample_spaces import every_space


class Walk(fh.Env):
    """Sound: 30 noisy steps. Each subclass breaks it in one way."""

    def __init__(self, action_space=None):
        super().__init__(
            observation_space=fh.Dict(pos=fh.Box(0, 1, (2,)), time=fh.Discrete(31)),
            action_space=action_space or fh.Discrete(1000),
        )

    def _reset(self, seed, options):
        self.time = 0
        return {"pos": self.position(), "time": 0}, {}

    def _step(self, action):
        self.time += 1
        reward = self.reward(action)
        return fh.Step({"pos": self.position(), "time": self.time}, reward, self.time == 30)

    def position(self):
        return self.rng.random(2, np.float32)

    def reward(self, action):
        return 0.0


def only_finding(env, **options):
    report = check_env(env, **options)
    assert not report.ok
    (finding,) = report.findings
    return finding


def replay(env, finding):
    """Return each observation or step."""
    return [env.reset(seed=finding.seed)[0], *map(env.step, finding.actions)]


class CrashesOnTopAction(Walk):
    def reward(self, action):
        return ([0.0] * 999)[action]


def test_a_crash_on_the_top_action():
    finding = only_finding(CrashesOnTopAction())
    assert (finding.kind, finding.actions) == ("crash", (999,))
    assert "IndexError: list index out of range (at test_check_env.py:" in finding.reason
    assert "[action]" in finding.traceback
    with pytest.raises(IndexError):
        replay(CrashesOnTopAction(), finding)


def test_a_crash_at_a_mixed_corner_of_a_box():
    class Corner(Walk):
        def reward(self, action):
            return 1 / float(action[0] - action[1] + 2)

    finding = only_finding(Corner(fh.Box(-1, 1, (2,))))
    assert (finding.kind, finding.actions[0].tolist()) == ("crash", [-1, 1])


def test_a_crash_that_only_random_play_reaches():
    class Rare(Walk):
        def reward(self, action):
            if 400 < action < 450 and self.time > 10:
                raise KeyError(action)
            return 0.0

    finding = only_finding(Rare())
    with pytest.raises(KeyError):
        replay(Rare(), finding)


def test_two_crashes_are_two_findings():
    class Twice(CrashesOnTopAction):
        def reward(self, action):
            return 1 / action + super().reward(action)

    assert [f.actions for f in check_env(Twice()).findings] == [(0,), (999,)]


def test_a_crash_in_reset():
    class NeverStarts(Walk):
        def position(self):
            raise OSError("no simulator")

    finding = only_finding(NeverStarts())
    assert str(finding).startswith("crash at reset: OSError: no simulator")
    assert str(finding).endswith("replay: reset(seed=0)")


def test_a_crash_in_a_reset_with_no_seed():
    class NeedsSeed(Walk):
        def _reset(self, seed, options):
            return super()._reset(seed + 1, options)

    assert only_finding(NeedsSeed()).reason.startswith("in the next reset(), TypeError")


class LeavesAtStep20(Walk):
    def position(self):
        return super().position() + np.float32([0, self.time == 20])


def test_an_observation_that_leaves_the_space_at_step_20():
    finding = only_finding(LeavesAtStep20())
    assert (finding.kind, finding.path, len(finding.actions)) == ("observation", ("pos", 1), 20)
    with pytest.raises(fh.ElementError) as caught:
        replay(LeavesAtStep20(), finding)
    assert caught.value.reason.startswith(finding.reason.removesuffix(")"))


def test_a_bad_observation_is_found_beneath_wrappers_and_bridges():
    finding = only_finding(to_gymnasium(TimeLimit(LeavesAtStep20(), 25)))
    assert (finding.kind, finding.path, len(finding.actions)) == ("observation", ("pos", 1), 20)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_reward_that_is_not_finite(bad):
    class Unrewarding(Walk):
        def reward(self, action):
            return bad if self.time >= 7 else 0.0

    finding = only_finding(Unrewarding())
    assert (finding.kind, len(finding.actions)) == ("reward", 7)
    assert str(bad) in finding.reason.lower()


def test_a_reward_that_is_no_number():
    class Forgetful(Walk):
        def reward(self, action):
            return None

    assert only_finding(Forgetful()).kind == "reward"


def test_a_generator_that_the_seed_does_not_reach():
    class OwnGenerator(Walk):
        generator = np.random.default_rng(0)

        def position(self):
            return self.generator.random(2, np.float32) if self.time == 5 else super().position()

    finding = only_finding(OwnGenerator())
    assert (finding.kind, finding.path, len(finding.actions)) == ("seed", ("pos", 0), 5)
    first, _, second, _ = np.random.default_rng(0).random(4, np.float32)
    assert finding.reason.endswith(f"differ in observation: {first!s}, then {second!s}")


def test_state_that_outlives_a_reset():
    class Remembers(Walk):
        total = 0

        def reward(self, action):
            self.total += 1
            return self.total

    finding = only_finding(Remembers())
    assert (finding.kind, len(finding.actions)) == ("seed", 1)
    assert finding.reason.endswith("differ in reward: 1.0, then 31.0")


class GymCounter(gymnasium.Env):
    """Sound until `observe` is replaced."""

    observation_space = spaces.Dict(count=spaces.Discrete(6), level=spaces.Box(0, 5))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        self.count += 1
        return self.observe(), 0, self.count == 5, False, {}

    def observe(self):
        return {"count": self.count, "level": np.float32([self.count])}


def test_a_gymnasium_environment_is_judged_without_the_bridges_casts():
    class Wide(GymCounter):
        def observe(self):
            return {"count": self.count, "level": np.float64([self.count])}

    finding = only_finding(Wide())
    assert (finding.kind, finding.path) == ("observation", ("level",))
    assert "expected float32, got float64" in finding.reason


def test_a_gymnasium_environment_that_reuses_its_dict():
    class OneDict(GymCounter):
        def observe(self):
            vars(self).setdefault("observation", {}).update(super().observe())
            return self.observation

    assert only_finding(OneDict()).kind == "buffer"


class GymWalk(gymnasium.Env):
    """Gymnasium has no guards, so its callers get the very array that `position` returns."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(2)
    length = 30

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.position(), {}

    def step(self, action):
        self.time += 1
        return self.position(), 0, self.time == self.length, False, {}

    def position(self):
        return self.np_random.random(2, np.float32)


@pytest.mark.parametrize("buffers", [1, 2, 8])
def test_a_reused_buffer_or_ring_of_buffers(buffers):
    class Reuses(GymWalk):
        ring = itertools.cycle(np.zeros((buffers, 2), np.float32))

        def position(self):
            return self.np_random.random(dtype=np.float32, out=next(self.ring))

    finding = only_finding(Reuses())
    assert finding.kind == "buffer"
    env = Reuses()
    first, _ = env.reset(seed=finding.seed)
    before = first.copy()
    for action in finding.actions:
        env.step(action)
    assert (first != before).any()
    # Our guards copy, so behind them the same buffer does no harm.
    assert check_env(from_gymnasium(Reuses()), episodes=1).findings == ()


def test_a_final_observation_that_the_next_reset_overwrites():
    class Clears(GymWalk):
        last = np.zeros(2, np.float32)

        def position(self):
            if not self.time:
                self.last[:] = 0
            self.last = super().position()
            return self.last

    assert only_finding(Clears()).reason.startswith(
        "in the next reset(), the observation from step 30 was overwritten"
    )


@pytest.mark.parametrize("length", [5, 100])
def test_views_of_a_table_that_the_next_episode_rewrites(length):
    class Tabulates(GymWalk):
        table = np.zeros((length + 1, 2), np.float32)

        def position(self):
            self.table[self.time] = super().position() if self.time else 0
            return self.table[self.time]

    env = Tabulates()
    env.length = length
    finding = only_finding(env, episodes=0)
    assert finding.kind == "buffer"
    assert "of the episode before, with seed 0, was overwritten" in finding.reason
    assert finding.seed == 1


def test_a_gymnasium_environment_may_be_registered_as_nondeterministic():
    class Noisy(GymCounter):
        generator = np.random.default_rng(0)

        def observe(self):
            return {"count": self.count, "level": self.generator.random(1, np.float32)}

    assert only_finding(Noisy()).kind == "seed"
    spec = gymnasium.envs.registration.EnvSpec("Noisy-v0", Noisy, nondeterministic=True)
    assert check_env(gymnasium.make(spec)).findings == ()


class Constant(fh.Env):
    """Never ends, and always returns one array, whole or as a read-only view."""

    def __init__(self, writeable):
        super().__init__(observation_space=fh.Box(0, 1, (2,)), action_space=fh.Discrete(2))
        self.array = np.ones(2, np.float32)
        self.array.flags.writeable = writeable

    def _reset(self, seed, options):
        return self.array, {}

    def _step(self, action):
        return fh.Step(self.array)


class Quadratic(Walk):
    def reward(self, action):
        return -np.square(action["force"]).sum()


class ChangesItsAction(Walk):
    def reward(self, action):
        action *= 0.5
        return action.sum()


@pytest.mark.parametrize(
    "make",
    [
        Walk,
        make_env,
        TicTacToe,
        against_random,
        GymCounter,
        lambda: to_gymnasium(against_random()),
        lambda: RecordEpisodeStatistics(Walk()),
        lambda: Constant(writeable=True),
        lambda: Constant(writeable=False),
        lambda: Quadratic(fh.Dict(force=fh.Box([-np.inf, 0], np.inf))),
        lambda: ChangesItsAction(fh.Box(-1, 1, (2,))),
    ],
)
def test_nothing_is_found_in_a_sound_environment(make):
    report = check_env(make(), max_steps=100)
    assert report.findings == ()
    assert report.ok


@every_space
def test_every_kind_of_space_can_be_observed_and_played(space):
    class Sampler(fh.Env):
        def _reset(self, seed, options):
            return space.sample(), {}

        def _step(self, action):
            played.add(space.pack(action))
            return fh.Step(space.sample())

    played = set()
    env = Sampler(observation_space=space, action_space=space)
    assert check_env(env, episodes=1, max_steps=2).findings == ()
    if not any(word in repr(space.spec) for word in ("inf", str(2**63 - 1), "Json")):
        assert played >= set(space.boundary_values(thorough=True))


def test_an_episode_that_never_ends_is_cut_off():
    report = check_env(Constant(writeable=False), episodes=3, max_steps=50)
    assert str(report) == "no findings in 10 episodes and 500 steps"


class Turn(NamedTuple):
    legal: np.ndarray


class Alternating(fh.Env):
    """Action 2 is legal only on odd turns, and 0 only on even ones."""

    def __init__(self, where):
        flags = fh.MultiBinary(3)
        space = fh.Dict(action_mask=flags) if where == "dict" else fh.record(Turn, legal=flags)
        super().__init__(observation_space=space, action_space=fh.Discrete(3))
        self.where = where
        self.played = set()
        if where == "method":
            self.action_masks = self.legal

    def legal(self):
        return np.int8([0, 1, 1] if self.turn % 2 else [1, 1, 0])

    def observe(self):
        observation = {"action_mask": self.legal()} if self.where == "dict" else Turn(self.legal())
        return observation, {"action_mask": self.legal()} if self.where == "info" else {}

    def _reset(self, seed, options):
        self.turn = 0
        return self.observe()

    def _step(self, action):
        if not self.legal()[action]:
            raise ValueError("an illegal move")
        self.played.add((self.turn, action))
        self.turn += 1
        observation, info = self.observe()
        return fh.Step(observation, terminated=self.turn == 2, info=info)


@pytest.mark.parametrize("where", ["method", "info", "dict"])
def test_an_edge_action_is_played_when_the_mask_allows_it_and_only_then(where):
    env = Alternating(where)
    assert check_env(TimeLimit(env, 9), episodes=0).findings == ()
    assert env.played == {(0, 0), (0, 1), (1, 1), (1, 2)}


def test_a_mask_in_an_unusual_place_is_given_as_a_function():
    assert only_finding(Alternating("field")).kind == "crash"
    assert check_env(Alternating("field"), mask=lambda turn, info: turn.legal).findings == ()
    with pytest.raises(fh.ArgumentError, match="mask"):
        check_env(Alternating("field"), mask=lambda turn, info: [1, 1])


@pytest.mark.parametrize("mask", [[1, 0, 0, 1, 1], ([1, 0], [0, 1, 1])])
def test_masks_nest(mask):
    class Picky(Walk):
        def action_masks(self):
            return {"pair": mask, "force": None}

        def reward(self, action):
            played.add((*action["pair"].tolist(), action["force"].item()))
            return 0.0

    played = set()
    env = Picky(fh.Dict(pair=fh.MultiDiscrete([2, 3], start=1), force=fh.Box(0, 1)))
    assert check_env(env).findings == ()
    assert {action[:2] for action in played} == {(1, 2), (1, 3)}
    assert any(action[2] in (0, 1) for action in played)


def test_an_inner_mask_is_ignored_when_a_wrapper_has_changed_the_actions():
    env = MapAction(Alternating("method"), fh.Discrete(5), lambda action: 1)
    report = check_env(env)
    assert report.findings == ()
    assert "remark: a mask was found and ignored" in str(report)
    assert check_env(env, mask=lambda observation, info: [1] * 5).remarks == ()


def test_a_crash_in_action_masks():
    class Unmasked(Walk):
        def action_masks(self):
            return self.legal_moves

    assert only_finding(Unmasked()).reason.startswith("in action_masks(), AttributeError")


def test_progress_counts_from_nothing_to_the_total():
    calls = []
    check_env(make_env(), episodes=2, on_progress=lambda *call: calls.append(call))
    assert calls == [(done, 6) for done in range(7)]


def test_a_check_is_reproducible_and_follows_its_seed():
    texts = [str(check_env(LeavesAtStep20(), seed=seed)) for seed in (5, 5, 6)]
    assert texts[0] == texts[1] != texts[2]


def test_ctrl_c_stops_the_check():
    class Interrupted(Walk):
        def reward(self, action):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check_env(Interrupted())


def test_a_finding_prints_as_two_short_lines_of_plain_text():
    class Loud:
        def __repr__(self):
            return "\x1b[2J"

    actions = (Loud(), np.zeros((40, 40)), *range(5000))
    text = str(Finding("crash", "bad\n\x1b[31m", 0, actions, ("a\x07",)))
    assert [line.isprintable() for line in text.split("\n")] == [True, True]
    assert len(text) < 400


def test_a_report_is_neither_true_nor_false():
    with pytest.raises(TypeError, match=r"\.ok"):
        bool(check_env(Walk(), episodes=0))


@pytest.mark.parametrize(
    "options",
    [{"seed": -1}, {"episodes": 1.5}, {"max_steps": 0}, {"mask": [1]}, {"on_progress": 3}],
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(fh.FehuError, match=f"^{next(iter(options))} must"):
        check_env(Walk(), **options)


def test_what_is_no_environment_is_refused():
    with pytest.raises(fh.ArgumentTypeError, match="got the class Walk"):
        check_env(Walk)


@pytest.mark.slow
def test_check_env_needs_no_extra_and_the_strategies_name_theirs():
    program = """
import sys
sys.modules.update(gymnasium=None, hypothesis=None)
import fehu_py as fh

class Still(fh.Env):
    def _reset(self, seed, options): return 0, {}
    def _step(self, action): return fh.Step(0, terminated=True)

print(fh.testing.check_env(Still(observation_space=fh.Discrete(1), action_space=fh.Discrete(1))).ok)
fh.testing.elements
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "True\n"
    assert 'pip install ".[hypothesis]"' in done.stderr


class Masked(fh.Env):
    def __init__(self, actions, mask=None):
        super().__init__(observation_space=fh.Discrete(1), action_space=actions)
        self.action_masks, self.played = lambda: mask, []

    def _reset(self, seed, options):
        return 0, {}

    def _step(self, action):
        self.played.append(np.asarray(action).tolist())
        return fh.Step(0, terminated=True)


def test_none_frees_one_item_of_a_multi_discrete():
    env = Masked(fh.MultiDiscrete([3, 2]), (None, [1, 0]))
    assert check_env(env).findings == ()
    assert {tuple(action) for action in env.played} == {(0, 0), (1, 0), (2, 0)}


@pytest.mark.parametrize(("mask", "reason"), [([1, 0, 0], "shape"), ([0, 0], "allows no element")])
@pytest.mark.parametrize("bridge", [lambda env: env, to_gymnasium], ids=["ours", "Gymnasium's"])
def test_a_broken_mask_is_a_finding(mask, reason, bridge):
    env = Masked(fh.Discrete(2), mask)
    finding = only_finding(bridge(env))
    assert (finding.kind, env.played) == ("mask", [])
    assert reason in finding.reason


def test_a_large_action_is_played_past_a_distant_bound():
    env = Masked(fh.Box(200, np.inf))
    check_env(env, episodes=0)
    assert [10_000] in env.played


class Overshoots(fh.Env):
    def __init__(self, setting):
        spaces = {"observation_space": fh.Dict(x=fh.Float(0, 1)), "action_space": fh.Discrete(1)}
        super().__init__(**spaces, out_of_bounds=setting)

    def _reset(self, seed, options):
        return {"x": 0.0}, {}

    def _step(self, action):
        return fh.Step({"x": 1.5})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("setting", ["raise", "warn", "clip"])
@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: to_gymnasium(TimeLimit(env, 5))])
def test_an_observation_past_a_bound_is_reported_whatever_the_setting(setting, wrap):
    env = Overshoots(setting)
    finding = only_finding(wrap(env), episodes=1)
    assert (finding.kind, finding.path) == ("observation", ("x",))
    assert finding.reason.startswith("1.5 is above the upper bound 1.0")
    assert "out_of_bounds" not in finding.reason
    assert env.out_of_bounds == setting


def test_a_crash_inside_the_library_is_laid_at_the_users_line():
    class Misuses(Walk):
        def reward(self, action):
            if action:
                return fh.flatten(fh.Discrete(2), 7)
            return fh.flatten(fh.Discrete(2), 8)

    first = Misuses.reward.__code__.co_firstlineno
    places = [f.reason.rpartition("(at ")[2] for f in check_env(Misuses(), episodes=0).findings]
    assert places == [f"test_check_env.py:{first + 3})", f"test_check_env.py:{first + 2})"]


def test_a_crash_with_no_line_of_the_users_names_none():
    class Untidy(Walk):
        def _step(self, action):
            return "not a step"

    assert "(at " not in only_finding(Untidy()).reason


def test_an_instance_that_no_route_could_carry_is_a_finding():
    class Special(Turn):
        pass

    class Subclasses(Alternating):
        def observe(self):
            return Special(self.legal()), {}

    finding = only_finding(Subclasses("field"))
    assert finding.kind == "observation"
    assert "would come back as a plain Turn" in finding.reason


def test_a_number_with_no_bound_is_played_large_but_not_vast():
    env = Masked(fh.Tuple(fh.Int(), fh.Float(), fh.Float(dtype=np.float32)))
    check_env(env, episodes=0)
    assert np.abs(env.played).max(0).tolist() == [100, 100, 100]


def test_an_edge_of_a_union_is_played_if_its_branch_is_allowed():
    class Typed(Masked):
        def _step(self, action):
            self.played.append(action)
            return fh.Step(0, terminated=True)

    env = Typed(fh.Union(fh.Int(0, 10**6), fh.Text(3)), {"str": False})
    assert check_env(env).findings == ()
    assert set(map(type, env.played)) == {int}
    assert 10**6 in env.played


def test_runs_too_large_to_keep_are_still_compared(monkeypatch):
    class Noisy(Walk):
        generator = np.random.default_rng(0)

        def position(self):
            return self.generator.random(2, np.float32) if self.time == 5 else super().position()

    monkeypatch.setattr(episode, "_MOST_BYTES_KEPT", 1)
    finding = only_finding(Noisy(), episodes=0)
    assert (finding.kind, len(finding.actions)) == ("seed", 5)


def test_a_report_in_a_notebook_keeps_users_text_as_text():
    class Shouts(Walk):
        def reward(self, action):
            raise ValueError("<script>alert(1)</script>")

    page = check_env(Shouts(fh.Choice(["<b>", "<i>"])), episodes=0)._repr_html_()
    assert page.count("<table") == 2
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script", "<b>", "<i>"))


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["warn", "clip"])
@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: TimeLimit(env, 5)])
def test_a_served_observation_past_a_bound_is_reported_whatever_the_setting(setting, wrap):
    with serve(lambda: wrap(Overshoots(setting))) as server, connect(server.url) as env:
        finding = only_finding(env, episodes=0, max_steps=2)
    assert (finding.kind, finding.path) == ("observation", ("x",))


@pytest.mark.slow
def test_a_server_clips_again_after_the_check():
    with serve(lambda: Overshoots("clip")) as server, connect(server.url) as env:
        check_env(env, episodes=0, max_steps=2)
        env.reset()
        assert env.step(0).observation["x"] == 1


def test_gymnasiums_normaliser_learns_nothing_from_the_check():
    env = gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))
    assert check_env(env, episodes=1).ok
    assert env.obs_rms.count < 1
    assert env.update_running_mean


def test_an_exit_is_a_crash():
    class Exits(Walk):
        def reward(self, action):
            raise SystemExit(0)

    assert only_finding(Exits(), episodes=0).reason.startswith("SystemExit")


class EveryShape(fh.Env):
    def __init__(self):
        items = fh.Sequence(fh.Optional(fh.Float(0, 1)))
        space = fh.Dict(items=items, name=fh.Text(3), graph=fh.Graph(fh.Discrete(2), None))
        super().__init__(observation_space=space, action_space=fh.Discrete(2))

    def _reset(self, seed, options):
        return self.observation_space.sample(), {}

    def _step(self, action):
        return fh.Step(self.observation_space.sample(), terminated=True)


def test_a_report_can_be_pickled():
    report = check_env(EveryShape(), episodes=1)
    loaded = pickle.loads(pickle.dumps(report))
    assert (str(loaded), str(loaded.coverage)) == (str(report), str(report.coverage))


@pytest.mark.slow
def test_a_crash_on_a_server_is_a_finding_on_one_line():
    with serve(CrashesOnTopAction) as server, connect(server.url) as env:
        finding = only_finding(env, episodes=0)
    assert "IndexError" in finding.reason
    assert "Traceback" not in finding.reason


def test_a_report_that_release_0_1_pickled_opens():
    report = pickle.loads(Path(__file__).with_name("report-0.1.0.pickle").read_bytes())
    for each in (report, pickle.loads(pickle.dumps(report))):
        assert (each.ok, each.findings[0].actions, each.remarks) == (False, (0, 1), ())
        assert str(each).endswith("1 finding in 4 episodes and 9 steps")
        assert {row.count for row in each.coverage.rows()} == {0}
