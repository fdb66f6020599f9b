"""Environments that take their spaces from their type parameters."""

import enum
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

import cloudpickle
import gymnasium
import numpy as np
import pytest
from numpy.typing import NDArray

import fehu_py as fh

Obs = TypeVar("Obs")
Act = TypeVar("Act")


@dataclass(frozen=True)
class Move:
    dx: Annotated[float, fh.Float(-1, 1)]


@dataclass(frozen=True)
class Say:
    text: str


class Echo(fh.Env[Obs, Act], Generic[Act, Obs]):
    """Its parameters are in the other order."""

    def _reset(self, seed, options):
        return self.observation_space.sample(), {}

    def _step(self, action):
        return fh.Step(self.observation_space.sample())


class Robot(Echo[Move | Say, float | None]):
    pass


class Early(Echo["Late", bool]):
    pass


class Late(enum.Enum):
    ON = 1


def test_the_types_are_the_whole_declaration():
    env = Robot(render_mode="ansi")
    assert env.observation_space == fh.Optional(fh.Float())
    assert env.action_space == fh.space_of(Move | Say)
    env.reset(seed=0)
    env.step(Say("Hello, world."))
    with pytest.raises(fh.ElementError, match=r"^Move.dx: 2.0 is above .* action for Robot"):
        env.step(Move(2.0))


def test_parameters_are_substituted_along_the_bases():
    class Listing(Echo[bool, tuple[Obs, Obs]]):
        pass

    class Pairs(Listing[bool]):
        pass

    class Child(Pairs):
        pass

    assert Child().observation_space == fh.Tuple(fh.Bool(), fh.Bool())


def test_each_environment_has_unseeded_spaces_of_its_own():
    first = Robot()
    first.action_space.seed(0)
    second = Robot()
    assert second.action_space.np_random is not first.action_space.np_random
    with fh.rng_scope(0) as rng:
        assert second.action_space.np_random is rng


def test_a_space_that_is_given_or_stands_in_the_class_wins():
    class Arrays(Echo[int, NDArray[np.float32]]):
        action_space = fh.Discrete(2)

    env = Arrays(observation_space=fh.Box(0, 1))
    assert (env.observation_space, env.action_space) == (fh.Box(0, 1), fh.Discrete(2))


def test_local_names_and_later_ones_are_found():
    def define():
        class Lamp(enum.Enum):
            LIT = 1

        @dataclass
        class Room:
            lamp: "Lamp"

        class House(Echo["Lamp", Room]):
            pass

        return House, Lamp

    house, lamp = define()
    assert house().reset()[0].lamp is lamp.LIT
    assert type("Elsewhere", (Early,), {"__module__": "enum"})().action_space == fh.Choice(Late)


@pytest.mark.parametrize(
    ("base", "problem"),
    [
        (Echo, "left open"),
        (Echo[bool, Any], "is Any"),
        (Echo[bool, NDArray[np.float32]], "Annotated"),
        (Echo[bool, tuple[int, set[int]]], r"^\[1\]: "),
        (Echo[bool, "Missing"], "Missing"),
    ],
)
def test_a_type_with_no_space_is_refused_by_the_constructor_with_a_way_out(base, problem):
    class Vague(base):
        pass

    with pytest.raises(fh.FehuError, match=problem) as caught:
        Vague()
    assert "Vague" in str(caught.value)
    assert "pass observation_space= to super().__init__" in str(caught.value)
    assert Vague(observation_space=fh.Bool(), action_space=fh.Bool()).reset()[0] in (False, True)


def test_a_wrapper_keeps_the_inner_space():
    class Logged(fh.Wrapper[int, int]):
        pass

    inner = Robot()
    assert Logged(inner).action_space is inner.action_space


NOTEBOOK = """
from __future__ import annotations
import enum
from dataclasses import dataclass
from typing import Annotated
import fehu_py as fh

class Item(enum.Enum):
    BOX = 1

@dataclass(frozen=True)
class View:
    battery: Annotated[float, fh.Float(0, 1)]
    carrying: Item | None

class Warehouse(fh.Env[View, "Item"]):
    def _reset(self, seed, options):
        return View(0.5, Item.BOX), {}
    def _step(self, action):
        return fh.Step(View(0.25, action))
"""


@pytest.mark.slow
def test_a_notebooks_class_works_where_its_module_does_not_exist():
    cells = {"__name__": "__main__"}
    exec(NOTEBOOK, cells)
    program = (
        "import pickle, sys; env = pickle.load(sys.stdin.buffer)(); env.reset();"
        "print(env.step(env.action_space.sample()).observation)"
    )
    sent = cloudpickle.dumps(cells["Warehouse"])
    done = subprocess.run([sys.executable, "-c", program], input=sent, capture_output=True)
    assert done.stdout.strip() == b"View(battery=0.25, carrying=<Item.BOX: 1>)", done.stderr


def test_what_was_assigned_before_the_base_constructor_is_kept() -> None:
    class Early(Echo[int, int]):
        def __init__(self) -> None:
            self.action_space, self.render_mode = fh.Discrete(4), "ansi"
            super().__init__()

    assert (Early().action_space, Early().render_mode) == (fh.Discrete(4), "ansi")


def test_a_wrapper_keeps_what_its_class_body_assigns() -> None:
    class Narrow(fh.Wrapper):
        observation_space = fh.Float(0, 1)
        out_of_bounds = "clip"

    wrapper = Narrow(Robot(observation_space=fh.Float(5, 6), out_of_bounds="warn"))
    assert wrapper.reset()[0] == 1.0 and wrapper.action_space == Robot().action_space


def test_a_gymnasium_space_in_the_class_body_is_not_ignored() -> None:
    class Ported(Echo[int, int]):
        action_space = gymnasium.spaces.Discrete(4)

    with pytest.raises(fh.ArgumentTypeError, match="convert it with from_gymnasium"):
        Ported()


def test_each_class_keeps_its_own_spaces_and_each_instance_its_own_stream():
    Obs = TypeVar("Obs")

    class Open(fh.Env[Obs, bool]):
        _reset = _step = None

    class Counts(Open[int]):
        pass

    class Inherits(Counts):
        pass

    class Talks(Open[str]):
        pass

    first = Inherits()
    first.action_space.seed(0)
    assert Inherits().action_space.np_random is not first.action_space.np_random
    assert Inherits().observation_space == fh.Int()
    assert Talks().observation_space == fh.space_of(str)
    with pytest.raises(fh.ArgumentTypeError, match="left open"):
        Open()
