"""`EnvGroup`: the environments that one worker holds, and the requests that it answers."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from fehu_py import old_pickles
from fehu_py._core.errors import ArgumentError, ElementError, StateError, describe
from fehu_py._core.rng import standing_in_for_scope
from fehu_py.env import Env, Info
from fehu_py.env.environment import (
    env_argument,
    metadata_of,
    silence_bounds_warnings,
    step_without_guards,
    stream_states,
)
from fehu_py.env.guards import in_observation
from fehu_py.env.layers import layers_of
from fehu_py.spaces.base import Space
from fehu_py.spaces.compiler import joiner, row_maker
from fehu_py.spaces.out_of_bounds import GUARD_POLICIES
from fehu_py.vector.base import Autoreset
from fehu_py.vector.errors import EnvAttributeError, EnvError, env_error
from fehu_py.vector.pool.columns import Columns, Packed, Row, SharedColumns
from fehu_py.vector.snapshots import copy_of_data, snapshot

Factory: TypeAlias = Callable[[], Env[Any, Any]]

# How to reset one environment: its seed, the seed of the caller's scope, and its options.
ResetArguments: TypeAlias = tuple[int | None, int | None, Info | None]

# What a pool takes over from its first environment, as keyword arguments of `BaseVectorEnv`.
Description: TypeAlias = dict[str, Any]


class StepReply(NamedTuple):
    """A group's reply to a step or a reset. From another process it comes as a plain tuple."""

    observations: list[Packed]
    rewards: list[float]
    infos: list[Info]
    # For the index of each environment whose episode ended: terminated, and truncated.
    ends: dict[int, tuple[bool, bool]]
    # The last observations of those episodes if they were restarted at once, and else None.
    finals: list[Packed] | None
    # Whether a number outside its bounds was accepted, so that the pool must warn of it.
    needs_warning: bool


