"""OpenEnv's side of benchmarks/remote.py, which runs this file in OpenEnv's own Python.

`serve SETUP` prints a URL. `drive URL SETUP` reads a kind of observation and a number of steps from
each line of its input, takes them, and prints a line.

The setup "default" is OpenEnv as it comes, with its blocking client. "tuned" is its fastest on
loopback: the async client, and no compression.

OpenEnv may report usage, so it starts only where there is no network but loopback.
"""

import socket
import sys

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("run this in a network namespace with only loopback, as benchmarks/remote.py does")

import asyncio
import base64

import numpy as np
import uvicorn
from openenv.core.env_server.http_server import create_fastapi_app
from openenv.core.env_server.interfaces import Environment
from openenv.core.env_server.types import Action, Observation, State
from openenv.core.generic_client import GenericEnvClient

RNG = np.random.default_rng(0)
NUMBERS = RNG.uniform(-1, 1, 4).astype(np.float32)
IMAGE = RNG.integers(0, 256, (84, 84, 3), np.uint8)


class Push(Action):
    kind: str


class Seen(Observation):
    numbers: list[float] | None = None
    image: str | None = None


def serve(setup):
    class Still(Environment):
        state = State()

        def reset(self, seed=None, episode_id=None, **options):
            return Seen()

        def step(self, action, timeout_s=None, **options):
            if action.kind == "image":
                return Seen(image=base64.b64encode(IMAGE).decode(), reward=1.0)
            return Seen(numbers=NUMBERS.tolist(), reward=1.0)

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    app = create_fastapi_app(Still, Push, Seen)
    config = uvicorn.Config(app, log_level="critical", ws_per_message_deflate=setup == "default")
    uvicorn.Server(config).run([listener])


def array_of(result):
    """Both sides end with an array in hand."""
    if image := result.observation["image"]:
        return np.frombuffer(base64.b64decode(image), np.uint8).reshape(IMAGE.shape)
    return np.array(result.observation["numbers"], np.float32)


def drive(url):
    with GenericEnvClient(base_url=url).sync() as env:
        env.reset()
        for line in sys.stdin:
            kind, steps = line.split()
            for _ in range(int(steps)):
                array_of(env.step({"kind": kind}))
            print("done", flush=True)


async def drive_async(url):
    async with GenericEnvClient(base_url=url) as env:
        await env.reset()
        while line := await asyncio.to_thread(sys.stdin.readline):
            kind, steps = line.split()
            for _ in range(int(steps)):
                array_of(await env.step({"kind": kind}))
            print("done", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["serve", setup]:
            serve(setup)
        case ["drive", url, "default"]:
            drive(url)
        case ["drive", url, "tuned"]:
            asyncio.run(drive_async(url))
