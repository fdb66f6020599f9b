"""Whatever goes wrong gives a clear error, to the one client that it concerns."""

import copy
import dataclasses
import os
import pickle
import signal
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

import fehu_py as fh
from fehu_py.remote import RemoteConnectionError, RemoteEnvError, RemoteTimeoutError, connect, serve
from tests.leaks import comes_true, linux_only, script
from tests.remote.envs import Counter, Echo
from tests.remote.peers import (
    PATIENCE,
    ask,
    false_server,
    fehu_serve,
    hello_of,
    json_client,
    serve_counters,
)

pytestmark = pytest.mark.slow

ONE = {"add": 1}
COUNTER = "tests.remote.envs:Counter"


def assert_has_ended(env, match):
    for call in (env.reset, env.render):
        with pytest.raises(RemoteConnectionError, match=match):
            call()


def test_a_killed_server():
    with fehu_serve(COUNTER) as (process, url), connect(url) as idle, connect(url) as busy:
        idle.reset(), busy.reset(options={"then": "wait"})
        threading.Timer(0.1, process.kill).start()
        with pytest.raises(RemoteConnectionError, match=r"failed in step: .*connect again"):
            busy.step(ONE)
        assert_has_ended(idle, "connect again")
        with pytest.raises(RemoteConnectionError, match="is the server running"):
            process.wait(), connect(url)


def test_a_connection_that_is_cut_within_an_answer():
    def cut(client):
        client.send(hello_of())
        client.recv()
        client.socket.sendall(b"\x82\x20half")
        client.socket.shutdown(socket.SHUT_RDWR)

    with false_server(cut) as url, connect(url) as env:
        assert_has_ended(env, "the connection was cut")


def test_after_a_timeout_the_late_answer_never_comes():
    with serve_counters() as (server, made), connect(server.url) as env:
        env.reset(options={"then": "wait"})
        env._link.endpoint.timeout = 0.05  # Only now, so that a busy machine has time to connect.
        with pytest.raises(RemoteTimeoutError, match=r"did not answer step within 0\.05 seconds"):
            env.step(ONE)
        made[0].may_go_on.set()
        assert made[0].was_closed.wait(PATIENCE)
        with pytest.raises(RemoteConnectionError, match="did not answer step"):
            env.step(ONE)


