"""The episodes in `version_2/`, which use each form of column that is new in that version.

Those files never change. `record` is how they were made, with the last episode left in its journal.
"""

import enum
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import fehu_py as fh
from fehu_py.episodes import Recorder, collect

FOLDER = Path(__file__).parent / "version_2"
NOON = datetime(2024, 2, 29, 12)


class Part(enum.Enum):
    BOLT = 1
    NUT = 2


@dataclass(frozen=True)
class Shelf:
    stock: dict[Part, int]
    bins: dict[int, str]
    prices: dict[str, Decimal]
    result: Any
    seen: datetime


class Patch(TypedDict):
    due: NotRequired[date]
    limit: NotRequired[int | None]


SHELVES = [
    Shelf({}, {}, {}, None, NOON),
    Shelf({Part.NUT: 2, Part.BOLT: 1}, {7: "a", -1: "b"}, {}, [1, 1.0, True], NOON),
    Shelf({}, {}, {"nut": Decimal("1.10")}, {"order": {"id": "é", "total": 2**70}}, NOON),
    Shelf({}, {}, {}, "null", NOON.replace(tzinfo=timezone(timedelta(hours=5, minutes=45)))),
]
PATCHES = [{}, {"limit": None}, {"due": date(2024, 3, 1), "limit": 0}]


class Shop(fh.Env[Shelf, Patch]):
    def _reset(self, seed, options):
        self.t = 0
        return SHELVES[0], {}

    def _step(self, action):
        self.t += 1
        return fh.Step(SHELVES[self.t], terminated=self.t == 3)


def played(env, episodes):
    return list(collect(env, lambda shelf: PATCHES[env.unwrapped.t], episodes=episodes, seed=0))


def record(folder):
    """Record an episode into Parquet, and return the recorder that has another in its journal."""
    with Recorder(Shop(), folder) as env:
        played(env, 1)
    played(env := Recorder(Shop(), folder), 1)
    return env
