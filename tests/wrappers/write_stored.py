"""Pickle environments as a release's users would have: `python -m tests.wrappers.write_stored`.

Run it once for each release, with that release installed. A file that exists is never rewritten.
"""

import base64
import json
import pickle
from pathlib import Path

import numpy as np

import fehu_py as fh
from fehu_py import wrappers as w
from tests.wrappers.sample_envs import Film, episode, started

RGB = fh.Box(0, 255, (4, 6, 3), np.uint8)
TORQUE = fh.Box(-1, 1, (1,))


class Lottery(fh.Env):
    """Shows its own draws, and loses a life every other step."""

    def __init__(self):
        super().__init__(observation_space=fh.Discrete(10**9), action_space=fh.Discrete(3))

    def _reset(self, seed, options):
        self.time = 0
        return self.observation_space.sample(), {"lives": 9}

    def _step(self, action):
        self.time += 1
        info = {"lives": 9 - self.time // 5}
        return fh.Step(int(self.rng.integers(10**9)), -2, self.time == 20, info=info)


def film():
    rng = np.random.default_rng(0)
    return Film(RGB, [RGB.sample(rng=rng) for _ in range(7)], TORQUE)


def stacks():
    """Give each stack with an action for it."""
    small = w.Resize(w.Grayscale(w.MaxAndSkip(w.ClipAction(film()), 2)), 3, 2)
    images = w.FlattenObservation(w.ClipObservation(w.StackFrames(small, 2), 99, 200))
    mapped = w.MapObservation(w.MapAction(Lottery(), fh.Discrete(3), abs), fh.Text(12), str)
    return {
        "plain": (Lottery(), 0),
        "wrapper": (fh.Wrapper(Lottery()), 0),
        "images": (w.ClipReward(images), [5]),
        "maps": (w.MapReward(mapped, abs), 1),
        "episodes": (w.RecordEpisodeStatistics(w.TimeLimit(Lottery(), 4), stats_key="game"), 2),
        "arcade": (w.FireReset(w.EpisodicLife(w.Noop(Lottery(), 1))), 0),
    }


def pickled(x):
    return base64.b64encode(pickle.dumps(x)).decode()


def stored(env, action):
    """Pickle an environment in each phase, and the steps that followed the running one."""
    entry = {"new": pickled(env)}
    started(env).step(action)
    entry |= {"running": pickled(env), "steps": pickled(episode(env, action))}
    entry |= {"ended": pickled(env), "next_start": pickled(env.reset())}
    env.close()
    return entry | {"closed": pickled(env)}


def main():
    entries = {name: stored(*stack) for name, stack in stacks().items()}
    with Path(__file__).with_name(f"{fh.__version__}.json").open("x", encoding="utf-8") as file:
        print(json.dumps(entries, indent=1), file=file)


if __name__ == "__main__":
    from tests.wrappers import write_stored  # So that the pickles do not name `__main__`.

    write_stored.main()
