"""Recording and reading episodes, beside both of Minari's storages and `np.savez_compressed`.

The time to record is what a recorder adds to the same steps without it, closing included.
"""

import contextlib
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import ale_py
import gymnasium
import numpy as np

import fehu_py as fh
from benchmarks.timing import Timing
from fehu_py.episodes import Episode, Recorder, VectorRecorder, load, save
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.vector import BatchEnv

ROUNDS = 3
STEPS_A_TURN = 20
MEMORY_MB = 60


class Goals(gymnasium.Env):
    """A robot's Dict of small arrays, which move smoothly, and an info."""

    def __init__(self) -> None:
        sizes = {"observation": 25, "achieved_goal": 3, "desired_goal": 3}
        boxes = {key: gymnasium.spaces.Box(-np.inf, np.inf, (n,)) for key, n in sizes.items()}
        self.observation_space = gymnasium.spaces.Dict(boxes)
        self.action_space = gymnasium.spaces.Box(-1, 1, (4,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.t, self.state = 0, self.np_random.random(28, np.float32)
        return self.observe(), {"is_success": False, "distance": 1.0}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.t += 1
        self.state[:24] += np.tile(action, 6) / 50
        distance = float(abs(self.state[0] - self.state[25]))
        info = {"is_success": distance < 0.05, "distance": distance}
        return self.observe(), -distance, False, self.t == 50, info

    def observe(self) -> dict[str, Any]:
        state = self.state.copy()
        return {"observation": state[:25], "achieved_goal": state[:3], "desired_goal": state[25:]}


def pong() -> gymnasium.Env[Any, Any]:
    gymnasium.register_envs(ale_py)
    return gymnasium.make("ALE/Pong-v5", max_episode_steps=150)


# Each with the steps of a round. Minari's Arrow storage slows as a data set grows.
SUBJECTS: dict[str, tuple[Callable[[], gymnasium.Env[Any, Any]], int]] = {
    "CartPole": (lambda: gymnasium.make("CartPole-v1"), 2000),
    "Dict": (Goals, 1000),
    "Atari": (pong, 300),
}


class Cost(NamedTuple):
    """For each step: microseconds to record, to read and to sample, and bytes."""

    record: float
    read: float
    sample: float
    size: float


def cases() -> Iterator[Timing]:
    has_minari = all(importlib.util.find_spec(name) for name in ("minari", "jax", "h5py"))
    if not has_minari:
        print('Minari is left out: pip install "minari[hdf5,arrow,create]"')
    for name, (make, steps) in SUBJECTS.items():
        space = make().action_space
        space.seed(0)
        actions = [space.sample() for _ in range(steps)]
        ours = _median_cost(_ours, make, actions)
        peers = {}
        if has_minari:
            for storage, label in [("hdf5", "Minari HDF5"), ("arrow", "Minari Arrow")]:
                peers[label] = _median_cost(_minari, make, actions, storage)
        if name == "Atari":
            peers["savez_compressed"] = _median_cost(_savez, make, actions)
        for label, peer in peers.items():
            yield Timing("episodes, recording", name, label, ours.record, peer.record)
            yield Timing("episodes, reading", name, label, ours.read, peer.read)
            yield Timing("episodes, size", name, label, ours.size, peer.size, unit="bytes")
            if label.startswith("Minari"):
                yield Timing("episodes, minibatches", name, label, ours.sample, peer.sample)
        yield Timing("episodes, minibatches", name, "reading in order", ours.sample, ours.read)
    yield longest_wait()
    if sys.platform == "linux":
        yield from _memory()
        yield from minibatch_memory()


def _median_cost(measure: Callable[..., Cost], *arguments: Any) -> Cost:
    costs = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            costs.append(measure(Path(folder), *arguments))
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def _seconds(function: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def _added_seconds(bare: Any, recorded: Any, actions: list[Any]) -> float:
    """Step the two by turns, so that a change in the machine's speed touches both alike."""
    totals = [0.0, 0.0]
    for env in (bare, recorded):
        env.reset(seed=0)
    for start in range(0, len(actions), STEPS_A_TURN):
        for side, env in enumerate((bare, recorded)):
            totals[side] += _seconds(_play, env, actions, start)
    return totals[1] - totals[0]


def _play(env: Any, actions: list[Any], start: int) -> None:
    for count, action in enumerate(actions[start : start + STEPS_A_TURN], start):
        if any(env.step(action)[2:4]):
            env.reset(seed=count)  # Given none, Minari would draw one and play other episodes.


def _cost(
    folder: Path,
    steps: int,
    recording: float,
    read: Callable[[], object],
    sample: Callable[[], object],
) -> Cost:
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    medians = [statistics.median(_seconds(call) for _ in range(3)) for call in (read, sample)]
    return Cost(*(seconds / steps * 1e6 for seconds in (recording, *medians)), size / steps)


def _ours(folder: Path, make: Callable[[], Any], actions: list[Any]) -> Cost:
    recorder = Recorder(from_gymnasium(make()), folder)
    seconds = _added_seconds(from_gymnasium(make()), recorder, actions) + _seconds(recorder.close)

    def sample() -> int:
        return sum(len(batch.rewards) for batch in load(folder).batches(256))

    return _cost(folder, len(actions), seconds, lambda: sum(map(len, load(folder))), sample)


def _minari(folder: Path, make: Callable[[], Any], actions: list[Any], storage: str) -> Cost:
    import minari

    with mock.patch.dict(os.environ, MINARI_DATASETS_PATH=str(folder)):
        # By default it would store frames as JPEG, which is not the same work.
        options = {"data_format": storage, "jpeg_encoding": False}
        # It cannot store Atari's infos, whose keys differ. Ours are stored all the same.
        options["record_infos"] = make is not pong
        with contextlib.closing(minari.DataCollector(make(), **options)) as collector:
            seconds = _added_seconds(make(), collector, actions)
            seconds += _seconds(collector.create_dataset, "bench-v0")

        def read() -> int:
            return sum(map(len, minari.load_dataset("bench-v0")))

        def sample() -> object:
            dataset = minari.load_dataset("bench-v0")
            return dataset.sample_episodes(len(dataset))

        return _cost(folder, len(actions), seconds, read, sample)


def _savez(folder: Path, make: Callable[[], Any], actions: list[Any]) -> Cost:
    """Save only the frames, one file for each episode."""
    env, seconds = make(), 0.0
    frames = [env.reset(seed=0)[0]]
    for count, action in enumerate(actions, 1):
        frame, _, terminated, truncated, _ = env.step(action)
        frames.append(frame)
        if terminated or truncated or count == len(actions):
            seconds += _seconds(np.savez_compressed, folder / str(count), frames)
            frames = [env.reset(seed=count - 1)[0]]

    def read() -> object:
        return [np.load(path)["arr_0"] for path in folder.iterdir()]

    return _cost(folder, len(actions), seconds, read, read)


class Cameras(fh.Env[Any, int]):
    """Two noisy 480x640 cameras, in episodes of 300 frames. Nothing can compress them."""

    def __init__(self) -> None:
        camera = fh.Box(0, 255, (480, 640, 3), np.uint8)
        both = fh.Dict(left=camera, right=camera)
        super().__init__(observation_space=both, action_space=fh.Discrete(2))

    def _reset(self, seed: int | None, options: Any) -> tuple[Any, fh.Info]:
        self.t = 0
        return self.observation_space.sample(), {}

    def _step(self, action: int) -> fh.Step[Any]:
        self.t += 1
        return fh.Step(self.observation_space.sample(), truncated=self.t == 300)


def longest_wait() -> Timing:
    """Time the slowest call in two episodes. The second plays while the first is being folded."""
    with tempfile.TemporaryDirectory() as folder, Recorder(Cameras(), folder) as env:
        waits = []
        for _ in range(2):
            waits += [_seconds(env.reset), *(_seconds(env.step, 0) for _ in range(300))]
    return Timing("episodes, longest wait", "two cameras", "250 ms", max(waits) * 1e6, 250_000)


class Drift(BatchEnv[Any, int]):
    """Random numbers of CartPole's shape, which cost next to nothing to make."""

    def __init__(self, n: int) -> None:
        super().__init__(n, observation_space=fh.Box(0, 1, (4,)), action_space=fh.Discrete(2))

    def _reset(self, mask: Any, options: Any) -> None:
        pass

    def _step(self, actions: Any) -> tuple[Any, Any, Any]:
        n = self.num_envs
        return np.ones(n), self.rng.random(n) < 1 / 500, np.zeros(n, bool)

    def _observe(self) -> Any:
        return self.rng.random((self.num_envs, 4), np.float32)


def _memory() -> Iterator[Timing]:
    """Compare each process's peak after ten million steps with its peak after two million."""
    with tempfile.TemporaryDirectory() as folder:
        for work in ("recording", "reading"):
            command = [sys.executable, "-m", "benchmarks.episodes", work, folder]
            early, late = map(float, subprocess.check_output(command).split())
            yield Timing("episodes, memory", f"{work} 10M steps", "the first 2M", late, early, "MB")


def minibatch_memory() -> Iterator[Timing]:
    """Measure what a pass adds to a process's peak, on ten times as much data as it may hold."""
    frames = fh.Box(0, 255, (100, 100, 3), np.uint8)
    steps = 10 * MEMORY_MB * 10**6 // 30_000
    for name, count in [("100 episodes", 100), ("one episode", 1)]:
        n = steps // count
        columns = np.zeros((n + 1, *frames.shape), np.uint8), np.zeros(n, int), np.zeros(n)
        with tempfile.TemporaryDirectory() as folder:
            save([Episode(frames, fh.Discrete(2), *columns, [{}] * (n + 1))] * count, folder)
            command = [sys.executable, "-m", "benchmarks.episodes", "sampling", folder]
            added = float(subprocess.check_output(command))
        limit = MEMORY_MB + 200
        yield Timing("episodes, minibatch memory", name, "memory + 200 MB", added, limit, "MB")


def _peak_mb() -> float:
    # `getrusage` would give the peak of the parent, if that is higher.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000


def _print_added_peak(folder: str) -> None:
    episodes, before = load(folder), _peak_mb()
    for _ in episodes.batches(256, memory=MEMORY_MB * 10**6):
        pass
    print(_peak_mb() - before)


def _record_steps(folder: str) -> Iterator[int]:
    with VectorRecorder(Drift(500), folder, infos=False) as envs:
        envs.reset(seed=0)
        for _ in range(20_000):
            yield len(envs.step(np.zeros(500, int)).rewards)


def _print_peaks(work: str, folder: str) -> None:
    done = 0
    for steps in _record_steps(folder) if work == "recording" else map(len, load(folder)):
        if any(done < mark <= done + steps for mark in (2_000_000, 10_000_000)):
            print(_peak_mb())
        done += steps


if __name__ == "__main__":
    if sys.argv[1] == "sampling":
        _print_added_peak(sys.argv[2])
    else:
        _print_peaks(*sys.argv[1:])
