"""EnvPool's environments, which keep to Gymnasium's vector interface but for resets."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from fehu_py._core.arguments import int_argument
from fehu_py._core.errors import ArgumentError, StateError
from fehu_py.env import Info
from fehu_py.env.environment import Act, Obs
from fehu_py.interop.gymnasium.from_vector import FromGymnasiumVector
from fehu_py.interop.gymnasium.infos import by_row
from fehu_py.interop.gymnasium.specs import read_space
from fehu_py.spaces.kinds import from_spec
from fehu_py.transforms.batches import with_rows
from fehu_py.vector.base import Options, Seed
from fehu_py.vector.batch.infos import LazyInfos


def is_envpool(x: object) -> bool:
    """Say whether `x` is one of EnvPool's, without importing it."""
    module = sys.modules.get("envpool.python.envpool")
    return module is not None and isinstance(x, module.EnvPoolMixin)


class FromEnvPool(FromGymnasiumVector[Obs, Act]):
    """A pool from `envpool.make_gymnasium`. A seed makes it anew, since EnvPool ignores one."""

    gymnasium_env: Any

    def __init__(self, env: Any, **settings: Any) -> None:
        if env is not env.unwrapped:
            raise ArgumentError(
                "EnvPool ignores the seed that a Gymnasium wrapper passes on: give from_gymnasium "
                "the pool itself, and wrap the result with fehu_py.vector.wrappers"
            )
        if env.is_async:
            raise ArgumentError(
                "this EnvPool steps only batch_size of its environments at a time: leave "
                "batch_size out"
            )
        if env.config["max_num_players"] > 1:
            raise ArgumentError("this EnvPool has several agents in one environment: not supported")
        super().__init__(env, **settings)

    def __getstate__(self) -> NoReturn:
        raise StateError(f"{self!r} cannot be copied or pickled: EnvPool does not save its state")

    def _reset_rows(
        self, seed: Seed, mask: Any, options: Options, keep_options: bool
    ) -> tuple[Any, Sequence[Info]]:
        if any(options) if isinstance(options, list) else options:
            raise ArgumentError("EnvPool takes no options in reset: give them to make_gymnasium")
        if isinstance(seed, int):
            if mask is not None and not mask.all():
                raise ArgumentError("EnvPool can seed only all its rows at once: give no mask")
            self._remake(int_argument("seed", seed, 0, 2**31 - 1 - self.num_envs))
        return super()._reset_rows(seed, mask, None, False)

    def _remake(self, seed: int) -> None:
        old = self.gymnasium_env
        config = old.spec.config._replace(seed=seed, env_seed=[])
        self.gymnasium_env = type(old)(type(old.spec)(config))
        # What `make_gymnasium` was told about rendering is kept beside the spec.
        drawing = {name: item for name, item in vars(old).items() if name.startswith("_render_")}
        vars(self.gymnasium_env).update(drawing)
        old.close()

    def _takes_masks(self) -> bool:
        return True

    def _is_unseeded(self) -> bool:
        return False  # It has had a seed since it was made.

    def _reset_group(self, rows: list[int], seed: Any, options: Info | None) -> Sequence[Info]:
        # It returns only the rows that it was asked to reset.
        batch, columns = self.gymnasium_env.reset(np.array(rows))
        if len(rows) < self.num_envs:
            space = from_spec(read_space(self.gymnasium_env.single_observation_space))
            batch = with_rows(space, self._newest, rows, batch)
        self._newest, infos = batch, by_row(columns, len(rows))
        positions = {row: position for position, row in enumerate(rows)}
        return LazyInfos(self.num_envs, lambda row: infos[positions[row]])

    def _start_step(self) -> None:
        self.gymnasium_env.send(self._sent)

    def _finish_step(self) -> object:
        return self.gymnasium_env.recv()

    def _render(self) -> list[Any]:
        if self.render_mode != "rgb_array":
            return super()._render()
        return list(self.gymnasium_env.render(self.gymnasium_env.all_env_ids))
