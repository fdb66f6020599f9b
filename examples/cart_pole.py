"""A batch of cart-poles, written once against the Array API. It runs on NumPy, torch and JAX.

    python examples/cart_pole.py              # NumPy
    python examples/cart_pole.py torch        # These two need the `arrays` extra.
    python examples/cart_pole.py jax.numpy

The task and its constants are those of Gymnasium's CartPole-v1.
"""

import importlib
import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fehu_py as fh
from fehu_py.vector import BatchEnv
from fehu_py.vector.wrappers import RecordEpisodeStatistics

GRAVITY, FORCE, SECONDS = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_POLE = 0.1, 1.1, 0.5
PUSH, LEVER = FORCE / TOTAL_MASS, HALF_POLE * POLE_MASS / TOTAL_MASS
TRACK_END, STEEPEST, MOST_STEPS = 2.4, math.radians(12), 500

# The cart's position and speed, and the pole's angle and its rate of change.
LIMITS = np.array([2 * TRACK_END, np.inf, 2 * STEEPEST, np.inf])
STATE = fh.Box(-LIMITS, LIMITS)


class CartPoles(BatchEnv[NDArray[np.float32], int]):
    """Push the cart left (0) or right (1), to keep its pole up. Each step earns 1."""

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(
            num_envs,
            observation_space=STATE,
            action_space=fh.Discrete(2),
            render_mode="rgb_array",
            metadata={"render_fps": round(1 / SECONDS)},
            **options,
        )
        xp = self.xp
        self.state = [xp.zeros(num_envs, dtype=xp.float32, device=self.device)] * 4
        self.rewards = xp.ones(num_envs, dtype=xp.float32, device=self.device)
        self.steps = xp.zeros(num_envs, dtype=xp.int32, device=self.device)

    def _reset(self, mask: Any, options: fh.Info | None) -> None:
        # JAX arrays cannot be changed in place, so `where` picks each row's new or old value.
        start = self.uniform(-0.05, 0.05, (self.num_envs, 4), where=mask)
        self.state = [self.xp.where(mask, start[:, i], old) for i, old in enumerate(self.state)]
        self.steps = self.xp.where(mask, 0, self.steps)

    def _step(self, actions: Any) -> tuple[Any, Any, Any]:
        xp = self.xp
        position, speed, angle, spin = self.state
        sin, cos = xp.sin(angle), xp.cos(angle)
        push = xp.astype(actions, xp.float32) * (2 * PUSH) - PUSH + LEVER * spin * spin * sin
        lever = LEVER * cos
        spin_change = (GRAVITY * sin - cos * push) / (4 / 3 * HALF_POLE - lever * cos)
        speed_change = push - lever * spin_change
        position, speed = position + SECONDS * speed, speed + SECONDS * speed_change
        angle, spin = angle + SECONDS * spin, spin + SECONDS * spin_change
        self.state = [position, speed, angle, spin]
        self.steps = self.steps + 1
        terminated = (xp.abs(position) > TRACK_END) | (xp.abs(angle) > STEEPEST)
        return self.rewards, terminated, self.steps >= MOST_STEPS

    def _observe(self) -> Any:
        return self.xp.stack(self.state, axis=1)

    def _render(self) -> list[Any]:
        position, _, angle, _ = self.state
        return [draw(float(position[i]), float(angle[i])) for i in range(self.num_envs)]


def draw(position: float, angle: float) -> NDArray[np.uint8]:
    """Paint one cart, 60 pixels to the metre."""
    rows, columns = np.mgrid[:128, :320]
    across, up = (columns - 160) / 60 - position, (100 - rows) / 60
    along_pole = across * math.sin(angle) + up * math.cos(angle)
    beside_pole = across * math.cos(angle) - up * math.sin(angle)
    frame = np.full((128, 320, 3), 255, np.uint8)
    frame[108] = 160
    frame[(abs(across) < 0.25) & (abs(up) < 0.125)] = (40, 60, 90)
    frame[(abs(beside_pole) < 0.04) & (abs(along_pole - HALF_POLE) < HALF_POLE)] = (220, 130, 50)
    return frame


def main(library: str = "numpy") -> None:
    envs = RecordEpisodeStatistics(CartPoles(1024, xp=importlib.import_module(library)))
    with envs:
        observations, _ = envs.reset(seed=0)
        for _ in range(300):
            # Chasing the pole's angle alone overshoots, and so topples it before long.
            observations = envs.step(observations[:, 2] > 0).observations
        mean = np.mean(envs.return_queue)
        print(f"{library}: the last {len(envs.return_queue)} episodes earned {mean:.1f} each")


if __name__ == "__main__":
    main(*sys.argv[1:2])
