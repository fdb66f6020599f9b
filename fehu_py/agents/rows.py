"""`AgentRows`: a vector of games, as a vector environment with a row for each seat."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.errors import ArgumentError, StateError, describe
from fehu_py._core.pickling import PicklesWithoutCaches, cached_property
from fehu_py.agents.seats import (
    SUM_TOLERANCE,
    Seating,
    is_failed_step,
    legal_moves,
    mask_among,
    refuse_reward_wrappers,
    require_sum,
)
from fehu_py.agents.solo import Move, View
from fehu_py.env import Info
from fehu_py.env.layers import layers_of, reward_wrappers
from fehu_py.spaces.base import Space, builtin_of, unseeded_copy
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.stacking import unstack
from fehu_py.spaces.typed.record_class import same_data
from fehu_py.spec.diff import require_equal_specs
from fehu_py.vector import BaseVectorEnv, VectorStep
from fehu_py.vector.base import Options, Seed, vector_env_argument, was_given_indices
from fehu_py.vector.batch.guards import VectorGuards
from fehu_py.vector.batch.infos import FinalObservations, LazyInfos, is_sparse
from fehu_py.vector.batch.library import array_library
from fehu_py.vector.pool.pool import Pool
from fehu_py.vector.wrappers.convert import on_host

_NUMPY = array_library()


class AgentRows(PicklesWithoutCaches, BaseVectorEnv[View, Move]):
    """`n` games of `k` like agents as `n * k` rows of NumPy batches, for one shared policy.

    Row `i * k + j` is the seat `agents[j]` of game `i`. It has that seat's view, reward and info.
    It ends when its game does, as `terminated` if its seat was, and else as `truncated`.

    Game `i` gets `seed + i`. What `reset` and `set_attr` take for each row must agree within a
    game. `get_attr` and `call` ask each game once, and give the answer to each of its rows.

    Args:
        envs: A vector environment of games, whose seats all have the same views and moves.

    >>> from examples.tic_tac_toe import TicTacToe
    >>> with AgentRows(fh.vector.VectorEnv([TicTacToe] * 2)) as rows:
    ...     boards, infos = rows.reset(seed=0)
    ...     rows.agents, boards["squares"].shape, rows.acts.tolist()
    (('o', 'x'), (4, 9), [False, True, False, True])
    """

    def __init__(self, envs: BaseVectorEnv[Any, Any]) -> None:
        self.envs = on_host(vector_env_argument(envs))
        self.agents = self._seating.names
        refuse_reward_wrappers(reward_wrappers(envs))
        if isinstance(pool := layers_of(envs)[-1], Pool):
            refuse_reward_wrappers(list(chain(*pool.call("_reward_wrappers"))))
        super().__init__(
            envs.num_envs * len(self.agents),
            observation_space=_shared_space("views", self._seating.views),
            action_space=_shared_space("moves", self._seating.moves),
            autoreset=envs.autoreset,
            render_mode=envs.render_mode,
            out_of_bounds=envs.out_of_bounds,
            metadata=envs.metadata,
            indices=was_given_indices(envs),
        )
        self.autoreset_was_chosen = envs.autoreset_was_chosen
        # The games' latest observations and infos.
        self._tables: Any = None
        self._infos: Sequence[Info] = []

    @property
    def acts(self) -> NDArray[np.bool_]:
        """One bool for each row: whether its next action counts. Above a wrapper, use `call`."""
        if (tables := self._tables) is None:
            raise StateError(f"{self!r} has no games yet: call reset()")
        has_ended = self._field(tables, "terminated") | self._field(tables, "truncated")
        return np.ravel(self._field(tables, "acts") & ~has_ended)

    def action_masks(self) -> Any:
        """Return each row's legal moves, as one array if they are arrays of one shape.

        They are the `action_mask` of its info or its view. A row that does not act may play any.
        """
        acts, infos = self.acts.tolist(), self._row_infos(self._infos)
        views = unstack(builtin_of(self.single_observation_space), self._views(self._tables))
        masks: list[Any] = [
            legal_moves(self.single_action_space, mask_among(view, infos[row]) if is_on else None)
            for row, (view, is_on) in enumerate(zip(views, acts, strict=True))
        ]
        are_alike = all(isinstance(x, np.ndarray) and x.shape == masks[0].shape for x in masks)
        return np.array(masks) if are_alike else masks

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.envs!r})"

    def _reset_rows(
        self, seed: Seed, mask: Any, options: Options, keep_options: bool
    ) -> tuple[Any, Sequence[Info]]:
        games = None if mask is None else self._by_game("mask", list(mask))
        self._tables, infos = self.envs.reset(
            seed=self._by_game("seed", seed) if isinstance(seed, list) else seed,
            mask=games,
            options=self._by_game("options", options) if isinstance(options, list) else options,
            keep_options=keep_options,
        )
        # A game that goes on gets an empty info, but the masks in its last one still hold.
        self._infos = [
            info if games is None or games[game] else self._infos[game]
            for game, info in enumerate(infos)
        ]
        return self._views(self._tables), self._row_infos(infos)

    def _send(self, actions: Any) -> None:
        leaves, k = columns_of(self.single_action_space), len(self.agents)
        columns = leaves.split(self._guards.checked_actions(self, actions))
        moves = [leaves.join([column[seat::k] for column in columns]) for seat in range(k)]
        self.envs.send(dict(zip(self.agents, moves, strict=True)))

    def _receive(self) -> VectorStep:
        step = self.envs.receive()
        self._tables, self._infos, last = step.observations, step.infos, step.final_observations
        views, rewards = self._views(self._tables), self._rewards(step)
        ended = (step.terminated | step.truncated).repeat(len(self.agents))
        terminated = ended.copy()
        if np.count_nonzero(ended):
            terminated &= self._field(last, "terminated").ravel()
        finals = elements = None
        if last is not self._tables:
            finals = self._views(last)
            elements = FinalObservations(self.single_observation_space, _NUMPY, finals, ended)
        infos = self._row_infos(step.infos, elements)
        return VectorStep(views, rewards, terminated, ended & ~terminated, infos, finals)

    def _get_attr(self, name: str) -> list[Any]:
        if name == "action_masks":
            return [partial(self._mask_of, row) for row in range(self.num_envs)]
        return self.acts.tolist() if name == "acts" else self._by_row(self.envs.get_attr(name))

    def _set_attr(self, name: str, values: list[Any]) -> None:
        self.envs.set_attr(name, self._by_game("values", values))

    def _call(
        self, indices: list[int], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[Any]:
        if name in ("acts", "action_masks"):
            answers = self._get_attr(name) if name == "acts" else self.action_masks()
            return [answers[row] for row in indices]
        games = list(dict.fromkeys(row // len(self.agents) for row in indices))
        by_game = dict(zip(games, self.envs.call_at(games, name, *args, **kwargs), strict=True))
        return [by_game[row // len(self.agents)] for row in indices]

    def _render(self) -> list[Any]:
        return self._by_row(self.envs.render())

    def _close(self) -> None:
        self.envs.close()

    def _beneath(self) -> object:
        return self.envs

    @cached_property
    def _seating(self) -> Seating:
        return Seating(self.envs, self.envs.single_observation_space, self.envs.single_action_space)

    @cached_property
    def _guards(self) -> VectorGuards:
        return VectorGuards(self, _NUMPY)

    def _mask_of(self, row: int) -> Any:
        return self.action_masks()[row]

    def _by_row(self, items: list[Any]) -> list[Any]:
        return [item for item in items for _ in self.agents]

    def _by_game(self, name: str, items: list[Any]) -> list[Any]:
        """Return one item for each game, from a list in which its rows must agree."""
        k = len(self.agents)
        for row, item in enumerate(items):
            if not same_data(items[first := row - row % k], item):
                raise ArgumentError(
                    f"{name} differs between the rows {first} and {row}, which are seats of one "
                    f"game: give all {k} rows of a game the same"
                )
        return items[::k]

    def _field(self, tables: Any, field: str) -> NDArray[Any]:
        """Return one field of every seat, as a new array of games by seats."""
        return np.array([tables[name][field] for name in self.agents]).T

    def _views(self, tables: Any) -> Any:
        views = [tables[name]["view"] for name in self.agents]
        return columns_of(self.single_observation_space).map_columns(repeat(_interleaved), *views)

    def _rewards(self, step: VectorStep) -> NDArray[Any]:
        """Return each row's reward. Only a game whose sum is in doubt is looked at by itself."""
        rewards = self._field(step.final_observations, "reward").astype(np.float64, copy=False)
        if self.autoreset == "next_step":
            rewards[~step.stepped] = 0
        totals = np.add.reduce(rewards, 1)
        if np.count_nonzero(is_off := totals != step.rewards):
            with np.errstate(invalid="ignore"):  # A reward may be infinite.
                is_off &= ~(abs(totals - step.rewards) < SUM_TOLERANCE * abs(rewards).sum(1))
        for game in (step.truncated | is_off).nonzero()[0].tolist():
            if is_failed_step(step.rewards[game], step.truncated[game], step.final_infos[game]):
                rewards[game] = 0
            require_sum(step.rewards[game], rewards[game].tolist(), (game,))
        return rewards.ravel()

    def _row_infos(
        self, infos: Sequence[Info], finals: FinalObservations | None = None
    ) -> Sequence[Info]:
        seating = self._seating

        def read(row: int) -> Info:
            game, seat = divmod(row, len(seating.names))
            info = seating.info_of(seating.names[seat], infos[game])
            if finals is not None and "final_observation" in info:
                info["final_info"] = seating.info_of(seating.names[seat], info["final_info"])
                info["final_observation"] = finals.by_row[row]
            return info

        return LazyInfos(self.num_envs, read, is_sparse(infos))


def _shared_space(what: str, spaces: dict[str, Space[Any]]) -> Space[Any]:
    """Return the space that all agents have. If only their types differ, it is the built-in one."""
    first, space = next(iter(spaces.items()))
    for name, other in spaces.items():
        heading = (
            "AgentRows needs like agents; give them one space, or train each through Solo. "
            f"The {what} of {describe(name)} differ from those of {describe(first)}:"
        )
        require_equal_specs(heading, space.spec, other.spec)
    return unseeded_copy(space if all(x == space for x in spaces.values()) else builtin_of(space))


def _interleaved(*columns: Any) -> Any:
    """Join the seats' columns into one, game by game."""
    if isinstance(first := columns[0], tuple):
        return tuple(chain.from_iterable(zip(*columns, strict=True)))
    rows = np.empty((len(first) * len(columns), *first.shape[1:]), first.dtype)
    for seat, column in enumerate(columns):
        rows[seat :: len(columns)] = column
    return rows
