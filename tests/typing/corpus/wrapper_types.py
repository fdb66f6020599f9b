"""Types survive a stack of wrappers, and a function or an environment that does not fit fails."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import fehu_py as fh
from fehu_py import wrappers as w
from tests.typing.corpus.env_types import Corridor, Move, Obs


def cell_of(observation: Obs) -> int:
    return observation["cell"]


def move_of(name: str) -> Move:
    return Move[name]


def types_survive_a_stack() -> None:
    same = w.RecordEpisodeStatistics(w.ClipReward(w.TimeLimit(w.MapReward(Corridor(), abs), 9)))
    assert_type(same.step(Move.LEFT).observation, Obs)
    same.step(0)  # error: arg-type

    cells = w.MapObservation(same, fh.Discrete(5), lambda observation: observation["cell"])
    named = w.TimeLimit(w.MapAction(cells, fh.Choice(["LEFT", "RIGHT"]), move_of), 9)
    assert_type(named.step("LEFT").observation, int)
    assert_type(named.action_space.sample(), str)
    named.step(Move.LEFT)  # error: arg-type

    w.PadObservation(same).step(0)  # error: arg-type
    assert_type(w.PadAction(same).step(0).observation, Obs)

    flat = w.FlattenObservation(same)
    assert_type(flat.step(Move.LEFT).observation, NDArray[Any])


def types_survive_the_atari_chain(game: fh.Env[NDArray[np.uint8], int]) -> None:
    played = w.FireReset(w.EpisodicLife(w.MaxAndSkip(w.Noop(game))))
    frames = w.StackFrames(w.ClipReward(w.Resize(w.Grayscale(played), 84, 84)), 4)
    assert_type(frames.step(0).observation, NDArray[np.uint8])
    assert_type(w.make_atari("Pong").reset()[0], NDArray[np.uint8])
    frames.step(Move.LEFT)  # error: arg-type


def an_array_has_a_box_and_a_composite_keeps_its_type(
    arm: fh.Env[NDArray[np.uint8], NDArray[np.float32]],
) -> None:
    assert_type(w.Resize(arm, 8, 8).observation_space, fh.Box[np.uint8])
    assert_type(w.RescaleAction(arm).action_space, fh.Box[np.float32])
    small = w.StackFrames(w.Grayscale(w.ClipAction(Corridor()), at="name"), 4, at="name")
    assert_type(small.step(Move.LEFT).observation, Obs)
    assert_type(small.observation_space, fh.Space[Obs])
    assert_type(w.RecordVideo(small, "videos").reset()[0], Obs)


def types_survive_a_vector_environment() -> None:
    envs = fh.vector.VectorEnv([Corridor, Corridor])
    assert_type(envs.single_observation_space.sample(), Obs)


def a_function_of_the_wrong_type() -> None:
    w.MapObservation(Corridor(), fh.Discrete(5), cell_of)
    w.MapObservation(Corridor(), fh.Text(), cell_of)  # error: arg-type
    w.MapObservation(Corridor(), fh.Choice(Move), move_of)  # error: arg-type
    w.MapObservation(Corridor(), fh.Discrete(5), lambda x: x["cel"])  # error: typeddict-item
    w.MapAction(Corridor(), fh.Discrete(2), move_of)  # error: arg-type
    w.MapAction(Corridor(), fh.Text(), len)  # error: arg-type
    w.MapReward(Corridor(), str)  # error: arg-type


def an_environment_of_the_wrong_kind() -> None:
    w.Grayscale(Corridor())  # error: arg-type
    w.StackFrames(Corridor(), 4)  # error: arg-type
    w.Noop(Corridor())  # error: arg-type


class Cells(fh.Wrapper[int, Move, Obs, Move]):
    def _step(self, action: Move) -> fh.Step[int]:
        assert_type(self.env.step(action).observation, Obs)
        return self.env.step(action)  # error: return-value


class Logged(fh.Wrapper[Obs, Move]):
    def _step(self, action: Move) -> fh.Step[Obs]:
        return self.env.step(action)
