"""`Seat` and `game_step`, and how the rest of the library reads a game."""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import numpy as np

from fehu_py._core.errors import ArgumentError, ArgumentTypeError, Path, describe
from fehu_py._core.rng import make_rng
from fehu_py.env import Info, Step
from fehu_py.env.step import StepFieldError
from fehu_py.spaces.base import Space
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.typed.derived import Derived, from_base, to_base
from fehu_py.spaces.typed.record_class import read_class
from fehu_py.spec import DictSpec, ScalarSpec, Spec
from fehu_py.spec.spelling import spell_items
from fehu_py.transforms import flatdim

View_co = TypeVar("View_co", covariant=True)
Table = TypeVar("Table")

# The kind of dtype that each field of a seat has, beside its view.
_SCALAR_FIELDS = {"reward": "f", "acts": "b", "terminated": "b", "truncated": "b"}
# A game may add its rewards up in float32, so the sum may be off by this share of their size.
SUM_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Seat(Generic[View_co]):
    """One agent's part of a game's observation.

    Args:
        view: What the agent sees. An `action_mask` in it gives the agent's legal moves.
        reward: The agent's reward for the step just taken.
        acts: Whether the next step reads this agent's action. If not, any member will do.
        terminated: Whether the agent's task has ended. It stays set until the next reset.
        truncated: Whether the agent was cut short from outside. It stays set too.

    >>> Seat(3, reward=1.0)
    Seat(view=3, reward=1.0, acts=True, terminated=False, truncated=False)
    """

    view: View_co
    reward: float = 0.0
    acts: bool = True
    terminated: bool = False
    truncated: bool = False


def game_step(table: Table, info: Info | None = None) -> Step[Table]:
    """Make a game's step, whose reward is the sum of the seats'. It ends once every seat has.

    It is then terminated if all the seats are, and else truncated.

    Args:
        table: The observation: a record or a dict with a `Seat` for each agent.
        info: `info[name]` is the info of that seat. Keys that name no seat go to all.

    >>> step = game_step({"red": Seat(0, 2.0, terminated=True), "blue": Seat(0, 1.0)})
    >>> step.reward, step.terminated
    (3.0, False)
    """
    reward, terminated, ended = 0.0, True, True
    try:
        for seat in map(_as_seat, _fields(table)):
            reward += float(seat.reward)
            terminated = terminated and seat.terminated
            ended = ended and has_ended(seat)
    except (AttributeError, TypeError, ValueError) as error:
        raise ArgumentTypeError(
            "table must be a record or a dict of Seats, each with one number as its reward and "
            f"bools as its flags, got {describe(table)}"
        ) from error
    return Step(table, reward, terminated, ended and not terminated, info)


def has_ended(seat: Seat[Any]) -> bool:
    """Say whether a seat is out of the game."""
    return seat.terminated or seat.truncated


def is_to_move(seat: Seat[Any]) -> bool:
    """Say whether the next step needs a move from this seat."""
    return seat.acts and not has_ended(seat)


def mask_among(observation: object, info: Info) -> object:
    """Return the `action_mask` of the info or else of the observation or view, or None."""
    if "action_mask" in info:
        return info["action_mask"]
    if isinstance(observation, Mapping):
        return observation.get("action_mask")
    return getattr(observation, "action_mask", None)


def legal_moves(moves: Space[Any], mask: object) -> object:
    """Return `mask`. In place of None, a Discrete or a MultiDiscrete gets one that allows all."""
    if mask is None and isinstance(leaf := underlying(moves), Numbers) and leaf.is_one_hot:
        return np.ones(flatdim(moves), bool)
    return mask


def is_failed_step(reward: float, truncated: bool, info: Info) -> bool:
    """Say whether `RestartOnError` made this step. Its seats repeat those of the step before."""
    return truncated and not reward and isinstance(info.get("error"), str)


def require_sum(reward: float, rewards: Collection[float], row: Path = ()) -> None:
    """Raise `ElementError` unless a step's reward is the sum of its seats' rewards."""
    total, size = sum(rewards), sum(map(abs, rewards))
    if not math.isclose(reward, total, abs_tol=SUM_TOLERANCE * size):
        raise StepFieldError(
            f"the game's reward is {reward}, but its seats' rewards add up to {total}: make the "
            "step with game_step, and put any wrapper of rewards or normaliser above Solo, "
            "AgentRows or to_pettingzoo, not beneath it",
            (*row, "reward"),
        )


def refuse_reward_wrappers(names: Sequence[str]) -> None:
    """Raise if a game has wrappers of rewards. `require_sum` misses them where the sum is zero."""
    if names:
        raise ArgumentError(
            f"{names[0]} changes either the seats' rewards or their sum, but not both: put it "
            "above Solo, AgentRows or to_pettingzoo, not beneath it"
        )


