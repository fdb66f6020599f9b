"""What the files of release 0.2.0 hold, beyond the kinds that 0.1.0 had.

The stored pickles name this module, its classes and its functions, so none may be renamed.
"""

import dataclasses
from typing import Annotated, Generic, Literal, NamedTuple, TypedDict, TypeVar

import attrs
import gymnasium
import msgspec
import numpy as np
import pydantic
from annotated_types import Ge, Gt, Interval, Le, Lt, MaxLen
from typing_extensions import Doc

import fehu_py as fh
from fehu_py import vector
from fehu_py.vector.wrappers import NormalizeObservation, NormalizeReward
from tests.stored.subjects import Cell, Drop, Gear, Item, Wait

T = TypeVar("T")
Fraction = Annotated[float, Ge(0), Le(1)]
Digit = Annotated[int, Interval(ge=0, le=9)]


@dataclasses.dataclass(frozen=True)
class Move:
    speed: Annotated[float, Gt(0), Lt(2), Doc("Metres a second")]
    gear: Gear


@dataclasses.dataclass
class Scene:
    charge: Fraction
    position: Annotated[np.ndarray, fh.Box(-1, 1, (2,))]
    held: Item | None
    seen: Annotated[list[Digit], MaxLen(3)]
    mode: Literal["idle", "busy"]


@attrs.frozen
class Gripper:
    closed: bool
    width: Fraction = attrs.field(validator=attrs.validators.le(1))


class Goal(NamedTuple):
    cell: tuple[Digit, Digit]
    name: Annotated[str, MaxLen(4)]


class Status(TypedDict):
    lives: Digit
    goals: Annotated[tuple[Goal, ...], MaxLen(2)]


class Ping(msgspec.Struct):
    delay: Annotated[float, msgspec.Meta(gt=0, le=5)]


class Bid(pydantic.BaseModel):
    price: float = pydantic.Field(ge=0, lt=100, description="In euros")
    lots: Digit | None


class RoundedBid(pydantic.BaseModel):
    price: Fraction

    @pydantic.field_validator("price")
    @classmethod
    def _to_cents(cls, price):
        return round(price, 2)


@dataclasses.dataclass
class Tagged(Generic[T]):
    tag: Digit
    content: T


def spaces():
    """Return new spaces of every kind that came with 0.2.0, by name."""
    cell = fh.record(Cell, row=fh.Int(0, 2), column=fh.Int(1, 4))
    return {
        "float": fh.Float(-1, 2.5),
        "float_open": fh.Float(0, 1, np.float32, low_open=True, high_open=True),
        "float_unbounded": fh.Float(),
        "int": fh.Int(-3, 9, np.int8),
        "int_half_bounded": fh.Int(0),
        "bool": fh.Bool(),
        "text_of_any_characters": fh.Text(None, charset=None),
        "optional": fh.Optional(fh.Box(0, 1, (2,))),
        "union": fh.Union(fh.Text(3), fh.Int(0, 9), cell),
        "union_labelled": fh.Union(drop=fh.record(Drop()), wait=fh.record(Wait())),
        "one_of_labelled": fh.OneOf(fh.Bool(), fh.Bool(), labels=["left", "right"]),
        "list": fh.Sequence(cell, max_length=3, as_list=True),
        "stacked_scalars": fh.Sequence(fh.Float(0, 1), max_length=3, stack=True),
        "dict_of_scalars": fh.Dict(on=fh.Bool(), gear=fh.Choice([1, 2, 4])),
        "graph_of_scalars": fh.Graph(fh.Float(0, 1), fh.Bool()),
        "of_dataclass": fh.space_of(Scene),
        "of_attrs": fh.space_of(Gripper),
        "of_named_tuple": fh.space_of(Goal),
        "of_typed_dict": fh.space_of(Status),
        "of_struct": fh.space_of(Ping),
        "of_model": fh.space_of(Bid),
        "of_model_with_validator": fh.space_of(RoundedBid),
        "of_generic": fh.space_of(Tagged[bool]),
        "of_union": fh.space_of(Move | Drop | Wait | None),
        "of_literal": fh.space_of(Literal[1, 2, "many"]),
        "batch_of_scalars": fh.batch_space(fh.space_of(Move), 2),
        "batch_of_optionals": fh.batch_space(fh.Optional(fh.Int(0, 3)), 2),
    }


