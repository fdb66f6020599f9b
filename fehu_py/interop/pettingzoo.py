"""The bridge to PettingZoo, both ways. It needs the `pettingzoo` extra."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any, Literal, TypeAlias, TypeGuard, overload

import numpy as np
from typing_extensions import TypeVar

from fehu_py._core.arguments import bool_argument
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    StateError,
    call_at,
    describe,
    explaining,
    printable,
    under,
)
from fehu_py._core.extras import foreign_env_advice, needs_extra
from fehu_py._core.rng import inherited_seed
from fehu_py.agents.seats import (
    Seat,
    Seating,
    game_step,
    has_ended,
    is_to_move,
    refuse_reward_wrappers,
)
from fehu_py.env import Env, Info, Step
from fehu_py.env.environment import env_argument, metadata_of
from fehu_py.env.guards import action_guard, in_action, in_observation
from fehu_py.env.layers import reward_wrappers
from fehu_py.spaces.base import Space
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.spaces.scalars import Bool, Float
from fehu_py.spaces.typed.record import record
from fehu_py.spec.spelling import spell_items
from fehu_py.transforms.padding import blank_of
from fehu_py.vector.snapshots import copy_of_data

with needs_extra("pettingzoo"):
    from gymnasium import spaces
    from pettingzoo import AECEnv, ParallelEnv

    from fehu_py.interop.gymnasium.bridge import Bridge, returned_values, seeded_apart
    from fehu_py.interop.gymnasium.elements import Converter, converter
    from fehu_py.interop.gymnasium.specs import build_spaces
    from fehu_py.interop.gymnasium.stand_ins import StandIn, default_out_of_bounds, our_spaces
    from fehu_py.interop.gymnasium.to_env import gymnasium_metadata

__all__ = ["FromPettingZoo", "from_pettingzoo", "to_pettingzoo"]

View = TypeVar("View", default=Any)
Move = TypeVar("Move", default=Any)

_ByAgent: TypeAlias = dict[Any, Any]
# What a parallel step gives: views, rewards, terminations, truncations and infos.
_Results: TypeAlias = tuple[_ByAgent, _ByAgent, _ByAgent, _ByAgent, _ByAgent]


def from_pettingzoo(
    env: ParallelEnv | AECEnv,
    *,
    observation_space: StandIn[View] | None = None,
    action_space: StandIn[Move] | None = None,
    out_of_bounds: OutOfBounds | None = None,
) -> FromPettingZoo[View, Move]:
    """Convert a PettingZoo environment to a game, whose observation is a dict of `Seat`s.

    A seat is named `str(agent)`. In an AEC environment one step is one move of a live agent, and
    an agent is observed, and can end, only when it is selected. An agent that was not observed
    keeps its last view, or at first has the member nearest to zero. Empty infos are left out.

    Args:
        env: A parallel or an AEC environment that has `possible_agents`.
        observation_space: A stand-in for each agent's own, as for `from_gymnasium`.
        action_space: The same, for actions.
        out_of_bounds: As for `from_gymnasium`: by default "warn", and with a stand-in "raise".

    >>> from pettingzoo.classic.rps.rps import parallel_env
    >>> game = from_pettingzoo(parallel_env())
    >>> table, info = game.reset(seed=0)
    >>> game.step({"player_0": 1, "player_1": 0}).observation["player_0"]
    Seat(view=0, reward=1.0, acts=True, terminated=False, truncated=False)
    """
    return FromPettingZoo(env, observation_space, action_space, out_of_bounds)


@overload
def to_pettingzoo(game: Env[Any, Any], *, turns: Literal[False] = False) -> ToParallel: ...
@overload
def to_pettingzoo(game: Env[Any, Any], *, turns: Literal[True]) -> ToAEC: ...
@overload
def to_pettingzoo(game: Env[Any, Any], *, turns: bool) -> ToParallel | ToAEC: ...
def to_pettingzoo(game: Env[Any, Any], *, turns: bool = False) -> ToParallel | ToAEC:
    """Convert a game to a PettingZoo environment. Views and moves are as in `to_gymnasium`.

    An agent is in `agents` until its seat ends, and gets no reward after that. An `action_mask`
    of bools, in a view or an info, becomes int8, since Gymnasium's `sample` takes no other.

    Args:
        game: An environment of seats.
        turns: False gives a `ParallelEnv`, which ignores the actions of seats that do not act.
            True gives an `AECEnv`, which selects each seat that acts, and then steps the game.

    >>> from pettingzoo.classic.rps.rps import parallel_env
    >>> env = to_pettingzoo(from_pettingzoo(parallel_env()), turns=True)
    >>> env.reset(seed=0)
    >>> env.step(1)
    >>> env.agent_selection
    'player_1'
    """
    return ToAEC(game) if bool_argument("turns", turns) else ToParallel(game)


class FromPettingZoo(Bridge, Env[dict[str, Seat[View]], dict[str, Move]]):
    """A PettingZoo environment, `pettingzoo_env`, as a game. `from_pettingzoo` makes one.

    Args:
        env: The PettingZoo environment.
        observation_space: As for `from_pettingzoo`.
        action_space: As for `from_pettingzoo`.
        out_of_bounds: As for `from_pettingzoo`.
    """

    def __init__(
        self,
        env: ParallelEnv | AECEnv,
        observation_space: StandIn[View] | None = None,
        action_space: StandIn[Move] | None = None,
        out_of_bounds: OutOfBounds | None = None,
    ) -> None:
        if not isinstance(env, ParallelEnv | AECEnv):
            raise ArgumentTypeError(
                "env must be a PettingZoo ParallelEnv or AECEnv, as pettingzoo.make gives, "
                f"got {describe(env)}{foreign_env_advice(env)}"
            )
        if not getattr(env, "possible_agents", None):
            raise ArgumentError(
                f"{printable(str(env))} has no possible_agents, but a game's seats are fixed: "
                "set that to a list of every agent that can appear"
            )
        self.pettingzoo_env: Any = env
        self.metadata: dict[str, Any] = getattr(env, "metadata", {})
        self._takes_turns = isinstance(env, AECEnv)
        self._names = {agent: str(agent) for agent in env.possible_agents}
        self._views: dict[str, Space[View]] = {}
        self._moves: dict[str, Space[Move]] = {}
        for agent, name in self._names.items():
            theirs = SimpleNamespace(
                observation_space=env.observation_space(agent), action_space=env.action_space(agent)
            )
            with under(name), explaining(" (from_pettingzoo takes from_gymnasium's arguments)"):
                ours = our_spaces(theirs, "", observation_space, action_space)
            self._views[name], self._moves[name] = ours
        if len(self._views) < len(self._names):
            raise ArgumentError("two of the possible_agents have one name as a str: rename one")
        super().__init__(
            observation_space=Dict([(name, _seat_space(x)) for name, x in self._views.items()]),
            action_space=Dict(self._moves, sort_keys=False),
            render_mode=getattr(env, "render_mode", None),
            out_of_bounds=default_out_of_bounds(out_of_bounds, observation_space),
        )
        self._unseen = {name: Seat(blank_of(x)) for name, x in self._views.items()}
        self._seats: dict[str, Seat[View]] = {}
        self._plan_conversions()

    def get_wrapper_attr(self, name: str) -> Any:
        """Return the bridge's attribute, or else the PettingZoo environment's, such as `state`.

        Args:
            name: The attribute's name.
        """
        return getattr(self._owner_of(name), name)

    def set_wrapper_attr(self, name: str, value: Any) -> None:
        """Set the bridge's attribute, or else the PettingZoo environment's.

        Args:
            name: The attribute's name. If neither has it, this raises `AttributeError`.
            value: Its new value.
        """
        setattr(self._owner_of(name), name, value)

    def __repr__(self) -> str:
        return f"{super().__repr__()}({printable(str(self.pettingzoo_env))})"

    def _owner_of(self, name: str) -> object:
        # PettingZoo's wrappers pass a read on, but not a write, so the innermost comes first.
        for layer in (self, self.pettingzoo_env.unwrapped, self.pettingzoo_env):
            if hasattr(layer, name):
                return layer
        raise AttributeError(f"no layer of {self!r} has the attribute {describe(name)}")

    def _inner_has(self, name: str) -> bool:
        return hasattr(self.pettingzoo_env.unwrapped, name)

    def _plan_conversions(self) -> None:
        env = self.pettingzoo_env
        self._observations = _converters(self._views, map(env.observation_space, self._names))
        self._actions = _converters(self._moves, map(env.action_space, self._names))

    def _reset(self, seed: int | None, options: Info | None) -> tuple[dict[str, Seat[View]], Info]:
        if seed is None and not self._seats:
            seed = inherited_seed()
        result = self.pettingzoo_env.reset(seed=seed, options=options)
        self._seats = self._unseen
        if self._takes_turns:
            return self._table_of(*_up_to_next_move(self.pettingzoo_env))
        views, infos = returned_values(self, "reset", 2, result)
        return self._table_of(views, {}, {}, {}, infos)

    def _step(self, action: dict[str, Move]) -> Step[dict[str, Seat[View]]]:
        env, moves = self.pettingzoo_env, {}
        for agent in self._movers():
            name = self._names[agent]
            moves[agent] = call_at((name,), self._actions[name].to_gymnasium, action[name])
        if not self._takes_turns:
            return game_step(*self._table_of(*returned_values(self, "step", 5, env.step(moves))))
        for move in moves.values():  # There is none if the game was over as it was dealt.
            env.step(move)
        return game_step(*self._table_of(*_up_to_next_move(env)))

    def _movers(self) -> list[Any]:
        """List the agents whose actions the next step reads."""
        agents: list[Any] = self.pettingzoo_env.agents
        return [self.pettingzoo_env.agent_selection] if self._takes_turns and agents else agents

    def _table_of(
        self,
        views: _ByAgent,
        rewards: _ByAgent,
        terminations: _ByAgent,
        truncations: _ByAgent,
        infos: _ByAgent,
    ) -> tuple[dict[str, Seat[View]], Info]:
        """Turn PettingZoo's results, which leave out some agents, into all seats and an info."""
        movers, seats = set(self._movers()), {}
        if strangers := movers - self._names.keys():
            raise StateError(
                f"{self!r} has the unknown agents {spell_items(map(describe, strangers))}: "
                "list them in its possible_agents"
            )
        for agent, name in self._names.items():
            before = self._seats[name]
            terminated = before.terminated or bool(terminations.get(agent))
            # Once nobody is left, the game is over also for an agent that never came.
            truncated = (
                before.truncated or bool(truncations.get(agent)) or not (movers or terminated)
            )
            acts = agent in movers and not (terminated or truncated)
            if (view := views.get(agent)) is None:
                view = before.view
            else:
                try:
                    # A last view is kept, while the environment may go on using its buffer.
                    view = self._observations[name].from_gymnasium(
                        view if acts else copy_of_data(view)
                    )
                except ElementError as error:
                    raise in_observation(error.under(name, "view"), self) from None
            seats[name] = Seat(view, float(rewards.get(agent, 0)), acts, terminated, truncated)
        self._seats = seats
        return seats, {
            str(key): copy_of_data(x) for key, x in infos.items() if key not in self._names or x
        }

    def _render(self) -> Any:
        return self.pettingzoo_env.render()

    def _close(self) -> None:
        self.pettingzoo_env.close()

    def _beneath(self) -> object:
        return self.pettingzoo_env


