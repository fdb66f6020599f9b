"""One watched episode: it passes calls to an environment, and notes each fault that it sees."""

from __future__ import annotations

import collections
import hashlib
import math
import os
import traceback
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

from fehu_py._core.errors import ElementError, ObservationError, Path, describe_exception
from fehu_py.env.base import Env, Info
from fehu_py.testing.report import Finding, Kind
from fehu_py.value import Value
from fehu_py.wire import Codec

R = TypeVar("R")

# So many observations are kept and watched for changes, which also finds a ring of buffers.
_WATCHED = 32


class CannotContinue(Exception):
    """The environment failed, and the fault has been noted."""


class Outcome(NamedTuple):
    """What a call gave, in a form that a replay must match. NaN equals NaN as text."""

    observation: bytes
    reward: str = ""
    terminated: bool = False
    truncated: bool = False


class Episode:
    """Plays from `seed`. Its `faults` are keyed by their cause, so that repeats can be dropped."""

    def __init__(self, env: Env[Any, Any], seed: int, original: Callable[[Any], Any]) -> None:
        """`original` maps the newest observation to the object that its maker still holds."""
        self.seed = seed
        self.actions: list[Value] = []
        self.outcomes: list[Outcome] = []
        self.faults: dict[Hashable, Finding] = {}
        self.observation: Any = None
        self.info: Info = {}
        self._env = env
        self._original = original
        self._encode = Codec(env.observation_space).encode
        self._watched: collections.deque[tuple[int, object, bytes]] = collections.deque()

    @property
    def has_ended(self) -> bool:
        """Whether the last step ended the episode."""
        return self.outcomes[-1].terminated or self.outcomes[-1].truncated

    def reset(self) -> None:
        """Start the episode."""
        self.observation, self.info = self.call(lambda: self._env.reset(seed=self.seed))
        self.outcomes.append(Outcome(self._watch_newest()))

    def step(self, action: Value) -> None:
        """Play an action. It is kept packed, since an environment may change its argument."""
        self.actions.append(action)
        step = self.call(lambda: self._env.step(self._unpacked(action)))
        self.observation, reward, terminated, truncated, self.info = step
        if not math.isfinite(reward):
            self.note("reward", f"the reward is {reward}")
        self.outcomes.append(Outcome(self._watch_newest(), repr(reward), terminated, truncated))

    def finish(self) -> None:
        """Reset once more, as a trainer would while it still holds the last observations."""
        self._check_unchanged(self._watched)
        self.call(self._env.reset, "in the next reset(), ")
        self._check_unchanged(self._watched, "in the next reset(), ")

    def call(self, function: Callable[[], R], when: str = "") -> R:
        """Run the environment's code. If it raises, note that and raise `CannotContinue`."""
        try:
            return function()
        except Exception as error:
            self._note_error(error, when)
            raise CannotContinue from error

    def note(
        self, kind: Kind, reason: str, path: Path = (), *, cause: Hashable = None, trace: str = ""
    ) -> None:
        """Note a fault at the current step, unless this cause has shown itself before."""
        key = kind, cause, tuple(step for step in path if isinstance(step, str))
        if key not in self.faults:
            actions = tuple(map(self._unpacked, self.actions))
            self.faults[key] = Finding(kind, reason, self.seed, actions, path, trace)

    def _unpacked(self, action: Value) -> Any:
        return self._env.action_space.unpack(action).unwrap()

    def _note_error(self, error: Exception, when: str) -> None:
        if isinstance(error, ObservationError):
            self.note("observation", when + error.reason, error.path)
        elif isinstance(error, ElementError) and error.path == ("reward",):
            self.note("reward", error.reason)
        else:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
            self.note(
                "crash",
                f"{when}{describe_exception(error)} (at {place})",
                cause=(type(error).__name__, frame.filename, frame.lineno),
                trace="".join(traceback.format_exception(error)),
            )

    def _digest(self, observation: object) -> bytes:
        try:
            return hashlib.sha256(self._encode(observation)).digest()
        except ElementError:  # It was a member, so it has been changed.
            return b""

    def _watch_newest(self) -> bytes:
        """Check the previous observation and the oldest one, and start to watch the newest."""
        if self._watched:
            self._check_unchanged([self._watched[-1]])
        if len(self._watched) == _WATCHED:
            self._check_unchanged([self._watched.popleft()])
        observation = self._original(self.observation)
        digest = self._digest(observation)
        self._watched.append((len(self.actions), observation, digest))
        return digest

    def _check_unchanged(
        self, watched: Iterable[tuple[int, object, bytes]], when: str = ""
    ) -> None:
        for step, observation, digest in watched:
            if self._digest(observation) != digest:
                source = f"step {step}" if step else "reset"
                self.note(
                    "buffer",
                    f"{when}the observation from {source} was overwritten after it was returned; "
                    "return a copy",
                )
                return