class EnvGroup:
    """Consecutive environments of a pool. Each public method is a request that the pool can send.

    A reply that is a list has one item for each environment. A failure is an `EnvError`.

    Args:
        owners: For the `id` of each innermost environment, its index in the pool. The groups in one
            process share this dict, to notice two factories that return the same object.
    """

    # Added to the message when a factory fails.
    _factory_advice = ""

    def __init__(self, owners: dict[int, int] | None = None) -> None:
        self.indices = range(0)
        self._owners = {} if owners is None else owners
        self._envs: list[Env[Any, Any]] = []
        self._shared: SharedColumns | None = None
        # The latest observations, which a masked reset returns again.
        self._rows: list[Any] = []
        self._due_for_reset: set[int] = set()
        self._kept_options: dict[int, Info | None] = {}

    def build(
        self,
        indices: range,
        autoreset: Autoreset,
        factories: Sequence[Factory],
        scopes: Sequence[int | None],
    ) -> list[Description | None]:
        """Make the environments. Describe only the first, and the first that differs from it."""
        self.indices, self._autoreset = indices, autoreset
        for index, factory, scope in zip(indices, factories, scopes, strict=True):
            with _blaming(index, "its factory", self._factory_advice), standing_in_for_scope(scope):
                env = env_argument("what a factory returns", factory())
                owner = self._owners.setdefault(id(layers_of(env)[-1]), index)
                if owner != index:
                    raise ArgumentError(f"it is the same object as environment {owner}")
                silence_bounds_warnings(env)
                self._envs.append(env)
        self._prepare()
        kinds = [
            (env.observation_space.spec, env.action_space.spec, env.out_of_bounds)
            for env in self._envs
        ]
        odd = next((position for position, kind in enumerate(kinds) if kind != kinds[0]), 0)
        return [_description(env) if i in (0, odd) else None for i, env in enumerate(self._envs)]

    def save(self) -> Any:
        """Return all that `restore` needs for a copy to go on identically."""
        episodes = self._rows, self._due_for_reset, self._kept_options
        return self._envs, self.indices, self._autoreset, episodes

    def restore(self, state: Any) -> list[int]:
        """Take over what `save` returned, in place of `build`. Say which are due for a reset."""
        self._envs, self.indices, self._autoreset, episodes = state
        rows, self._due_for_reset, self._kept_options = episodes
        self._rows = old_pickles.pool_rows(self._envs[0].observation_space, rows)
        self._prepare()
        return list(self._due_for_reset)

    def share(self, shared: SharedColumns) -> None:
        """From now on, put the large columns of observations into shared memory."""
        self._shared = shared

    def streams(self) -> list[frozenset[str]]:
        """Return the states of each environment's random streams."""
        return list(map(stream_states, self._envs))

    def reset(self, keep_options: bool, arguments: Sequence[ResetArguments | None]) -> StepReply:
        """Reset each environment that has arguments. The others repeat their last observation."""
        if not self._rows and None in arguments:
            raise StateError("no observations were saved: step once, or reset() with no mask")
        rows = self._rows or [None] * len(arguments)
        infos: list[Info] = [{} for _ in arguments]
        for position, own in enumerate(arguments):
            if own is not None:
                index, (seed, scope, options) = self.indices[position], own
                self._due_for_reset.discard(index)
                self._kept_options[index] = copy_of_data(options) if keep_options else None
                with standing_in_for_scope(scope):
                    rows[position], infos[position] = self._reset_one(index, seed, options)
        return self._reply("reset", rows, [], infos, {}, [])

    def step(self, packed_actions: Sequence[Packed]) -> StepReply:
        """Step every environment. The pool has checked and copied the actions."""
        actions = self._actions.leaves_by_row(packed_actions, len(self._envs))
        rows, final_rows, rewards, infos, ends = [], [], [], [], {}
        due = self._due_for_reset
        for (index, env, join, make_row), leaves in zip(self._members, actions):  # noqa: B905
            if index in due:
                due.remove(index)
                reward, (row, info) = 0.0, self._reset_one(index, None, self._kept_options[index])
            else:
                try:
                    observation, reward, terminated, truncated, info = step_without_guards(
                        env, join(leaves)
                    )
                    try:  # The copy is made at once, since the environment may reuse a buffer.
                        row = make_row(observation)
                    except ElementError as error:
                        raise in_observation(error, env) from None
                    info = snapshot(info) if info else {}
                except Exception as error:
                    raise env_error(index, "step", error) from error
                if terminated or truncated:
                    ends[index] = terminated, truncated
                    if self._autoreset == "next_step":
                        due.add(index)
                    elif self._autoreset == "same_step":
                        final_rows.append(row)
                        row, first_info = self._reset_one(index, None, self._kept_options[index])
                        info = {**first_info, "final_info": info}
            rows.append(row)
            rewards.append(reward)
            infos.append(info)
        return self._reply("step", rows, rewards, infos, ends, final_rows)

    def call(
        self, indices: Sequence[int], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[Any]:
        """Call a method of some environments, or read an attribute."""
        results = []
        for index in indices:
            doing = f"call({describe(name)})"
            with _blaming(index, doing, if_missing=EnvAttributeError):
                found = self._envs[index - self.indices.start].get_wrapper_attr(name)
            with _blaming(index, doing):
                # An action adapter is a space that can also be called.
                if args or kwargs or (callable(found) and not isinstance(found, Space)):
                    found = found(*copy_of_data(args), **copy_of_data(kwargs))
                results.append(copy_of_data(found))
        # The call may have changed `out_of_bounds`, as one from `check_env` does.
        if GUARD_POLICIES[self._envs[0].out_of_bounds] is not self._policy:
            self._prepare()
        return results

    def get_attr(self, name: str) -> list[Any]:
        """Read an attribute of every environment."""
        values = []
        for index, env in zip(self.indices, self._envs, strict=True):
            with _blaming(index, f"get_attr({describe(name)})", if_missing=EnvAttributeError):
                values.append(copy_of_data(env.get_wrapper_attr(name)))
        return values

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        """Set an attribute of every environment."""
        for index, env, value in zip(self.indices, self._envs, values, strict=True):
            with _blaming(index, f"set_attr({describe(name)})", if_missing=EnvAttributeError):
                env.set_wrapper_attr(name, copy_of_data(value))

    def close(self, before_each: Callable[[], object] = lambda: None) -> EnvError | None:
        """Close every environment, even if one raises, and return the first failure."""
        envs, self._envs = self._envs, []
        failure = None
        for index, env in enumerate(envs, self.indices.start):
            before_each()
            try:
                with _blaming(index, "close"):
                    env.close()
            except EnvError as error:
                failure = failure or error
        return failure

    def _prepare(self) -> None:
        """Compile each environment's conversions. Equal specs may still differ in their classes."""
        self._policy = policy = GUARD_POLICIES[self._envs[0].out_of_bounds]
        self._observations = Columns(self._envs[0].observation_space, policy)
        self._actions = Columns(self._envs[0].action_space)
        self._members = [
            (index, env, joiner(env.action_space), row_maker(env.observation_space, policy, False))
            for index, env in zip(self.indices, self._envs, strict=True)
        ]

    def _reset_one(self, index: int, seed: int | None, options: Info | None) -> tuple[Row, Info]:
        _, env, _, make_row = self._members[index - self.indices.start]
        try:
            observation, info = env.reset(seed=seed, options=copy_of_data(options))
            return make_row(observation), snapshot(info)
        except Exception as error:
            raise env_error(index, "reset", error) from error

    def _reply(
        self,
        doing: str,
        rows: list[Row],
        rewards: list[float],
        infos: list[Info],
        ends: dict[int, tuple[bool, bool]],
        final_rows: list[Row],
    ) -> StepReply:
        outside: list[object] = []
        finals = self._packed(final_rows, list(ends), doing, outside) if final_rows else None
        self._rows, packed = rows, self._packed(rows, self.indices, doing, outside)
        if self._shared is not None:
            self._shared.put(self.indices.start, packed)
        return StepReply(packed, rewards, infos, ends, finals, needs_warning=bool(outside))

    def _packed(
        self, rows: list[Row], indices: Sequence[int], doing: str, outside: list[object]
    ) -> list[Packed]:
        """Pack the rows of these environments, and blame the one whose row is out of bounds."""
        try:
            return self._observations.pack(rows, outside)
        except ElementError as error:
            index, error.path = indices[int(error.path[0])], error.path[1:]
            cause = in_observation(error, self._envs[index - self.indices.start])
            raise env_error(index, doing, cause) from cause


def _description(env: Env[Any, Any]) -> Description:
    return {
        "observation_space": env.observation_space,
        "action_space": env.action_space,
        "out_of_bounds": env.out_of_bounds,
        "render_mode": env.render_mode,
        "metadata": copy_of_data(metadata_of(env)),
    }


@contextlib.contextmanager
def _blaming(
    index: int, doing: str, advice: str = "", if_missing: type[EnvError] = EnvError
) -> Iterator[None]:
    """Turn an exception into an `EnvError`, and an `AttributeError` into `if_missing`."""
    try:
        yield
    except Exception as error:
        kind = if_missing if isinstance(error, AttributeError) else EnvError
        raise env_error(index, doing, error, kind, advice) from error
