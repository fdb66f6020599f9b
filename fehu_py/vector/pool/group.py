"""The stepping core: a run of environments that one worker steps in turn."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypedDict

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
from fehu_py.spaces.out_of_bounds import GUARD_POLICIES, OutOfBounds
from fehu_py.vector.base import Autoreset
from fehu_py.vector.errors import EnvAttributeError, EnvError, env_error
from fehu_py.vector.pool.columns import Columns, Packed, Row, SharedColumns
from fehu_py.vector.snapshots import copy_of_data, snapshot

Factory: TypeAlias = Callable[[], Env[Any, Any]]

# What crosses to other processes on each step is plain: a class would cost microseconds to pickle.

# What a request returns: an item for each environment, which may hold the user's own objects, and
# then whatever concerns the whole group.
Reply: TypeAlias = tuple[list[Any], Any]

# How to reset one environment: its seed, the seed of the caller's scope, and its options.
ResetOrder: TypeAlias = tuple[int | None, int | None, Info | None]


class Outcome(TypedDict):
    """What a reset or a step gave, beside the infos."""

    observations: list[Packed]
    rewards: list[float]
    # For the index of each environment whose episode ended: terminated, and truncated.
    ends: dict[int, tuple[bool, bool]]
    # For each group that has restarted those episodes at once: their last observations.
    finals: list[list[Packed]]
    # Whether a number past a bound was let through.
    has_overshot: bool


class Description(NamedTuple):
    """What a pool takes over from its first environment, as arguments of `BaseVectorEnv`."""

    observation_space: Space[Any]
    action_space: Space[Any]
    out_of_bounds: OutOfBounds
    render_mode: str | None
    metadata: Info


class Group:
    """Each method that returns a `Reply` is a request. Its failure is an `EnvError`.

    Args:
        owners: The index that holds each simulator, by its `id`. Groups in one process share it.
    """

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
    ) -> Reply:
        """Make the environments. Describe the first, and the first that differs from it."""
        self.indices, self._autoreset = indices, autoreset
        for index, factory, scope in zip(indices, factories, scopes, strict=True):
            with _blaming(index, "its factory"), standing_in_for_scope(scope):
                env = env_argument("what a factory returns", factory())
                owner = self._owners.setdefault(id(layers_of(env)[-1]), index)
                if owner != index:
                    raise ArgumentError(f"it is the same object as environment {owner}")
                silence_bounds_warnings(env)
                self._envs.append(env)
        self._prepare()
        kinds = [
            (e.observation_space.spec, e.action_space.spec, e.out_of_bounds) for e in self._envs
        ]
        odd = next((position for position, kind in enumerate(kinds) if kind != kinds[0]), 0)
        return [
            _described(env) if position in (0, odd) else None
            for position, env in enumerate(self._envs)
        ], None

    def save(self) -> Reply:
        """Return all that `restore` needs for a copy to go on identically."""
        episodes = self._rows, self._due_for_reset, self._kept_options
        return [], (self._envs, self.indices, self._autoreset, episodes)

    def restore(self, state: Any) -> Reply:
        """Take over a copy of what `save` returned, in place of `build`."""
        self._envs, self.indices, self._autoreset, episodes = state
        rows, self._due_for_reset, self._kept_options = episodes
        self._rows = old_pickles.pool_rows(self._envs[0].observation_space, rows)
        self._prepare()
        return [], None

    def share(self, shared: SharedColumns) -> Reply:
        """From now on, put the large columns of observations into shared memory."""
        self._shared = shared
        return [], None

    def streams(self) -> Reply:
        """Return the states of each environment's random streams."""
        return list(map(stream_states, self._envs)), None

    def reset(
        self, keep_options: bool, orders: Sequence[ResetOrder | None]
    ) -> tuple[list[Info], Outcome]:
        """Reset each environment that has an order."""
        if not self._rows and None in orders:
            raise StateError("no observations were saved: step once, or reset() with no mask")
        rows = self._rows or [None] * len(orders)
        infos: list[Info] = [{} for _ in orders]
        for position, order in enumerate(orders):
            if order is not None:
                index, (seed, scope, options) = self.indices[position], order
                env, (_, make_row) = self._envs[position], self._conversions[position]
                self._due_for_reset.discard(index)
                self._kept_options[index] = copy_of_data(options) if keep_options else None
                with _blaming(index, "reset"), standing_in_for_scope(scope):
                    observation, info = env.reset(seed=seed, options=copy_of_data(options))
                    rows[position], infos[position] = make_row(observation), snapshot(info)
        return infos, self._outcome("reset", rows, [], {}, [])

    def step(self, packed_actions: Sequence[Packed]) -> tuple[list[Info], Outcome]:
        """Step every environment. The caller has checked the actions, and made them ours."""
        actions = self._actions.leaves_by_row(packed_actions, len(self._envs))
        index, due, doing = self.indices.start, self._due_for_reset, "step"
        rows, final_rows, rewards, infos, ends = [], [], [], [], {}
        try:
            for env, (join, make_row), leaves in zip(self._envs, self._conversions, actions):  # noqa: B905
                if index in due:
                    due.remove(index)
                    doing, reward = "reset", 0.0
                    row, info = self._restart(index, env, make_row)
                    doing = "step"
                else:
                    observation, reward, terminated, truncated, info = step_without_guards(
                        env, join(leaves)
                    )
                    try:  # The copy is made at once, since the environment may reuse a buffer.
                        row = make_row(observation)
                    except ElementError as error:
                        raise in_observation(error, env) from None
                    info = snapshot(info) if info else {}
                    if terminated or truncated:
                        ends[index] = terminated, truncated
                        if self._autoreset == "next_step":
                            due.add(index)
                        elif self._autoreset == "same_step":
                            final_rows.append(row)
                            doing, final_info = "reset", info
                            row, info = self._restart(index, env, make_row)
                            doing, info["final_info"] = "step", final_info
                rows.append(row)
                rewards.append(reward)
                infos.append(info)
                index += 1
        except Exception as error:
            raise env_error(index, doing, error) from error
        return infos, self._outcome("step", rows, rewards, ends, final_rows)

    def call(
        self, indices: Sequence[int], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Reply:
        """Call a method of some environments, or read an attribute."""
        results = []
        for index in indices:
            doing = f"call({describe(name)})"
            with _blaming(index, doing, EnvAttributeError):
                found = self._envs[index - self.indices.start].get_wrapper_attr(name)
            with _blaming(index, doing):
                # An action adapter is a space that can also be called.
                if args or kwargs or (callable(found) and not isinstance(found, Space)):
                    found = found(*copy_of_data(args), **copy_of_data(kwargs))
                results.append(copy_of_data(found))
        # `check_env` changes the setting by a call.
        if GUARD_POLICIES[self._envs[0].out_of_bounds] is not self._policy:
            self._prepare()
        return results, None

    def get_attr(self, name: str) -> Reply:
        """Read an attribute of every environment."""
        values = []
        for index, env in zip(self.indices, self._envs, strict=True):
            with _blaming(index, f"get_attr({describe(name)})", EnvAttributeError):
                values.append(copy_of_data(env.get_wrapper_attr(name)))
        return values, None

    def set_attr(self, name: str, values: Sequence[Any]) -> Reply:
        """Set an attribute of every environment."""
        for index, env, value in zip(self.indices, self._envs, values, strict=True):
            with _blaming(index, f"set_attr({describe(name)})", EnvAttributeError):
                env.set_wrapper_attr(name, copy_of_data(value))
        return [], None

    def close(self, before_each: Callable[[], object] = lambda: None) -> EnvError | None:
        """Close every environment, even if one raises, and return the first failure."""
        envs, self._envs = self._envs, []
        failures: list[EnvError] = []
        for index, env in enumerate(envs, self.indices.start):
            before_each()
            try:
                with _blaming(index, "close"):
                    env.close()
            except EnvError as error:
                failures.append(error)
        return failures[0] if failures else None

    def _prepare(self) -> None:
        """Find how each environment gets its action and gives its row. Its types are its own."""
        self._policy = policy = GUARD_POLICIES[self._envs[0].out_of_bounds]
        self._observations = Columns(self._envs[0].observation_space, policy)
        self._actions = Columns(self._envs[0].action_space)
        self._conversions = [
            (joiner(env.action_space), row_maker(env.observation_space, policy, False))
            for env in self._envs
        ]

    def _restart(
        self, index: int, env: Env[Any, Any], make_row: Callable[[Any], Row]
    ) -> tuple[Row, Info]:
        options = self._kept_options[index]
        observation, info = env.reset(options=options and copy_of_data(options))
        return make_row(observation), snapshot(info) if info else info

    def _outcome(
        self,
        doing: str,
        rows: list[Row],
        rewards: list[float],
        ends: dict[int, tuple[bool, bool]],
        final_rows: list[Row],
    ) -> Outcome:
        overshoots: list[object] = []
        finals = [self._packed(final_rows, list(ends), doing, overshoots)] if final_rows else []
        self._rows, packed = rows, self._packed(rows, self.indices, doing, overshoots)
        if self._shared is not None:
            self._shared.put(self.indices.start, packed)
        return {
            "observations": packed,
            "rewards": rewards,
            "ends": ends,
            "finals": finals,
            "has_overshot": bool(overshoots),
        }

    def _packed(
        self, rows: list[Row], indices: Sequence[int], doing: str, overshoots: list[object]
    ) -> list[Packed]:
        try:
            return self._observations.pack(rows, overshoots)
        except ElementError as error:
            index, error.path = indices[int(error.path[0])], error.path[1:]
            cause = in_observation(error, self._envs[index - self.indices.start])
            raise env_error(index, doing, cause) from cause


def _described(env: Env[Any, Any]) -> Description:
    metadata = copy_of_data(metadata_of(env))
    spaces = env.observation_space, env.action_space
    return Description(*spaces, env.out_of_bounds, env.render_mode, metadata)


@contextlib.contextmanager
def _blaming(index: int, doing: str, if_missing: type[EnvError] = EnvError) -> Iterator[None]:
    """Turn an exception into an `EnvError`, and an `AttributeError` into `if_missing`."""
    try:
        yield
    except Exception as error:
        kind = if_missing if isinstance(error, AttributeError) else EnvError
        raise env_error(index, doing, error, kind) from error
