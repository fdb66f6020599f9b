"""`Report` and `Finding`: what `check_env` returns."""

import itertools
import os
import re
import sysconfig
import traceback
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias, final

import attrs
import numpy as np

import fehu_py._core
from fehu_py import old_pickles
from fehu_py._core.errors import (
    ArgumentTypeError,
    ElementError,
    ObservationError,
    Path,
    describe_exception,
    format_problem,
    printable,
)
from fehu_py._core.tables import html_table
from fehu_py.spec.spelling import spell_items
from fehu_py.testing.coverage import Coverage

Kind: TypeAlias = Literal["crash", "observation", "reward", "mask", "seat", "seed", "buffer"]

_LONGEST_ACTION = 120


@final
@attrs.frozen(eq=False)
class Finding:
    """One fault. Calling `reset(seed=seed)` and then `step` with each of `actions` replays it.

    Args:
        kind: "crash", "observation", "reward", "mask", "seat", "seed" or "buffer".
        reason: What went wrong.
        seed: The seed of the episode.
        actions: The actions that led to it. For a vector environment each is a batch.
        path: The place in the observation, if the fault has one.
        traceback: The text of a crash's traceback, and else "".

    >>> print(Finding("reward", "the reward is nan", seed=3, actions=(0, 1, 1, 1)))
    reward at step 4: the reward is nan
      replay: reset(seed=3), then step with 0, 1 (3 times)
    """

    kind: Kind
    reason: str
    seed: int
    actions: tuple[Any, ...] = attrs.field(repr=lambda actions: f"<{len(actions)} actions>")
    path: Path = ()
    traceback: str = attrs.field(default="", repr=False)

    def __str__(self) -> str:
        return "{} at {}: {}\n  replay: {}".format(*_cells(self))


def _cells(finding: Finding) -> list[str]:
    """Spell the kind, the moment, the problem and the replay."""
    actions = finding.actions
    steps = f", then step with {_spell_actions(actions)}" if actions else ""
    return [
        finding.kind,
        f"step {len(actions)}" if actions else "reset",
        printable(format_problem(finding.path, finding.reason)),
        f"reset(seed={finding.seed}){steps}",
    ]


def _spell_actions(actions: tuple[Any, ...]) -> str:
    runs = ((text, len(list(run))) for text, run in itertools.groupby(actions, _spell_action))
    return spell_items(text if count == 1 else f"{text} ({count} times)" for text, count in runs)


def _spell_action(action: object) -> str:
    text = repr(action)
    # NumPy wraps a long array over indented lines.
    text = " ".join(line.strip() for line in text.split("\n"))
    return printable(text[:_LONGEST_ACTION] + ("..." if len(text) > _LONGEST_ACTION else ""))


@final
@attrs.frozen(eq=False)
class Report:
    """What `check_env` found and saw. A notebook shows it as tables.

    Like a `Result` it is neither true nor false, so `assert check_env(env)` cannot pass by mistake.

    Args:
        findings: The faults.
        episodes: How many episodes were played, replays included.
        steps: How many steps were played, replays included.
        coverage: What was seen of each part of the spaces. Print it for a table.
        remarks: What made the check less thorough, such as a mask that was ignored.
    """

    findings: tuple[Finding, ...]
    episodes: int
    steps: int
    coverage: Coverage
    remarks: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether nothing was found."""
        return not self.findings

    def __bool__(self) -> NoReturn:
        raise ArgumentTypeError("a Report is neither true nor false: read its .ok")

    def __str__(self) -> str:
        return "\n".join([*map(str, self.findings), self._summary()])

    def __reduce__(self) -> tuple[Any, ...]:
        return Report, attrs.astuple(self, recurse=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        old_pickles.restore_report(self, state, Coverage)

    def _repr_html_(self) -> str:
        header = ["kind", "at", "problem", "replay"]
        findings = html_table(header, map(_cells, self.findings), self._summary())
        return findings + self.coverage._repr_html_()

    def _summary(self) -> str:
        found = _counted(len(self.findings), "finding") if self.findings else "no findings"
        played = f"{_counted(self.episodes, 'episode')} and {_counted(self.steps, 'step')}"
        return "\n".join(
            [*(f"remark: {printable(text)}" for text in self.remarks), f"{found} in {played}"]
        )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


_FRAME = re.compile(r'^ +File "(.+)", line (\d+)', re.MULTILINE)
# A guard ends with this advice, but no setting keeps `check_env` from reporting an observation.
_ADVICE_ON_BOUNDS = re.compile(r"; out_of_bounds=.*(?=\)$)")

_OUR_FOLDER = os.path.dirname(os.path.dirname(fehu_py._core.__file__)) + os.sep
_NUMPYS_FOLDER = os.path.dirname(np.__file__) + os.sep


class Fault(NamedTuple):
    """A fault, before it is given a replay. Two that have one `cause` are reported once."""

    kind: Kind
    reason: str
    path: Path = ()
    cause: Hashable = None
    traceback: str = ""


def fault_of(error: BaseException, when: str) -> Fault:
    """Describe an exception. `when` names the call, unless it was the newest reset or step."""
    # A pool wraps what a guard raised, which may have been in another process.
    refusal = getattr(error, "refusal", None) or error
    if isinstance(refusal, ObservationError):
        return Fault("observation", when + _ADVICE_ON_BOUNDS.sub("", refusal.reason), refusal.path)
    if isinstance(refusal, ElementError) and refusal.path[-1:] == ("reward",):
        return Fault("reward", refusal.reason)
    # The frames are read from the text, since a worker or a server sends nothing else.
    text = "".join(traceback.format_exception(error))
    frames = [frame for frame in _FRAME.findall(text) if _ownership(frame[0])]
    line = max(reversed(frames), key=lambda frame: _ownership(frame[0]), default=None)
    place = f" (at {os.path.basename(line[0])}:{line[1]})" if line else ""
    summary = describe_exception(error).partition("\\n\\nTraceback")[0]
    cause = type(error).__name__, line, *frames[-1:]
    return Fault("crash", when + summary + place, (), cause, text)


def _ownership(file: str) -> int:
    """Rank a file: 2 if it is the user's, 1 if it may be an installed environment, else 0."""
    if file.startswith((_OUR_FOLDER, _NUMPYS_FOLDER, "<frozen ")):
        return 0
    if f"{os.sep}site-packages{os.sep}" in file:
        return 1
    return 0 if file.startswith(sysconfig.get_path("stdlib")) else 2
