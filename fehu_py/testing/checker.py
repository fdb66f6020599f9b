"""`check_env`: drive an environment hard, and report each fault with its replay."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any

from numpy.random import Generator

from fehu_py._core.arguments import Integer, function_argument, int_argument
from fehu_py._core.errors import ArgumentTypeError, EmptyMaskError, FehuError, StateError, describe
from fehu_py._core.extras import GymnasiumEnv, foreign_env_advice, import_extra, is_gymnasiums
from fehu_py._core.rng import side_rng
from fehu_py.env import Env, Info
from fehu_py.env.environment import Obs, swap_out_of_bounds
from fehu_py.env.layers import Layer, layers_of
from fehu_py.testing.actions import Chooser, edge_actions
from fehu_py.testing.episode import CannotContinue, CheckedEpisode, OverwriteDetector
from fehu_py.testing.report import Fault, Finding, Report
from fehu_py.testing.subjects import SingleSubject, Subject
from fehu_py.value import Value
from fehu_py.wire import Codec

if TYPE_CHECKING:
    from fehu_py.vector import BaseVectorEnv

# Keeps the actions' stream apart from those that the same seed gives to an environment's layers.
_ACTION_STREAM = (0, 0)


def check_env(
    env: Env[Obs, Any] | BaseVectorEnv[Obs, Any] | GymnasiumEnv[Obs],
    *,
    seed: Integer = 0,
    episodes: Integer = 10,
    max_steps: Integer = 1000,
    mask: Callable[[Obs, Info], object] | None = None,
    on_progress: Callable[[int, int], object] | None = None,
) -> Report:
    """Look for crashes, bad observations, rewards and masks, a seed that fails, and reused buffers.

    It plays an episode for each of the action space's `boundary_values(thorough=True)`, which it
    holds throughout, and then random ones. Where a number has no bound it plays 100 or -100, since
    sound arithmetic overflows on an infinity. Each episode is followed by a `reset()` with no seed,
    and is then played again, unless Gymnasium registers the environment as `nondeterministic`. The
    report also holds the `coverage` of what was seen.

    A vector environment is played in whole batches, in any autoreset mode, until every row has
    ended once. Its final observations are checked too. To replay a finding under
    `autoreset="disabled"`, reset the rows that have ended after each step.

    Normalisers, ours or Gymnasium's, are frozen meanwhile. One of Gymnasium's inside a pool's rows
    or on a server cannot be, and gives a "seed" finding. Nor can `out_of_bounds` be changed inside
    Gymnasium's `AsyncVectorEnv`. Check one of those environments by itself.

    The first 32 and the latest 32 observations of an episode are watched for changes, until the
    next episode ends. Past 128 MiB of observations in one episode, a "seed" finding gives the step
    but not the values.

    Args:
        env: A single or a vector environment, ours or Gymnasium's. It is left open. An
            observation past a bound is reported whatever its `out_of_bounds` says.
        seed: Episode `i` is reset with `seed + i`, or in a vector with `seed + i * num_envs`.
        episodes: The number of random episodes.
        max_steps: An episode that has not ended by then is cut off, which is no fault.
        mask: `mask(observation, info)` gives the legal moves, and only those are played. By default
            they come from `action_masks()`, or an `action_mask` in the info or the observation.
            In a game each seat has its own, in its info or its view. In a vector, `mask` is called
            for each row. A mask that does not fit a Discrete or a MultiDiscrete is a finding. For
            other kinds, in a vector, or if a wrapper has changed the actions, it may be meant for
            something else: it is ignored, and the report has a remark.
        on_progress: `on_progress(done, total)` is called at the start and after each episode.

    >>> from fehu_py import Discrete, Env, Info, Step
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
    max_steps = int_argument("max_steps", max_steps, 1)
    subject = _subject_of(env)
    checker = _Checker(subject, max_steps, mask)
    edges = edge_actions(subject.single_action_space)
    total = len(edges) + episodes
    report_progress = on_progress or (lambda done, total: None)
    report_progress(0, total)
    with contextlib.ExitStack() as restore:
        _make_strict_and_frozen(subject.env, restore)
        for index in range(total):
            if checker.can_go_on:
                checker.check(
                    seed + index * subject.rows, edges[index] if index < len(edges) else None
                )
            report_progress(index + 1, total)
    return checker.report()


def _subject_of(env: Any) -> Subject:
    if isinstance(env, Env):
        return SingleSubject(env)
    if is_gymnasiums(env, "Env") and not hasattr(env, "num_envs"):
        module = import_extra("fehu_py.interop.gymnasium.from_env", "gymnasium")
        bridge = module.GymnasiumSubject(env)
        return SingleSubject(bridge, bridge.original)
    if not hasattr(env, "num_envs") or isinstance(env, type):
        raise ArgumentTypeError(
            "env must be a fehu_py or Gymnasium environment, "
            f"got {describe(env)}{foreign_env_advice(env)}"
        )
    # The vector package loads multiprocessing, which a check of one environment can do without.
    from fehu_py.testing.vector_subject import VectorSubject
    from fehu_py.vector import BaseVectorEnv

    if not isinstance(env, BaseVectorEnv):
        env = import_extra("fehu_py.interop.gymnasium", "gymnasium").from_gymnasium(env)
    return VectorSubject(env)


