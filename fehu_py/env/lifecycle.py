"""The phases of an environment's life, the same for single, vector and remote ones.

    new --reset--> running --the episode ends--> ended --reset--> running ...

A reset that raises, or a step that a guard refuses, leads to "failed", and a reset leads out of
it. A vector environment is "waiting" between `send` and `receive`. `close` works in any phase.
"""

from typing import Literal, TypeAlias

from fehu_py._core.errors import StateError

Phase: TypeAlias = Literal["new", "running", "waiting", "ended", "failed", "closed"]

_WHY_NOT: dict[Phase, str] = {
    "new": "has not been reset: call reset() before step()",
    "running": "has no step under way: call send() before receive()",
    "waiting": "has a step under way: call receive() first",
    "ended": "has ended its episode: call reset() before step()",
    "failed": "failed in its last reset, or gave a bad step: call reset() before step()",
    "closed": "is closed",
}


def wrong_phase(env: object, phase: Phase) -> StateError:
    """Make the error for a call that `env` cannot take in this phase."""
    return StateError(f"{env!r} {_WHY_NOT[phase]}")


def require_open(env: object, phase: Phase) -> None:
    """Refuse a call to a closed environment."""
    if phase == "closed":
        raise wrong_phase(env, phase)
