"""`Pool`: a vector environment made of single ones, whatever carries the requests to them."""

import abc
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, Final, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.arguments import function_argument, ordered_argument, timeout_argument
from fehu_py._core.errors import ArgumentError, ArgumentTypeError, StateError
from fehu_py._core.rng import draw_seeds, inherited_seeds, simulator_seed
from fehu_py.env import Env, Info
from fehu_py.env.environment import Act, Obs
from fehu_py.spaces.compiler import joiner
from fehu_py.spec.diff import require_equal_specs
from fehu_py.transforms.batches import with_rows
from fehu_py.vector.base import (
    Autoreset,
    BaseVectorEnv,
    Options,
    Seed,
    autoreset_argument,
    options_of,
    refuse_ended,
    seeds_of,
)
from fehu_py.vector.batch.guards import VectorGuards
from fehu_py.vector.batch.library import NUMPY
from fehu_py.vector.errors import EnvError
from fehu_py.vector.pool.columns import Columns, SharedColumns, joined
from fehu_py.vector.pool.group import Description, Factory, ResetArguments, StepReply
from fehu_py.vector.pool.transport import Arguments, Transport
from fehu_py.vector.step import VectorStep

DEFAULT_TIMEOUT: Final = 600.0

_NumPyStep: TypeAlias = VectorStep[NDArray[np.float64], NDArray[np.bool_]]

# The attributes that a copy makes anew.
_MACHINERY = ("_transport", "_shared", "_guards", "_actions", "_columns")


