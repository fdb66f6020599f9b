"""`Coverage`: what was seen of each part of a space, beside what the space declares."""

from typing import Any, final

import attrs
import numpy as np
from numpy.typing import ArrayLike

from fehu_py._core.arguments import DTYPES, Integer, int_argument
from fehu_py._core.numbers import CAST, shape_of, to_array
from fehu_py._core.tables import html_table, text_table
from fehu_py.env.step import checked_reward, refuse_nan_rewards
from fehu_py.spaces.base import (
    Space,
    space_argument,
)
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.scalars import Float, Int
from fehu_py.testing.tallies import HEADER, CoverageRow, Tallies

_ENDINGS = "terminated", "truncated", "cut off"


@final
class Coverage:
    """What was seen of each part of two spaces, beside what they declare. Print it for a table.

    There is a row for each leaf, each choice of a branch and each length. A small array whose
    items have different bounds gets a row for each item.

    `check_env` fills one in. Its `add` calls take numbers past a Box's or a scalar's bound, and
    refuse anything else that is no member. Its memory does not grow with the run.

    Args:
        observation_space: The space of one observation.
        action_space: The space of one action.

    >>> from fehu_py import Choice, Float
    >>> coverage = Coverage(Float(0, 1), Choice(["left", "right", "jump"]))
    >>> for action in ("left", "right"):
    ...     coverage.add_action(action)
    ...     coverage.add_observation(0.0)
    >>> coverage.remarks[:2]
    ('observation: always 0', 'action: never jump')
    """

    def __init__(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        self._spaces = observation_space, action_space
        self._observations = Tallies(
            space_argument("observation_space", observation_space), "observation"
        )
        self._actions = Tallies(space_argument("action_space", action_space), "action")
        self._rewards = Tallies(Float(), "reward")
        self._lengths = Tallies(Int(), "episode (length)")
        self._endings = Tallies(Discrete(len(_ENDINGS), labels=_ENDINGS), "episode (end)")

    def add_observation(self, x: Any) -> None:
        """Count one observation.

        Args:
            x: An element of the observation space.
        """
        self._observations.add_element(x)

    def add_observations(self, batch: Any) -> None:
        """Count many observations.

        Args:
            batch: A batch of them, laid out as by `concatenate`.
        """
        self._observations.add_batch(batch)

    def add_action(self, x: Any) -> None:
        """Count one action.

        Args:
            x: An element of the action space.
        """
        self._actions.add_element(x)

    def add_actions(self, batch: Any) -> None:
        """Count many actions.

        Args:
            batch: A batch of them, laid out as by `concatenate`.
        """
        self._actions.add_batch(batch)

    def add_reward(self, reward: float) -> None:
        """Count the reward of one step.

        Args:
            reward: A number.
        """
        self._rewards.add_checked(np.array([checked_reward(reward)]), 1)

    def add_rewards(self, rewards: ArrayLike) -> None:
        """Count the rewards of many steps.

        Args:
            rewards: One number for each step.
        """
        column = to_array(rewards, DTYPES["float64"], shape_of(rewards)[:1] or (1,), CAST)
        refuse_nan_rewards(column)
        self._rewards.add_checked(column.copy(), len(column))

    def add_episode(self, length: Integer, terminated: bool, truncated: bool) -> None:
        """Count the end of an episode. With neither flag it was cut off.

        Args:
            length: The number of its steps.
            terminated: Whether its task ended. If both flags are set, this one counts.
            truncated: Whether it was truncated, as by a time limit.
        """
        self._lengths.add_checked(np.array([int_argument("length", length, 0)]), 1)
        self._endings.add_checked(np.array([0 if terminated else 1 if truncated else 2]), 1)

    def rows(self) -> list[CoverageRow]:
        """Return the lines of the table: observations, actions, rewards, then episodes."""
        *others, rewards, lengths, endings = [tally.row() for tally in self._tallies()]
        # Most environments lack one of the three, so only having no end at all stands out.
        never_ends = endings.count and endings.missing == _ENDINGS[:2]
        return [
            *others,
            attrs.evolve(rewards, declared=None),
            attrs.evolve(lengths, declared=None),
            attrs.evolve(endings, remark="no episode ended" if never_ends else ""),
        ]

    @property
    def remarks(self) -> tuple[str, ...]:
        """What stands out, each with its place. A remark is no fault."""
        return tuple(f"{row.part}: {row.remark}" for row in self.rows() if row.remark)

    def to_plain(self) -> list[dict[str, Any]]:
        """Return the rows as data for JSON."""
        return [row.to_plain() for row in self.rows()]

    def __str__(self) -> str:
        return text_table(HEADER, [row.cells() for row in self.rows()])

    def __repr__(self) -> str:
        return f"<Coverage of {len(self.rows())} parts: print it for the table>"

    def _repr_html_(self) -> str:
        return html_table(HEADER, [row.cells() for row in self.rows()])

    def _tallies(self) -> list[Any]:
        parts = self._observations, self._actions, self._rewards, self._lengths, self._endings
        return [tally for part in parts for tally in part.counted()]

    def __reduce__(self) -> tuple[Any, ...]:
        return Coverage, self._spaces, [vars(tally) for tally in self._tallies()]

    def __setstate__(self, state: list[dict[str, Any]]) -> None:
        for tally, attributes in zip(self._tallies(), state, strict=True):
            vars(tally).update(attributes)
