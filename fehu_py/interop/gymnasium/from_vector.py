"""A Gymnasium vector environment as one of ours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    StateError,
    describe,
    printable,
)
from fehu_py._core.numbers import Array
from fehu_py._core.rng import inherited_seed
from fehu_py.env import Info
from fehu_py.env.environment import Act, Obs
from fehu_py.env.guards import in_observation, in_step
from fehu_py.env.layers import layers_of, refuse_lossy_copy
from fehu_py.env.statistics import statistics_keys
from fehu_py.interop.gymnasium.bridge import (
    Bridge,
    convert_actions,
    follow_seed,
    has_row_attribute,
    is_entropy,
    returned_values,
)
from fehu_py.interop.gymnasium.elements import converters
from fehu_py.interop.gymnasium.infos import by_row
from fehu_py.interop.gymnasium.stand_ins import StandIn, default_out_of_bounds, our_spaces
from fehu_py.interop.gymnasium.to_vector import MODES, GymnasiumVectorEnv
from fehu_py.spaces.base import validate
from fehu_py.spaces.out_of_bounds import GUARD_POLICIES, OutOfBounds
from fehu_py.spaces.stacking import stack
from fehu_py.transforms.batches import with_rows
from fehu_py.vector import VectorStep
from fehu_py.vector.base import (
    Autoreset,
    BaseVectorEnv,
    Options,
    ResetGroup,
    Seed,
    options_of,
    refuse_ended,
    rows_by_options,
)
from fehu_py.vector.batch.batch_env import call_for_rows, value_by_row, value_of_rows
from fehu_py.vector.batch.guards import VectorGuards
from fehu_py.vector.batch.infos import LazyInfos, no_info
from fehu_py.vector.batch.library import NUMPY
from fehu_py.vector.snapshots import snapshot

_TAKE_MASKS = (SyncVectorEnv, AsyncVectorEnv, GymnasiumVectorEnv)


class FromGymnasiumVector(Bridge, BaseVectorEnv[Obs, Act]):
    """A Gymnasium vector environment, `gymnasium_env`, behind our guards.

    `from_gymnasium` makes one. It keeps the autoreset mode that `gymnasium_env` has. What that
    kind of environment cannot do is refused, and changes nothing:

    | | Sync | Async | Native | EnvPool |
    |---|---|---|---|---|
    | Same-step mode | Yes | No | Yes | No |
    | A list of seeds | Yes | Yes | No | No |
    | `reset(mask=)` | Yes | Yes | If autoreset is disabled | Yes |
    | A list of options, `keep_options=True` | Yes | Yes | If autoreset is disabled | No options |
    | `call_at` for some rows | Yes | No | If the method takes `mask` | No |
    | Works between `send` and `receive` | No | Yes | No | Yes |
    | A copy or a pickle | Yes | No | Yes | No |

    Under Gymnasium's vector wrappers, masks and options are as for a native one. Our vector
    wrappers have no such limit.

    Gymnasium's automatic resets take no options, so with `keep_options=True` each is followed by a
    second reset. So is a first reset with a list of options.

    In same-step mode Gymnasium resets before it copies the final observation, which a reused buffer
    would overwrite. The bridge copies it first, but cannot do so in an `AsyncVectorEnv`'s workers.

    EnvPool ignores the seed of a reset, so `reset(seed=)` closes the pool and makes a new one,
    which becomes `gymnasium_env`. A pool with a smaller `batch_size`, with several players, or
    under a Gymnasium wrapper is refused.

    Args:
        env: The Gymnasium vector environment.
        observation_space: A stand-in for its `single_observation_space`, as for `from_gymnasium`.
        action_space: A stand-in for its `single_action_space`.
        out_of_bounds: As for `from_gymnasium`.
        indices: As for `from_gymnasium`.
    """

    _gives_stepped = True
    _planned = ("_guards", "_observations", "_actions")
    _setter = "set_attr({name}, values)"

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        *,
        observation_space: StandIn[Obs] | None = None,
        action_space: StandIn[Act] | None = None,
        out_of_bounds: OutOfBounds | None = None,
        indices: bool = False,
    ) -> None:
        if not isinstance(env, VectorEnv):
            raise ArgumentTypeError(
                f"env must be a Gymnasium vector environment, got {describe(env)}"
            )
        if isinstance(env.unwrapped, AsyncVectorEnv) and _autoreset_of(env) == "same_step":
            raise ArgumentError(
                "in same-step mode the workers of an AsyncVectorEnv reset before they copy the "
                "final observation and info, which the reset may overwrite: make it with "
                "autoreset_mode=AutoresetMode.NEXT_STEP, or use fehu_py.vector.VectorEnv with "
                "workers="
            )
        self.gymnasium_env = env
        observations, actions = our_spaces(env, "single_", observation_space, action_space)
        if observations is not observation_space:
            follow_seed(env.single_observation_space, observations)
        if actions is not action_space:
            follow_seed(env.single_action_space, actions)
        super().__init__(
            env.num_envs,
            observation_space=observations,
            action_space=actions,
            autoreset=_autoreset_of(env),
            render_mode=env.render_mode,
            out_of_bounds=default_out_of_bounds(out_of_bounds, observation_space),
            metadata={key: item for key, item in env.metadata.items() if key != "autoreset_mode"},
            indices=indices,
        )
        follow_seed(env.observation_space, self.observation_space)
        follow_seed(env.action_space, self.action_space)
        self.has_row_seeds = _row_attributes(env).has_row_seeds
        # The rows whose episodes have ended, and that still wait for their reset.
        self._ended = np.zeros(self.num_envs, bool)
        self._kept_options: dict[int, Info] = {}
        # The newest batch as Gymnasium gave it, and the actions between `send` and `receive`.
        self._newest: Any = None
        self._sent: Any = None
        self._plan_conversions()

    def __repr__(self) -> str:
        inner = printable(type(self.gymnasium_env.unwrapped).__name__)
        return f"{type(self).__name__}({inner}, num_envs={self.num_envs})"

    def __getstate__(self) -> dict[str, Any]:
        inner = self.gymnasium_env.unwrapped
        if isinstance(inner, AsyncVectorEnv):
            raise StateError(
                f"{self!r} cannot be copied or pickled, since Gymnasium's workers hold its state: "
                "use fehu_py.vector.VectorEnv with workers="
            )
        if self._newest is not None:
            refuse_lossy_copy(self, [inner, *vars(inner).values()])
        return super().__getstate__()

    def _plan_conversions(self) -> None:
        self._guards = VectorGuards(self, NUMPY)
        self._observations, self._actions = converters(self, self.gymnasium_env, "single_")

    def _inner_has(self, name: str) -> bool:
        return has_row_attribute(_row_attributes(self.gymnasium_env).get_attr, name)

    def _beneath(self) -> object:
        return self.gymnasium_env

    def _reset_rows(
        self, seed: Seed, mask: Array | None, options: Options, keep_options: bool
    ) -> tuple[Any, Sequence[Info]]:
        if isinstance(seed, list) and not self.has_row_seeds:
            raise ArgumentError(f"{self!r} has one seed for all its rows: give one integer")
        rows = range(self.num_envs) if mask is None else np.flatnonzero(mask).tolist()
        each = options_of(options, self.num_envs)
        groups = rows_by_options(rows, each)
        if not self._takes_masks():
            keeps = keep_options and any(own for own, _ in groups)
            if keeps or any(len(group) < self.num_envs for _, group in groups):
                raise ArgumentError(
                    f"{self!r} can reset only all its rows at once, so it takes no mask, list of "
                    "options or keep_options=True. An unwrapped SyncVectorEnv or AsyncVectorEnv "
                    "does, and so does fehu_py.vector.VectorEnv"
                )
        if seed is None and self._newest is None and self._is_unseeded():
            seed = inherited_seed()
        infos = self._reset_groups(groups, seed, no_info)
        for row in rows if self._kept_options or keep_options else ():
            self._kept_options.pop(row, None)
            if keep_options and (own := each[row]):
                self._kept_options[row] = snapshot(own)
        return self._checked_observations(), infos

    def _send(self, actions: Any) -> None:
        if self.autoreset == "disabled" and self._ended.any():
            refuse_ended(self, np.flatnonzero(self._ended).tolist())
        checked = self._guards.checked_actions(self, actions)
        self._sent = convert_actions(self._actions.batch_to_gymnasium, checked, self)
        self._start_step()

    def _receive(self) -> VectorStep:
        try:
            result = self._finish_step()
        finally:
            self._sent = None
        values = returned_values(self, "step", 5, result)
        self._newest, outcomes, columns = values[0], values[1:4], values[4]
        try:
            rewards, terminated, truncated = self._guards.outcomes.validate(outcomes)
            if isinstance(columns, dict) and "final_obs" in columns:
                # ALE's own vector environment gives a whole batch, and no mask for it.
                columns = {"_final_obs": terminated | truncated, **columns}
            infos = by_row(columns, self.num_envs)
        except ElementError as error:
            raise in_step(error, self) from None
        finals = {}
        if self.autoreset == "same_step":
            was_reset = terminated | truncated
            finals = {row: self._final(row, infos[row]) for row in was_reset.nonzero()[0].tolist()}
        else:  # The rows that had ended before this step have been reset in it.
            was_reset, self._ended = self._ended, terminated | truncated
        if self._kept_options:
            # Gymnasium's automatic resets take no options, so those rows are reset once more.
            again = [row for row in self._kept_options if was_reset[row]]
            groups = rows_by_options(again, self._kept_options)
            infos = self._reset_groups(groups, None, infos.__getitem__)
        observations, before = self._checked_observations(), None
        if finals:
            space = self.single_observation_space
            for row, final in finals.items():
                infos[row].update(final)
            ends = stack(space, [final["final_observation"] for final in finals.values()])
            before = with_rows(space, observations, list(finals), ends)
            if self.out_of_bounds == "warn":
                self._guards.checked_observations(self, before)  # It warns of the final rows.
        stepped = None if self.autoreset == "same_step" else ~was_reset
        return VectorStep(observations, rewards, terminated, truncated, infos, before, stepped)

    def _get_attr(self, name: str) -> list[Any]:
        return _row_attributes(self.gymnasium_env).get_attr(name)

    def _set_attr(self, name: str, values: list[Any]) -> None:
        _row_attributes(self.gymnasium_env).set_attr(name, values)

    def _call(
        self, indices: list[int], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[Any]:
        return _row_attributes(self.gymnasium_env).call_at(indices, name, *args, **kwargs)

    def _render(self) -> list[Any]:
        frames = None if self.render_mode is None else self.gymnasium_env.render()
        return super()._render() if frames is None else list(frames)

    def _close(self) -> None:
        try:
            if self._sent is not None and isinstance(self.gymnasium_env, AsyncVectorEnv):
                self._finish_step()  # Gymnasium warns of a step that is under way.
        finally:
            self.gymnasium_env.close()

    # EnvPool has its own way to do each of the next five.

    def _takes_masks(self) -> bool:
        """Say whether "reset_mask" works. Native ones and wrappers may ignore it."""
        return isinstance(self.gymnasium_env, _TAKE_MASKS) or self.autoreset == "disabled"

    def _is_unseeded(self) -> bool:
        seeds = self.gymnasium_env.unwrapped.np_random_seed
        return all(map(is_entropy, seeds if isinstance(seeds, tuple) else [seeds]))

    def _reset_group(self, rows: list[int], seed: Any, options: Info | None) -> Sequence[Info]:
        """Reset these rows, and keep the whole batch. Return an info for each row of the batch."""
        options = snapshot(options)
        # Gymnasium cannot make a batch before every row has been reset.
        if len(rows) < self.num_envs and self._newest is not None:
            options = {**(options or {}), "reset_mask": np.isin(np.arange(self.num_envs), rows)}
        result = self.gymnasium_env.reset(seed=seed, options=options)
        self._newest, columns = returned_values(self, "reset", 2, result)
        return by_row(columns, self.num_envs)

    def _start_step(self) -> None:
        if isinstance(self.gymnasium_env, AsyncVectorEnv):
            self.gymnasium_env.step_async(self._sent)

    def _finish_step(self) -> object:
        if isinstance(self.gymnasium_env, AsyncVectorEnv):
            return self.gymnasium_env.step_wait()
        inner: Any = self.gymnasium_env.unwrapped
        if self.autoreset != "same_step" or not isinstance(
            self.gymnasium_env.unwrapped, SyncVectorEnv
        ):
            return self.gymnasium_env.step(self._sent)
        # The rows are replaced only for this call, since their owner may read or pickle them.
        rows, inner.envs = inner.envs, list(map(_CopiesItsEnd, inner.envs))
        try:
            return self.gymnasium_env.step(self._sent)
        finally:
            inner.envs = rows

    def _reset_groups(
        self, groups: list[ResetGroup], seed: Seed, other_info: Callable[[int], Info]
    ) -> Sequence[Info]:
        """Make one reset for each group. Return all rows' infos, with `other_info` for the rest."""
        infos: dict[int, Sequence[Info]] = {}
        for options, rows in groups:
            infos |= dict.fromkeys(rows, self._reset_group(rows, seed, options))
            self._ended[rows] = False
        return LazyInfos(self.num_envs, lambda i: infos[i][i] if i in infos else other_info(i))

    def _checked_observations(self) -> Any:
        try:
            batch = self._observations.batch_from_gymnasium(self._newest)
        except ElementError as error:
            raise in_observation(error, self) from None
        return self._guards.checked_observations(self, batch)

    def _final(self, row: int, info: Info) -> Info:
        """Take the end of a row's episode out of its info, and return it under our two keys."""
        if "final_obs" not in info:
            reason = 'its info has no "final_obs", though the mode is same-step'
            raise in_step(ElementError(reason, (row,)), self)
        try:
            x = self._observations.from_gymnasium(info.pop("final_obs"))
            x = validate(self.single_observation_space, x, GUARD_POLICIES[self.out_of_bounds])
        except ElementError as error:
            raise in_observation(error.under(row), self) from None
        # Statistics tell of the episode that ended, though the rest of the info is the new one's.
        statistics = {key: info[key] for key in statistics_keys(self) if key in info}
        final_info = {**info.get("final_info", info), **statistics}
        return {"final_observation": x, "final_info": final_info}