def why_no_game(observations: Spec, actions: Spec) -> str | None:
    """Say what keeps these specs from being a game's, or return None if they are."""
    if not isinstance(observations, DictSpec) or not observations.spaces:
        return f"its observation must be a record or a dict of Seats, got {observations.kind}"
    for name, seat in observations.spaces.items():
        if not _is_seat(seat):
            return f"the field {describe(name)} of its observation is no Seat"
    if not isinstance(actions, DictSpec) or actions.spaces.keys() != observations.spaces.keys():
        names = spell_items(map(describe, observations.spaces))
        return f"its action must be a record or a dict with just the keys {names}"
    return None


class Seating:
    """Reads the observations of a game, and builds its actions, be they typed or built-in.

    `names` lists the seats in the spec's order. `views` and `moves` hold each one's two spaces.
    `game` is only named in the `ArgumentError` for spaces that are no game's.
    """

    def __init__(self, game: object, observations: Space[Any], actions: Space[Any]) -> None:
        if (reason := why_no_game(observations.spec, actions.spec)) is not None:
            raise ArgumentError(f"{game!r} is no game: {reason}")
        self._observations, self._actions = observations, actions
        self._seats, self.moves = _part_spaces(observations), _part_spaces(actions)
        self.names = tuple(self._seats)
        self.views = {name: _part_spaces(seat)["view"] for name, seat in self._seats.items()}
        self._idle_moves = _parts(actions, actions.sample(rng=make_rng(0)))

    def seats(self, observation: object) -> dict[str, Seat[Any]]:
        """Return each seat of an observation, by name."""
        parts = _parts(self._observations, observation).items()
        return {name: _as_seat(_in_base(self._seats[name], part)) for name, part in parts}

    def seats_after(self, step: Step[Any]) -> dict[str, Seat[Any]]:
        """Return the seats of a step, once its reward has proved to be the sum of theirs.

        A failed step pays nobody. If the game has ended, no seat acts, and each that was still
        playing is truncated.
        """
        observation, reward, terminated, truncated, info = step
        seats = self.seats(observation)
        if not (has_failed := is_failed_step(reward, truncated, info)):
            require_sum(reward, [seat.reward for seat in seats.values()])
        if terminated or truncated:
            for name, seat in seats.items():
                paid = 0.0 if has_failed else seat.reward
                is_cut_short = seat.truncated or not seat.terminated
                seats[name] = Seat(seat.view, paid, False, seat.terminated, is_cut_short)
        return seats

    def action(self, moves: Mapping[str, Any]) -> Any:
        """Build the game's action from the moves of some seats. The others get any member."""
        return _joined(self._actions, {**self._idle_moves, **moves})

    def info_of(self, name: str, info: Info) -> Info:
        """Return a seat's info: `info[name]`, and the keys that name no seat."""
        if not isinstance(own := info.get(name, {}), Mapping):
            reason = f"a key that names a seat must hold its info, a dict, got {describe(own)}"
            raise StepFieldError(reason, ("info", name))
        return {**{key: item for key, item in info.items() if key not in self._seats}, **own}


def _is_seat(spec: Spec) -> bool:
    if not isinstance(spec, DictSpec) or spec.spaces.keys() != {"view", *_SCALAR_FIELDS}:
        return False
    fields = ((spec.spaces[name], kind) for name, kind in _SCALAR_FIELDS.items())
    return all(isinstance(field, ScalarSpec) and field.dtype.kind == kind for field, kind in fields)


def _as_seat(x: Any) -> Seat[Any]:
    """Read the dict that stands for a seat in a game that was served or loaded."""
    return Seat(**x) if isinstance(x, dict) else cast("Seat[Any]", x)


def _fields(table: Any) -> Collection[Any]:
    if isinstance(table, dict):
        return table.values()
    return [getattr(table, name) for name in _field_names(table.__class__)]


@functools.lru_cache
def _field_names(cls: type[Any]) -> tuple[str, ...]:
    return tuple(read_class(cls).keywords)


def _part_spaces(space: Space[Any]) -> dict[Any, Space[Any]]:
    product = cast(Product, underlying(space))
    return dict(zip(product.part_keys, product.parts, strict=True))


def _in_base(space: Space[Any], x: object) -> Any:
    """Convert an element to that of the record or Dict beneath any `Derived` space."""
    return _in_base(space.base, to_base(space, x)) if isinstance(space, Derived) else x


def _parts(space: Space[Any], x: object) -> dict[Any, Any]:
    product = cast(Product, underlying(space))
    return dict(zip(product.part_keys, product.split(_in_base(space, x)), strict=True))


def _joined(space: Space[Any], parts: Mapping[Any, Any]) -> Any:
    """Invert `_parts`."""
    if isinstance(space, Derived):
        return from_base(space, _joined(space.base, parts))
    product = cast(Product, space)
    return product.join([parts[key] for key in product.part_keys])
