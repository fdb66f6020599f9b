"""`VectorGuards`: all the guards of a vector environment that checks whole batches."""

from typing import Any

from fehu_py._core.caching import cached_property
from fehu_py._core.errors import ElementError
from fehu_py.env.guards import in_observation
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.vector.base import BaseVectorEnv
from fehu_py.vector.batch.guard import BatchGuard, batch_guard
from fehu_py.vector.batch.library import ArrayLibrary
from fehu_py.vector.batch.outcomes import OutcomeGuard


class VectorGuards:
    """Each `checked_` method returns a copy, and names `envs` in its errors.

    `envs` is passed again in each call. Keeping it would make a cycle, and the workers of a
    forgotten environment would then live until the garbage collector ran.
    """

    def __init__(self, envs: BaseVectorEnv[Any, Any], library: ArrayLibrary) -> None:
        self._action_space, self._n = envs.single_action_space, envs.num_envs
        self._library = library
        self._observations: dict[OutOfBounds, BatchGuard] = {}

    @cached_property
    def actions(self) -> BatchGuard:
        """The guard on actions. On a device, it also takes NumPy arrays and lists."""
        return batch_guard(self._action_space, self._n, self._library, takes_host_data=True)

    @cached_property
    def outcomes(self) -> OutcomeGuard:
        """The guard on rewards, terminated and truncated."""
        return OutcomeGuard(self._n, self._library)

    def observations(self, envs: BaseVectorEnv[Any, Any]) -> BatchGuard:
        """Return the guard for today's `out_of_bounds`, which `check_env` changes for a while."""
        if (setting := envs.out_of_bounds) not in self._observations:
            space = envs.single_observation_space
            self._observations[setting] = batch_guard(space, self._n, self._library, setting)
        return self._observations[setting]

    def checked_actions(self, envs: BaseVectorEnv[Any, Any], batch: Any) -> Any:
        """Check a batch of actions."""
        try:
            return self.actions.validate(batch)
        except ElementError as error:
            is_one_for_each = isinstance(batch, list | tuple) and len(batch) == self._n
            if is_one_for_each and all(map(self._action_space.contains, batch)):
                error.reason += (
                    "; to make a batch of these actions, call "
                    "fh.concatenate(envs.single_action_space, actions)"
                )
            # The path of a fault in the batch's form leads to a part, and has no row.
            path, leaves = error.path, columns_of(self._action_space).paths
            has_row = path and not any(leaf[: len(path)] == path for leaf in leaves)
            raise in_actions(error, envs, path[0] if has_row else None) from None

    def checked_observations(
        self, envs: BaseVectorEnv[Any, Any], batch: Any, warns: bool = True
    ) -> Any:
        """Check a batch of observations."""
        warn = envs._warn_of_bounds if warns and envs.out_of_bounds == "warn" else None
        try:
            return self.observations(envs).validate(batch, warn)
        except ElementError as error:
            raise in_observation(error, envs) from None


def in_actions(
    error: ElementError, envs: BaseVectorEnv[Any, Any], row: str | int | None = None
) -> ElementError:
    """Say in an error whose batch of actions it is about, and which row if the fault is in one."""
    what = f"a batch of actions for {envs.num_envs} environments"
    if row is not None:
        what = f"the action for environment {row}"
    return ElementError(f"{error.reason} (in {what} of {envs!r})", error.path)