class Drifting(fh.Env):
    """Draws all that it returns from `rng`. An episode has four steps."""

    def _reset(self, seed, options):
        self.steps = 0
        return self.observation_space.sample(rng=self.rng), {"options": options}

    def _step(self, action):
        self.steps += 1
        observation = self.observation_space.sample(rng=self.rng)
        info = {"action": fh.wire.to_plain(self.action_space, action)}
        return fh.Step(observation, self.rng.normal(0, 2), self.steps == 4, False, info)


class Camera(Drifting):
    observation_space = fh.Dict(frame=fh.Box(0, 255, (4, 4, 3), np.uint8), at=fh.Box(0, 1, (2,)))
    action_space = fh.Dict(turn=fh.Box(0, 1, (2,)))

    def _render(self):
        return np.zeros((16, 16, 3), np.uint8)


class Robot(Drifting):
    observation_space = fh.space_of(Scene)
    action_space = fh.space_of(Move | Drop)


class Patchy(Drifting):
    """Has floats that are not always there, beside some that are."""

    observation_space = fh.Dict(speed=fh.Float(0, 1), range=fh.Optional(fh.Float(0, 1)))
    action_space = fh.Dict(push=fh.Float(0, 4), aim=fh.Optional(fh.Float(0, 4)))


class Gearbox(Drifting):
    """Has options that could be taken for indices."""

    observation_space = fh.Choice([1, 2, 4])
    action_space = fh.Choice([1, 2, 4])


class Noisy(Drifting):
    """Draws its rewards from a generator that it is given."""

    action_space = fh.Discrete(2)
    observation_space = fh.Discrete(5)

    def __init__(self, noise):
        super().__init__()
        self.noise = noise

    def _step(self, action):
        observation, _, *rest = super()._step(action)
        return fh.Step(observation, self.noise.random(), *rest)


class Game(gymnasium.Env):
    """Stands in for an Atari game, which cannot be pickled. Every fifth step costs a life."""

    observation_space = gymnasium.spaces.Box(0, 255, (2, 2, 1), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._screen(), {"lives": 2}

    def step(self, action):
        self.steps += 1
        lives = 2 - self.steps // 5
        return self._screen(), float(action), lives == 0, False, {"lives": lives}

    def _screen(self):
        return self.np_random.integers(256, size=(2, 2, 1), dtype=np.uint8)


class Dice(vector.BatchEnv):
    def __init__(self, action_space=None, **options):
        space = fh.Box(0, 1, (2,))
        action_space = space if action_space is None else action_space
        super().__init__(3, observation_space=space, action_space=action_space, **options)
        self.top = 1.0

    def _reset(self, mask, options):
        self.top = options["top"] if options else 1.0

    def _step(self, actions):
        luck = self.uniform(0.0, 1.0, (3,))
        return actions.reshape(3, -1)[:, 0] - luck, luck < 0.3, luck > 0.9

    def _observe(self):
        return self.uniform(0.0, self.top, (3, 2))


def halved(x):
    return x / 2


def position(observation):
    return observation["at"]


def turn(action):
    return {"turn": action}


ROBOT_SPACES = {"observation_space": Robot.observation_space, "action_space": Robot.action_space}

NORMALIZERS = {
    "observations": lambda: NormalizeObservation(vector.VectorEnv([Robot] * 2), at="position"),
    "all observations": lambda: NormalizeObservation(vector.VectorEnv([Camera] * 2)),
    "beside an Optional": lambda: NormalizeObservation(vector.VectorEnv([Patchy] * 2)),
    "rewards": lambda: NormalizeReward(Dice(), gamma=0.9),
    "rewards above observations": lambda: NormalizeReward(NormalizeObservation(Dice())),
}
