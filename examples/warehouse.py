"""A warehouse robot whose spaces are its types: none is written anywhere else.

The robot drives along one aisle, picks up what it passes, and may talk to its operator. Run it
with `python examples/warehouse.py`, or try `fehu show examples.warehouse:Warehouse`.
"""

import enum
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval, MaxLen
from numpy.typing import NDArray
from typing_extensions import Doc

import fehu_py as fh
from fehu_py import wire

AISLE = 10.0
REACH = 0.5
BEAMS = np.linspace(0, 2 * np.pi, 16, endpoint=False)


class Item(enum.Enum):
    BOX = enum.auto()
    PALLET = enum.auto()


@dataclass(frozen=True)
class Move:
    """Drive along the aisle."""

    dx: Annotated[float, fh.Float(-1, 1), Doc("Metres forward, or back if negative.")]


@dataclass(frozen=True)
class Say:
    """Send the operator a message."""

    text: Annotated[str, MaxLen(200), Doc("What to tell the operator.")]
    urgent: bool = False


@dataclass(frozen=True)
class View:
    lidar: Annotated[NDArray[np.float32], fh.Box(0, AISLE, (16,))]
    battery: Annotated[float, Interval(ge=0, le=1)]
    carrying: Item | None


class Warehouse(fh.Env[View, Move | Say]):
    """Fetch the item from its shelf to the dock at the start of the aisle, on one charge."""

    def _reset(self, seed: int | None, options: fh.Info | None) -> tuple[View, fh.Info]:
        self.position, self.battery = 0.0, 1.0
        self.shelf = float(self.rng.uniform(2, AISLE - 1))
        self.carrying: Item | None = None
        return self.look(), {}

    def _step(self, action: Move | Say) -> fh.Step[View]:
        match action:
            case Move(dx):
                self.position = min(max(self.position + dx, 0.0), AISLE)
                cost = 0.01 + 0.02 * abs(dx)
            case Say(_, urgent):
                cost = 0.05 if urgent else 0.01
        self.battery = max(self.battery - cost, 0.0)
        if self.carrying is None and abs(self.position - self.shelf) <= REACH:
            self.carrying = Item.BOX if self.rng.random() < 0.5 else Item.PALLET
        delivered = self.carrying is not None and self.position <= REACH
        return fh.Step(self.look(), float(delivered), terminated=delivered or not self.battery)

    def look(self) -> View:
        """Measure the distance to the walls of an aisle that is two metres wide."""
        along, across = np.cos(BEAMS), np.abs(np.sin(BEAMS))
        room = np.where(along > 0, AISLE - self.position, self.position)
        distances = np.minimum(room / np.maximum(np.abs(along), 1e-9), 1 / np.maximum(across, 1e-9))
        return View(distances.astype(np.float32), self.battery, self.carrying)


def courier(view: View) -> Move | Say:
    """Drive out until there is something to carry, and then back."""
    return Move(1.0 if view.carrying is None else -1.0)


def main() -> None:
    with Warehouse() as env:
        print("Observations:", env.observation_space)
        print("Actions:", env.action_space)
        print("A flat observation has", fh.flatdim(env.observation_space), "numbers.")
        print("As plain data:", wire.to_plain(env.action_space, Say("Hello, world.")))
        print("Refused:", env.action_space.check(Move(dx=3.0)))

        view, _ = env.reset(seed=0)
        for count in range(1, 100):
            view, reward, terminated, _, _ = env.step(courier(view))
            if terminated:
                print(f"Delivered {view.carrying} in {count} steps, for a reward of {reward}.")
                break


if __name__ == "__main__":
    main()
