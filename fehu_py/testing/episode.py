"""One episode of `check_env`: it calls the environment, and notes each fault that it sees."""

import collections
import hashlib
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fehu_py._core.errors import ElementError, Ok
from fehu_py._core.numbers import first_index
from fehu_py.spaces.kinds import from_spec
from fehu_py.testing.report import Fault, Finding, fault_of
from fehu_py.testing.subjects import Subject, Turn
from fehu_py.transforms.comparison import first_mismatch
from fehu_py.value import Value
from fehu_py.wire import Codec

R = TypeVar("R")

# Observations are kept whole up to so many bytes, so that a replay can show what differs. Of the
# later ones only a digest is kept.
_MOST_BYTES_KEPT = 2**27
_RUNS_DIFFER = "two runs with this seed and these actions differ in"


class CannotContinue(Exception):
    """The environment failed, and the fault has been noted."""


class CheckedEpisode:
    """Plays from `seed`, and adds to `findings`, which has the shortest replay of each cause."""

    def __init__(
        self,
        subject: Subject,
        seed: int,
        overwrites: "OverwriteDetector",
        findings: dict[Hashable, Finding],
    ) -> None:
        self.seed = seed
        self.actions: list[Value] = []
        self._subject, self._overwrites, self._findings = subject, overwrites, findings
        self._encode = Codec(subject.observation_space).encode
        # What each call gave, with the observation as a message or as that message's digest.
        self.turns: list[Turn] = []
        self._bytes_seen = 0

    def reset(self) -> Turn:
        """Start the episode."""
        return self._record(self.call(self._subject.reset, self.seed))

    def step(self, action: Value) -> Turn:
        """Play an action. It is kept packed, since an environment may change its argument."""
        self.actions.append(action)
        turn = self.call(lambda: self._subject.step(self.unpacked(action)))
        rewards = np.asarray(turn.reward)
        if (is_bad := ~np.isfinite(rewards)).any():
            row = first_index(is_bad)
            self.note(Fault("reward", f"the reward{_in_row(row)} is {rewards[row]}"))
            if np.isnan(rewards).any():  # Only a vector environment with no guards gives one.
                raise CannotContinue
        return self._record(turn)

    def finish(self) -> None:
        """Reset once more, as a trainer would while it still holds the last observations."""
        self._note_overwritten(self._overwrites.check_all())
        when = "in the next reset(), "
        self.call(self._subject.reset, None, when=when)
        self._note_overwritten(self._overwrites.check_all(), when)

    def replay(self, first: "CheckedEpisode") -> None:
        """Repeat the calls that succeeded in `first`, up to one that comes out differently."""
        for position in range(len(first.turns)):
            if position:
                self.step(first.actions[position - 1])
            else:
                self.reset()
            if (fault := self._difference(first.turns[position])) is not None:
                self.note(fault)
                return

    def call(self, function: Callable[..., R], *arguments: object, when: str = "") -> R:
        """Run the environment's code. If it raises, note that and raise `CannotContinue`."""
        try:
            return function(*arguments)
        except (Exception, SystemExit) as error:
            self.note(fault_of(error, when))
            raise CannotContinue from error

    def note(self, fault: Fault) -> None:
        """Note a fault at the current step, unless its cause has shown itself as early before."""
        kind, reason, path, cause, trace = fault
        key = kind, cause, tuple(step for step in path if isinstance(step, str))
        if key not in self._findings or len(self.actions) < len(self._findings[key].actions):
            actions = tuple(map(self.unpacked, self.actions))
            self._findings[key] = Finding(kind, reason, self.seed, actions, path, trace)

    def unpacked(self, action: Value) -> Any:
        """Return a new copy of an action."""
        return self._subject.action_space.unpack(action).unwrap()

    def _note_overwritten(self, reason: str | None, when: str = "") -> None:
        if reason is not None:
            self.note(Fault("buffer", when + reason))

    def _record(self, turn: Turn) -> Turn:
        try:
            message = self._encode(turn.observation)
        except ElementError as error:  # A guard accepts a subclass's instance; a codec does not.
            refusal = error.explained(" (a vector environment or a recorder would refuse it)")
            self.note(Fault("observation", refusal.reason, refusal.path))
            raise CannotContinue from error
        for fault in self._subject.seat_faults:
            self.note(fault)
        self._bytes_seen += len(message)
        if self._bytes_seen > _MOST_BYTES_KEPT:
            message = hashlib.sha256(message).digest()
        self.turns.append(Turn(message, *map(np.array, turn[1:])))
        original = self._subject.original(turn.observation)
        self._note_overwritten(self._overwrites.add(len(self.actions), original))
        return turn

    def _difference(self, expected: Turn) -> Fault | None:
        """Compare the newest turn with the one that an earlier run gave."""
        turn = self.turns[-1]
        if turn.observation != expected.observation:
            builtin = from_spec(self._subject.observation_space.spec)
            decoded = [Codec(builtin).decode(each.observation) for each in (expected, turn)]
            match decoded:
                case [Ok(before), Ok(now)]:
                    # Finding no mismatch means that only the sign of a zero differs.
                    if mismatch := first_mismatch(builtin, before, now):
                        values = f"{mismatch.first}, then {mismatch.second}"
                        return Fault("seed", f"{_RUNS_DIFFER} observation: {values}", mismatch.path)
                case _:  # They are digests.
                    return Fault("seed", f"{_RUNS_DIFFER} observation")
        for name, old, new in zip(Turn._fields[1:], expected[1:], turn[1:], strict=True):
            if (differs := np.asarray(old != new)).any():
                row = first_index(differs)
                values = f"{old[row]}, then {new[row]}"
                return Fault("seed", f"{_RUNS_DIFFER} {name}{_in_row(row)}: {values}")
        return None


def _in_row(index: tuple[int, ...]) -> str:
    return f" of row {index[0]}" if index else ""


# So many of an episode's first and of its latest observations are kept. The latest show a ring of
# buffers, and the first show a table that the next episode fills again from its start.
_KEPT = 32


class _Kept(NamedTuple):
    source: str
    observation: object
    digest: bytes


class OverwriteDetector:
    """Finds observations that changed after they were returned, as in a reused buffer.

    It keeps each object with its digest. Each check returns a fault's reason, or None.
    """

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
                return (
                    f"the observation from {source} was overwritten after it was returned; "
                    "return a copy"
                )
        return None

    def _digest(self, observation: object) -> bytes:
        try:
            return hashlib.sha256(self._encode(observation)).digest()
        except ElementError:  # It was a member, so it has been changed.
            return b""
