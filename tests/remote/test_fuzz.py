"""Neither side trusts the other: damaged messages and frames give only the documented outcomes.

For a long hunt: pytest tests/remote/test_fuzz.py --hypothesis-profile=long
"""

import base64
import contextlib
import hashlib
import json
import re
import socket
import sys

import msgspec
import pytest
import websockets
from hypothesis import given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py import value, wire
from fehu_py.remote import RemoteConnectionError, connect, serve
from tests.leaks import script
from tests.remote.envs import Echo, every_kind
from tests.remote.peers import (
    PATIENCE,
    ask,
    bare_socket,
    bytes_server,
    false_server,
    hello_of,
    json_client,
    read_to_end,
)

pytestmark = pytest.mark.slow

KINDS = every_kind()
SPACE = fh.Dict({name: KINDS[name] for name in KINDS.keys() if name != "boxes"})  # noqa: SIM118
SPACE.seed(0)
ELEMENT = SPACE.sample()
INFO = value.of({"a": [1, 2.5, None], "b": ELEMENT["binary"]})
SPECS = json.loads(wire.to_json(wire.EnvSpecs(SPACE.spec, fh.DiscreteSpec(2))))

JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=5),
    lambda junk: (
        st.lists(junk, max_size=3) | st.dictionaries(st.text(max_size=5), junk, max_size=3)
    ),
    max_leaves=5,
)


@st.composite
def damaged_bytes(draw, data):
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 8))] = draw(st.binary(max_size=8))
    return bytes(data)


@st.composite
def damaged_tree(draw, tree):
    """Replace, damage or remove one node."""
    if isinstance(tree, bytes):
        return draw(damaged_bytes(tree) | JUNK)
    if not tree or not isinstance(tree, dict | list) or draw(st.integers(0, 7)) == 7:
        return draw(JUNK)
    tree = tree.copy()
    key = draw(st.sampled_from(list(tree) if isinstance(tree, dict) else range(len(tree))))
    if draw(st.integers(0, 7)) == 7:
        del tree[key]
    else:
        tree[key] = draw(damaged_tree(tree[key]))
    return tree


def damaged_text(message):
    spoiled = damaged_bytes(json.dumps(message).encode())
    return damaged_tree(message).map(json.dumps) | spoiled.map(lambda x: x.decode(errors="replace"))


def damaged_binary(message):
    encode = msgspec.msgpack.encode
    return damaged_tree(message).map(encode) | damaged_bytes(encode(message))


@pytest.fixture
def server():
    with serve(lambda: Echo(SPACE), expose=["render_mode"], token="a") as server:
        yield server


def test_damaged_requests(server):
    @given(
        damaged_text({"type": "step", "action": wire.to_plain(SPACE, ELEMENT)})
        | damaged_text({"type": "reset", "seed": 1, "options": json.loads(wire.to_json(INFO))})
        | damaged_text({"type": "get", "name": "render_mode"})
        | damaged_binary({"type": "step", "action": wire.Codec(SPACE).encode(ELEMENT)})
        | damaged_binary({"type": "reset", "seed": 1, "options": wire.to_bytes(INFO)})
    )
    def check(message):
        with json_client(server.url) as (client, _):
            ask(client, type="reset")
            client.send(message)
            try:
                answer = client.recv(PATIENCE)
            except websockets.ConnectionClosedError as ended:
                assert (ended.rcvd.code, bool(ended.rcvd.reason)) == (1007, True)
                return
            if isinstance(answer, str):
                assert json.loads(answer).get("kind", "refused") == "refused"
            assert ask(client, type="reset")["type"] == "started"

    check()


def test_damaged_handshakes_and_frames_from_a_client(server):
    handshake = (
        f"GET /?{server.url.partition('?')[2]} HTTP/1.1\r\nHost: here\r\nUpgrade: websocket\r\n"
        "Connection: Upgrade\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: fehu.v1\r\n\r\n"
    ).encode()
    frames = b'\x01\x88\0\0\0\0{"type":\x89\x80\0\0\0\0\x80\x88\0\0\0\0"reset"}\x88\x80\0\0\0\0'

    # An exception in one of the server's threads fails the test too, as a warning.
    @given(
        damaged_bytes(handshake), damaged_bytes(frames), st.sampled_from(["one", "other", "both"])
    )
    def check(bad_handshake, bad_frames, which):
        with bare_socket(server.url) as sock:
            sock.sendall(handshake if which == "other" else bad_handshake)
            with contextlib.suppress(OSError):
                if which == "other":
                    assert sock.recv(12) == b"HTTP/1.1 101"
                sock.sendall(frames if which == "one" else bad_frames)
                sock.shutdown(socket.SHUT_WR)
            assert not read_to_end(sock).startswith(b"HTTP/1.1 500")

    check()
    connect(server.url).close()


