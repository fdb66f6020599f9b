"""`BaseVectorEnv`: all that a vector environment does, whatever carries its requests."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, Generic, Literal, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.arguments import Integer, options_argument, text_argument
from fehu_py._core.errors import ArgumentError, ArgumentTypeError, StateError, describe
from fehu_py._core.rng import draw_seeds
from fehu_py.env.base import Act, Env, Info, Obs
from fehu_py.spaces.base import Space
from fehu_py.transforms import batch_space
from fehu_py.transforms.shared.columns import Columns, Packed
from fehu_py.vector import arguments as check
from fehu_py.vector.errors import EnvError
from fehu_py.vector.pool.actions import ActionCutter
from fehu_py.vector.pool.observations import SharedColumns, gathered
from fehu_py.vector.pool.transport import Arguments, Transport
from fehu_py.wire.codec.codec import Codec

R = TypeVar("R")

Autoreset: TypeAlias = Literal["same_step", "next_step"]
VectorStep: TypeAlias = tuple[
    Any, NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_], list[Info]
]

DEFAULT_TIMEOUT: Final = 600.0

# A timeout that suits a step would be too short for a worker to import its modules.
_LEAST_SECONDS_TO_START = 120.0

_BUSY = "is in the middle of another call"
_CLOSED = "is closed"


class BaseVectorEnv(Generic[Obs, Act]):
    """What `VectorEnv` and `RayVectorEnv` have in common. Use it in annotations.

    `observation_space` and `action_space` hold batches, as `batch_space` lays them out. After a
    failure in `reset` or `step`, the workers are ended and every later call raises `StateError`.
    """

    num_envs: int
    autoreset: Autoreset
    render_mode: str | None
    single_observation_space: Space[Obs]
    single_action_space: Space[Act]
    observation_space: Space[Any]
    action_space: Space[Any]

    def __init__(
        self,
        factories: Iterable[Callable[[], Env[Obs, Act]]],
        connect: Callable[[Sequence[range]], Transport],
        workers: int,
        timeout: float | None,
        autoreset: Autoreset,
    ) -> None:
        factories = check.factories_argument(factories)
        if text_argument("autoreset", autoreset) not in ("same_step", "next_step"):
            raise ArgumentError(
                f"autoreset must be 'same_step' or 'next_step', got {describe(autoreset)}"
            )
        self.num_envs, self.autoreset = len(factories), autoreset
        self._timeout = check.timeout_argument(timeout)
        self._shares = check.shares_of(self.num_envs, workers)
        self._refusal: str | None = None
        self._has_been_reset = False
        self._shared: SharedColumns | None = None
        self._transport = connect(self._shares)
        try:
            self._start(factories)
        except BaseException:
            self._release()
            raise

    def _start(self, factories: Sequence[Callable[[], Env[Obs, Act]]]) -> None:
        n, timeout = self.num_envs, self._timeout and max(self._timeout, _LEAST_SECONDS_TO_START)
        requests = [
            (share.start, own, streams, self.autoreset == "same_step")
            for share, (own, streams) in zip(
                self._shares, self._dealt(factories, draw_seeds(n)), strict=True
            )
        ]
        replies = self._transport.ask("build", requests, timeout)
        model, *others = [item for items, _ in replies for item in items if item is not None]
        check.require_same_specs(model, others)
        _, self.single_observation_space, self.single_action_space, self.render_mode = model
        self.observation_space = batch_space(self.single_observation_space, n)
        self.action_space = batch_space(self.single_action_space, n)
        self._actions = ActionCutter(self.single_action_space, self._shares)
        self._columns = Columns(self.single_observation_space)
        self._codec = Codec(self.single_observation_space)
        if self._transport.shares_memory:
            self._shared = SharedColumns(self._columns, n)
            self._transport.ask("share", [(self._shared,)] * len(self._shares), timeout)
            self._shared.seal()

    def reset(
        self,
        *,
        seed: Integer | Sequence[int | None] | None = None,
        options: Info | None = None,
    ) -> tuple[Any, list[Info]]:
        """Start every episode afresh. Return the observations, and an info for each environment.

        Environment `i` gets the seed `seed + i`, or `seed[i]` from a list.
        """
        self._require_usable()
        n = self.num_envs
        seeds = check.seeds_argument(seed, n)
        options_argument(options)
        if options is not None and "reset_mask" in options:  # Gymnasium's way to reset only some.
            raise ArgumentError("reset_mask is not supported: episodes that end reset themselves")
        streams = draw_seeds(n) if None in seeds and not self._has_been_reset else [None] * n
        requests = [(*own, options) for own in self._dealt(seeds, streams)]
        result = self._ask("reset", requests, self._reset_result)
        self._has_been_reset = True
        return result

    def step(self, actions: Any) -> VectorStep:
        """Apply a batch of actions. Return observations, rewards, terminated, truncated, infos.

        A batch with a bad action raises `ElementError` before any environment steps.
        """
        self._require_usable()
        if not self._has_been_reset:
            raise StateError(f"{self!r} has not been reset: call reset() before step()")
        return self._ask("step", self._actions.requests(actions), self._step_result)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of each environment, or read an attribute, found by `get_wrapper_attr`.

        An `EnvError` from here leaves the vector environment usable.
        """
        self._require_usable()
        if text_argument("name", name) in ("reset", "step", "close"):
            raise ArgumentError(f"call cannot {name}: use the vector environment's own {name}")
        requests = [(name, args, kwargs)] * len(self._shares)
        return self._ask("call", requests, lambda results, _: results)

    def render(self) -> list[Any]:
        """Return what each environment draws."""
        return self.call("render")

    def close(self) -> None:
        """Close the environments and end the workers. Closing again does nothing.

        If an environment's own `close` raises, the rest is still done before the `EnvError`.
        """
        if self._refusal is _BUSY:
            raise StateError(f"{self!r} {_BUSY}")
        is_healthy, self._refusal = self._refusal is None, _CLOSED
        try:
            if is_healthy:
                self._transport.close(self._timeout)
        finally:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(num_envs={self.num_envs})"

    def _require_usable(self) -> None:
        if self._refusal is not None:
            raise StateError(f"{self!r} {self._refusal}")

    def _dealt(self, *lists: Sequence[Any]) -> list[Arguments]:
        """Give each worker its share of each list."""
        return [tuple([items[s.start : s.stop] for items in lists]) for s in self._shares]

    def _ask(
        self, method: str, requests: Sequence[Arguments], read: Callable[[list[Any], list[Any]], R]
    ) -> R:
        """Make one call of every group. If it is cut short, no later call may see its answers."""
        self._require_usable()
        try:
            self._refusal = _BUSY
            each: list[Any] = []
            rests = []
            for items, rest in self._transport.ask(method, requests, self._timeout):
                each += items
                rests.append(rest)
            result = read(each, rests)
            self._refusal = None
        except BaseException as error:
            was_not_sent = isinstance(error, ArgumentTypeError)
            if was_not_sent or (method == "call" and isinstance(error, EnvError)):
                self._refusal = None
            else:
                cause = getattr(error, "reason", type(error).__name__)
                self._refusal = f"can only be closed, since an earlier {method} failed: {cause}"
                self._release()
            raise
        return result

    def _observations(self, pieces: Sequence[list[Packed]]) -> Any:
        return self._columns.unpack(gathered(self._columns, pieces, self._shared), self.num_envs)

    def _reset_result(self, infos: list[Info], rests: list[Any]) -> tuple[Any, list[Info]]:
        return self._observations(rests), infos

    def _step_result(self, infos: list[Info], rests: list[Any]) -> VectorStep:
        terminated, truncated = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool)
        pieces, rewards = [], []
        for packed, own_rewards, ends in rests:
            pieces.append(packed)
            rewards += own_rewards
            for index, is_terminated, is_truncated, final in ends:
                terminated[index], truncated[index] = is_terminated, is_truncated
                if final is not None:
                    infos[index]["final_observation"] = self._codec.decode(final).unwrap()
        return self._observations(pieces), np.array(rewards), terminated, truncated, infos

    def _release(self) -> None:
        try:
            self._transport.release()
        finally:
            if self._shared is not None:
                self._shared.close()
