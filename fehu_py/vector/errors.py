"""How a vector environment fails."""

import traceback

from fehu_py._core.errors import (
    BoxBoundError,
    ElementError,
    FehuError,
    ObservationError,
    describe_exception,
    printable,
)
from fehu_py.env.step import StepFieldError

# The classes that are sure to survive pickling. A user's own subclass may not.
_REFUSALS = ElementError, BoxBoundError, ObservationError, StepFieldError


class EnvError(FehuError, RuntimeError):
    """Environment number `index` raised, or gave something that its space refuses.

    In process, `__cause__` is the exception itself. If that is one of our own `ElementError`s,
    such as a refused observation, it is also in `refusal`, which reaches the caller from a worker.
    An info that cannot be pickled gives one too. For a missing attribute, it is also an
    `AttributeError`.

    Args:
        reason: What failed, and how.
        index: The number of the environment.
        remote_traceback: The text of the traceback.
    """

    refusal: ElementError | None = None

    def __init__(self, reason: str, index: int = 0, remote_traceback: str = "") -> None:
        super().__init__(reason)
        self.index = index
        self.remote_traceback = remote_traceback

    def __str__(self) -> str:
        if self.__cause__ is not None:  # Python prints that traceback itself.
            return self.reason
        return "\n".join([self.reason, "", *map(printable, self.remote_traceback.splitlines())])


class EnvAttributeError(EnvError, AttributeError):
    """An environment has no attribute of the name that was asked for."""


class WorkerError(FehuError, RuntimeError):
    """A worker was lost, or could not start.

    Args:
        reason: What became of it.
        worker: The number of the worker.
        exit_code: That of its process, if it is known.
    """

    def __init__(self, reason: str, worker: int = 0, exit_code: int | None = None) -> None:
        super().__init__(reason)
        self.worker = worker
        self.exit_code = exit_code


class WorkerTimeoutError(WorkerError, TimeoutError):
    """A worker did not answer within the timeout."""


def env_error(
    index: int, doing: str, error: BaseException, kind: type[EnvError] = EnvError, advice: str = ""
) -> EnvError:
    """Put an exception into words, since it may not survive pickling."""
    reason = f"environment {index} failed in {doing}: {describe_exception(error)}{advice}"
    failure = kind(reason, index, "".join(traceback.format_exception(error)))
    if isinstance(error, ElementError) and type(error) in _REFUSALS:
        failure.refusal = error
    return failure
