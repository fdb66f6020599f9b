"""`fehu serve`, and a URL as a source of the other commands."""

import json
import signal
import sys

import pytest

from fehu_py.remote import RemoteConnectionError, RemoteEnvError, connect
from tests.cli.test_commands import fehu
from tests.remote.peers import PATIENCE, fehu_serve

pytestmark = pytest.mark.slow

COUNTER = "tests.remote.envs:Counter"


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_every_environment(number, tmp_path):
    with (
        fehu_serve(COUNTER, "--arg", f"folder={tmp_path}") as (process, url),
        connect(url) as env,
        connect(url),
    ):
        env.reset()
        process.send_signal(number)
        assert process.communicate(timeout=PATIENCE) == ("", "")
        assert process.returncode == 0
        assert len(list(tmp_path.glob("closed-*"))) == 2
        with pytest.raises(RemoteConnectionError, match="shutting down"):
            env.reset()


def test_a_url_is_a_source():
    corridor = "tests.remote.envs:Corridor"
    with fehu_serve(corridor, "--arg", "length=5", "--max-clients", 1, "--json") as (_, line):
        url = json.loads(line)["url"]
        assert fehu(f"show {url}").stdout == fehu(f"show {corridor} --arg length=5").stdout
        assert "n changed from 3 to 5" in fehu(f"diff {corridor} {url}", 1).stdout
        assert "no findings" in fehu(f"check {url} --episodes 2 --max-steps 20").stdout


def test_the_token_shows_in_no_output(monkeypatch):
    monkeypatch.setenv("FEHU_TOKEN", "hunter2")
    with fehu_serve(COUNTER, "--expose", "seconds") as (_, address):
        assert "hunter2" not in address
        with connect(address) as env:
            assert env.get_wrapper_attr("seconds") == 0
        url = f"{address}?token=hunter2"
        lines = f"diff {url} tests.remote.envs:every_kind", f"show a {url}", f"show {url[5:]}"
        for line in (*lines, f"show {url}2"):
            message = fehu(line, 2).stderr
            assert "127.0.0.1" in message
            assert "hunter2" not in message


@pytest.mark.parametrize("flags", [(), ("--debug",)])
def test_a_traceback_goes_to_standard_error_and_with_debug_to_the_client(flags):
    with fehu_serve(COUNTER, *flags) as (process, url), connect(url) as env:
        env.reset(options={"then": "raise"})
        with pytest.raises(RemoteEnvError, match="KeyError") as caught:
            env.step({"add": 1})
        process.kill()
        log = process.stderr.read()
    assert ("in _step" in str(caught.value)) == bool(flags)
    assert "in _step" in log
    assert "\x1b" not in log