def _autoreset_of(env: VectorEnv[Any, Any, Any]) -> Autoreset:
    # Before Gymnasium 1.4, all vectors of one class of environment share one `metadata`.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    for name, known in MODES.items():
        if mode in (known, known.value):
            return name
    raise ArgumentError(
        f"{printable(type(env).__name__)} does not say when it resets an episode that has ended: "
        'set its metadata["autoreset_mode"] to a gymnasium.vector.AutoresetMode'
    )


class _CopiesItsEnd:
    """Stands for one row of a `SyncVectorEnv`, and copies what an episode's last step gives.

    In same-step mode Gymnasium holds the final observation by reference while it resets, so an
    environment that reuses its buffer would overwrite it. The workers of an `AsyncVectorEnv` are
    out of reach, so the bridge refuses that mode there.
    """

    def __init__(self, env: Any) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, reward, terminated, truncated, info = self._env.step(action)
        if terminated or truncated:
            observation, info = snapshot(observation), snapshot(info)
        return observation, reward, terminated, truncated, info


def _row_attributes(
    env: VectorEnv[Any, Any, Any],
) -> BaseVectorEnv[Any, Any] | _SeparateRows | _NativeRows:
    """Return what has `get_attr`, `set_attr`, `call_at` and `has_row_seeds` for `env`'s rows."""
    inner = env.unwrapped
    if isinstance(inner, GymnasiumVectorEnv):
        return inner.fehu_env
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv):
        return _SeparateRows(inner)
    return _NativeRows(env)


