"""A record's sample is the user's class, and mypy checks the template's fields."""

from dataclasses import dataclass
from typing import NamedTuple, TypedDict, assert_type

import attrs
import numpy as np
from numpy.typing import NDArray

import fehu_py as fh


class Reading(TypedDict):
    pos: NDArray[np.float32]
    lives: int


@dataclass
class Order:
    note: str
    count: int


@attrs.frozen
class Arm:
    grip: int


class Robot(NamedTuple):
    arm: Arm
    name: str


number, text, box = fh.Discrete(2), fh.Text(), fh.Box(0, 1, (2,))
readings = fh.record(Reading(pos=fh.field(box), lives=fh.field(number)))
orders = fh.record(Order(note=fh.field(text), count=fh.field(number)))
arms = fh.record(Arm(grip=fh.field(number)))
robots = fh.record(Robot(arm=fh.field(arms), name=fh.field(text)))


def samples() -> None:
    assert_type(readings.sample(), Reading)
    assert_type(readings.sample()["pos"], NDArray[np.float32])
    assert_type(orders.sample(), Order)
    assert_type(robots.sample().arm.grip, int)
    assert_type(fh.record(Arm, grip=number).sample(), Arm)
    assert_type(fh.Sequence(orders).sample(), tuple[Order, ...])


def a_misspelt_field() -> None:
    print(readings.sample()["live"])  # error: typeddict-item
    print(orders.sample().notes)  # error: attr-defined
    fh.record(Arm(grips=fh.field(number)))  # error: call-arg


def a_missing_field() -> None:
    fh.record(Reading(pos=fh.field(box)))  # error: typeddict-item
    fh.record(Order(note=fh.field(text)))  # error: call-arg
    readings.pack({"lives": 1})  # error: typeddict-item


def a_field_of_the_wrong_type() -> None:
    fh.record(Order(note=fh.field(number), count=fh.field(number)))  # error: arg-type
    fh.record(Reading(pos=fh.field(box), lives=fh.field(text)))  # error: typeddict-item
    fh.record(Robot(arm=fh.field(orders), name=fh.field(text)))  # error: arg-type
    fh.record(Arm(grip=number))  # error: arg-type
    readings.pack({"pos": box.sample(), "lives": 1.5})  # error: typeddict-item