class _ToPettingZoo(Bridge):
    """What both of PettingZoo's interfaces share: the spaces, and a game's step by agent."""

    def __init__(self, game: Env[Any, Any]) -> None:
        self.fehu_env = env_argument("game", game)
        self._seating = seating = Seating(game, game.observation_space, game.action_space)
        refuse_reward_wrappers(reward_wrappers(game))
        self._seats: dict[str, Seat[Any]] = {}
        self.possible_agents, self.agents = list(seating.names), list[str]()
        self.observation_spaces: dict[str, spaces.Space[Any]] = {}
        self.action_spaces: dict[str, spaces.Space[Any]] = {}
        for name in seating.names:
            with under(name):
                views, moves = build_spaces(seating.views[name], seating.moves[name])
            if isinstance(views, spaces.Dict) and _is_of_bools(mask := views.get("action_mask")):
                views["action_mask"] = spaces.Box(0, 1, mask.shape, np.int8)
            self.observation_spaces[name], self.action_spaces[name] = views, moves
        self.render_mode = game.render_mode
        self.metadata = {
            "name": repr(game),
            **gymnasium_metadata(metadata_of(game), game.render_mode),
        }
        self._plan_conversions()

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        """Return the Gymnasium space of the views of `agent`."""
        return self.observation_spaces[self._known(agent)]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        """Return the Gymnasium space of the moves of `agent`."""
        return self.action_spaces[self._known(agent)]

    def render(self) -> Any:
        """Draw the current state, as `render_mode` asks."""
        return self.fehu_env.render()

    def close(self) -> None:
        """Close the game."""
        self.fehu_env.close()

    def _known(self, agent: str) -> str:
        if agent not in self.action_spaces:
            raise ArgumentError(
                f"{self.fehu_env!r} has no agent {describe(agent)}: "
                f"it has {spell_items(map(describe, self.possible_agents))}"
            )
        return agent

    def _plan_conversions(self) -> None:
        views, moves = self._seating.views, self._seating.moves
        self._observations = _converters(views, map(self.observation_space, views))
        self._actions = _converters(moves, map(seeded_apart, map(self.action_space, moves)))

    def _start(self, seed: int | None, options: Info | None) -> _Results:
        observation, info = self.fehu_env.reset(seed=seed, options=options)
        self._seats = self._seating.seats(observation)
        self.agents = self._playing()
        return self._results(info)

    def _play(self, moves: Mapping[str, Any]) -> _Results:
        """Step the game, and give the results of those who were in it before."""
        step = self.fehu_env.step(self._seating.action(moves))
        self._seats = self._seating.seats_after(step)
        return self._results(step.info)

    def _playing(self) -> list[str]:
        return [name for name, seat in self._seats.items() if not has_ended(seat)]

    def _movers(self) -> list[str]:
        return [name for name, seat in self._seats.items() if is_to_move(seat)]

    def _move(self, name: str, action: object) -> Any:
        """Convert and check an agent's action, which in a game of turns may wait for others."""
        try:
            move = self._actions[name].from_gymnasium(action)
            return action_guard(self._seating.moves[name])(move)
        except ElementError as error:
            raise in_action(error.under(name), self.fehu_env) from None

    def _results(self, info: Info) -> _Results:
        views, rewards, terminations, truncations, infos = {}, {}, {}, {}, {}
        for name in self.agents:
            seat = self._seats[name]
            views[name] = self._observations[name].to_gymnasium(seat.view)
            rewards[name], infos[name] = seat.reward, self._seating.info_of(name, info)
            terminations[name], truncations[name] = seat.terminated, seat.truncated
            if _is_of_bools(mask := infos[name].get("action_mask")):
                infos[name]["action_mask"] = mask.astype(np.int8)
        return views, rewards, terminations, truncations, infos


