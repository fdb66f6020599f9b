"""Served environments on loopback, each server in a process of its own.

The peer is OpenEnv, which needs a virtual environment of its own (`OPENENV_PYTHON` names another):

    python -m venv .venv-openenv && .venv-openenv/bin/pip install openenv==0.10.0

`python -m benchmarks.remote soak` prints a server's memory and threads over a long run.
"""

import contextlib
import dataclasses
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import fehu_py as fh
from benchmarks.timing import Case, Timing, measure
from fehu_py.remote import connect
from fehu_py.vector import VectorEnv
from fehu_py.wrappers import TimeLimit

ROOT = Path(__file__).parent.parent
OPENENV_PYTHON = os.environ.get("OPENENV_PYTHON", str(ROOT / ".venv-openenv/bin/python"))
ISOLATED = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]

SPACES = {"small": fh.Box(-1, 1, (4,)), "image": fh.Box(0, 255, (84, 84, 3), np.uint8)}
STEPS_A_CALL = 200
OPENENV_SETUPS = {"default": "OpenEnv", "tuned": "OpenEnv, async and uncompressed"}


class Still(fh.Env):
    """It does no work, so that only serving is timed."""

    def __init__(self, kind="small", seconds=0.0, with_info=False):
        super().__init__(observation_space=SPACES[kind], action_space=fh.Discrete(2))
        self.observation = SPACES[kind].sample(rng=np.random.default_rng(0))
        self.seconds = seconds
        self.info = {"lives": 3, "speed": np.float64(0.5), "mode": "fast"} if with_info else {}

    def _reset(self, seed, options):
        return self.observation, {}

    def _step(self, action):
        if self.seconds:
            time.sleep(self.seconds)
        return fh.Step(self.observation, 1.0, info=self.info)


@contextlib.contextmanager
def running(*command: str) -> Iterator[subprocess.Popen[str]]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def our_server(*arguments: str) -> contextlib.AbstractContextManager[subprocess.Popen[str]]:
    options = [f"--arg={argument}" for argument in arguments]
    return running(sys.executable, "-m", "fehu_py", "serve", "benchmarks.remote:Still", *options)


def url_of(server: subprocess.Popen[str]) -> str:
    return server.stdout.readline().strip()


def cases() -> Iterator[Case | Timing]:
    yield from sixteen_slow_servers()
    if not Path(OPENENV_PYTHON).exists():
        print("OpenEnv is not installed: see benchmarks/remote.py")
    elif not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        print("OpenEnv runs only in a network namespace, and none can be made")
    else:
        command = [*ISOLATED, sys.executable, "-m", "benchmarks.remote", "openenv"]
        lines = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        yield from (Timing(**json.loads(line)) for line in lines.splitlines())


def sixteen_slow_servers() -> Iterator[Case]:
    def wrapped(url: str) -> fh.Env:
        return TimeLimit(connect(url), 1000)

    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(our_server("seconds=0.005")) for _ in range(16)]
        factories = [functools.partial(wrapped, url_of(server)) for server in servers]
        threads = stack.enter_context(VectorEnv(factories, threads=True))
        in_turn = stack.enter_context(VectorEnv(factories))
        threads.reset(seed=0), in_turn.reset(seed=0)
        actions = np.ones(16, np.int64)
        yield Case(
            "serving, threads",
            "16 wrapped connections to 5 ms servers",
            lambda: threads.step(actions),
            lambda: in_turn.step(actions),
            peer_name="no threads",
            seconds_a_round=0.2,
        )


def beside_openenv(setup: str, peer_name: str) -> Iterator[Timing]:
    peer = OPENENV_PYTHON, str(Path(__file__).with_name("openenv_peer.py"))

    def ours() -> None:
        for _ in range(STEPS_A_CALL):
            env.step(1)

    def theirs() -> None:
        print(kind, STEPS_A_CALL, file=driver.stdin, flush=True)
        if not driver.stdout.readline():
            raise RuntimeError("OpenEnv's client has stopped")

    with (
        running(*peer, "serve", setup) as their_server,
        running(*peer, "drive", url_of(their_server), setup) as driver,
    ):
        for kind in SPACES:
            with our_server(f"kind={kind}") as server, connect(url_of(server)) as env:
                env.reset(seed=0)
                name = f"beside {peer_name}"
                yield measure(Case(f"serving, {kind}", name, ours, theirs, peer_name, STEPS_A_CALL))


def soak() -> None:
    def show(moment: str) -> None:
        for side, pid in (("server", server.pid), ("client", os.getpid())):
            status = Path(f"/proc/{pid}/status").read_text()
            memory, threads = re.findall(r"^(?:VmRSS|Threads):\s*(\d+)", status, re.M)
            files = len(os.listdir(f"/proc/{pid}/fd"))
            print(f"{moment:>18}, {side}: {memory} kB, {threads} threads, {files} files")

    with our_server("with_info=true") as server:
        url = url_of(server)
        with connect(url) as env:
            env.reset(seed=0)
            for steps in range(1, 200_001):
                env.step(1)
                if steps in (1_000, 100_000, 200_000):
                    show(f"{steps} steps")
        for connections in range(1, 2_001):
            with connect(url) as env:
                env.reset(seed=connections), env.step(1)
            if connections in (100, 1_000, 2_000):
                show(f"{connections} connections")


if __name__ == "__main__":
    if sys.argv[1:] == ["soak"]:
        soak()
    elif sys.argv[1:] == ["openenv"]:  # `cases` starts this inside the namespace.
        for setup, peer_name in OPENENV_SETUPS.items():
            for timing in beside_openenv(setup, peer_name):
                print(json.dumps(dataclasses.asdict(timing)))
    else:
        sys.exit(__doc__)
