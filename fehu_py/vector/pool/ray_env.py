"""`RayVectorEnv`: many environments on a Ray cluster."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fehu_py._core.arguments import fields_argument, int_argument
from fehu_py.env import Env
from fehu_py.env.environment import Act, Obs
from fehu_py.vector.arguments import Autoreset
from fehu_py.vector.pool.pool import DEFAULT_TIMEOUT, Pool
from fehu_py.vector.pool.transports.base import Transport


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
        from fehu_py.vector.pool.transports.actors import Actors  # It needs an extra.

        return Actors(shares, timeout, self._actor_options)