class ToParallel(_ToPettingZoo, ParallelEnv):
    """A game, `fehu_env`, as a PettingZoo `ParallelEnv`. `to_pettingzoo` makes one."""

    def reset(
        self, seed: int | None = None, options: Info | None = None
    ) -> tuple[_ByAgent, _ByAgent]:
        """Start a game with this `seed` and these `options`. Return the views and the infos."""
        views, *_, infos = self._start(seed, options)
        return views, infos

    def step(self, actions: Mapping[str, Any]) -> _Results:
        """Play `actions`, a dict with a move for each agent whose seat acts."""
        movers = self._movers()
        given = set(map(self._known, actions)) if isinstance(actions, Mapping) else set()
        if missing := set(movers) - given:
            reason = f"expected a dict with a move for this agent, got {describe(actions)}"
            raise in_action(ElementError(reason, (min(missing),)), self.fehu_env)
        results = self._play({name: self._move(name, actions[name]) for name in movers})
        self.agents = self._playing()
        return results


class ToAEC(_ToPettingZoo, AECEnv):
    """A game, `fehu_env`, as a PettingZoo `AECEnv`. `to_pettingzoo(game, turns=True)` makes one."""

    def reset(self, seed: int | None = None, options: Info | None = None) -> None:
        """Start a game with this `seed` and these `options`."""
        self._views, _, self.terminations, self.truncations, self.infos = self._start(seed, options)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = self.rewards.copy()
        self._waiting_moves: dict[str, Any] = {}
        self._select()

    def observe(self, agent: str) -> Any:
        """Return the view that `agent` had after the game's last step."""
        return self._views.get(self._known(agent))

    def step(self, action: Any) -> None:
        """Play `action` for the selected agent. It must be None if that agent has ended."""
        if not self.agents:
            raise StateError(f"{self.fehu_env!r} has no agent to move: call reset() before step()")
        if has_ended(self._seats[name := self.agent_selection]):
            return self._dismiss(name, action)
        moves = {**self._waiting_moves, name: self._move(name, action)}
        if len(moves) < len(self._movers()):
            self._waiting_moves, self.rewards = moves, dict.fromkeys(self.agents, 0.0)
        else:
            self._waiting_moves = {}  # If the game refuses a move, the round is played again.
            self._select()
            views, self.rewards, self.terminations, self.truncations, self.infos = self._play(moves)
            self._views.update(views)
        self._cumulative_rewards[name] = 0.0
        for agent, reward in self.rewards.items():
            self._cumulative_rewards[agent] += reward
        self._select()

    def _dismiss(self, name: str, action: object) -> None:
        """Take the last step of an agent that has ended, which only removes it."""
        if action is not None:
            raise ArgumentError(f"{describe(name)} has ended: its last step takes None")
        self.agents.remove(name)
        del self.terminations[name], self.truncations[name], self.infos[name]
        del self._cumulative_rewards[name]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._select()

    def _select(self) -> None:
        """Select an agent that has ended, so that it sees its end, or else the next to move."""
        ended = [name for name in self.agents if has_ended(self._seats[name])]
        if due := ended or self._movers()[len(self._waiting_moves) :]:
            self.agent_selection = due[0]
        elif self.agents:
            raise StateError(f"{self.fehu_env!r} goes on, but no seat acts: set `acts` on one")


def _up_to_next_move(env: AECEnv) -> _Results:
    """Take the steps of dead agents until a live one is selected, and gather what each saw."""
    views, terminations, truncations = {}, {}, {}
    rewards, infos = Counter(env.rewards), dict(env.infos)
    # An environment that fails to remove a dead agent would else be stepped for ever.
    while env.agents and (agent := env.agent_selection) not in views:
        view, _, terminations[agent], truncations[agent], infos[agent] = env.last()
        views[agent] = copy_of_data(view)  # The next agent's may come in the same buffer.
        if terminations[agent] or truncations[agent]:
            env.step(None)
            rewards.update(env.rewards)
    return views, rewards, terminations, truncations, infos


def _converters(
    ours: Mapping[str, Space[Any]], theirs: Iterable[spaces.Space[Any]]
) -> dict[str, Converter]:
    return dict(zip(ours, map(converter, ours.values(), theirs), strict=True))


def _is_of_bools(array_or_space: object) -> TypeGuard[Any]:
    return getattr(array_or_space, "dtype", None) == np.bool_


def _seat_space(view: Space[Any]) -> Space[Seat[Any]]:
    return record(Seat, view=view, reward=Float(), acts=Bool(), terminated=Bool(), truncated=Bool())
