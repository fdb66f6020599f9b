"""`VectorStep`: what one step of a vector environment gives."""

from collections.abc import Sequence
from typing import Any, Generic, Self, final

from typing_extensions import TypeVar

from fehu_py.env import Info

Rewards = TypeVar("Rewards", covariant=True, default=Any)
Flags = TypeVar("Flags", covariant=True, default=Any)


@final
class VectorStep(tuple[Any, Rewards, Flags, Flags, Sequence[Info]], Generic[Rewards, Flags]):
    """Gymnasium's five values, with names. The arrays are those of the environment's `xp`.

    Args:
        observations: The batch that the agent sees next.
        rewards: One number for each environment.
        terminated: One bool for each: whether its task has ended.
        truncated: One bool for each: whether its episode was cut short from outside.
        infos: One dict for each.
        final_observations: The batch before any automatic reset, or None if there was no reset.

    >>> step = VectorStep([0, 5], [1.0, 0.0], [True, False], [False, False], [{}, {}], [9, 5])
    >>> observations, rewards, terminated, truncated, infos = step
    >>> step.observations, step.final_observations
    ([0, 5], [9, 5])
    """

    __match_args__ = ("observations", "rewards", "terminated", "truncated", "infos")

    _final_observations: Any = None

    def __new__(
        cls,
        observations: Any,
        rewards: Rewards,
        terminated: Flags,
        truncated: Flags,
        infos: Sequence[Info],
        final_observations: Any = None,
    ) -> Self:
        """Hold the fields as they are."""
        step = tuple.__new__(cls, (observations, rewards, terminated, truncated, infos))
        if final_observations is not None:
            step._final_observations = final_observations
        return step

    @property
    def observations(self) -> Any:
        """The batch that the agent sees next."""
        return self[0]

    @property
    def rewards(self) -> Rewards:
        """An array with each environment's reward."""
        return self[1]

    @property
    def terminated(self) -> Flags:
        """A bool array: where the task itself has ended."""
        return self[2]

    @property
    def truncated(self) -> Flags:
        """A bool array: where the episode was cut short from outside, as by a time limit."""
        return self[3]

    @property
    def infos(self) -> Sequence[Info]:
        """One dict for each environment."""
        return self[4]

    @property
    def final_observations(self) -> Any:
        """The whole batch before any automatic reset, which is what a value is bootstrapped from.

        If no environment was reset after its end in this step, it is `observations` itself.
        """
        return self[0] if self._final_observations is None else self._final_observations

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        fields = zip(self.__match_args__, self, strict=True)
        return f"VectorStep({', '.join(f'{name}={item!r}' for name, item in fields)})"
