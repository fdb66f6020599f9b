"""docs/protocol.md is enough to write a client from."""

import json
import re
import shutil
import subprocess

import gymnasium
import msgspec
import pytest

from fehu_py import wire
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.remote import serve
from tests.leaks import ROOT
from tests.remote.envs import Corridor
from tests.remote.peers import PATIENCE, ask, json_client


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
