"""`Pool`: a vector environment made of single ones, whatever carries the requests to them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final

import numpy as np

from fehu_py._core.errors import ArgumentTypeError
from fehu_py._core.rng import draw_seeds
from fehu_py.env.base import Act, Env, Info, Obs
from fehu_py.transforms import concatenate, iterate
from fehu_py.transforms.shared.columns import Columns, Packed
from fehu_py.vector.arguments import autoreset_argument, options_of, seeds_of
from fehu_py.vector.base import Autoreset, BaseVectorEnv, Options, Seed, refuse_ended
from fehu_py.vector.errors import EnvError
from fehu_py.vector.pool import arguments as check
from fehu_py.vector.pool.actions import ActionCutter
from fehu_py.vector.pool.observations import SharedColumns, gathered
from fehu_py.vector.pool.transport import Arguments, Transport
from fehu_py.vector.step import VectorStep
from fehu_py.wire.codec.codec import Codec

DEFAULT_TIMEOUT: Final = 600.0

# A timeout that suits a step would be too short for a worker to import its modules.
_LEAST_SECONDS_TO_START = 120.0


class Pool(BaseVectorEnv[Obs, Act]):
    """What `VectorEnv` and `RayVectorEnv` have in common."""

    def __init__(
        self,
        factories: Iterable[Callable[[], Env[Obs, Act]]],
        connect: Callable[[Sequence[range]], Transport],
        workers: int,
        timeout: float | None,
        autoreset: Autoreset | None,
    ) -> None:
        factories = check.factories_argument(factories)
        autoreset_argument(autoreset)
        self._timeout = check.timeout_argument(timeout)
        self._shares = check.shares_of(len(factories), workers)
        self._has_been_reset, self._is_released = False, False
        self._ended: set[int] = set()
        self._shared: SharedColumns | None = None
        self._transport = connect(self._shares)
        try:
            self._start(factories, autoreset)
        except BaseException:
            self._abandon()
            raise

    def _start(
        self, factories: Sequence[Callable[[], Env[Obs, Act]]], autoreset: Autoreset | None
    ) -> None:
        n, timeout = len(factories), self._timeout and max(self._timeout, _LEAST_SECONDS_TO_START)
        requests = [
            (share.start, own, streams, autoreset_argument(autoreset))
            for share, (own, streams) in zip(
                self._shares, self._dealt(factories, draw_seeds(n)), strict=True
            )
        ]
        replies = self._transport.ask("build", requests, timeout)
        model, *others = [item for items, _ in replies for item in items if item is not None]
        check.require_same_specs(model, others)
        super().__init__(
            n,
            observation_space=model.observation_space,
            action_space=model.action_space,
            autoreset=autoreset,
            render_mode=model.render_mode,
            metadata=model.metadata,
        )
        self._actions = ActionCutter(self.single_action_space, self._shares)
        self._columns = Columns(self.single_observation_space)
        self._codec = Codec(self.single_observation_space)
        if self._transport.shares_memory:
            self._shared = SharedColumns(self._columns, n)
            self._transport.ask("share", [(self._shared,)] * len(self._shares), timeout)
            self._shared.seal()

    def _reset_rows(
        self, seed: Seed, mask: Any, options: Options, keep_options: bool
    ) -> tuple[Any, list[Info]]:
        n = self.num_envs
        seeds = seeds_of(seed, n)
        streams = draw_seeds(n) if None in seeds and not self._has_been_reset else [None] * n
        orders = [
            order if mask is None or mask[index] else None
            for index, order in enumerate(zip(seeds, streams, options_of(options, n), strict=True))
        ]
        infos, pieces = self._ask("reset", [(*own, keep_options) for own in self._dealt(orders)])
        self._has_been_reset = True
        self._ended = {index for index in self._ended if orders[index] is None}
        return self._observations(pieces), infos

    def _send(self, actions: Any) -> None:
        if self._ended:
            refuse_ended(self, self._ended)
        self._requests = self._actions.requests(actions)

    def _receive(self) -> VectorStep:
        infos, rests = self._ask("step", self._requests)
        terminated, truncated = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool)
        pieces, rewards, finals = [], [], {}
        for packed, own_rewards, ends in rests:
            pieces.append(packed)
            rewards += own_rewards
            for index, is_terminated, is_truncated, final in ends:
                terminated[index], truncated[index] = is_terminated, is_truncated
                if final is not None:
                    finals[index] = self._codec.decode(final).unwrap()
                    infos[index]["final_observation"] = finals[index]
                elif self.autoreset == "disabled":
                    self._ended.add(index)
        observations, before, space = (
            self._observations(pieces),
            None,
            self.single_observation_space,
        )
        if finals and self._columns.columns:
            rows = enumerate(iterate(space, observations))
            before = concatenate(space, [finals.get(index, row) for index, row in rows])
        return VectorStep(observations, np.array(rewards), terminated, truncated, infos, before)

    def _get_attr(self, name: str) -> list[Any]:
        return self._query("get_attr", [(name,)] * len(self._shares))

    def _set_attr(self, name: str, values: list[Any]) -> None:
        self._query("set_attr", [(name, *own) for own in self._dealt(values)])

    def _call(
        self, indices: list[int], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[Any]:
        requests = [
            ([index for index in sorted(indices) if index in share], name, args, kwargs)
            for share in self._shares
        ]
        order = sorted(range(len(indices)), key=indices.__getitem__)
        results = dict(zip(order, self._query("call", requests), strict=True))
        return [results[position] for position in range(len(indices))]

    def _render(self) -> list[Any]:
        return self._call(list(range(self.num_envs)), "render", (), {})

    def _close(self) -> None:
        try:
            if not self._is_released:
                self._transport.close(self._timeout)
        finally:
            self._abandon()

    def _abandon(self) -> bool:
        self._is_released = True
        try:
            self._transport.release()
        finally:
            if self._shared is not None:
                self._shared.close()
        return True

    def _dealt(self, *lists: Sequence[Any]) -> list[Arguments]:
        """Give each worker its share of each list."""
        return [tuple([items[s.start : s.stop] for items in lists]) for s in self._shares]

    def _ask(self, method: str, requests: Sequence[Arguments]) -> tuple[list[Any], list[Any]]:
        replies = self._transport.ask(method, requests, self._timeout)
        return [item for items, _ in replies for item in items], [rest for _, rest in replies]

    def _query(self, method: str, requests: Sequence[Arguments]) -> list[Any]:
        """Make a request that steps nothing. If it is cut short, no later call may see answers."""
        try:
            return self._ask(method, requests)[0]
        except BaseException as error:
            if not isinstance(error, EnvError | ArgumentTypeError):
                self._fail(method, error)
            raise

    def _observations(self, pieces: Sequence[list[Packed]]) -> Any:
        return self._columns.unpack(gathered(self._columns, pieces, self._shared), self.num_envs)
