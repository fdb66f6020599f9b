"""Build an Atari chain from single wrappers, and save a picture of what an agent would see.

Each row of the picture is one observation: four frames, the oldest on the left. It needs the
`atari` extra. `make_atari("space_invaders")` gives the standard chain in one call.

    python examples/atari_frames.py [picture.png]
"""

import argparse
from pathlib import Path

import ale_py
import cv2
import gymnasium
import numpy as np
from numpy.typing import NDArray

import fehu_py as fh
from fehu_py import wrappers

ROWS = 3
STEPS_BETWEEN_ROWS = 60


def make_chain() -> fh.Env[NDArray[np.uint8], int]:
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    game = wrappers.AtariEnv(gymnasium.make("ALE/SpaceInvaders-v5", frameskip=1))
    skipping = wrappers.MaxAndSkip(wrappers.Noop(game, noop_max=30), skip=4)
    by_life = wrappers.FireReset(wrappers.EpisodicLife(skipping))
    small = wrappers.Resize(wrappers.Grayscale(by_life), width=84, height=84)
    return wrappers.StackFrames(wrappers.ClipReward(small), n_frames=4, axis=0)


def watch(env: fh.Env[NDArray[np.uint8], int]) -> NDArray[np.uint8]:
    """Play at random, and lay a few of the observations out as one picture."""
    rows = []
    env.reset(seed=0)
    env.action_space.seed(0)
    for number in range(1, ROWS * STEPS_BETWEEN_ROWS + 1):
        step = env.step(env.action_space.sample())
        if number % STEPS_BETWEEN_ROWS == 0:
            rows.append(np.hstack(list(step.observation)))
        if step.terminated or step.truncated:
            env.reset()
    return np.vstack(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description="Save a picture of an Atari chain's frames.")
    parser.add_argument("picture", nargs="?", type=Path, default="atari_frames.png")
    path: Path = parser.parse_args().picture
    with make_chain() as env:
        print(f"{env}\nobservations: {env.observation_space}\nactions: {env.action_space}")
        _, png = cv2.imencode(".png", watch(env))
    path.write_bytes(png.tobytes())
    print(f"saved {path}")


if __name__ == "__main__":
    main()
