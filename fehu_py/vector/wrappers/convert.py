"""`ConvertArrays`: the one wrapper that moves batches between libraries and devices."""

import warnings
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import ElementError, call_at
from fehu_py._core.numbers import CAST, Array, DType, to_array
from fehu_py._core.pickling import cached_property
from fehu_py.env import Info
from fehu_py.env.environment import Act, Obs
from fehu_py.env.guards import in_observation, in_step
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.vector.base import BaseVectorEnv, Options, Seed
from fehu_py.vector.batch.guards import in_actions
from fehu_py.vector.batch.library import ArrayLibrary, DeviceLibrary, array_library
from fehu_py.vector.step import VectorStep
from fehu_py.vector.wrappers.base import VectorWrapper, stepped_or_none


class ConvertArrays(VectorWrapper[Obs, Act]):
    """Gives and takes the arrays of another library or device. They pass through NumPy.

    A float64 space is refused if the library has no float64, and so is an integer that it would
    change. Rewards are rounded to float32 there, with a `RuntimeWarning` for the first that
    changes. Infos, and parts that are no arrays, stay as they are.

    By default JAX has only 32 bits. Declare float32, put `NormalizeObservation` or
    `FlattenObservation(envs, dtype=np.float32)` beneath this wrapper, or set `jax_enable_x64`.

    Args:
        envs: The inner vector environment.
        xp: `numpy`, `torch`, `jax.numpy` or any Array API namespace.
        device: One of that library's devices, or None for its default.

    >>> import array_api_strict, gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> carts = from_gymnasium(gymnasium.make_vec("CartPole-v1", 3))
    >>> with ConvertArrays(carts, array_api_strict) as envs:
    ...     envs.reset(seed=0)[0].dtype
    array_api_strict.float32
    """

    _runs_user_code = False
    _has_warned_of_rounding = False

    def __init__(self, envs: BaseVectorEnv[Obs, Act], xp: Any, device: Any = None) -> None:
        super().__init__(envs)
        self._like = array_library(xp, device).like
        leaves = columns_of(self.single_observation_space)
        self._dtypes = [x.dtype if isinstance(x, Numbers) else None for x in leaves.spaces]
        for path, dtype in zip(leaves.paths, self._dtypes, strict=True):
            if dtype is not None:
                call_at(("observation_space", *path), self._library.held_as, dtype)

    @cached_property
    def _inner_library(self) -> ArrayLibrary:
        return array_library(self.envs.xp, self.envs.device)

    def _reset_inner(
        self, seed: Seed, mask: Any, options: Options, keep_options: bool
    ) -> tuple[Any, Sequence[Info]]:
        observations, infos = super()._reset_inner(
            seed, self._library.fetch(mask), options, keep_options
        )
        return self._converted(observations), infos

    def _send(self, actions: Any) -> None:
        leaves = columns_of(self.single_action_space)
        try:
            columns = leaves.each(repeat(self._fetched), leaves.split(actions))
        except ElementError as error:
            raise in_actions(error, self) from None
        self.envs.send(leaves.join(columns))  # It checks and copies them.

    def _fetched(self, column: Any) -> Any:
        library = self._library
        if isinstance(library, DeviceLibrary) and library.holds(column):
            library.require(column, tuple(column.shape))
        return library.fetch(column)

    def _receive_inner(self) -> VectorStep:
        step = self.envs.receive()
        observations, rewards, terminated, truncated, infos = step
        try:
            rewards = self._moved(rewards, self._library.widest_float)
        except ElementError as error:
            raise in_step(ElementError(error.reason, (*error.path, "reward")), self) from None
        if self._library.widest_float.itemsize < 8 and not self._has_warned_of_rounding:
            self._warn_if_rounded(self._inner_library.fetch(step.rewards))
        finals, stepped = step.final_observations, stepped_or_none(self, step)
        return VectorStep(
            self._converted(observations),
            rewards,
            self._moved(terminated, DTYPES["bool"]),
            self._moved(truncated, DTYPES["bool"]),
            infos,
            None if finals is observations else self._converted(finals),
            None if stepped is None else self._moved(stepped, DTYPES["bool"]),
        )

    def _warn_if_rounded(self, rewards: Array) -> None:
        rounded = rewards.astype(self._library.widest_float)
        if (changes := rounded != rewards).any():
            self._has_warned_of_rounding, row = True, changes.argmax()
            warnings.warn(
                f"{self._library} has no float64, so {self!r} rounds rewards to float32, as "
                f"{rewards.item(row)} to {rounded.item(row)}: give rewards that float32 holds, or "
                "for JAX set jax_enable_x64",
                RuntimeWarning,
                stacklevel=1,
            )

    def _converted(self, batch: Any) -> Any:
        leaves = columns_of(self.single_observation_space)
        try:
            if leaves.is_single:  # To split and join it would add a tenth to a step.
                return self._moved(batch, self._dtypes[0])
            return leaves.join(
                leaves.each_column(repeat(self._moved), leaves.split(batch), self._dtypes)
            )
        except ElementError as error:
            raise in_observation(error, self) from None

    def _moved(self, column: Any, dtype: DType | None) -> Any:
        if dtype is None:
            return column
        array = self._inner_library.fetch(column)
        if array.dtype != dtype:
            array = to_array(array, dtype, array.shape, CAST)
        # JAX lends its memory read-only.
        return self._library.put(array if array.flags.writeable else array.copy())


def on_host(envs: BaseVectorEnv[Any, Any]) -> BaseVectorEnv[Any, Any]:
    """Return `envs` with batches of NumPy arrays, for code that takes no others."""
    return envs if envs.xp is np else ConvertArrays(envs, np)
