"""A program that interrupts recorders with real signals, and checks what they stored.

    python -m tests.episodes.interrupts 1000

Every stored episode must be a start of one that was played, once, with each step that returned.
"""

import collections
import contextlib
import functools
import itertools
import random
import signal
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import fehu_py as fh
from fehu_py.episodes import Recorder, VectorRecorder, buffer, load, writer
from fehu_py.vector import VectorEnv

FRAMES = np.random.default_rng(0).integers(0, 256, (23, 256, 256, 3), np.uint8)
LENGTHS = 2, 13, 5, 1, 7
MODES = "single", "same_step", "single", "next_step", "single", "disabled"


def length_of(number):
    return LENGTHS[number % len(LENGTHS)]


class Camera(fh.Env):
    """Its reward tells the episode's number, and the number and the step decide all else."""

    observation_space = fh.Box(0, 255, FRAMES.shape[1:], np.uint8)
    action_space = fh.Discrete(2)

    def __init__(self, numbers):
        super().__init__()
        self.numbers = numbers

    def _reset(self, seed, options):
        self.number, self.t = next(self.numbers), 0
        return FRAMES[self.number % len(FRAMES)], {"t": 0}

    def _step(self, action):
        self.t += 1
        frame = FRAMES[(self.number + self.t) % len(FRAMES)]
        is_last = self.t == length_of(self.number)
        return fh.Step(frame, self.number, is_last, info={"t": self.t})


def recorder(mode, folder):
    make = functools.partial(Camera, itertools.count(1))
    if mode == "single":
        return Recorder(make(), folder)
    return VectorRecorder(VectorEnv([make] * 2, autoreset=mode), folder)


def play(env, mode, returned):
    """Count the steps of each episode that have come back to the caller."""
    env.reset()
    for _ in range(28 if mode == "single" else 14):
        _, rewards, ended, *_ = env.step(1 if mode == "single" else [1, 1])
        returned.update(int(reward) for reward in np.atleast_1d(rewards) if reward)
        if mode == "single" and ended:
            env.reset()
        elif mode == "disabled" and ended.any():
            env.reset(mask=ended)


def check(folder, returned):
    has_files = any(folder.glob("*.parquet"))
    stored = {}
    for episode in load(folder) if has_files else ():
        number, steps = int(episode.rewards[0]), np.arange(len(episode) + 1)
        assert number not in stored, f"episode {number} is stored twice"
        assert np.array_equal(episode.observations, FRAMES[(number + steps) % len(FRAMES)])
        assert episode.infos == [{"t": t} for t in steps]
        assert (episode.rewards == number).all() and (episode.actions == 1).all()
        assert episode.terminated == (len(episode) == length_of(number))
        assert episode.number is not None
        stored[number] = len(episode)
    assert all(stored.get(number, 0) >= steps for number, steps in returned.items())


def trial(mode, delay, goes_on):
    """Return the seconds of play and of closing, and in which of the two the signal came."""
    returned, times, place = collections.Counter(), [], None
    with tempfile.TemporaryDirectory() as folder:
        env = recorder(mode, folder)
        try:
            with env:
                try:
                    signal.setitimer(signal.ITIMER_REAL, delay[0])
                    times.append(time.perf_counter())
                    play(env, mode, returned)
                    signal.setitimer(signal.ITIMER_REAL, delay[1])
                except KeyboardInterrupt:
                    place = "play"
                    if not goes_on or mode != "single":
                        raise
                    play(env, mode, returned)
                times.append(time.perf_counter())
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            place = place or "close"
        times.append(time.perf_counter())
        env.close()
        check(Path(folder), returned)
    return np.diff(times), place


def interrupt_folds():
    """Interrupt the folding of an empty folder a thousand times, then fold in another thread."""
    signals = []

    def interrupt(number, frame):
        signals.append(number)
        raise KeyboardInterrupt

    def fold_until_interrupted(folder, seconds):
        signals.clear()
        signal.setitimer(signal.ITIMER_REAL, seconds)
        while not signals:  # Python drops an interrupt that comes in a finaliser.
            writer.fold_abandoned(folder)

    signal.signal(signal.SIGALRM, interrupt)
    with tempfile.TemporaryDirectory() as name:
        for microseconds in range(1, 1001):
            with contextlib.suppress(KeyboardInterrupt):
                fold_until_interrupted(Path(name), microseconds / 1e6)
        other = threading.Thread(target=writer.fold_abandoned, args=(Path(name),), daemon=True)
        other.start()
        other.join(10)
    assert not other.is_alive(), "an interrupt left the lock held"


def main(count):
    # Small limits, so that the signals also meet long episodes, sealing and folding.
    buffer._BYTES_AN_EPISODE_IN_MEMORY, writer.BYTES_A_JOURNAL = 2**19, 2**21
    signal.signal(signal.SIGALRM, signal.default_int_handler)  # What Ctrl-C runs.
    rng, places = random.Random(0), collections.Counter()
    quiet = [trial("single", (0, 0), False)[0] for _ in range(3)]
    playing, closing = map(statistics.median, zip(*quiet, strict=True))
    for mode in itertools.cycle(MODES):
        in_close = rng.random() < 0.25
        delay = (0, rng.uniform(1e-6, closing)) if in_close else (rng.uniform(1e-6, playing), 0)
        if place := trial(mode, delay, rng.random() < 0.5)[1]:
            places[mode, place] += 1
        if places.total() == count:
            break
    print(f"{count} interrupts, and nothing wrong or missing: {dict(sorted(places.items()))}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
