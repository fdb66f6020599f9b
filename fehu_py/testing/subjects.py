"""The environment under check, behind one interface for single and vector environments."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from numpy.random import Generator
from typing_extensions import override

from fehu_py._core.errors import ElementError
from fehu_py.agents.seats import Seating, has_ended, is_to_move, mask_among, why_no_game
from fehu_py.env import Env, Info, Step
from fehu_py.env.layers import layers_of
from fehu_py.spaces.base import Space
from fehu_py.spaces.compiler import Convert, unchanged
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.testing.actions import Chooser
from fehu_py.testing.coverage import Coverage
from fehu_py.testing.report import Fault
from fehu_py.value import Value


class Turn(NamedTuple):
    """What a reset or a step gave. For a vector environment each is a batch."""

    observation: Any
    reward: Any = 0.0
    terminated: Any = False
    truncated: Any = False


class Subject(ABC):
    """Plays an environment for `check_env`, and counts what it sees in `coverage`.

    `observation_space` and `action_space` are those of a `Turn` and of `step`, which for a vector
    environment hold batches. The two spaces that the constructor takes describe one row.
    """

    # How many seeds one reset uses up.
    rows = 1
    # Whether the episode has gone on for long enough.
    is_over = False
    # Whether a mask that the environment publishes is surely one for its action space.
    mask_must_fit = False
    promises_to_reproduce = True
    # The rules of games that the newest turn broke.
    seat_faults: Iterable[Fault] = ()

    def __init__(self, env: Any, observations: Space[Any], actions: Space[Any]) -> None:
        self.env, self.single_action_space = env, actions
        self.observation_space: Space[Any] = env.observation_space
        self.action_space: Space[Any] = env.action_space
        self.coverage = Coverage(observations, actions)
        # Maps the newest observation to the object that the environment returned, before a
        # bridge converted it. That is the one that the environment could overwrite.
        self.original: Convert = unchanged
        is_game = why_no_game(observations.spec, actions.spec) is None
        self.seating = Seating(env, observations, actions) if is_game else None

    @abstractmethod
    def reset(self, seed: int | None) -> Turn:
        """Start an episode."""

    @abstractmethod
    def step(self, action: Any) -> Turn:
        """Play an action."""

    @abstractmethod
    def states(self) -> list[tuple[Any, Info] | None]:
        """Return each row's observation and info, or None for a row whose action is ignored."""

    @abstractmethod
    def published_masks(self) -> list[object]:
        """Return each row's legal moves, from where trainers look. With no masks, perhaps []."""

    @abstractmethod
    def next_action(self, choose: Chooser, masks: list[object], rng: Generator) -> Value:
        """Return an element of `action_space`, packed."""

    @abstractmethod
    def count_turn(self, action: Any, turn: Turn, is_reset: bool) -> None:
        """Add the newest turn to the coverage."""

    @abstractmethod
    def count_cut_off(self) -> None:
        """Add to the coverage each episode that is left unfinished."""

    def mask_in(self, observation: object, info: Info) -> object:
        """Return the legal moves that one row's observation or info holds, or None."""
        if self.seating is None:
            return mask_among(observation, info)
        # A game's mask leaves free each seat that is not to move.
        return {
            name: mask_among(seat.view, self.seating.info_of(name, info))
            if is_to_move(seat)
            else None
            for name, seat in self.seating.seats(observation).items()
        }

    def recovers(self) -> bool:
        """Say, after a failure, whether there can be another episode."""
        return True


