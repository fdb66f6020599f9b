"""`VectorEnv` and `RayVectorEnv`: single environments stepped as a batch, here or on workers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fehu_py import old_pickles
from fehu_py._core.arguments import bool_argument, fields_argument, int_argument
from fehu_py._core.errors import ArgumentError
from fehu_py.env import Env
from fehu_py.env.environment import Act, Obs
from fehu_py.vector.base import Autoreset
from fehu_py.vector.pool.pool import DEFAULT_TIMEOUT, Pool
from fehu_py.vector.pool.processes import Processes
from fehu_py.vector.pool.transport import InProcess, Threads, Transport


class VectorEnv(Pool[Obs, Act]):
    """One environment from each factory, stepped in this process, in threads or on workers.

    `pickle` and `copy.deepcopy` save every environment's state, and the copy has workers of its
    own. After a failure in `reset` or `step`, every call but `close` raises `StateError`.

    Args:
        factories: Functions that each return a new `Env`. All must have the same specs.
        workers: How many processes share the environments, or 0 to keep them in this one. Workers
            are spawned, so a script must start them under `if __name__ == "__main__":`.
        threads: Whether each environment gets a thread of its own, which suits those that wait
            on a server or a device.
        timeout: The seconds that workers or threads have to answer a call, or None for no limit.
        autoreset: When an ended episode restarts: "same_step" (also for None), "next_step" or
            "disabled".
        indices: Confirms that batches hold the indices of a Choice. It is needed where an option
            equals another's index, as in `Literal[-1, 0, 1]` or an IntEnum that starts at 1.

    >>> import fehu_py as fh
    >>> class Echo(fh.Env[int, int]):
    ...     def __init__(self) -> None:
    ...         super().__init__(observation_space=fh.Discrete(3), action_space=fh.Discrete(3))
    ...     def _reset(self, seed: int | None, options: fh.Info | None) -> tuple[int, fh.Info]:
    ...         return 0, {}
    ...     def _step(self, action: int) -> fh.Step[int]:
    ...         return fh.Step(action, terminated=action == 2)
    >>> with VectorEnv([Echo, Echo]) as envs:
    ...     observations, infos = envs.reset(seed=0)
    ...     observations, rewards, terminated, truncated, infos = envs.step([1, 2])
    >>> observations, terminated, infos[1]["final_observation"]
    (array([1, 0]), array([False,  True]), 2)
    """

    def __init__(
        self,
        factories: Iterable[Callable[[], Env[Obs, Act]]],
        *,
        workers: int = 0,
        threads: bool = False,
        timeout: float | None = DEFAULT_TIMEOUT,
        autoreset: Autoreset | None = None,
        indices: bool = False,
    ) -> None:
        self._workers = int_argument("workers", workers, 0)
        self._threads = bool_argument("threads", threads)
        if self._workers and self._threads:
            raise ArgumentError(
                "give workers= for environments that compute, or threads=True for those that "
                "wait, but not both"
            )
        super().__init__(factories, None if threads else self._workers, timeout, autoreset, indices)

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(old_pickles.pool_state(state, VectorEnv))

    def _new_transport(self, shares: Sequence[range], timeout: float) -> Transport:
        kind = Threads if self._threads else Processes if self._workers else InProcess
        return kind(shares, timeout)


class RayVectorEnv(Pool[Obs, Act]):
    """One environment from each factory, spread over Ray actors. All else is as in `VectorEnv`.

    It joins the cluster of the caller's `ray.init`, and never starts one.

    Args:
        factories: Functions that each return a new `Env`. All must have the same specs.
        workers: How many actors share the environments.
        timeout: The seconds that the actors have to answer a call, or None for no limit.
        autoreset: When an ended episode restarts: "same_step" (also for None), "next_step" or
            "disabled".
        actor_options: Ray's options for each actor, such as `{"num_gpus": 0.25}`. An actor
            reserves only what they ask for. Without them, the actors are dealt out to the nodes.
        indices: Confirms that batches hold the indices of a Choice. It is needed where an option
            equals another's index, as in `Literal[-1, 0, 1]` or an IntEnum that starts at 1.
    """

    def __init__(
        self,
        factories: Iterable[Callable[[], Env[Obs, Act]]],
        *,
        workers: int = 1,
        timeout: float | None = DEFAULT_TIMEOUT,
        autoreset: Autoreset | None = None,
        actor_options: Mapping[str, Any] | None = None,
        indices: bool = False,
    ) -> None:
        self._actor_options = (
            {} if actor_options is None else fields_argument("actor_options", actor_options)
        )
        super().__init__(
            factories, int_argument("workers", workers, 1), timeout, autoreset, indices
        )

    def _new_transport(self, shares: Sequence[range], timeout: float) -> Transport:
        from fehu_py.vector.pool.actors import Actors  # It needs an extra.

        return Actors(shares, timeout, self._actor_options)
