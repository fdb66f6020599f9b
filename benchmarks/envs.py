"""The guards of `Env.step`, stacks of five wrappers, and the Atari chain."""

import itertools
from collections.abc import Iterator

import ale_py
import gymnasium
import numpy as np
from gymnasium import wrappers as theirs

import fehu_py as fh
from benchmarks.timing import Case
from fehu_py import wrappers as ours
from fehu_py.interop.gymnasium import to_gymnasium

GAMES = ("Pong", "Breakout", "MsPacman")
NEVER = 10**12

STATE = fh.Box(-1, 1, (4,))
TORQUE = fh.Box(-1, 1, (2,))
PARTS = fh.Dict(pos=fh.Box(-1, 1, (3,)), speed=fh.Box(-1, 1, (3,)), gear=fh.Discrete(4))
SCREEN = fh.Box(0, 255, (210, 160, 3), np.uint8)


class Idle(fh.Env):
    """Does no work, so that only the layers around it are timed."""

    def __init__(self, observation_space, action_space):
        super().__init__(observation_space=observation_space, action_space=action_space)
        self.observation = observation_space.sample(rng=np.random.default_rng(0))

    def _reset(self, seed, options):
        return self.observation, {}

    def _step(self, action):
        return fh.Step(self.observation, 1.0)


class GymnasiumIdle(gymnasium.Env):
    def __init__(self, twin):
        self.observation_space = to_gymnasium(twin.observation_space)
        self.action_space = to_gymnasium(twin.action_space)
        self.observation = twin.observation

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, 1.0, False, False, {}


def halve(reward):
    return reward / 2


def same(x):
    return x


# Each layer is ours beside Gymnasium's.
TIME_LIMIT = lambda env: ours.TimeLimit(env, NEVER), lambda env: theirs.TimeLimit(env, NEVER)
STATISTICS = ours.RecordEpisodeStatistics, theirs.RecordEpisodeStatistics
MAP_REWARD = lambda env: ours.MapReward(env, halve), lambda env: theirs.TransformReward(env, halve)
MAP_OBSERVATION = (
    lambda env: ours.MapObservation(env, env.observation_space, same),
    lambda env: theirs.TransformObservation(env, same, env.observation_space),
)
MAP_ACTION = (
    lambda env: ours.MapAction(env, env.action_space, same),
    lambda env: theirs.TransformAction(env, same, env.action_space),
)
CLIP_ACTION = ours.ClipAction, theirs.ClipAction
FLATTEN = ours.FlattenObservation, theirs.FlattenObservation
GRAYSCALE = ours.Grayscale, theirs.GrayscaleObservation
RESIZE = lambda env: ours.Resize(env, 84, 84), lambda env: theirs.ResizeObservation(env, (84, 84))
STACK = lambda env: ours.StackFrames(env, 4, 0), lambda env: theirs.FrameStackObservation(env, 4)

STACKS = {
    "Box: clip, flatten, reward, limit, statistics": (
        (STATE, TORQUE),
        (CLIP_ACTION, FLATTEN, MAP_REWARD, TIME_LIMIT, STATISTICS),
    ),
    "Dict: clip, flatten, reward, limit, statistics": (
        (PARTS, TORQUE),
        (CLIP_ACTION, FLATTEN, MAP_REWARD, TIME_LIMIT, STATISTICS),
    ),
    "image: grey, resize, stack, limit, statistics": (
        (SCREEN, fh.Discrete(4)),
        (GRAYSCALE, RESIZE, STACK, TIME_LIMIT, STATISTICS),
    ),
    # The worst case: Gymnasium's five have next to nothing to do, and ours have their guards.
    "Box: three trivial maps, limit, statistics": (
        (STATE, fh.Discrete(2)),
        (MAP_ACTION, MAP_OBSERVATION, MAP_REWARD, TIME_LIMIT, STATISTICS),
    ),
}


def cases() -> Iterator[Case]:
    yield from guard_cases()
    yield from wrapper_cases()
    yield from atari_cases()


def guard_cases() -> Iterator[Case]:
    env = Idle(STATE, fh.Discrete(2))
    env.reset(seed=0)
    name, names = "Box of 4 and Discrete", {"env": env}
    yield Case("guards", name, "env.step(1)", "env._step(1)", "bare _step", names=names)


def wrapper_cases() -> Iterator[Case]:
    for name, (spaces, layers) in STACKS.items():
        env = Idle(*spaces)
        peer = GymnasiumIdle(env)
        for wrap, wrap_peer in layers:
            env, peer = wrap(env), wrap_peer(peer)
        env.reset(seed=0)
        peer.reset(seed=0)
        action = spaces[1].sample(rng=np.random.default_rng(0))
        names = {"env": env, "peer": peer, "action": action}
        yield Case("wrappers", name, "env.step(action)", "peer.step(action)", names=names)


def atari_cases() -> Iterator[Case]:
    peers = {"Gymnasium": gymnasium_player, "ALE C++": ale_player}
    for game, (peer_name, peer) in itertools.product(GAMES, peers.items()):
        play = player(ours.make_atari(game))
        yield Case("make_atari", game, play, peer(game), peer_name, seconds_a_round=0.25)


def random_actions(n):
    return itertools.cycle(np.random.default_rng(0).integers(n, size=1000).tolist())


def player(env):
    """Return a call that takes one random step, and resets when the game is over."""
    actions = random_actions(env.action_space.n)
    env.reset(seed=0)

    def play():
        _, _, terminated, truncated, _ = env.step(next(actions))
        if terminated or truncated:
            env.reset()

    return play


def gymnasium_player(game):
    # A greyscale game is Gymnasium's fastest setting: by default it reads each frame in colour.
    env = gymnasium.make(f"ALE/{game}-v5", frameskip=1, obs_type="grayscale")
    return player(theirs.FrameStackObservation(theirs.AtariPreprocessing(env), 4))


def ale_player(game):
    env = ale_py.AtariVectorEnv(
        gymnasium.spec(f"ALE/{game}-v5").kwargs["game"],
        num_envs=1,
        num_threads=1,
        repeat_action_probability=0.25,
        reward_clipping=False,
        use_fire_reset=False,
    )
    actions = random_actions(env.single_action_space.n)
    env.reset(seed=0)
    return lambda: env.step(np.array([next(actions)]))
