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

    Environments that get no seed draw from distinct streams, which an `rng_scope` around the
    constructor and the first `reset` reproduces. One that its factory seeded keeps that stream. If
    two would draw the same numbers, the later one is reset with a new seed.

    The main script's globals are copied to workers, and one that cannot be pickled is refused by
    name. But a lock, an open file and a library's global generator are the worker's own, and a
    `numpy.memmap` maps the same file. A `msgspec.Struct` from a notebook cannot be sent: define it
    in a module. In process, an object in an info that cannot be copied passes by reference, as
    does any attribute or argument but an array or a standard container. A forked child that uses
    its parent's workers gets a `StateError`.

    When workers end, a call that is under way is interrupted after half a second. Each environment
    then has `timeout` seconds, and at least three, to close. A worker that takes longer, or has not
    begun to close after three seconds, is killed with a `RuntimeWarning`. A second Ctrl-C kills
    them at once. A thread cannot be killed, and closes its environment if its call returns. Except
    on Linux, a worker whose parent is killed lives on while compiled code holds the GIL.

    On Linux, with at least as many workers as cores, each waits for requests on one core, so that
    two are not woken on the same one. The environments may use every core.

    Args:
        factories: Functions that each return a new `Env`. All must have the same specs.
        workers: How many processes share the environments, or 0 to keep them in this one. Workers
            are spawned, so a script must start them under `if __name__ == "__main__":`. There are
            never more workers than environments.
        threads: Whether each environment gets a thread of its own, which suits those that wait
            on a server or a device.
        timeout: The seconds that workers or threads have to answer a call, or None for no limit.
            Start-up gets at least 120, and time for which the job is suspended does not count.
            With neither workers nor threads it has no effect.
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

    It joins the cluster of the caller's `ray.init`, and never starts one. Nothing goes through
    shared memory, so the actors may be on any node. An actor cannot be interrupted, so on `close`
    a call that is under way has three seconds to finish.

    Args:
        factories: Functions that each return a new `Env`. All must have the same specs.
        workers: How many actors share the environments.
        timeout: The seconds that the actors have to answer a call, or None for no limit.
        autoreset: When an ended episode restarts: "same_step" (also for None), "next_step" or
            "disabled".
        actor_options: Ray's options for each actor, such as `{"num_gpus": 0.25}`. An actor
            reserves only what they ask for. With any option but `runtime_env`, Ray places the
            actors. Otherwise they are dealt out to the nodes.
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
