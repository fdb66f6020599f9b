"""Stable-Baselines3's PPO learns the typed grid world through `to_vec_env`.

PPO sees dicts of numbers and gives indices. On the way back, a batch of one observation is what
`predict` takes, and `element_at` turns its answer into a Move.

Run: pip install ".[stable-baselines3]" && python examples/grid_world_ppo.py
"""

from collections.abc import Callable

from grid_world import MOVES, POSITIONS, Move, Position, make_env, show
from stable_baselines3 import PPO

import fehu_py as fh
from fehu_py.interop.stable_baselines3 import to_vec_env


def train(timesteps: int = 30_000, seed: int = 0) -> Callable[[Position], Move]:
    """Train PPO, and return it as a typed policy."""
    envs = to_vec_env(fh.vector.VectorEnv([make_env] * 16))
    model = PPO(
        "MultiInputPolicy",
        envs,
        learning_rate=1e-3,
        n_steps=64,
        batch_size=256,
        n_epochs=4,
        gamma=0.95,
        ent_coef=0.05,
        seed=seed,
        device="cpu",
    )
    model.learn(timesteps)
    envs.close()

    def policy(position: Position) -> Move:
        indices, _ = model.predict(fh.concatenate(POSITIONS, [position]), deterministic=True)
        return MOVES.element_at(indices[0])

    return policy


if __name__ == "__main__":
    show(train())
