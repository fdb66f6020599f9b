"""The stepping core: a run of environments that one process steps in turn."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from fehu_py._core.errors import ArgumentError, ElementError, ObservationError, describe
from fehu_py._core.numbers import CAST
from fehu_py._core.rng import env_stream, rng_scope
from fehu_py.env.base import Env, Info, Step, Wrapper, env_argument
from fehu_py.spaces.base import Space
from fehu_py.transforms.shared.columns import Columns, Packed, RowError
from fehu_py.vector.errors import EnvAttributeError, EnvError, env_error
from fehu_py.vector.pool.observations import SharedColumns
from fehu_py.vector.snapshots import snapshot
from fehu_py.wire.codec.codec import Codec

Factory: TypeAlias = Callable[[], Env[Any, Any]]

# An episode's end: the environment's index, terminated, truncated, and under same-step autoreset
# the final observation as a `Codec` message.
End: TypeAlias = tuple[int, bool, bool, bytes | None]

# An environment's index, itself, its unguarded step, and what copies an observation. That must be
# done at once, since the environment may reuse its buffer.
_Station: TypeAlias = tuple[int, Env[Any, Any], Callable[[Any], Step[Any]], Callable[[Any], Any]]


class Description(NamedTuple):
    """What the caller needs to know of one environment."""

    env_index: int
    observation_space: Space[Any]
    action_space: Space[Any]
    render_mode: str | None
    metadata: Info


class Group:
    """Each public method is a request. It returns what it has for each environment, and the rest.

    The first part is a list that holds the user's objects, and the second is plain data. A
    failure is an `EnvError`.
    """

    def __init__(self) -> None:
        self.first = 0
        self._envs: list[Env[Any, Any]] = []
        self._stations: list[_Station] = []
        self._shared: SharedColumns | None = None
        self._due_for_reset: set[int] = set()
        self._kept_options: dict[int, Info | None] = {}

    def build(
        self, first: int, factories: Sequence[Factory], streams: Sequence[int], autoreset: str
    ) -> tuple[list[Description | None], None]:
        """Make the environments. Describe the first, and the first whose specs differ from it."""
        self.first, self._autoreset = first, autoreset
        owners: dict[int, int] = {}
        for index, (factory, stream) in enumerate(zip(factories, streams, strict=True), first):
            with _blaming(index, "its factory"), _drawing_from(stream):
                env = env_argument("what a factory returns", factory())
                owner = owners.setdefault(id(env._innermost_of_any_library()), index)
                if owner != index:
                    raise ArgumentError(f"it is the same object as environment {owner}")
                self._envs.append(env)
        model = self._envs[0]
        self._observations = Columns(model.observation_space)
        self._codec = Codec(model.observation_space._builtin)
        self._actions = Columns(model.action_space)
        self._stations = [self._station(*pair) for pair in enumerate(self._envs, first)]
        specs = [(env.observation_space.spec, env.action_space.spec) for env in self._envs]
        odd = next((position for position, pair in enumerate(specs) if pair != specs[0]), 0)
        return [
            Description(
                first + position,
                env.observation_space,
                env.action_space,
                env.render_mode,
                _metadata(env),
            )
            if position in (0, odd)
            else None
            for position, env in enumerate(self._envs)
        ], None

    def share(self, shared: SharedColumns) -> tuple[list[None], None]:
        """From now on, put observations into shared memory."""
        self._shared = shared
        return [], None

    def reset(
        self, orders: Sequence[tuple[int | None, int | None, Info | None] | None], keep: bool
    ) -> tuple[list[Info], list[Packed]]:
        """Reset each environment that has an order: a seed, a stream and options."""
        rows = []
        infos: list[Info] = []
        for position, ((index, env, _, row_of), order) in enumerate(
            zip(self._stations, orders, strict=True)
        ):
            if order is None:
                rows.append(self._rows[position])
                infos.append({})
                continue
            seed, stream, options = order
            self._due_for_reset.discard(index)
            self._kept_options[index] = snapshot(options) if keep else None
            with _blaming(index, "reset"), _drawing_from(stream):
                observation, info = env.reset(seed=seed, options=snapshot(options))
                rows.append(row_of(observation))
                infos.append(snapshot(info))
        return infos, self._published(rows, "reset")

    def step(
        self, packed_actions: Sequence[Packed]
    ) -> tuple[list[Info], tuple[list[Packed], list[float], list[End]]]:
        """Step every environment. The caller has checked the actions, and made them ours."""
        actions, due = self._actions.elements(packed_actions, len(self._envs)), self._due_for_reset
        rows, rewards, infos = [], [], []
        ends: list[End] = []
        doing, kept = "step", self._kept_options
        try:
            for index, env, advance, row_of in self._stations:
                action = next(actions)
                if index in due:
                    due.remove(index)
                    doing = "reset"
                    (observation, info), reward = env.reset(options=snapshot(kept[index])), 0.0
                else:
                    observation, reward, terminated, truncated, info = advance(action)
                    if terminated or truncated:
                        final = None
                        if self._autoreset == "same_step":
                            final = self._final_message(env, observation)
                            final_info, doing = snapshot(info), "reset"
                            observation, info = env.reset(options=snapshot(kept[index]))
                            info["final_info"] = final_info
                        else:
                            due.add(index)
                        ends.append((index, terminated, truncated, final))
                doing = "step"
                try:
                    rows.append(row_of(observation))
                except ElementError as error:
                    raise ObservationError.of(error.reason, error.path) from None
                rewards.append(reward)
                infos.append(snapshot(info) if info else {})
        except Exception as error:
            raise env_error(index, doing, error) from error
        return infos, (self._published(rows, "step"), rewards, ends)

    def call(
        self, indices: Sequence[int], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[list[Any], None]:
        """Call a method of some environments, or read an attribute."""
        results = []
        for index in indices:
            found = self._attribute(index, name, "call")
            # An action adapter is a space that can also be called.
            if args or kwargs or (callable(found) and not isinstance(found, Space)):
                with _blaming(index, f"call({describe(name)})"):
                    found = found(*snapshot(args), **snapshot(kwargs))
            results.append(snapshot(found))
        return results, None

    def get_attr(self, name: str) -> tuple[list[Any], None]:
        """Read an attribute of every environment."""
        indices = range(self.first, self.first + len(self._envs))
        return [snapshot(self._attribute(index, name, "get_attr")) for index in indices], None

    def set_attr(self, name: str, values: Sequence[Any]) -> tuple[list[None], None]:
        """Set an attribute of every environment."""
        for index, (env, value) in enumerate(zip(self._envs, values, strict=True), self.first):
            with _blaming(index, f"set_attr({describe(name)})"):
                while not hasattr(env, name) and isinstance(env, Wrapper):
                    env = env.env
                setattr(env, name, snapshot(value))
        return [], None

    def _attribute(self, index: int, name: str, method: str) -> Any:
        try:
            return self._envs[index - self.first].get_wrapper_attr(name)
        except Exception as error:
            kind = EnvAttributeError if isinstance(error, AttributeError) else EnvError
            raise env_error(index, f"{method}({describe(name)})", error, kind) from error

    def close(self) -> tuple[list[None], None]:
        """Close every environment, even if one raises."""
        envs, self._envs, self._stations = self._envs, [], []
        failures: list[EnvError] = []
        for index, env in enumerate(envs, self.first):
            try:
                with _blaming(index, "close"):
                    env.close()
            except EnvError as error:
                failures.append(error)
        if failures:
            raise failures[0]
        return [], None

    def abandon(self) -> None:
        """Close, when there is an earlier error to report or nobody to report to."""
        with contextlib.suppress(EnvError):
            self.close()

    def _station(self, index: int, env: Env[Any, Any]) -> _Station:
        """Decide once which conversions an environment needs. Its types may be its own."""
        advance: Callable[[Any], Step[Any]] = env._unguarded_step
        row = self._observations.row
        if not env.action_space._is_builtin:
            advance = partial(_advance_typed, env)
        if not env.observation_space._is_builtin:
            row = partial(_typed_row, env.observation_space, row)
        return index, env, advance, row

    def _final_message(self, env: Env[Any, Any], observation: object) -> bytes:
        member = env.observation_space._to_builtin(env._checked_observation(observation))
        return self._codec.encode(self._codec.space._admit(member, CAST))

    def _published(self, rows: Sequence[Any], doing: str) -> list[Packed]:
        self._rows = rows
        try:
            packed = self._observations.pack(rows)
        except RowError as error:
            row, *path = error.path
            cause = ObservationError.of(error.reason, tuple(path))
            raise env_error(self.first + int(row), doing, cause) from cause
        return packed if self._shared is None else self._shared.put(self.first, packed)


def _metadata(env: Env[Any, Any]) -> Info:
    try:
        return dict(env.get_wrapper_attr("metadata"))
    except (AttributeError, TypeError, ValueError):
        return {}


def _advance_typed(env: Env[Any, Any], action: Any) -> Step[Any]:
    return env._unguarded_step(env.action_space._from_builtin(action))


def _typed_row(space: Space[Any], row: Callable[[Any], Any], observation: Any) -> Any:
    return row(space._to_builtin(space._admit(observation, CAST)))


@contextlib.contextmanager
def _blaming(index: int, doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise env_error(index, doing, error) from error


@contextlib.contextmanager
def _drawing_from(stream: int | None) -> Iterator[None]:
    """Stand in for the caller's `rng_scope`, which does not reach into another process."""
    if stream is None:
        yield
        return
    token = env_stream.set(None)  # An enclosing environment's stream would outrank the scope.
    try:
        with rng_scope(stream):
            yield
    finally:
        env_stream.reset(token)
