"""The other side of a connection: servers in other processes, and peers that misbehave."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import urllib.parse

import websockets.sync.client
import websockets.sync.server

from fehu_py.remote import serve
from tests.leaks import ROOT
from tests.remote.envs import Counter

PATIENCE = 60


@contextlib.contextmanager
def fehu_serve(*arguments, python=sys.executable, variables=None):
    """Run `fehu serve`, and give its process with the line that it printed."""
    with subprocess.Popen(
        [python, "-W", "error", "-m", "fehu_py", "serve", *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | (variables or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            yield process, url
        finally:
            process.kill()


@contextlib.contextmanager
def serve_counters(**options):
    """Give a server of Counters, and the list of those that it has made."""
    made = []

    def make():
        made.append(env := Counter())
        return env

    with serve(make, **options) as server:
        try:
            yield server, made
        finally:
            for env in made:
                env.may_go_on.set()


@contextlib.contextmanager
def json_client(url):
    """Give a WebSocket of the `websockets` package itself, with the server's first message."""
    with websockets.sync.client.connect(
        url, subprotocols=["fehu.v1"], proxy=None, max_size=None, open_timeout=PATIENCE
    ) as client:
        yield client, json.loads(client.recv(PATIENCE))


def ask(client, **request):
    client.send(json.dumps(request))
    return json.loads(client.recv(PATIENCE))


def bare_socket(url):
    parts = urllib.parse.urlsplit(url)
    return socket.create_connection((parts.hostname, parts.port), PATIENCE)


def read_to_end(sock):
    data = b""
    with contextlib.suppress(ConnectionResetError):
        while piece := sock.recv(2**16):
            data += piece
    return data


@contextlib.contextmanager
def false_server(handler, **options):
    """Give the URL of a WebSocket server that runs `handler` on each connection."""

    def handle(client):
        with contextlib.suppress(websockets.ConnectionClosed):
            handler(client)

    options = {"subprotocols": ["fehu.v1"]} | options
    with websockets.sync.server.serve(handle, "127.0.0.1", 0, **options) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        try:
            yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}/?token=hunter2"
        finally:
            server.shutdown()
            thread.join()


@contextlib.contextmanager
def bytes_server(reply):
    """Give the URL of a server that answers one connection's first bytes with `reply(them)`."""

    def answer():
        with contextlib.suppress(OSError), listener.accept()[0] as sock:
            sock.sendall(reply(sock.recv(2**16)))
            sock.shutdown(socket.SHUT_WR)
            read_to_end(sock)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        thread = threading.Thread(target=answer)
        thread.start()
        yield f"ws://127.0.0.1:{listener.getsockname()[1]}/?token=hunter2"
        thread.join()


def hello_of(**changes):
    """Return the hello of a Counter's server."""
    specs = {
        "version": 1,
        "observation_space": {"kind": "Discrete", "n": 10**6},
        "action_space": {"kind": "Dict", "spaces": {"add": {"kind": "Discrete", "n": 10}}},
    }
    fields = {"name": "Counter", "specs": specs, "render_mode": None, "out_of_bounds": "raise"}
    return json.dumps(
        {"type": "hello", **fields, "render_fps": None, "exposed": [], "depth": 0} | changes
    )
