"""`Report` and `Finding`: what `check_env` returns."""

import itertools
from typing import Any, Literal, NoReturn, TypeAlias, final

import attrs

from fehu_py._core.errors import ArgumentTypeError, Path, format_problem, printable
from fehu_py.spec.spelling import spell_items

Kind: TypeAlias = Literal["crash", "observation", "reward", "mask", "seed", "buffer"]

_LONGEST_ACTION = 120


@final
@attrs.frozen(eq=False)
class Finding:
    """One fault. Calling `reset(seed=seed)` and then `step` with each of `actions` replays it.

    `path` leads into the observation, and `traceback` is empty unless the kind is "crash".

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
        moment = f"step {len(self.actions)}" if self.actions else "reset"
        problem = printable(format_problem(self.path, self.reason))
        steps = f", then step with {_spell_actions(self.actions)}" if self.actions else ""
        return f"{self.kind} at {moment}: {problem}\n  replay: reset(seed={self.seed}){steps}"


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
    """The `findings`, and how many `episodes` and `steps` were played, replays included.

    Like a `Result` it is neither true nor false, so `assert check_env(env)` cannot pass by mistake.
    """

    findings: tuple[Finding, ...]
    episodes: int
    steps: int

    @property
    def ok(self) -> bool:
        """Whether nothing was found."""
        return not self.findings

    def __bool__(self) -> NoReturn:
        raise ArgumentTypeError("a Report is neither true nor false: read its .ok")

    def __str__(self) -> str:
        found = _counted(len(self.findings), "finding") if self.findings else "no findings"
        played = f"{_counted(self.episodes, 'episode')} and {_counted(self.steps, 'step')}"
        return "\n".join([*map(str, self.findings), f"{found} in {played}"])


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