def test_the_timeout_holds_for_a_server_that_trickles_or_says_nothing():
    def trickle(client):
        for _ in range(1000):
            client.pong()
            time.sleep(0.01)

    with false_server(trickle) as url, pytest.raises(RemoteTimeoutError):
        connect(url, timeout=0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(RemoteTimeoutError):
        connect(f"ws://127.0.0.1:{silent.getsockname()[1]}/?token=a", timeout=0.05)


@linux_only
def test_after_ctrl_c_the_late_answer_never_comes():
    def interrupt():
        made[0].in_step.wait(PATIENCE)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    try:
        with serve_counters() as (server, made), connect(server.url) as env:
            env.reset(options={"then": "wait"})
            with pytest.raises(KeyboardInterrupt):
                threading.Thread(target=interrupt).start()
                env.step(ONE)
            made[0].may_go_on.set()
            assert_has_ended(env, "interrupted")
    finally:
        signal.signal(signal.SIGINT, usual)


@linux_only
def test_a_job_that_was_suspended_past_its_timeout_goes_on(tmp_path):
    with serve_counters() as (server, made):
        source = f"""
            from fehu_py.remote import connect
            with connect({server.url!r}) as env:
                env.reset(options={{"then": "wait"}})
                env._link.endpoint.timeout = 1.5
                print(env.step({{"add": 1}}).observation)
        """
        with script(tmp_path, source) as client:
            assert comes_true(lambda: made) and made[0].in_step.wait(PATIENCE)
            client.send_signal(signal.SIGSTOP)
            time.sleep(2.6)
            client.send_signal(signal.SIGCONT)
            time.sleep(0.1)
            made[0].may_go_on.set()
            assert client.communicate(timeout=PATIENCE) == ("1\n", "")


def test_a_client_that_is_killed_has_its_environment_closed(tmp_path):
    with serve_counters() as (server, made):
        source = f"""
            from fehu_py.remote import connect
            env = connect({server.url!r})
            print(env.reset(), flush=True)
            input()
        """
        with script(tmp_path, source) as client:
            assert client.stdout.readline() == "(0, {})\n"
            assert not made[0].was_closed.is_set()
            client.kill()
            assert made[0].was_closed.wait(PATIENCE)


@pytest.mark.parametrize(("fault", "shown"), [("raise", "KeyError"), ("exit", "SystemExit: 3")])
def test_an_exception_reaches_its_client_and_no_other(fault, shown):
    with (
        serve(Counter, debug=True) as server,
        connect(server.url) as env,
        connect(server.url) as other,
    ):
        env.reset(options={"then": fault}), other.reset(seed=100)
        with pytest.raises(RemoteEnvError, match=f"failed in step: {shown}") as caught:
            env.step(ONE)
        assert "in _step" in caught.value.remote_traceback
        assert "in _step" in str(caught.value)
        assert "\x1b" not in str(caught.value)
        assert pickle.loads(pickle.dumps(caught.value)).remote_traceback
        assert (env.step(ONE).observation, other.step(ONE).observation) == (1, 101)


class Grader(Counter):
    def _step(self, action):
        if action["add"] == 9:
            raise fh.IllegalAction("nine is taken")
        return super()._step(action)

    def _reset(self, seed, options):
        if options:
            raise getattr(fh, options["raise"])("no")  # The answer is swordfish.
        return super()._reset(seed, options)


def failing_factory():
    raise KeyError("no")  # The answer is swordfish.


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("name", ["ArgumentError", "StateError", "ObservationError"])
def test_the_source_goes_to_the_log_and_only_with_debug_to_a_client(name, debug, caplog):
    with serve(Grader, debug=debug) as server, connect(server.url) as env:
        env.reset()
        with pytest.raises(fh.FehuError, match="no") as caught:
            env.reset(options={"raise": name})
    assert ("swordfish" in "".join(traceback.format_exception(caught.value))) == debug
    with serve(failing_factory, debug=debug) as server, json_client(server.url) as (_, error):
        assert "KeyError: 'no'" in error["reason"]
        assert ("swordfish" in str(error)) == debug
    assert caplog.text.count("swordfish") == 2


def test_a_traceback_within_an_errors_text_is_not_passed_on():
    with serve(failing_factory, debug=True) as inner, serve(lambda: connect(inner.url)) as outer:
        with pytest.raises(RemoteEnvError, match=r"KeyError: 'no'.*--debug") as caught:
            connect(outer.url)
        assert "Traceback" not in str(caught.value)


def test_an_illegal_action_is_one_for_the_client_too(caplog):
    with serve(Grader) as server, connect(server.url) as env:
        env.reset(seed=5)
        with pytest.raises(fh.IllegalAction, match="nine is taken") as caught:
            env.step({"add": 9})
        assert isinstance(pickle.loads(pickle.dumps(caught.value)), RemoteEnvError)
        assert env.step(ONE).observation == 6
        with json_client(server.url) as (client, _):
            ask(client, type="reset")
            error = ask(client, type="step", action={"add": 9})
        assert (error["kind"], error["illegal"], caplog.text) == ("environment", True, "")
        with pytest.raises(RemoteEnvError) as caught:
            env.reset(options={"raise": "IllegalAction"})
        assert not isinstance(caught.value, fh.IllegalAction)


def test_the_longest_seed():
    with serve(Echo) as server, connect(server.url) as env:
        with pytest.raises(fh.ElementError, match="1024 at most") as caught:
            env.reset(seed=2**1024)
        assert caught.value.path == ("seed",)
        assert env.reset(seed=2**1024 - 1)[1]["seed"] == 2**1024 - 1


def test_a_factory_that_fails():
    with serve(lambda: 1 / 0) as server, pytest.raises(RemoteEnvError, match="ZeroDivisionError"):
        connect(server.url)
    with serve(dict) as server, pytest.raises(RemoteEnvError, match="must be a fehu_py Env"):
        connect(server.url)


def test_two_clients_never_share_an_environment():
    shared = Counter()
    with serve(lambda: fh.Wrapper(shared)) as server, connect(server.url) as first:
        first.reset(seed=5)
        with pytest.raises(RemoteEnvError, match="make a new environment in each call"):
            connect(server.url)
        assert first.step(ONE).observation == 6


class Stubborn(Counter):
    def _close(self):
        raise OSError("the brake is stuck")


def test_a_failure_in_close_reaches_the_client_or_else_the_log(caplog):
    with serve(Stubborn) as server:
        with pytest.raises(RemoteEnvError, match="the brake is stuck"):
            connect(server.url).close()
        caplog.clear()
        with json_client(server.url):
            pass
    assert "the brake is stuck" in caplog.text


def test_the_server_refuses_a_bad_action_and_keeps_the_episode():
    with serve(Counter) as server, json_client(server.url) as (client, _):
        assert ask(client, type="step", action=ONE)["kind"] == "state"
        ask(client, type="reset", seed=5)
        for action in ({"add": 10}, {"add": "1"}, {"add": 0.5}):
            refusal = ask(client, type="step", action=action)
            assert (refusal["kind"], refusal["path"]) == ("refused", ["add"])
        for bad, path in [
            ({"seed": -1}, "seed"),
            ({"seed": "7"}, "seed"),
            ({"seed": hex(2**1024)}, "seed"),
            ({"seed": "0x" + "f" * 400_000}, "seed"),
            ({"options": {}}, "options"),
        ]:
            refusal = ask(client, type="reset", **bad)
            assert (refusal["kind"], refusal["path"]) == ("refused", [path])
        assert ask(client, type="step", action=ONE)["observation"] == 6


class Even(fh.Derived):
    def __init__(self):
        super().__init__(fh.Discrete(10))

    def _to_base(self, x):
        if x % 2:
            raise ValueError("it is odd")
        return x

    def _from_base(self, x):
        return self._to_base(x)

    def _sample(self, rng):
        return 0


def test_an_action_that_only_the_server_can_refuse():
    def make():
        return fh.Wrapper(Counter(), action_space=fh.Dict(add=Even()))

    with serve(make) as server, connect(server.url) as env:
        env.reset(seed=5)
        for action in ({"add": 10}, {"add": 3}):
            with pytest.raises(fh.ElementError) as caught:
                env.step(action)
            assert caught.value.path == ("add",)
        assert env.step({"add": 2}).observation == 7


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        ("lock", fh.ElementError, r"info\.deep\[1\]: no Value .*; send only"),
        ("huge", fh.ElementError, "the limit is 67108864"),
        ("leave", fh.ObservationError, "-1"),
    ],
)
def test_no_step_follows_one_that_the_client_never_saw(fault, error, words):
    with serve(Counter) as server, connect(server.url) as env:
        env.reset(options={"then": fault})
        with pytest.raises(error, match=words):
            env.step(ONE)
        with pytest.raises(fh.StateError, match="reset"):
            env.step(ONE)
        env.reset()
        assert env.step(ONE).observation == 1