def drive(url):
    """Use a connection. All that comes out must be a member, or one of our errors as plain text."""
    try:
        with connect(url, timeout=PATIENCE) as env:
            assert repr(env).isprintable()
            assert env.observation_space.contains(env.reset()[0]) or env.out_of_bounds == "warn"
            step = env.step(0)
            assert step.reward == step.reward
            env.render()
    except fh.FehuError as error:
        assert not isinstance(error, TimeoutError)
        assert (
            "".join([str(error), *getattr(error, "__notes__", [])]).replace("\n", "").isprintable()
        )


def test_damaged_answers():
    seen = {"observation": wire.Codec(SPACE).encode(ELEMENT), "info": wire.to_bytes(INFO)}
    flags = {"reward": 1.0, "terminated": False, "truncated": False}
    hello = json.loads(hello_of(specs=SPECS))
    answers = [
        {"type": "started", **seen},
        {"type": "stepped", **seen, **flags},
        {"type": "returned", "value": wire.to_bytes(INFO)},
        {"type": "closed"},
    ]
    failure = {"type": "error", "kind": "state", "reason": "\a", "path": ["\a"], "traceback": "\a"}
    sound = [json.dumps(hello), *map(msgspec.msgpack.encode, answers)]
    recital = []

    def recite(client):
        for message in list(recital):
            client.send(message)
            client.recv()

    @given(st.data(), st.integers(0, 4))
    def check(data, turn):
        recital[:] = sound
        usual = damaged_binary(answers[turn - 1]) if turn else damaged_text(hello)
        recital[turn] = data.draw(usual | usual | damaged_text(failure))
        drive(url)

    with false_server(recite) as url:
        check()


def accepting(request):
    key = re.search(rb"Sec-WebSocket-Key: (\S+)", request)[1]
    digest = hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
    return (
        b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Protocol: fehu.v1\r\nSec-WebSocket-Accept: %s\r\n\r\n"
    ) % base64.b64encode(digest)


def frame(text):
    return b"\x81\x7e" + len(text).to_bytes(2) + text.encode()


@given(
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 8), st.binary(max_size=8)), max_size=3)
)
def test_damaged_handshakes_and_frames_from_a_server(changes):
    def reply(request):
        data = bytearray(accepting(request) + b"\x89\x00" + frame(hello_of()))
        for start, length, piece in changes:
            data[start : start + length] = piece
        return data

    with bytes_server(reply) as url:
        drive(url)


@pytest.mark.parametrize(
    ("after", "words"),
    [
        (b"\x82\x7f" + (2**40).to_bytes(8), "67108864"),
        (frame(hello_of()) + b"\x82\x01\x80", "an answer came with no request"),
    ],
    ids=["oversized", "unasked"],
)
def test_a_client_refuses_an_answer_that_is_oversized_or_unasked(after, words):
    with (
        bytes_server(lambda request: accepting(request) + after) as url,
        pytest.raises(RemoteConnectionError, match=words),
        connect(url) as env,
    ):
        env.reset()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_a_hello_cannot_make_the_client_allocate_a_huge_space(tmp_path):
    by_row = {"shape": [2, 1], "data": [1, 2]}
    box = {"kind": "Box", "low": 0, "high": by_row, "shape": [2, 2**30], "dtype": "float64"}
    parts = [box, {"kind": "MultiDiscrete", "nvec": by_row, "shape": [2, 2**30]}]
    huge = {"kind": "Tuple", "spaces": [*parts, {"kind": "Sequence", "base": box, "stack": True}]}
    hello = hello_of(specs={"version": 1, "observation_space": huge, "action_space": huge})
    with bytes_server(lambda request: accepting(request) + frame(hello)) as url:
        source = f"""
            import os, resource
            os.environ["OPENBLAS_NUM_THREADS"] = "1"
            resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
            from fehu_py.remote import connect
            connect({url!r}).close()
        """
        with script(tmp_path, source) as process:
            assert process.communicate(timeout=PATIENCE) == ("", "")
