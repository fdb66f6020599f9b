"""docs/protocol.md is enough to write a client from."""

import json
import re
import shutil
import subprocess

import gymnasium
import msgspec
import numpy as np
import pytest

import fehu_py as fh
from fehu_py import wire
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.remote import serve
from tests.leaks import ROOT
from tests.remote.envs import Corridor, Echo
from tests.remote.peers import PATIENCE, ask, json_client

pytestmark = pytest.mark.slow


def test_the_pages_conversation():
    page = (ROOT / "docs" / "protocol.md").read_text("utf-8")
    [block] = re.findall(r"^```protocol\n(.*?)^```", page, re.M | re.S)
    hello, *rest = map(json.loads, re.split(r"^[<>] ", block, flags=re.M)[1:])
    with serve(Corridor, expose=["length"]) as server, json_client(server.url) as (client, first):
        assert first == hello
        for request, expected in zip(rest[::2], rest[1::2], strict=True):
            answer = ask(client, **request)
            assert answer | ({"reason": "..."} if "reason" in answer else {}) == expected


def test_binary_frames_are_as_the_page_says():
    def ask_in_binary(**request):
        client.send(msgspec.msgpack.encode(request))
        return client.recv(PATIENCE)

    env = Corridor()
    go = wire.Codec(env.action_space).encode("go")
    with serve(Corridor) as server, json_client(server.url) as (client, _):
        ask(client, type="reset")
        refusal = json.loads(ask_in_binary(type="step", action=go[:8] + (2).to_bytes(8, "little")))
        assert refusal["kind"] == "refused"
        answer = msgspec.msgpack.decode(ask_in_binary(type="step", action=go))
    assert answer.pop("info") == {"left": 1}
    assert answer.pop("observation") == wire.Codec(env.observation_space).encode(1)
    assert answer == {"type": "stepped", "reward": 0.0, "terminated": False, "truncated": False}


def cart_pole():
    return from_gymnasium(gymnasium.make("CartPole-v1"))


@pytest.mark.skipif(shutil.which("node") is None, reason="Node is not installed")
@pytest.mark.parametrize("make", [cart_pole, Corridor])
def test_the_javascript_client_plays_the_local_trajectory(make):
    with make() as env:
        env.reset(seed=0)
        actions = [wire.from_plain(env.action_space, i, indices=True).unwrap() for i in (0, 1)]
        steps = [env.step(actions[0])]
        while not (steps[-1].terminated or steps[-1].truncated):
            steps.append(env.step(actions[len(steps) % 2]))
    example = ROOT / "examples" / "remote_client.mjs"
    with serve(make) as server:
        command = ["node", "--experimental-websocket", example, server.url]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    assert "refused: " in done.stderr
    assert json.loads(done.stdout) == {
        "steps": len(steps),
        "total": sum(step.reward for step in steps),
        "observation": wire.to_plain(env.observation_space, steps[-1].observation),
    }


LARGE = 2**53 + 1


def test_hex_is_exact_in_an_action_and_in_options():
    space = fh.Tuple(fh.Int(), fh.Discrete(2**62), fh.Box(0, 2**64 - 1, (2,), np.uint64))
    array = {"variant": "IntArray", "dtype": "int64", "shape": [2], "data": [1, hex(-LARGE)]}
    options = {"version": 1, "variant": "Dict", "fields": {"ids": array}}
    with serve(lambda: Echo(space)) as server, json_client(server.url) as (client, _):
        info = ask(client, type="reset", options=options)["info"]
        assert info["fields"]["options"]["fields"]["ids"]["data"] == [1, -LARGE]
        for bad in (hex(2**63), "0x", "0X1", "1", "0x1\n"):
            refusal = ask(client, type="step", action=[bad, 0, [0, 0]])
            assert (refusal["kind"], refusal["path"]) == ("refused", [0])
        step = ask(client, type="step", action=[hex(-LARGE), hex(LARGE), [1, hex(2**64 - 1)]])
    assert step["observation"][0] == [-LARGE, LARGE, [1, 2**64 - 1]]


class Constant(fh.Env):
    def __init__(self, space, observation):
        super().__init__(observation_space=space, action_space=fh.Discrete(1))
        self.observation = observation

    def _reset(self, seed, options):
        return self.observation, {}

    def _step(self, action):
        return fh.Step(self.observation, terminated=True)


@pytest.mark.skipif(shutil.which("node") is None, reason="Node is not installed")
def test_the_javascript_client_keeps_large_integers():
    space = fh.Tuple(fh.Int(), fh.Int(), fh.Int(), fh.Float(), fh.Text(None, charset=None))
    observation = (LARGE, -LARGE, 2**53 - 1, 1e22, f'\\"{LARGE}')
    example = ROOT / "examples" / "remote_client.mjs"
    with serve(lambda: Constant(space, observation)) as server:
        command = ["node", "--experimental-websocket", example, server.url]
        done = subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE)
    assert wire.from_plain(space, json.loads(done.stdout)["observation"]).unwrap() == observation


def test_the_pages_websockets_client_takes_a_large_image_and_sends_no_pings(monkeypatch):
    page = (ROOT / "docs" / "protocol.md").read_text("utf-8")
    [block] = re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)
    monkeypatch.setenv("no_proxy", "*")
    image = np.full((480, 640, 3), 255, np.uint8)
    with serve(lambda: Constant(fh.Box(0, 255, image.shape, np.uint8), image)) as server:
        exec(block, names := {"url": server.url})
    assert np.array_equal(json.loads(names["started"])["observation"], image)
    assert names["client"].ping_interval is None