def test_no_step_follows_an_observation_that_only_the_client_refuses():
    class EvenTotal(Even):
        def __init__(self):
            fh.Derived.__init__(self, fh.Discrete(10**6))

    with serve(Counter) as server, connect(server.url, observation_space=EvenTotal()) as env:
        env.reset()
        with pytest.raises(fh.ObservationError, match="it is odd"):
            env.step(ONE)
        with pytest.raises(fh.StateError, match="reset"):
            env.step(ONE)
        env.reset()
        assert env.step({"add": 2}).observation == 2


@dataclasses.dataclass
class Clamped:
    level: float

    def __post_init__(self):
        self.level = min(self.level, 1.0)


def test_an_observation_that_the_clients_class_would_change_is_refused():
    served, ours = fh.Dict(level=fh.Float(0, 9)), fh.record(Clamped, level=fh.Float(0, 9))

    def make():
        return fh.wrappers.MapObservation(Counter(), served, lambda total: {"level": float(total)})

    with serve(make) as server, connect(server.url, observation_space=ours) as env:
        assert env.reset(seed=1)[0] == Clamped(1.0)
        with pytest.raises(fh.ObservationError, match="level"):
            env.reset(seed=5)


def test_options_that_have_no_value():
    with serve(Counter) as server, connect(server.url) as env:
        with pytest.raises(fh.ElementError, match="no Value") as caught:
            env.reset(options={"goal": object()})
        assert caught.value.path == ("options", "goal")
        assert env.reset(seed=1) == (1, {})


