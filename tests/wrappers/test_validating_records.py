"""`RescaleAction` over records whose classes check their own fields."""

import dataclasses
from typing import Annotated

import pydantic
import pytest

import fehu_py as fh
from fehu_py.wrappers import RescaleAction


class Validated(pydantic.BaseModel):
    throttle: float = pydantic.Field(ge=0, le=40)


@dataclasses.dataclass
class Clamped:
    throttle: Annotated[float, fh.Float(0, 40)]

    def __post_init__(self) -> None:
        self.throttle = max(self.throttle, 0.0)


class Advised(pydantic.BaseModel):
    throttle: Annotated[float, fh.Float(0, 40)]


class Car(fh.Env[float, object]):
    def _reset(self, seed, options):
        return 0.0, {}

    def _step(self, action):
        return fh.Step(action.throttle)


@pytest.mark.parametrize("cls", [Validated, Clamped])
def test_a_class_that_would_lose_half_the_range_is_refused(cls: type) -> None:
    with pytest.raises(fh.UnsupportedSpaceError, match=r"throttle: .*only as Annotated"):
        RescaleAction(Car(action_space=fh.space_of(cls)))


@pytest.mark.parametrize(("cls", "low"), [(Advised, -1.0), (Validated, 0.0)])
def test_a_class_that_keeps_the_new_range_is_rescaled(cls: type, low: float) -> None:
    car = RescaleAction(Car(action_space=fh.space_of(cls)), low, 1)
    car.reset()
    assert [car.step(cls(throttle=x)).observation for x in (low, 1.0)] == [0.0, 40.0]