class _SeparateRows:
    """Each row is an environment of its own."""

    has_row_seeds = True

    def __init__(self, env: SyncVectorEnv[Any, Any] | AsyncVectorEnv[Any, Any]) -> None:
        self._env = env

    def get_attr(self, name: str) -> list[Any]:
        self._require(name)
        # Gymnasium's own `get_attr` would call a method.
        return [snapshot(value) for value in self._env.call("get_wrapper_attr", name)]

    def set_attr(self, name: str, values: list[Any]) -> None:
        self._require(name)
        self._env.set_attr(name, [snapshot(value) for value in values])

    def call_at(self, indices: list[int], name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        self._require(name)
        if isinstance(self._env, SyncVectorEnv):
            found = [self._env.envs[row].get_wrapper_attr(name) for row in indices]
            return [snapshot(each(*args, **kwargs) if callable(each) else each) for each in found]
        if sorted(indices) != list(range(self._env.num_envs)):
            raise ArgumentError(
                "Gymnasium's AsyncVectorEnv can call only all of its environments: use call(), or "
                "fehu_py.vector.VectorEnv with workers="
            )
        results = self._env.call(name, *args, **kwargs)
        return [results[row] for row in indices]

    def _require(self, name: str) -> None:
        # An AsyncVectorEnv's worker ends at any exception, and `set_attr` adds a misspelled name.
        if not all(self._env.call("has_wrapper_attr", name)):
            raise AttributeError(f"an environment of {self._env} has no attribute {describe(name)}")


class _NativeRows:
    """One object holds all the rows, as a `BatchEnv` does."""

    has_row_seeds = False

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        self._env, self._n = env, env.num_envs

    def get_attr(self, name: str) -> list[Any]:
        return value_by_row(NUMPY, self._n, getattr(self._holder(name), name))

    def set_attr(self, name: str, values: list[Any]) -> None:
        holder = self._holder(name)
        setattr(holder, name, value_of_rows(NUMPY, name, getattr(holder, name), values))

    def call_at(self, indices: list[int], name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        found = getattr(self._holder(name), name)
        return call_for_rows(NUMPY, self._n, indices, name, found, args, kwargs)

    def _holder(self, name: str) -> object:
        """Return the outermost layer that has the attribute, or else the innermost."""
        layers = layers_of(self._env)
        return next((layer for layer in layers if hasattr(layer, name)), layers[-1])