def test_a_closing_server_closes_every_environment_and_says_why():
    with serve_counters() as (server, made), connect(server.url) as env, connect(server.url):
        server.close()
        assert [env.was_closed.is_set() for env in made] == [True, True]
        assert_has_ended(env, "the server is shutting down")


def test_a_stuck_environment_gets_a_warning_and_is_closed_when_it_returns(monkeypatch):
    monkeypatch.setattr("fehu_py.remote.server.CLOSE_SECONDS", 0.01)
    with serve_counters() as (server, made), json_client(server.url) as (client, _):
        made[0].reset(options={"then": "wait"})
        client.send('{"type": "step", "action": {"add": 1}}')
        assert made[0].in_step.wait(PATIENCE)
        with pytest.warns(RuntimeWarning, match="1 of the environments"):
            server.close()
        made[0].may_go_on.set()
        assert made[0].was_closed.wait(PATIENCE)
        monkeypatch.undo()


def test_another_thread_may_close_a_connection_but_not_use_it():
    with serve_counters() as (server, made), ThreadPoolExecutor() as pool:
        env = connect(server.url)
        env.reset(options={"then": "wait"})
        waiting = pool.submit(env.step, ONE)
        assert made[0].in_step.wait(PATIENCE)
        with pytest.raises(fh.StateError, match="another thread"):
            env.render()
        env.close()
        assert isinstance(waiting.exception(PATIENCE), RemoteConnectionError)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_forked_child_can_neither_use_nor_harm_its_parents_connection(tmp_path):
    source = """
        import os, sys, warnings
        import fehu_py as fh
        from fehu_py.remote import connect, serve
        from tests.remote.envs import Counter
        warnings.simplefilter("ignore")  # Python warns of a fork beside threads.
        with serve(Counter) as server, connect(server.url) as env:
            env.reset(seed=5)
            if not os.fork():
                try:
                    env.step({"add": 1})
                except fh.StateError as error:
                    print("forked" in str(error))
                sys.exit()
            os.wait()
            print(env.step({"add": 1}).observation)
    """
    with script(tmp_path, source) as process:
        assert process.communicate(timeout=PATIENCE) == ("True\n6\n", "")


def test_a_server_that_nobody_closed_closes_its_environments_at_exit(tmp_path):
    source = """
        from fehu_py.remote import connect, serve
        from tests.remote.envs import Counter
        env = connect(serve(lambda: Counter(folder=".")).url)
    """
    with script(tmp_path, source) as process:
        assert process.wait(PATIENCE) == 0
    assert comes_true(lambda: list(tmp_path.glob("closed-*")))


def test_what_would_miss_the_server_is_refused():
    with serve(Counter) as server, connect(server.url) as env:
        for duplicate in (pickle.dumps, copy.deepcopy, copy.copy):
            with pytest.raises(fh.StateError, match="its state is on the server"):
                duplicate(env)
        with pytest.raises(AttributeError, match="cannot be set on the server"):
            env.unwrapped.seconds = 1
        with pytest.raises(AttributeError, match="cannot be set on the server"):
            fh.Wrapper(env).set_wrapper_attr("seconds", 1)
