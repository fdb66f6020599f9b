"""Watching observations for a change after they were returned, which a reused buffer causes."""

import collections
import hashlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from fehu_py._core.errors import ElementError

# So many of an episode's first and of its latest observations are kept. The latest show a ring of
# buffers, and the first show a table that the next episode fills again from its start.
_KEPT = 32


class _Kept(NamedTuple):
    source: str
    observation: object
    digest: bytes


class Watch:
    """Keeps observations as their maker gave them. Each check returns a fault's reason, or None."""

    def __init__(self, encode: Callable[[Any], bytes]) -> None:
        self._encode, self._seed = encode, 0
        self._first: list[_Kept] = []
        self._latest: collections.deque[_Kept] = collections.deque()
        self._from_episode_before: list[_Kept] = []

    def start_episode(self, seed: int) -> None:
        """Set aside what the last episode gave, to check it again after the new one."""
        self._from_episode_before = [
            kept._replace(source=f"{kept.source} of the episode before, with seed {self._seed},")
            for kept in (*self._first, *self._latest)
        ]
        self._first, self._latest, self._seed = [], collections.deque(), seed

    def add(self, step: int, observation: object) -> str | None:
        """Check the previous observation and the oldest of the latest, and keep this one."""
        due = [self._latest[-1]] if self._latest else []
        if len(self._latest) == _KEPT:
            due.append(self._latest.popleft())
        reason = self._check(due)
        kept = _Kept(f"step {step}" if step else "reset", observation, self._digest(observation))
        self._latest.append(kept)
        if len(self._first) < _KEPT:
            self._first.append(kept)
        return reason

    def check_all(self) -> str | None:
        """Check every observation that is kept."""
        return self._check([*self._latest, *self._first, *self._from_episode_before])

    def _check(self, due: Iterable[_Kept]) -> str | None:
        for source, observation, digest in due:
            if self._digest(observation) != digest:
                # The others may have changed with it, and a later call must not get the blame.
                self._first, self._latest, self._from_episode_before = [], collections.deque(), []
                fault = f"the observation from {source} was overwritten after it was returned"
                return f"{fault}; return a copy"
        return None

    def _digest(self, observation: object) -> bytes:
        try:
            return hashlib.sha256(self._encode(observation)).digest()
        except ElementError:  # It was a member, so it has been changed.
            return b""
