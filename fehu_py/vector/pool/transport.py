"""What carries requests to the groups, and the simplest case: one group in this process."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from fehu_py.vector.pool.group import Group

Arguments: TypeAlias = tuple[Any, ...]

# What a method of `Group` returns.
Reply: TypeAlias = tuple[list[Any], Any]


class Transport(Protocol):
    """The way to one `Group` for each share of the environments."""

    shares_memory: bool

    def ask(
        self, method: str, arguments: Sequence[Arguments], timeout: float | None
    ) -> list[Reply]:
        """Call a method of every group, each with its own arguments, and wait for them all.

        After an `EnvError` or an `ArgumentTypeError`, no answer is still on its way.
        """

    def close(self, timeout: float | None) -> None:
        """Close the environments, and raise what they raise. A lost worker is no error here."""

    def release(self) -> None:
        """Close what is still open and end every worker, in bounded time and in any state."""


class InProcess:
    """Calls one group directly. Nothing can interrupt it, so it has no timeout."""

    shares_memory = False

    def __init__(self, shares: Sequence[range]) -> None:
        self._group = Group()

    def ask(
        self, method: str, arguments: Sequence[Arguments], timeout: float | None
    ) -> list[Reply]:
        """Call the group."""
        return [getattr(self._group, method)(*arguments[0])]

    def close(self, timeout: float | None) -> None:
        """Close the environments."""
        self._group.close()

    def release(self) -> None:
        """Close the environments, and keep quiet about their errors."""
        self._group.abandon()
