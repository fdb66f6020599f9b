"""`RayVectorEnv`: many environments on a Ray cluster."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from fehu_py._core.arguments import fields_argument, int_argument
from fehu_py.env.base import Act, Env, Obs
from fehu_py.vector.base import Autoreset
from fehu_py.vector.pool.actors import Actors
from fehu_py.vector.pool.pool import DEFAULT_TIMEOUT, Pool


class RayVectorEnv(Pool[Obs, Act]):
    """One environment from each factory, spread over `workers` Ray actors.

    It joins the cluster of the caller's `ray.init`, and never starts one. The actors are dealt
    out to the nodes and reserve nothing, unless `actor_options` such as `{"num_gpus": 0.25}` have
    Ray place them. All else is as in `VectorEnv`.
    """

    def __init__(
        self,
        factories: Iterable[Callable[[], Env[Obs, Act]]],
        *,
        workers: int = 1,
        timeout: float | None = DEFAULT_TIMEOUT,
        autoreset: Autoreset | None = None,
        actor_options: Mapping[str, Any] | None = None,
    ) -> None:
        workers = int_argument("workers", workers, 1)
        options = {} if actor_options is None else fields_argument("actor_options", actor_options)
        super().__init__(factories, partial(Actors, options=options), workers, timeout, autoreset)
