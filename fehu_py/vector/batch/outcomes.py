"""The guard on a step's outcomes: its rewards, terminated and truncated."""

from typing import Any, TypeAlias

import numpy as np

from fehu_py._core.errors import ElementError
from fehu_py.spaces.box import Box
from fehu_py.spaces.dict import Dict
from fehu_py.vector.batch.columns import Guard
from fehu_py.vector.batch.guard import batch_guard
from fehu_py.vector.batch.library import ArrayLibrary

Outcomes: TypeAlias = tuple[Any, Any, Any]


class OutcomeGuard(Guard):
    """Checks the three arrays as the columns of one batch. Rewards become the widest float."""

    def __init__(self, n: int, library: ArrayLibrary) -> None:
        reward, flag = Box(-np.inf, np.inf, (), library.widest_float), Box(0, 1, (), np.bool_)
        self._guard = batch_guard(Dict(reward=reward, terminated=flag, truncated=flag), n, library)
        self._library, self._shape = library, (n,)

    def screen(self, outcomes: Outcomes) -> tuple[Outcomes, Any]:
        """Return copies, and a verdict on whether they need no `review`. It may raise."""
        rewards, terminated, truncated = outcomes
        # The usual arrays need no walk and no search for overflow, which saves two thirds.
        if (
            type(rewards) is type(terminated) is type(truncated) is np.ndarray
            and rewards.shape == terminated.shape == truncated.shape == self._shape
            and rewards.dtype.char in "fd"
            and terminated.dtype.char == truncated.dtype.char == "?"
            and self._library.is_numpy
        ):
            least = rewards.item(rewards.argmin())  # It is NaN if any is.
            return (rewards.astype(np.float64), terminated.copy(), truncated.copy()), least == least
        batch, passed = self._guard.screen(_as_batch(outcomes))
        return (batch["reward"], batch["terminated"], batch["truncated"]), passed

    def review(self, outcomes: Outcomes) -> None:
        """Raise what is wrong with outcomes whose verdict was false, if the fault was theirs."""
        self._guard.review(_as_batch(outcomes))

    def without_rows(self, outcomes: Outcomes, mask: Any) -> Outcomes:
        """Return copies that have no reward and no end in the masked rows."""
        xp, device, held = (
            self._library.xp,
            self._library.device,
            self._guard.hold(_as_batch(outcomes)),
        )
        return tuple(
            xp.where(mask, xp.zeros((), dtype=x.dtype, device=device), x) for x in held.values()
        )


def _as_batch(outcomes: Outcomes) -> dict[str, Any]:
    if len(shape := getattr(outcomes[0], "shape", ())) > 1:
        raise ElementError(
            "vector rewards and several agents are not supported: give one number for each "
            f"environment, not the shape {tuple(shape)}",
            ("reward",),
        )
    return {"reward": outcomes[0], "terminated": outcomes[1], "truncated": outcomes[2]}
