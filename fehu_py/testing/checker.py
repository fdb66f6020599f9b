"""`check_env`: drive an environment hard, and report each fault with its replay."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.random import Generator

from fehu_py._core.arguments import Integer, function_argument, int_argument
from fehu_py._core.errors import ArgumentTypeError, EmptyMaskError, FehuError, describe
from fehu_py._core.extras import is_gymnasiums
from fehu_py._core.rng import side_rng
from fehu_py.env.base import Env, Info
from fehu_py.testing.actions import choose_action, edge_actions, mask_must_fit, published_mask
from fehu_py.testing.episode import CannotContinue, Episode, Outcome
from fehu_py.testing.report import Finding, Report
from fehu_py.value import Value

if TYPE_CHECKING:
    import gymnasium

Obs = TypeVar("Obs")

# Keeps the actions' stream apart from those that the same seed gives to an environment's layers.
_ACTION_STREAM = (0, 0)


def check_env(
    env: Env[Obs, Any] | gymnasium.Env[Obs, Any],
    *,
    seed: Integer = 0,
    episodes: Integer = 10,
    max_steps: Integer = 1000,
    mask: Callable[[Obs, Info], object] | None = None,
    on_progress: Callable[[int, int], object] | None = None,
) -> Report:
    """Look for crashes, bad observations, rewards and masks, a seed that fails, and reused buffers.

    It plays an episode for each edge action, which it holds throughout, and then `episodes`
    random ones. Each is cut off after `max_steps`, and played twice. The environment, ours or
    Gymnasium's, is left open.

    Only legal moves are played if `mask(observation, info)` gives them, or else the environment's
    `action_masks()`, or an `action_mask` in its info or observation. `on_progress(done, total)`
    is called at the start and after each episode.

    >>> from fehu_py import Discrete, Step
    >>> class Counter(Env[int, int]):
    ...     def __init__(self) -> None:
    ...         super().__init__(observation_space=Discrete(3), action_space=Discrete(2))
    ...     def _reset(self, seed: int | None, options: Info | None) -> tuple[int, Info]:
    ...         self.count = 0
    ...         return self.count, {}
    ...     def _step(self, action: int) -> Step[int]:
    ...         self.count += action
    ...         return Step(self.count)
    >>> print(check_env(Counter()).findings[0])
    observation at step 3: 3 is above the upper bound 2 (in an observation from Counter)
      replay: reset(seed=1), then step with 1 (3 times)
    """
    seed = int_argument("seed", seed, 0)
    episodes = int_argument("episodes", episodes, 0)
    for name, function in (("mask", mask), ("on_progress", on_progress)):
        if function is not None:
            function_argument(name, function)
    checker = _Checker(env, int_argument("max_steps", max_steps, 1), mask)
    edges = edge_actions(checker.env.action_space)
    total = len(edges) + episodes
    report_progress = on_progress or (lambda done, total: None)
    report_progress(0, total)
    for index in range(total):
        checker.check(seed + index, edges[index] if index < len(edges) else None)
        report_progress(index + 1, total)
    return checker.report()


class _Checker:
    """Plays episodes, and keeps the shortest replay of each fault."""

    def __init__(
        self, env: object, max_steps: int, mask: Callable[[Any, Info], object] | None
    ) -> None:
        self.env, self._original = _subject(env)
        self._max_steps = max_steps
        self._mask = mask
        self._findings: dict[Hashable, Finding] = {}
        self._episodes = self._steps = 0

    def check(self, seed: int, edge: Value | None) -> None:
        first = Episode(self.env, seed, self._original)
        with contextlib.suppress(CannotContinue):
            self._play(first, edge)
        self._collect(first)
        if first.outcomes and _promises_to_reproduce(self.env):
            second = Episode(self.env, seed, self._original)
            with contextlib.suppress(CannotContinue):
                _replay(first, second)
            self._collect(second)

    def report(self) -> Report:
        return Report(tuple(self._findings.values()), self._episodes, self._steps)

    def _play(self, episode: Episode, edge: Value | None) -> None:
        rng = side_rng(episode.seed, _ACTION_STREAM)
        episode.reset()
        while not episode.has_ended and len(episode.actions) < self._max_steps:
            episode.step(self._next_action(episode, edge, rng))
        episode.finish()

    def _next_action(self, episode: Episode, edge: Value | None, rng: Generator) -> Value:
        space, mask, is_given = self.env.action_space, self._legal(episode), self._mask is not None
        try:
            return choose_action(space, edge, mask, rng)
        except FehuError as error:
            if mask is None or (is_given and not isinstance(error, EmptyMaskError)):
                raise
            if not is_given and not mask_must_fit(self.env):
                return choose_action(space, edge, None, rng)
            episode.note("mask", str(error), cause=isinstance(error, EmptyMaskError))
            raise CannotContinue from error

    def _legal(self, episode: Episode) -> object:
        observation, info = episode.observation, episode.info
        if self._mask is not None:
            return self._mask(observation, info)
        return episode.call(
            lambda: published_mask(self.env, observation, info), "in action_masks(), "
        )

    def _collect(self, episode: Episode) -> None:
        self._episodes += 1
        self._steps += len(episode.actions)
        for cause, finding in episode.faults.items():
            known = self._findings.get(cause)
            if known is None or len(finding.actions) < len(known.actions):
                self._findings[cause] = finding


def _replay(first: Episode, second: Episode) -> None:
    """Repeat the calls that succeeded, up to the first one that comes out differently."""
    for position, expected in enumerate(first.outcomes):
        if position:
            second.step(first.actions[position - 1])
        else:
            second.reset()
        for name, old, new in zip(Outcome._fields, expected, second.outcomes[-1], strict=True):
            if old != new:
                second.note("seed", f"two runs with this seed and these actions differ in {name}")
                return


def _subject(env: Any) -> tuple[Env[Any, Any], Callable[[Any], Any]]:
    """Return the environment to drive, and the way to its own copy of the newest observation."""
    if isinstance(env, Env):
        return env, lambda observation: observation
    if not is_gymnasiums(env, "Env"):
        raise ArgumentTypeError(
            f"env must be a fehu_py or Gymnasium environment, got {describe(env)}"
        )
    from fehu_py.testing.gymnasium_subject import GymnasiumSubject

    subject = GymnasiumSubject(env)
    return subject, subject.original


def _promises_to_reproduce(env: Env[Any, Any]) -> bool:
    """False if a Gymnasium environment is registered as `nondeterministic`."""
    try:
        return not env.get_wrapper_attr("spec").nondeterministic
    except AttributeError:
        return True
