"""`RestartOnError`."""

import threading
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.remote import connect
from fehu_py.vector import VectorEnv
from fehu_py.wrappers import MapAction, RecordEpisodeStatistics, RestartOnError, restarts
from tests.remote.peers import fehu_serve


class Counter(fh.Env):
    """Counts its steps. Each call first takes the next item of `script`, to raise or to return."""

    def __init__(self, script=(), high=1000):
        super().__init__(observation_space=fh.Box(0, high, (1,)), action_space=fh.Discrete(2))
        self.script, self.was_closed = iter(script), False

    def follow_script(self):
        if isinstance(item := next(self.script, None), BaseException):
            raise item
        return item

    def _reset(self, seed, options):
        self.count = np.zeros(1, np.float32)
        return self.follow_script() or (self.count, {"options": options, "draw": self.rng.random()})

    def _step(self, action):
        scripted = self.follow_script()
        self.count += 1
        return scripted or fh.Step(self.count, 1.0)

    def _close(self):
        self.was_closed = True


def restarting(*made, **options):
    """Wrap a factory that returns or raises each of these in turn."""
    return RestartOnError(Counter(made).follow_script, **options)


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(restarts.time, "sleep", (seconds := []).append)
    return seconds


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (OSError("the simulator died"), "OSError: the simulator died"),
        (fh.ElementError("a bug"), "ElementError: a bug"),
        (fh.Step(np.float32([-1])), "ObservationError: "),
        (fh.Step(np.float32([1]), np.nan), "ElementError: "),
        ("no step", "ArgumentTypeError: "),
    ],
)
def test_a_failed_step_truncates_and_the_next_reset_makes_another(fault, words, waits, caplog):
    first, second = Counter([None, None, fault]), Counter()
    env = restarting(first, second)
    env.reset()
    env.step(0).observation[:] = 99  # The caller's copy is its own.
    observation, reward, terminated, truncated, info = env.step(0)
    assert (observation.tolist(), reward, terminated, truncated) == ([1], 0, False, True)
    assert info["error"].startswith(words) and words in caplog.text
    assert env.unwrapped is first
    assert env.reset()[0] == 0 and env.step(0).reward == 1
    assert env.unwrapped is second and first.was_closed and waits == []
    env.reset()
    env.close()
    assert env.unwrapped is second and second.was_closed


def test_a_failed_reset_or_factory_is_tried_again_after_longer_and_longer(waits):
    unlucky = [Counter([OSError()]), Counter([(np.float32([-1]), {})])]
    env = restarting(unlucky[0], OSError(), unlucky[1], OSError(), Counter())
    _, info = env.reset(seed=3, options={"level": 2})
    assert info == Counter().reset(seed=3, options={"level": 2})[1]
    assert waits == [1, 2, 4, 8] and all(each.was_closed for each in unlucky)


def test_one_failure_too_many_raises_and_only_a_good_step_starts_the_count_again():
    scripts = [[None, OSError()], [None, None, OSError()], [None, OSError()], [None, KeyError()]]
    env = restarting(*map(Counter, scripts), max_in_a_row=2)
    for truncations in ([True], [False, True], [True]):
        env.reset()
        assert [env.step(0).truncated for _ in truncations] == truncations
    env.reset()
    with pytest.raises(KeyError) as caught:
        env.step(0)
    assert "failure 3" in caught.value.__notes__[0]


def test_a_factory_that_has_never_worked_raises_at_once(waits):
    with pytest.raises(ZeroDivisionError):
        RestartOnError(lambda: 1 / 0)
    assert waits == []


@pytest.mark.parametrize(("limit", "expected"), [(1, [1]), (5, [1, 2, 4, 8, 16])])
def test_a_factory_that_stops_working_raises_its_error(limit, expected, waits):
    env = restarting(Counter([OSError()]), *[KeyError()] * 9, max_in_a_row=limit)
    with pytest.raises(KeyError):
        env.reset()
    assert waits == expected


def test_refusals_and_interrupts_pass_through_and_the_episode_goes_on(caplog):
    inner = Counter([None, fh.IllegalAction("no"), KeyboardInterrupt()])
    env = restarting(MapAction(inner, fh.Discrete(3), int))
    env.reset()
    errors = [fh.ElementError, fh.ElementError, fh.IllegalAction, KeyboardInterrupt]
    for action, error in zip([3, 2, 0, 0], errors, strict=True):
        with pytest.raises(error):
            env.step(action)
    assert env.step(0).observation == 1
    env.reset()
    assert env.unwrapped is inner and not caplog.records


def test_an_interrupt_in_a_reset_or_a_factory_is_not_tried_again(waits):
    with pytest.raises(KeyboardInterrupt):
        restarting(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        restarting(Counter([KeyboardInterrupt()])).reset()
    assert waits == []


def test_other_specs_are_refused_at_once_and_never_stepped(waits):
    other = Counter(high=5)
    env = restarting(Counter([None, OSError()]), other, Counter())
    env.reset()
    env.step(0)
    with pytest.raises(fh.ArgumentError, match="same observation_space"):
        env.reset()
    env.reset()
    assert other.was_closed and env.step(0).reward == 1 and waits == []


def test_only_an_environment_that_has_failed_may_fail_to_close(caplog):
    class Stuck(Counter):
        def _close(self):
            raise TimeoutError

    env = restarting(Stuck([None, OSError()]), Stuck())
    env.reset()
    env.step(0)
    env.reset()
    assert "could not be closed" in caplog.text
    with pytest.raises(TimeoutError):
        env.close()


def test_the_episode_after_a_restart_follows_the_seed():
    def draws(seed):
        env = restarting(Counter([None, OSError()]), Counter())
        first = env.reset(seed=seed)[1]["draw"]
        env.step(0)
        return first, env.reset()[1]["draw"]

    assert draws(0) == draws(0) and len({*draws(0), *draws(1)}) == 4


def test_it_names_the_statistics_that_miss_the_episodes_it_truncates():
    assert restarting(RecordEpisodeStatistics(Counter())).hidden_stats_keys == ["episode"]


def test_bad_arguments_are_refused_at_once(waits):
    with pytest.raises(fh.ArgumentTypeError, match="factory must be a function"):
        RestartOnError(Counter())
    with pytest.raises(fh.ArgumentTypeError, match="what the factory returns"):
        RestartOnError(lambda: Counter)
    with pytest.raises(fh.ArgumentError, match="max_in_a_row"):
        RestartOnError(Counter, max_in_a_row=-1)
    assert waits == []


@pytest.mark.slow
def test_a_vector_of_64_connections_outlives_its_server(monkeypatch):
    monkeypatch.setenv("FEHU_TOKEN", "a-token-for-this-test")
    served = "tests.wrappers.test_restarts:Counter"
    with (
        fehu_serve(served, "--port", 0) as (server, url),
        VectorEnv([partial(RestartOnError, partial(connect, url))] * 64) as envs,
    ):
        envs.reset(seed=0)
        envs.step([0] * 64)
        server.kill()
        server.wait()
        steps = []
        stepping = threading.Thread(target=lambda: steps.append(envs.step([0] * 64)))
        stepping.start()  # It finds no server at first, and waits for the next.
        with fehu_serve(served, "--port", urlsplit(url).port):
            stepping.join()
            (step,) = steps
            assert step.truncated.all() and not step.rewards.any()
            assert (step.final_observations == 1).all() and (step.observations == 0).all()
            assert all("RemoteConnectionError" in i["final_info"]["error"] for i in step.infos)
            step = envs.step([0] * 64)
            assert (step.observations == 1).all() and not step.truncated.any()
