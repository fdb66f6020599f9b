"""`VectorStep`: what one step of a vector environment gives."""

from collections.abc import Sequence
from typing import Any, Generic, Self, final

from typing_extensions import TypeVar

from fehu_py.env import Info
from fehu_py.vector.batch.infos import LazyInfos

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
        stepped: Under "next_step", one bool for each: false where the step was only a reset. The
            vector environment that returns the step fills it in if it is None.

    >>> step = VectorStep([0, 5], [1.0, 0.0], [True, False], [False, False], [{}, {}], [9, 5])
    >>> observations, rewards, terminated, truncated, infos = step
    >>> step.observations, step.final_observations
    ([0, 5], [9, 5])
    """

    __match_args__ = ("observations", "rewards", "terminated", "truncated", "infos")

    _final_observations: Any = None
    _stepped: Any = None

    def __new__(
        cls,
        observations: Any,
        rewards: Rewards,
        terminated: Flags,
        truncated: Flags,
        infos: Sequence[Info],
        final_observations: Any = None,
        stepped: Flags | None = None,
    ) -> Self:
        """Hold the fields as they are."""
        step = tuple.__new__(cls, (observations, rewards, terminated, truncated, infos))
        if final_observations is not None:
            step._final_observations = final_observations
        if stepped is not None:
            step._stepped = stepped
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

    @property
    def stepped(self: "VectorStep") -> Any:
        """A bool array: where the action was applied, so that the step is a transition.

        It is false only under "next_step", where an environment spent this step on its reset.
        """
        return self[2] | ~self[2] if self._stepped is None else self._stepped

    @property
    def restarted(self: "VectorStep") -> Any:
        """A bool array: where an automatic reset made `observations` the first of an episode."""
        if self._stepped is None and self._final_observations is not None:
            return self[2] | self[3]
        return ~self.stepped

    @property
    def final_infos(self) -> Sequence[Info]:
        """The infos that go with `final_observations`: those from before any automatic reset."""
        if self._stepped is not None or self._final_observations is None:
            return self[4]
        return LazyInfos(len(self[4]), lambda row: self[4][row].get("final_info", self[4][row]))

    def replace(
        self,
        *,
        observations: Any = None,
        rewards: Any = None,
        infos: Sequence[Info] | None = None,
        final_observations: Any = None,
    ) -> "VectorStep":
        """Return a step with the fields that are given, in which the same episodes end and start.

        Args:
            observations: Another batch. If any row was reset after its end, give the next too.
            final_observations: Another batch from before the resets.
            rewards: Other rewards.
            infos: Other infos.
        """
        return VectorStep(
            self[0] if observations is None else observations,
            self[1] if rewards is None else rewards,
            self[2],
            self[3],
            self[4] if infos is None else infos,
            self._final_observations if final_observations is None else final_observations,
            self._stepped,
        )

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        fields = zip(self.__match_args__, self, strict=True)
        return f"VectorStep({', '.join(f'{name}={item!r}' for name, item in fields)})"
