"""`Coverage`: collects the observations, actions, rewards and endings of an environment."""

from typing import Any, final

import attrs
import numpy as np
from numpy.typing import ArrayLike

from fehu_py._core.arguments import DTYPES, Integer, int_argument
from fehu_py._core.numbers import CAST, COPY, shape_of, to_array
from fehu_py._core.tables import html_table, text_table
from fehu_py.env.step import checked_reward, nan_reward
from fehu_py.spaces.base import Space
from fehu_py.structure import admit, batch_length, batched, crossing_of, space_argument, unbounded
from fehu_py.testing.coverage.parts import tally_of
from fehu_py.testing.coverage.rows import HEADER, CoverageRow
from fehu_py.testing.coverage.tallies import CategoryTally, NumberTally

_ENDINGS = "terminated", "truncated", "cut off"


@final
class Coverage:
    """What was seen of each part of two spaces, beside what they declare. Print it for a table.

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
        observation_space = space_argument("observation_space", observation_space)
        self._observations = _Side(observation_space, "observation")
        self._actions = _Side(space_argument("action_space", action_space), "action")
        self._rewards = NumberTally("reward", None)
        self._lengths = NumberTally("episode (length)", None)
        self._endings = CategoryTally("episode (end)", (0, len(_ENDINGS) - 1), _ENDINGS)

    def add_observation(self, x: Any) -> None:
        """Count one observation.

        Args:
            x: An element of the observation space.
        """
        self._observations.add(x)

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
        self._actions.add(x)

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
        self._rewards.add(checked_reward(reward))

    def add_rewards(self, rewards: ArrayLike) -> None:
        """Count the rewards of many steps.

        Args:
            rewards: One number for each step.
        """
        column = to_array(rewards, DTYPES["float64"], shape_of(rewards)[:1] or (1,), CAST)
        if (is_nan := np.isnan(column)).any():
            raise nan_reward((int(is_nan.argmax()),))
        self._rewards.add_column(column)

    def add_episode(self, length: Integer, terminated: bool, truncated: bool) -> None:
        """Count the end of an episode. With neither flag it was cut off.

        Args:
            length: The number of its steps.
            terminated: Whether its task ended. If both flags are set, this one counts.
            truncated: Whether it was truncated, as by a time limit.
        """
        self._lengths.add(int_argument("length", length, 0))
        self._endings.add(0 if terminated else 1 if truncated else 2)

    def rows(self) -> list[CoverageRow]:
        """Return the lines of the table: observations, actions, rewards, then episodes."""
        [endings] = self._endings.rows()
        # Most environments lack one of the three, so only having no end at all stands out.
        never_ends = endings.count and endings.missing == _ENDINGS[:2]
        return [
            *self._observations.tally.rows(),
            *self._actions.tally.rows(),
            *self._rewards.rows(),
            *self._lengths.rows(),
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


class _Side:
    """The observations or the actions: it checks them, and hands built-in elements to the tally."""

    def __init__(self, space: Space[Any], part: str) -> None:
        self._space, self._unbounded = space, unbounded(space)
        self.tally = tally_of(crossing_of(space).builtin, part)

    def add(self, x: Any) -> None:
        self.tally.add(admit(self._unbounded, crossing_of(self._space).lower(x), COPY))

    def add_batch(self, batch: Any) -> None:
        n = batch_length(self._unbounded, batch)
        self.tally.add_column(admit(batched(self._unbounded, n), batch, COPY))
