"""Environments for the vector tests. Workers import this, so it stays free of pytest."""

import collections
import ctypes
import dataclasses
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np

import fehu_py as fh


class Walker(fh.Env):
    """The conformance suite's subject. It draws nothing, so any kind of vector can mimic it."""

    def __init__(self):
        super().__init__(
            observation_space=fh.Box(-100, 100, (2,)), action_space=fh.Box(-1, 1, (1,))
        )
        self.stride = 1.0

    def _reset(self, seed, options):
        self.position, self.steps = options["start"] if options else 0, 0
        return np.array([self.position, self.steps], np.float32), {}

    def _step(self, action):
        self.position += float(action[0]) * self.stride
        self.steps += 1
        observation = np.array([self.position, self.steps], np.float32)
        return fh.Step(
            observation, action[0], self.position >= 2, self.steps >= 4, {"steps": self.steps}
        )

    def scaled(self, factor):
        return self.stride * factor


class Sampler(fh.Env):
    """Observes samples of `space`, takes actions from it, and reports each action in its info."""

    def __init__(self, space):
        super().__init__(observation_space=space, action_space=space)

    def _reset(self, seed, options):
        return self.observation_space.sample(), {"seed": seed}

    def _step(self, action):
        draw = self.rng.random()
        observation = self.observation_space.sample()
        return fh.Step(observation, draw, draw < 0.2, draw > 0.8, {"action": action})


class Counter(fh.Env):
    """Adds up its actions in one buffer, which is its observation, its frame and in its info."""

    def __init__(self, goal=5, mark=None):
        super().__init__(
            observation_space=fh.Box(0, 100, (1,)),
            action_space=fh.Discrete(4),
            render_mode="rgb_array",
        )
        self.goal, self.mark, self.steps = goal, mark, 0
        self.total = np.zeros(1, np.float32)

    def _reset(self, seed, options):
        self.total[0] = options.pop("start") if options else 0
        return self.total, {"fresh": True}

    def _step(self, action):
        self.steps += 1
        self.total += action
        info = {"deep": {"total": self.total}}
        return fh.Step(self.total, action, self.total[0] >= self.goal, False, info)

    def _render(self):
        return self.total

    def _close(self):
        if self.mark:
            Path(self.mark).touch()

    def scaled(self, factor, *, plus=0):
        return self.goal * factor + plus

    def pid(self):
        return os.getpid()


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__("cannot travel")
        self.lock = threading.Lock()


class Unloadable(Exception):
    def __init__(self, first, second):
        super().__init__("pickles, but its arguments do not fit its constructor")


class Faulty(Counter):
    """Does the named misdeed on action 3."""

    def __init__(self, fault, mark=None):
        super().__init__(goal=100, mark=mark)
        self.fault = fault

    def _step(self, action):
        return getattr(self, self.fault)() if action == 3 else super()._step(action)

    def _close(self):
        super()._close()
        if self.fault == "closing":
            raise OSError("cannot close")

    def raising(self):
        raise Unpicklable(1, 2)

    def shouting(self):
        raise ValueError("\x1b[2Jgone")

    def straying(self):
        return fh.Step(np.array([101], np.float32))

    def straying_at_the_end(self):
        return fh.Step(np.array([np.nan], np.float32), terminated=True)

    def nan_reward(self):
        return fh.Step(self.total, np.nan)

    def misshapen(self):
        return fh.Step(np.zeros(2, np.float32))

    def unpicklable_info(self):
        return fh.Step(self.total, info={"lock": threading.Lock()})

    def unloadable_info(self):
        return fh.Step(self.total, info={"error": Unloadable(1, 2)})

    def exiting(self):
        os._exit(7)

    def exiting_with_a_child_left(self):
        if os.fork() == 0:
            time.sleep(4)
        os._exit(7)

    def hanging(self):
        print("hanging", flush=True)
        time.sleep(600)

    def pausing(self):
        print("hanging", flush=True)
        time.sleep(0.5)
        return fh.Step(self.total)

    def hanging_with_the_gil(self):
        print("hanging", flush=True)
        # `PyDLL` keeps the GIL, and no signal wakes a thread that waits for its own lock.
        lock = ctypes.create_string_buffer(128)
        for _ in range(2):
            ctypes.PyDLL(None).pthread_mutex_lock(lock)

    def hanging_deaf(self):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self.hanging()


class SlowToClose(Faulty):
    def __init__(self, fault, mark, seconds):
        super().__init__(fault, mark)
        self.seconds = seconds

    def _close(self):
        time.sleep(self.seconds)
        super()._close()


@dataclasses.dataclass
class Tally:
    seen: list


class Tallying(Counter):
    """Puts objects into its infos that it goes on to change, and that `_reset` clears."""

    def __init__(self):
        super().__init__(goal=2)
        self.counts, self.tally = collections.Counter(), Tally([])

    def _reset(self, seed, options):
        self.counts.clear()
        self.tally.seen.clear()
        return super()._reset(seed, options)

    def _step(self, action):
        self.counts["steps"] += 1
        self.tally.seen.append(action)
        return fh.Step(*super()._step(action)[:4], {"counts": self.counts, "tally": self.tally})


class Scripted(fh.Env):
    """Observes whatever `observe` makes of the action."""

    def __init__(self, observation_space, action_space, observe=None, **options):
        super().__init__(observation_space=observation_space, action_space=action_space, **options)
        self.observe, self.actions = observe, []

    def _reset(self, seed, options):
        return self.observation_space.sample(), {}

    def _step(self, action):
        self.actions.append(action)
        return fh.Step(self.observe(action) if self.observe else self.observation_space.sample())
