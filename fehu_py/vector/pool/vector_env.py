"""`VectorEnv`: many environments on this machine."""

from collections.abc import Callable, Iterable

from fehu_py._core.arguments import int_argument
from fehu_py.env.base import Act, Env, Obs
from fehu_py.vector.base import Autoreset
from fehu_py.vector.pool.pool import DEFAULT_TIMEOUT, Pool
from fehu_py.vector.pool.processes import Processes
from fehu_py.vector.pool.transport import InProcess


class VectorEnv(Pool[Obs, Act]):
    """One environment from each factory, stepped here or, with `workers=k`, in `k` processes.

    Workers are spawned, so a script must start them under `if __name__ == "__main__":`. They
    have `timeout` seconds to answer a call, or for ever with None. With no workers there is no
    timeout, since nothing could interrupt the call.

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
        timeout: float | None = DEFAULT_TIMEOUT,
        autoreset: Autoreset | None = None,
    ) -> None:
        workers = int_argument("workers", workers, 0)
        connect = Processes if workers else InProcess
        super().__init__(factories, connect, workers, timeout, autoreset)