class _Checker:
    """Plays episodes, and keeps the shortest replay of each fault."""

    def __init__(
        self, subject: Subject, max_steps: int, mask: Callable[[Any, Info], object] | None
    ) -> None:
        self.can_go_on = True
        self._subject, self._max_steps, self._mask = subject, max_steps, mask
        self._overwrites = OverwriteDetector(Codec(subject.observation_space).encode)
        self._findings: dict[Hashable, Finding] = {}
        self._remarks: dict[str, str] = {}
        self._episodes = self._steps = 0

    def check(self, seed: int, edge: Value | None) -> None:
        with self._episode(seed) as first:
            self._play(first, edge)
        if first.turns and self.can_go_on and self._subject.promises_to_reproduce:
            with self._episode(seed) as second:
                second.replay(first)

    def report(self) -> Report:
        findings = tuple(self._findings.values())
        remarks = tuple(self._remarks.values())
        return Report(findings, self._episodes, self._steps, self._subject.coverage, remarks)

    @contextlib.contextmanager
    def _episode(self, seed: int) -> Iterator[CheckedEpisode]:
        """Give a new episode to play, and count it once it has ended or failed."""
        episode = CheckedEpisode(self._subject, seed, self._overwrites, self._findings)
        self._overwrites.start_episode(seed)
        try:
            yield episode
        except CannotContinue:
            if not self._subject.recovers():
                self.can_go_on = False
                self._remarks["stop"] = (
                    "the check stopped early, since a failure ends this environment"
                )
        self._episodes += 1
        self._steps += len(episode.actions)

    def _play(self, episode: CheckedEpisode, edge: Value | None) -> None:
        subject, rng = self._subject, side_rng(episode.seed, _ACTION_STREAM)
        may_ignore = self._mask is None and not subject.mask_must_fit
        choose = Chooser(
            subject.single_action_space, edge, self._ignore_mask if may_ignore else None
        )
        subject.count_turn(None, episode.reset(), is_reset=True)
        while not subject.is_over and len(episode.actions) < self._max_steps:
            action = self._next_action(episode, choose, rng)
            subject.count_turn(episode.unpacked(action), episode.step(action), is_reset=False)
        subject.count_cut_off()
        episode.finish()

    def _next_action(self, episode: CheckedEpisode, choose: Chooser, rng: Generator) -> Value:
        if self._mask is None:
            masks = episode.call(self._subject.published_masks, when="in action_masks(), ")
        else:
            masks = [state and self._mask(*state) for state in self._subject.states()]
        try:
            return self._subject.next_action(choose, masks, rng)
        except FehuError as error:
            is_empty = isinstance(error, EmptyMaskError)
            # Neither a sampler that fails by itself nor the caller's own mask is a finding.
            if all(mask is None for mask in masks) or (self._mask is not None and not is_empty):
                raise
            is_seat = is_empty and self._subject.seating is not None
            advice = "; give acts=False to a seat that has no move" if is_seat else ""
            episode.note(Fault("mask", f"{error}{advice}", cause=is_empty))
            raise CannotContinue from error

    def _ignore_mask(self, error: FehuError) -> None:
        self._remarks.setdefault(
            "mask",
            f"a mask was found and ignored, so illegal moves may have been played: {error}. "
            "Pass mask= to give one that fits the action space",
        )


def _make_strict_and_frozen(env: object, restore: contextlib.ExitStack) -> None:
    """Make every layer refuse a number past a bound, and every normaliser stop learning.

    A normaliser would otherwise learn from the check, and give each replay other numbers.
    """
    layers = layers_of(env)
    for layer in reversed(layers):  # A vector wrapper's `frozen` also sets the layers beneath it.
        kind = type(layer)  # An instance may pass a question on to the layer beneath it.
        if hasattr(kind, "state_dict") and hasattr(layer, "frozen"):
            _change(layer, "frozen", True, restore)
        if hasattr(kind, "update_running_mean"):  # Gymnasium's name for the opposite.
            _change(layer, "update_running_mean", False, restore)
        if isinstance(layer, Layer) and not isinstance(layer, Env):
            _change(layer, "out_of_bounds", "raise", restore)
    innermost = layers[-1]
    if single := [layer for layer in layers if isinstance(layer, Env)]:
        restore.callback(swap_out_of_bounds, single[0], swap_out_of_bounds(single[0]))
        return
    # The vector package loads multiprocessing, which a check of one environment can do without.
    from fehu_py.vector.pool.pool import Pool

    if isinstance(innermost, Pool):
        restore.callback(_restore_rows, innermost, innermost.call("_swap_out_of_bounds"))
    elif is_gymnasiums(innermost, "vector.SyncVectorEnv"):
        for row in innermost.envs:
            _make_strict_and_frozen(row, restore)


def _change(layer: object, name: str, value: object, restore: contextlib.ExitStack) -> None:
    restore.callback(setattr, layer, name, getattr(layer, name))
    setattr(layer, name, value)


def _restore_rows(pool: Any, settings: list[Any]) -> None:
    with contextlib.suppress(StateError):  # A pool that has failed has ended its environments.
        for row, own in enumerate(settings):
            pool.call_at([row], "_swap_out_of_bounds", own)
