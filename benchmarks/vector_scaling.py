"""How a vector environment scales: `python -m benchmarks.vector_scaling`. It needs Linux."""

import multiprocessing
import os
import statistics
import time
import timeit
from pathlib import Path

import numpy as np

import fehu_py as fh
from benchmarks.report import machine
from fehu_py.vector import VectorEnv

STEPS = 200_000
SIZES = 16, 64, 256, 1024
WORKERS = 0, 2

STATE = fh.Dict(pos=fh.Box(-1, 1, (4,)), note=fh.Text(8), seen=fh.Sequence(fh.Discrete(3)))


class Walk(fh.Env):
    """Cheap, but it takes every route: arrays, messages, infos and autoreset."""

    def __init__(self):
        super().__init__(observation_space=STATE, action_space=fh.Discrete(2))
        self.state = {"pos": np.zeros(4, np.float32), "note": "walking", "seen": (1, 2)}

    def _reset(self, seed, options):
        self.steps = 0
        return self.state, {}

    def _step(self, action):
        self.steps += 1
        return fh.Step(self.state, 1.0, self.steps == 50, False, {"steps": self.steps})


def resident_megabytes(pid):
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def memory(workers):
    with VectorEnv([Walk] * 4, workers=workers) as envs:
        envs.reset(seed=0)
        actions, done = envs.action_space.sample(), 0
        for steps in (1000, STEPS // 4, STEPS // 2, STEPS):
            for _ in range(steps - done):
                envs.step(actions)
            done = steps
            children = [child.pid for child in multiprocessing.active_children()]
            caller, others = resident_megabytes("self"), sum(map(resident_megabytes, children))
            print(f"| {workers} | {steps:,} | {caller:.1f} | {others:.1f} |", flush=True)


def cost(workers, n):
    start = time.perf_counter()
    with VectorEnv([Walk] * n, workers=workers) as envs:
        envs.reset(seed=0)
        start_up = time.perf_counter() - start
        actions = envs.action_space.sample()
        rounds = timeit.repeat(lambda: envs.step(actions), number=50, repeat=7)
    step = statistics.median(rounds) / 50 * 1e6
    print(
        f"| {workers} | {n:,} | {start_up * 1e3:.1f} | {step:,.0f} | {step / n:.2f} |", flush=True
    )


def main():
    print("| Workers | Steps of 4 environments | Caller, MB | Workers, MB |\n|--:|--:|--:|--:|")
    for workers in WORKERS:
        memory(workers)
    print("\n| Workers | Environments | Start and reset, ms | Step, µs | For each, µs |")
    print("|--:|--:|--:|--:|--:|")
    for workers in WORKERS:
        for n in SIZES:
            cost(workers, n)
    print(f"\n{machine()}")


if __name__ == "__main__":
    main()
