"""Environments: what they give, and the mistakes that their authors and users make."""

import enum
from typing import Any, TypedDict, assert_type

import gymnasium
import numpy as np

import fehu_py as fh
from fehu_py.interop.gymnasium import FromGymnasium, from_gymnasium, to_gymnasium
from fehu_py.testing import Report, check_env


class Obs(TypedDict):
    cell: int
    name: str


class Move(enum.Enum):
    LEFT = 0
    RIGHT = 1


OBS = fh.record(Obs(cell=fh.field(fh.Discrete(5)), name=fh.field(fh.Text())))


class Corridor(fh.Env[Obs, Move]):
    action_space: fh.Choice[Move]

    def __init__(self) -> None:
        super().__init__(observation_space=OBS, action_space=fh.Choice(Move))

    def _reset(self, seed: int | None, options: fh.Info | None) -> tuple[Obs, fh.Info]:
        return {"cell": 0, "name": "a"}, {}

    def _step(self, action: Move) -> fh.Step[Obs]:
        return fh.Step({"cell": 1, "name": "a"}, np.float32(1), terminated=np.True_)


def what_an_environment_gives(env: Corridor) -> None:
    assert_type(env.reset(), tuple[Obs, dict[str, Any]])
    assert_type(env.action_space.n, int)
    step = env.step(env.action_space.sample())
    assert_type(step.observation, Obs)
    observation, reward, terminated, truncated, info = step
    assert_type(observation, Obs)
    assert_type((reward, terminated, truncated, info), tuple[float, bool, bool, dict[str, Any]])
    with env as entered:
        assert_type(entered, Corridor)


def a_users_mistakes(env: Corridor) -> None:
    env.step(1)  # error: arg-type
    print(env.step(Move.LEFT).observation["cel"])  # error: typeddict-item
    print(env.step(Move.LEFT).done)  # error: attr-defined
    _, _, _, _ = env.step(Move.LEFT)  # error: misc
    env.reset(sead=0)  # error: call-arg


class BadObservations(Corridor):
    def _step(self, action: Move) -> fh.Step[Obs]:
        if action is Move.LEFT:
            return fh.Step({"cell": 1})  # error: typeddict-item
        if self.rng.random() < 0.5:
            return fh.Step({"cell": 1, "name": "a", "nmae": "a"})  # error: typeddict-unknown-key
        return fh.Step({"cell": "1", "name": "a"})  # error: typeddict-item

    def _reset(self, seed: int | None, options: fh.Info | None) -> tuple[Obs, fh.Info]:
        return OBS.sample()  # error: return-value


class BadSpace(Corridor):
    def __init__(self) -> None:
        self.observation_space = fh.Discrete(2)  # error: assignment


class BadActionSpace(fh.Env[Obs, Move]):
    def __init__(self) -> None:
        super().__init__(observation_space=OBS, action_space=fh.Discrete(2))  # error: arg-type

    def _step(self, action: int) -> fh.Step[Obs]:  # error: override
        return fh.Step(OBS.sample())


class OverridesStep(Corridor):
    def step(self, action: Move) -> fh.Step[Obs]:  # error: misc
        return fh.Step(OBS.sample())


def run_typed_policy(env: fh.Env[Obs, Move]) -> None: ...
def run_index_policy(env: fh.Env[Obs, int]) -> None: ...
def run_text_policy(env: fh.Env[str, Move]) -> None: ...


def an_environment_for_another_policy() -> None:
    run_typed_policy(Corridor())
    run_index_policy(Corridor())  # error: arg-type
    run_text_policy(Corridor())  # error: arg-type
    run_typed_policy(BadActionSpace())  # error: abstract


def the_bridge(env: gymnasium.Env[Any, Any]) -> None:
    assert_type(from_gymnasium(env), FromGymnasium[Any, Any])
    assert_type(from_gymnasium(env, observation_space=OBS).reset()[0], Obs)
    assert_type(from_gymnasium(gymnasium.spaces.Discrete(2)), fh.Discrete)
    assert_type(to_gymnasium(fh.Text()), gymnasium.spaces.Text)
    typed = from_gymnasium(env, observation_space=OBS, action_space=fh.Choice(Move))
    run_typed_policy(typed)
    typed.step(0)  # error: arg-type
    the_bridge(to_gymnasium(typed))
    the_bridge(typed)  # error: arg-type
    run_typed_policy(env)  # error: arg-type
    from_gymnasium(typed)  # error: call-overload


def the_checker(env: gymnasium.Env[Any, Any]) -> None:
    assert_type(check_env(env), Report)
    check_env(Corridor(), mask=lambda observation, info: [1, observation["cell"] < 4])
    check_env(Corridor(), mask=lambda seen, info: seen["legal"])  # error: typeddict-item
