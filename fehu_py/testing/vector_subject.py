"""A vector environment under check. It is played in whole batches, in any autoreset mode."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.random import Generator
from typing_extensions import override

from fehu_py._core.errors import ElementError, FehuError, StateError, describe
from fehu_py._core.numbers import MEMBER
from fehu_py.env import Info
from fehu_py.env.guards import in_observation, in_step
from fehu_py.spaces.base import is_partial
from fehu_py.spaces.stacking import stack, unstack, validate_batch
from fehu_py.testing.actions import Chooser
from fehu_py.testing.subjects import Subject, Turn
from fehu_py.transforms.batches import picked_rows
from fehu_py.value import Value
from fehu_py.vector.base import BaseVectorEnv
from fehu_py.vector.step import VectorStep
from fehu_py.vector.wrappers.convert import on_host

# Play goes on for so many steps after the last row's first end, to try what follows a reset.
_STEPS_AFTER_ENDS = 2


class VectorSubject(Subject):
    """A subclass of `BaseVectorEnv` need have no guards, so each batch is checked here."""

    def __init__(self, envs: BaseVectorEnv[Any, Any]) -> None:
        super().__init__(envs, envs.single_observation_space, envs.single_action_space)
        self._on_host = on_host(envs)
        self.rows, self._single_space = envs.num_envs, envs.single_observation_space
        self._infos: Sequence[Info] = []
        self._has_mask_method: bool | None = None

    @override
    def reset(self, seed: int | None) -> Turn:
        observations, self._infos = self._on_host.reset(seed=seed)
        self._observations = self._checked(observations)
        self._lengths = np.zeros(self.rows, int)
        self._ended = self._has_ever_ended = np.zeros(self.rows, bool)
        self.is_over, self._steps_left = False, _STEPS_AFTER_ENDS
        return Turn(observations)

    @override
    def step(self, action: Any) -> Turn:
        envs = self._on_host
        step = envs.step(action)
        self._infos, self._observations = step.infos, self._checked(step.observations)
        self._finals = self._checked(step.final_observations)
        self._require_one_for_each_row(step)
        self._stepped = step.stepped
        self._lengths = np.where(self._ended, 0, self._lengths) + self._stepped
        self._ended = step.terminated | step.truncated
        self._steps_left -= bool(self._has_ever_ended.all())
        self._has_ever_ended = self._has_ever_ended | self._ended
        self.is_over = not self._steps_left
        if envs.autoreset == "disabled" and self._ended.any():
            observations, infos = envs.reset(mask=self._ended)
            self._observations = self._checked(observations)
            self._infos = [
                new if has_ended else old
                for has_ended, new, old in zip(self._ended, infos, step.infos, strict=True)
            ]
        return Turn(*step[:4])

    def _checked(self, batch: Any) -> Any:
        try:
            return validate_batch(self._single_space, batch, self.rows, MEMBER)
        except ElementError as error:
            raise in_observation(error, self.env) from None

    def _require_one_for_each_row(self, step: VectorStep) -> None:
        for name, x, kind, noun in [
            ("reward", step.rewards, "f", "floats"),
            ("terminated", step.terminated, "b", "bools"),
            ("truncated", step.truncated, "b", "bools"),
        ]:
            if not isinstance(x, np.ndarray) or x.shape != (self.rows,) or x.dtype.kind != kind:
                self._refuse(name, f"an array of {self.rows} {noun}", x)
        if len(step.infos) != self.rows:
            self._refuse("infos", f"{self.rows} dicts", step.infos)

    def _refuse(self, name: str, wanted: str, x: object) -> NoReturn:
        error = ElementError(f"expected {wanted}, got {describe(x)}", (name,))
        raise in_step(error, self.env)

    @override
    def states(self) -> list[tuple[Any, Info] | None]:
        pairs = zip(unstack(self._single_space, self._observations), self._infos, strict=True)
        return self._where_acted_on(list(pairs))

    def _where_acted_on(self, items: list[Any]) -> list[Any]:
        """Put None for each row that the next step only resets. Its game may have no move left."""
        if self._on_host.autoreset != "next_step":
            return items
        return [None if has_ended else x for has_ended, x in zip(self._ended, items, strict=True)]

    @override
    def published_masks(self) -> list[object]:
        if self._has_mask_method is None and self.seating is None:
            try:
                self._has_mask_method = bool(self._on_host.get_attr("action_masks"))
            except (AttributeError, FehuError):
                self._has_mask_method = False
        if self._has_mask_method:
            return self._where_acted_on(self._on_host.call("action_masks"))
        # Taking a large batch apart is slow, so if one row has no mask, none is taken to have one.
        info = self._infos[int(self._ended.argmin())]
        if self.seating is None and self.mask_in(self._observations, info) is None:
            return []
        return [state and self.mask_in(*state) for state in self.states()]

    @override
    def next_action(self, choose: Chooser, masks: list[object], rng: Generator) -> Value:
        space = self.single_action_space
        if not masks and choose.edge is not None:
            rows = [space.unpack(choose.edge).unwrap()] * self.rows
        elif not masks and not is_partial(space):
            return self.action_space.pack(self.action_space.sample(rng=rng))
        else:
            packed = [choose.action(mask, rng) for mask in masks or [None] * self.rows]
            rows = [space.unpack(action).unwrap() for action in packed]
        return self.action_space.pack(stack(space, rows))

    @override
    def count_turn(self, action: Any, turn: Turn, is_reset: bool) -> None:
        coverage, ended = self.coverage, np.flatnonzero(self._ended)
        coverage.add_observations(self._observations)
        if is_reset:
            return
        if self._on_host.autoreset != "next_step":
            coverage.add_observations(picked_rows(self._single_space, self._finals, ended))
        stepped = np.flatnonzero(self._stepped)
        coverage.add_actions(picked_rows(self.single_action_space, action, stepped))
        coverage.add_rewards(turn.reward[self._stepped])
        for row in ended:
            coverage.add_episode(self._lengths[row], turn.terminated[row], turn.truncated[row])

    @override
    def count_cut_off(self) -> None:
        # A row in a later episode is left unfinished only because the others have had their turn.
        for length in self._lengths[~self._has_ever_ended]:
            self.coverage.add_episode(length, False, False)

    @override
    def recovers(self) -> bool:
        try:
            self._on_host.reset(seed=0)
        except Exception as error:
            return not isinstance(error, StateError)
        return True