class Pool(BaseVectorEnv[Obs, Act]):
    """What `VectorEnv` and `RayVectorEnv` have in common.

    Each worker holds one `EnvGroup`, and a `Transport` carries requests to the groups. A step is
    `_send`, which checks and packs the actions, then `EnvGroup.step` in each worker, and then
    `_receive`, which joins the replies into one batch.
    """

    has_row_seeds = _gives_stepped = True

    if TYPE_CHECKING:  # The interface cannot say that these arrays are NumPy's.

        def step(self, actions: Any) -> _NumPyStep: ...  # type: ignore[misc]  # noqa: D102
        def receive(self) -> _NumPyStep: ...  # type: ignore[misc]  # noqa: D102

    def __init__(
        self,
        factories: Iterable[Callable[[], Env[Obs, Act]]],
        workers: int | None,
        timeout: float | None,
        autoreset: Autoreset | None,
        indices: bool,
    ) -> None:
        """Make the environments on `workers` workers, or for None on one each."""
        factories = _factories_argument(factories)
        n, mode = len(factories), autoreset_argument(autoreset)
        self._timeout = timeout_argument(timeout)
        self._shares = shares_of(n, n if workers is None else workers)
        self._has_been_reset = False
        self._ended: set[int] = set()  # The environments that wait for a reset.
        with self._starting():
            dealt = zip(self._shares, self._dealt(factories, _scopes(n)), strict=True)
            replies = self._transport.ask("build", [(share, mode, *own) for share, own in dealt])
            model = _common_description(list(chain(*replies)))
            super().__init__(n, autoreset=autoreset, indices=indices, **model)

    @abc.abstractmethod
    def _new_transport(self, shares: Sequence[range], timeout: float) -> Transport:
        """Make the transport, without starting it."""

    @contextlib.contextmanager
    def _starting(self) -> Iterator[None]:
        """Start the workers, let the caller give them environments, and get ready to step."""
        self._transport = self._new_transport(self._shares, self._timeout)
        self._shared: SharedColumns | None = None
        try:
            self._transport.start()
            yield
            self._guards = VectorGuards(self, NUMPY)
            self._actions = Columns(self.single_action_space)
            self._columns = Columns(self.single_observation_space)
            if self._transport.shares_memory:
                self._shared = SharedColumns.where_worthwhile(self._columns, self.num_envs)
            if self._shared is not None:
                self._transport.ask("share", self._for_all(self._shared))
                self._shared.segment.unlink()  # From here on, a crash does not leak the memory.
            self._transport.is_starting = False
        except BaseException:
            self._abandon()
            raise

    def _reset_rows(
        self, seed: Seed, mask: Any, options: Options, keep_options: bool
    ) -> tuple[Any, list[Info]]:
        n = self.num_envs
        seeds = seeds_of(seed, n)
        scopes: Sequence[int | None] = [None] * n
        if None in seeds and not self._has_been_reset:
            scopes, seeds = _scopes(n), self._with_seeds_for_copies(seeds)
        arguments: list[ResetArguments | None] = [
            own if mask is None or mask[index] else None
            for index, own in enumerate(zip(seeds, scopes, options_of(options, n), strict=True))
        ]
        requests = [(keep_options, *own) for own in self._dealt(arguments)]
        reply = self._joined(self._transport.ask("reset", requests))
        self._has_been_reset = True
        self._ended = {index for index in self._ended if arguments[index] is None}
        observations = self._columns.unpack(reply.observations, n)
        if reply.needs_warning:
            self._warn_of_bounds(observations)
        return observations, reply.infos

    def _with_seeds_for_copies(self, seeds: Sequence[int | None]) -> list[int | None]:
        """Give a seed to each unseeded environment that would draw an earlier one's numbers."""
        result = list(seeds)
        seen: set[str] = set()
        for index, states in enumerate(chain(*self._transport.ask("streams", self._for_all()))):
            if seeds[index] is None:
                if states & seen:
                    result[index] = simulator_seed(*draw_seeds(1))
                seen |= states
        return result

    def _send(self, actions: Any) -> None:
        if self._ended and self.autoreset == "disabled":
            refuse_ended(self, self._ended)
        # One check of the whole batch takes the place of each environment's own guard.
        checked = self._guards.checked_actions(self, actions)
        self._transport.send("step", list(zip(self._actions.cut(checked, self._shares))))

    def _receive(self) -> _NumPyStep:
        n, reply = self.num_envs, self._joined(self._transport.receive())
        terminated, truncated = np.zeros(n, bool), np.zeros(n, bool)
        for index, flags in reply.ends.items():
            terminated[index], truncated[index] = flags
        stepped = np.array([i not in self._ended for i in range(n)]) if self._ended else None
        if self.autoreset != "same_step":
            self._ended = set(reply.ends)
        step = VectorStep(
            self._columns.unpack(reply.observations, n),
            np.array(reply.rewards),
            terminated,
            truncated,
            reply.infos,
            self._final_batch(reply),
            stepped,
        )
        if reply.needs_warning:
            self._warn_of_bounds(step.final_observations)
            self._warn_of_bounds(step.observations)
        return step

    def _final_batch(self, reply: StepReply) -> Any:
        """Return the batch as it was before any resets, and put its ended rows in their infos."""
        if (finals := reply.finals) is None:
            return None
        space, columns, ended = self.single_observation_space, self._columns, list(reply.ends)
        for index, leaves in zip(ended, columns.leaves_by_row(finals, len(ended)), strict=True):
            reply.infos[index]["final_observation"] = joiner(space)(leaves)
        batch = columns.unpack(reply.observations, self.num_envs)
        return with_rows(space, batch, ended, columns.unpack(finals, len(ended)))

    def _get_attr(self, name: str) -> list[Any]:
        return list(chain(*self._query("get_attr", self._for_all(name))))

    def _set_attr(self, name: str, values: list[Any]) -> None:
        if name in ("observation_space", "action_space", "out_of_bounds"):
            raise ArgumentError(f"{self!r} guards by the {name} it began with: set it in a factory")
        self._query("set_attr", [(name, *own) for own in self._dealt(values)])

    def _call(
        self, indices: list[int], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[Any]:
        dealt = [[index for index in indices if index in share] for share in self._shares]
        replies = self._query("call", [(own, name, args, kwargs) for own in dealt])
        sources = {}
        for own, results in zip(dealt, replies, strict=True):
            sources.update(dict.fromkeys(own, iter(results)))
        return [next(sources[index]) for index in indices]

    def _render(self) -> list[Any]:
        return self._call(list(range(self.num_envs)), "render", (), {})

    def _close(self) -> None:
        if (failure := self._release()) is not None:
            raise failure

    def _abandon(self) -> bool:
        self._release()  # There is an earlier error to report.
        return True

    def _release(self) -> EnvError | None:
        try:
            return self._transport.close()
        finally:
            if self._shared is not None:
                self._shared.segment.close()

    def __getstate__(self) -> tuple[dict[str, Any], list[Any]]:
        self._require_idle()
        groups = self._query("save", self._for_all())
        return {name: x for name, x in vars(self).items() if name not in _MACHINERY}, groups

    def __setstate__(self, state: tuple[dict[str, Any], list[Any]]) -> None:
        attributes, groups = state
        vars(self).update(attributes)
        with self._starting():
            self._ended.update(*self._transport.ask("restore", list(zip(groups))))

    def __copy__(self) -> NoReturn:
        raise ArgumentTypeError(f"two of {self!r} cannot share environments: use copy.deepcopy")

    def _for_all(self, *arguments: Any) -> list[Arguments]:
        return [arguments] * len(self._shares)

    def _dealt(self, *lists: Sequence[Any]) -> list[Arguments]:
        """Give each worker its share of each list."""
        return [tuple([items[s.start : s.stop] for items in lists]) for s in self._shares]

    def _query(self, method: str, requests: Sequence[Arguments]) -> list[Any]:
        """Make a request that steps nothing.

        If it is interrupted the pool fails, since the next request would get this one's replies.
        """
        try:
            return self._transport.ask(method, requests)
        except BaseException as error:
            if not isinstance(error, EnvError | ArgumentTypeError | StateError):
                self._fail(method, error)
            raise

    def _joined(self, replies: Sequence[StepReply]) -> StepReply:
        """Join the replies of all groups, by adding the others to the first."""
        observations, rewards, infos, ends, finals, needs_warning = replies[0]
        for reply in map(StepReply._make, replies[1:]):
            observations = joined(observations, reply.observations)
            rewards += reply.rewards
            infos += reply.infos
            ends |= reply.ends
            if reply.finals is not None:
                finals = joined(finals, reply.finals)
            needs_warning |= reply.needs_warning
        if self._shared is not None:
            self._shared.fill(observations)
        return StepReply(observations, rewards, infos, ends, finals, needs_warning)


def _scopes(n: int) -> Sequence[int | None]:
    """Return a seed for each environment to stand in for the caller's scope, if there is one."""
    return inherited_seeds(n) or [None] * n


def shares_of(n: int, workers: int) -> list[range]:
    """Split `n` environments into non-empty ranges whose lengths differ by at most one."""
    count = min(max(workers, 1), n)
    return [range(*ends) for ends in pairwise(-(-n * i // count) for i in range(count + 1))]


def _factories_argument(x: object) -> tuple[Factory, ...]:
    """Return one or more things that can be called."""
    factories = ordered_argument("factories", x)
    if not factories:
        raise ArgumentError("factories must hold at least one factory")
    for index, factory in enumerate(factories):
        function_argument(f"factories[{index}]", factory, "a function that makes an Env")
    return factories


def _common_description(descriptions: Sequence[Description | None]) -> Description:
    """Return the first, and refuse an environment that has other specs or `out_of_bounds`.

    None stands for an environment that its group has found to be like an earlier one.
    """
    (_, model), *others = [(index, own) for index, own in enumerate(descriptions) if own]
    for index, other in others:
        if other["out_of_bounds"] != model["out_of_bounds"]:
            raise ArgumentError(
                f"environment {index} has out_of_bounds={other['out_of_bounds']!r}, and "
                f"environment 0 has {model['out_of_bounds']!r}: give all of them the same"
            )
        for name in ("observation_space", "action_space"):
            heading = f"the {name} of environment {index} differs from environment 0's:"
            require_equal_specs(heading, model[name].spec, other[name].spec)
    return model
