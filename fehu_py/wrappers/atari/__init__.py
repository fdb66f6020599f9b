"""Atari games: the standard chain, and a typed way in for a chain of your own."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.arguments import bool_argument, int_argument, real_argument, text_argument
from fehu_py._core.errors import ArgumentError, describe
from fehu_py._core.extras import GymnasiumEnv, import_extra
from fehu_py.env import Env
from fehu_py.spaces.box import Box
from fehu_py.spaces.discrete import Discrete
from fehu_py.wrappers.atari.arcade import EpisodicLife, FireReset, noop_max_argument
from fehu_py.wrappers.atari.images import Resize
from fehu_py.wrappers.chain import Transform
from fehu_py.wrappers.episodes import RecordEpisodeStatistics
from fehu_py.wrappers.frames import StackFrames
from fehu_py.wrappers.maps import ClipReward
from fehu_py.wrappers.parts import Part, require_action


class AtariEnv(Transform[NDArray[np.uint8], int, NDArray[np.uint8], int]):
    """A Gymnasium game as an environment of uint8 arrays and numbered actions.

    A lazy frame, which is anything with `__array__`, becomes an array.

    Args:
        env: A Gymnasium environment with a Box of uint8 and a Discrete.

    >>> import ale_py, gymnasium
    >>> with AtariEnv(gymnasium.make("ALE/Pong-v5")) as env:
    ...     env.observation_space.shape, env.action_space.n
    ((210, 160, 3), 6)
    """

    observation_space: Box[np.uint8]
    action_space: Discrete

    def __init__(self, env: GymnasiumEnv[Any]) -> None:
        game = import_extra("fehu_py.interop.gymnasium", "gymnasium").from_gymnasium(env)
        screen = Part(self, game, None)
        if screen.box.dtype != np.uint8:
            raise screen.refusal("a Box of uint8")
        require_action(self, game, 0)
        super().__init__(game)


class AtariFrames(StackFrames[NDArray[np.uint8], int]):
    """The outermost layer of `make_atari`, which lets mypy see `action_space.n`."""

    action_space: Discrete


def make_atari(
    game: str,
    *,
    noop_max: int = 30,
    frame_skip: int = 4,
    sticky_actions: float = 0.25,
    episodic_life: bool = False,
    fire_reset: bool = False,
    clip_reward: bool = False,
    render_mode: Literal["human", "rgb_array"] | None = None,
) -> AtariFrames:
    """Make a game whose observations are its last four greyscale frames, `(4, 84, 84)`.

    `info["episode"]` comes when the whole game is over, and holds its unclipped score. A game is
    truncated after 108,000 frames. `get_wrapper_attr("ale")` is the emulator, which cannot be
    pickled or copied: give a worker process a factory.

    From one seed, the frames and rewards are those of Gymnasium's `AtariPreprocessing` and
    `FrameStackObservation` on `ALE/<Game>-v5` with `frameskip=1`. The exception is the frame that
    ends an episode: Gymnasium's is left over from before, and this one shows the last screen.

    Args:
        game: Its name, spelled as "ms_pacman", "MsPacman" or "ALE/MsPacman-v5".
        noop_max: A game starts with up to this many frames of no-op.
        frame_skip: The frames in a step. The last two are pooled by their maximum.
        sticky_actions: The chance that a frame repeats the action before it.
        episodic_life: Whether a lost life ends the episode, as in `EpisodicLife`.
        fire_reset: Whether each episode starts with FIRE, if the game has it.
        clip_reward: Whether a reward is only its sign.
        render_mode: "rgb_array" for `render` to give the screen, or "human" for a window.

    >>> with make_atari("breakout") as env:
    ...     frames, info = env.reset(seed=0)
    ...     frames.shape, info["lives"]
    ((4, 84, 84), 5)
    """
    from fehu_py.wrappers.atari.emulator import Emulator
    from fehu_py.wrappers.atari.opencv import SCREEN, ScreenResize

    if render_mode not in (None, "human", "rgb_array"):
        raise ArgumentError(
            f"render_mode must be 'human', 'rgb_array' or None, got {describe(render_mode)}"
        )
    emulator = Emulator(
        text_argument("game", game),
        noop_max=noop_max_argument(noop_max),
        frame_skip=int_argument("frame_skip", frame_skip, 1),
        sticky_actions=real_argument("sticky_actions", sticky_actions, "between 0 and 1", 0, 1),
        render_mode=render_mode,
    )
    env: Env[NDArray[np.uint8], int] = RecordEpisodeStatistics(emulator)
    if bool_argument("episodic_life", episodic_life):
        env = EpisodicLife(env)
    if bool_argument("fire_reset", fire_reset) and "FIRE" in emulator.get_action_meanings():
        env = FireReset(env)
    if bool_argument("clip_reward", clip_reward):
        env = ClipReward(env)
    # A few games have a taller screen.
    small = ScreenResize(env) if env.observation_space == SCREEN else Resize(env, 84, 84)
    return AtariFrames(small, 4, axis=0)
