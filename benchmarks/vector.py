"""A step of many environments, beside Gymnasium's vector environments, for each environment.

Both sides use next-step autoreset and the same actions. A bridged environment is the very one
that the peer steps, behind `from_gymnasium`. A native one is a `fehu_py.Env`, and the
peer steps the same code as a `gymnasium.Env` with no wrappers.
"""

import contextlib
import copy
import itertools
import math
from collections.abc import Iterator
from functools import partial

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, utils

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


CART_LIMITS = np.array([4.8, np.inf, 0.42, np.inf], np.float32)
CART = fh.Box(-CART_LIMITS, CART_LIMITS)


def pushed(state, action):
    """Advance a cart and pole by 20 ms. Return the state, and whether the episode is over."""
    x, speed, angle, spin = state
    sin, cos = math.sin(angle), math.cos(angle)
    push = ((10.0 if action else -10.0) + 0.05 * spin**2 * sin) / 1.1
    turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    push -= 0.05 * turn * cos / 1.1
    state = x + 0.02 * speed, speed + 0.02 * push, angle + 0.02 * spin, spin + 0.02 * turn
    return state, abs(state[0]) > 2.4 or abs(state[2]) > 0.21


class Cart(fh.Env):
    def __init__(self):
        super().__init__(observation_space=CART, action_space=fh.Discrete(2))

    def _reset(self, seed, options):
        self.state = self.rng.uniform(-0.05, 0.05, 4).tolist()
        return np.array(self.state, np.float32), {}

    def _step(self, action):
        self.state, is_over = pushed(self.state, action)
        return fh.Step(np.array(self.state, np.float32), 1.0, is_over)


class GymnasiumCart(gymnasium.Env):
    def __init__(self):
        self.observation_space, self.action_space = to_gymnasium(CART), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-0.05, 0.05, 4).tolist()
        return np.array(self.state, np.float32), {}

    def step(self, action):
        self.state, is_over = pushed(self.state, action)
        return np.array(self.state, np.float32), 1.0, is_over, False, {}


def bridged(env_id):
    return from_gymnasium(gymnasium.make(env_id))


def stock(name, n, env_id):
    return f"{n} {name}, bridged", n, partial(bridged, env_id), partial(gymnasium.make, env_id)


SUBJECTS = [
    ("16 CartPoles, native", 16, Cart, GymnasiumCart),
    stock("CartPoles", 16, "CartPole-v1"),
    stock("Pendulums", 16, "Pendulum-v1"),
    stock("MountainCars", 16, "MountainCar-v0"),
    stock("Acrobots", 16, "Acrobot-v1"),
    ("16 Dict observations, native", 16, Robot, GymnasiumRobot),
    stock("Atari games", 8, "ale_py:ALE/Pong-v5"),
]
PEERS = [("vector, in process", 0, SyncVectorEnv), ("vector, 2 workers", 2, AsyncVectorEnv)]


def cases() -> Iterator[Case]:
    yield from step_cases()
    yield from shared_batch_cases()


def shared_batch_cases() -> Iterator[Case]:
    """Our write checks membership, and Gymnasium's does not. Both reads give a copy."""
    frame = fh.Box(0, 255, (210, 160, 3), np.uint8)
    subjects = {"Box of 4": CART, "Dict": SENSORS, "Atari frame": frame, "Text": fh.Text(32)}
    for name, space in subjects.items():
        theirs, x = to_gymnasium(space), space.sample(rng=np.random.default_rng(0))
        memory = utils.create_shared_memory(theirs, 16)
        with fh.SharedBatch(space, 16) as shared:
            for i in range(16):
                shared.write(i, x)
                utils.write_to_shared_memory(theirs, i, x, memory)
            write = partial(utils.write_to_shared_memory, theirs, 3, x, memory)
            yield Case("SharedBatch", f"write {name}", partial(shared.write, 3, x), write)
            yield Case("SharedBatch", f"read 16 x {name}", shared.read, reader(theirs, memory))


def reader(space, memory):
    view = partial(utils.read_from_shared_memory, space, memory, 16)
    # As in AsyncVectorEnv, a view of arrays is made once. Text has none, and is read each time.
    return view if isinstance(space, gymnasium.spaces.Text) else partial(copy.deepcopy, view())


def step_cases() -> Iterator[Case]:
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
            yield Case(group, name, *steps, peer_class.__name__, n, seconds_a_round=0.15)


def stepper(envs, actions):
    envs.reset(seed=0)
    batches = itertools.cycle(actions)
    return lambda: envs.step(next(batches))