class SingleSubject(Subject):
    """One of our environments, or a bridge to one of Gymnasium's."""

    env: Env[Any, Any]

    def __init__(self, env: Env[Any, Any], original: Convert = unchanged) -> None:
        super().__init__(env, env.observation_space, env.action_space)
        self.original = original
        self.mask_must_fit = _has_standard_masks(env, self.seating)
        with contextlib.suppress(AttributeError):  # Gymnasium's registry may say that it does not.
            self.promises_to_reproduce = not env.get_wrapper_attr("spec").nondeterministic

    @override
    def reset(self, seed: int | None) -> Turn:
        self._state = self.env.reset(seed=seed)
        self.is_over, self._length = False, 0
        if self.seating is not None:
            self._note_seat_faults(_turn_faults(self.seating, self._state[0]))
        return Turn(self._state[0])

    @override
    def step(self, action: Any) -> Turn:
        observation, reward, terminated, truncated, info = step = self.env.step(action)
        self.is_over = terminated or truncated
        if self.seating is not None:
            self._note_seat_faults(_step_faults(self.seating, self._state[0], step))
        self._state = observation, info
        self._length += 1
        return Turn(observation, reward, terminated, truncated)

    def _note_seat_faults(self, faults: Iterable[Fault]) -> None:
        self.seat_faults = list(faults)
        # With nobody to move there is no legal action, and a crash would be the checker's fault.
        self.is_over |= any(fault.cause == "nobody" for fault in self.seat_faults)

    @override
    def states(self) -> list[tuple[Any, Info] | None]:
        return [self._state]

    @override
    def published_masks(self) -> list[object]:
        if self.seating is not None:  # `Solo` and `AgentRows` never call a game's `action_masks`.
            return [self.mask_in(*self._state)]
        try:
            masks = self.env.get_wrapper_attr("action_masks")
        except AttributeError:
            return [self.mask_in(*self._state)]
        return [masks() if callable(masks) else masks]

    @override
    def next_action(self, choose: Chooser, masks: list[object], rng: Generator) -> Value:
        return choose.action(masks[0], rng)

    @override
    def count_turn(self, action: Any, turn: Turn, is_reset: bool) -> None:
        self.coverage.add_observation(turn.observation)
        if not is_reset:
            self.coverage.add_action(action)
            self.coverage.add_reward(turn.reward)
        if self.is_over:
            self.coverage.add_episode(self._length, turn.terminated, turn.truncated)

    @override
    def count_cut_off(self) -> None:
        if not self.is_over:
            self.coverage.add_episode(self._length, False, False)


def _has_standard_masks(env: Env[Any, Any], seating: Seating | None) -> bool:
    """Say whether the actions have a mask that libraries agree on, and no wrapper changes them.

    Our layers and Gymnasium's are compared apart, since their spaces are never equal.
    """
    moves = map(underlying, [env.action_space] if seating is None else seating.moves.values())
    if not all(isinstance(space, Numbers) and space.is_one_hot for space in moves):
        return False
    ours: list[object] = []
    theirs: list[object] = []
    for layer in layers_of(env):
        (ours if isinstance(layer, Env) else theirs).append(layer.action_space)
    return all(space == spaces[0] for spaces in (ours, theirs) for space in spaces)


def _step_faults(seating: Seating, before: object, step: Step[Any]) -> Iterator[Fault]:
    """Find the rules of games that a step broke, coming from the observation `before`."""
    try:
        seating.seats_after(step)
    except ElementError as error:
        yield Fault("reward", error.reason, cause="sum")
    seats = seating.seats(step.observation)
    for name, old in seating.seats(before).items():
        if old.terminated > seats[name].terminated or old.truncated > seats[name].truncated:
            reason = "this seat had ended, and its flag is false again: keep it set until the reset"
            yield Fault("seat", reason, (name,), cause="flags")
    if not (step.terminated or step.truncated):
        yield from _turn_faults(seating, step.observation)


def _turn_faults(seating: Seating, table: object) -> Iterator[Fault]:
    """Find the faults in who acts, in a game that goes on."""
    seats = seating.seats(table)
    for name, seat in seats.items():
        if seat.acts and has_ended(seat):
            reason = "this seat acts after it has ended: give it acts=False"
            yield Fault("seat", reason, (name,), cause="acts")
    if not any(map(is_to_move, seats.values())):
        reason = (
            "the game goes on, but no seat acts: set acts in the next to move, or end every seat "
            "and return game_step(table)"
        )
        yield Fault("seat", reason, cause="nobody")
