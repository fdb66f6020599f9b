"""A step of many environments, beside Gymnasium's vector environments, for each environment.

Both sides use next-step autoreset and the same actions. A bridged environment is the very one
that the peer steps, behind `from_gymnasium`. A native one is a `fehu_py.Env`.
"""

import contextlib
import itertools
from collections.abc import Iterator
from functools import partial

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import fehu_py as fh
from benchmarks.timing import Case
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.vector import VectorEnv

SENSORS = fh.Dict(
    camera=fh.Box(0, 255, (32, 32, 3), np.uint8),
    joints=fh.Box(-1, 1, (7,)),
    touch=fh.MultiBinary(4),
    gear=fh.Discrete(4),
)
TORQUES = fh.Box(-1, 1, (3,))
READING = SENSORS.sample(rng=np.random.default_rng(0))


class Robot(fh.Env):
    """Does no work, so that only the handling of a Dict observation is timed."""

    def __init__(self):
        super().__init__(observation_space=SENSORS, action_space=TORQUES)

    def _reset(self, seed, options):
        return READING, {}

    def _step(self, action):
        return fh.Step(READING, 1.0)


class GymnasiumRobot(gymnasium.Env):
    def __init__(self):
        self.observation_space, self.action_space = to_gymnasium(SENSORS), to_gymnasium(TORQUES)

    def reset(self, *, seed=None, options=None):
        return READING, {}

    def step(self, action):
        return READING, 1.0, False, False, {}


def cartpole():
    return gymnasium.make("CartPole-v1")


def pong():
    return gymnasium.make("ale_py:ALE/Pong-v5")


def bridged(make):
    return from_gymnasium(make())


SUBJECTS = [
    ("16 CartPoles, bridged", 16, partial(bridged, cartpole), cartpole),
    ("16 Dict observations, native", 16, Robot, GymnasiumRobot),
    ("8 Atari games, bridged", 8, partial(bridged, pong), pong),
]
PEERS = [("vector, in process", 0, SyncVectorEnv), ("vector, 2 workers", 2, AsyncVectorEnv)]


def cases() -> Iterator[Case]:
    for (group, workers, peer_class), (name, n, make, make_peer) in itertools.product(
        PEERS, SUBJECTS
    ):
        # The peer may fork, so it goes first and inherits nothing of ours.
        with (
            contextlib.closing(peer_class([make_peer] * n)) as peer,
            VectorEnv([make] * n, workers=workers, autoreset="next_step") as ours,
        ):
            rng = np.random.default_rng(0)
            actions = [ours.action_space.sample(rng=rng) for _ in range(1000)]
            steps = stepper(ours, actions), stepper(peer, actions)
            yield Case(group, name, *steps, peer_class.__name__, n, seconds_a_round=0.25)


def stepper(envs, actions):
    envs.reset(seed=0)
    batches = itertools.cycle(actions)
    return lambda: envs.step(next(batches))
