"""How a vector environment fails."""

import traceback

from fehu_py._core.errors import FehuError, describe_exception, printable


class EnvError(FehuError, RuntimeError):
    """Environment number `index` raised, or gave something that its space refuses.

    `remote_traceback` is the text of the traceback. In process, `__cause__` is the exception.
    """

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
    """Worker number `worker` was lost. `exit_code` is its process's, if that is known."""

    def __init__(self, reason: str, worker: int = 0, exit_code: int | None = None) -> None:
        super().__init__(reason)
        self.worker = worker
        self.exit_code = exit_code


class WorkerTimeoutError(WorkerError, TimeoutError):
    """A worker did not answer within the timeout."""


def env_error(
    index: int, doing: str, error: BaseException, kind: type[EnvError] = EnvError
) -> EnvError:
    """Put an exception into words, since it may not survive pickling."""
    lines = traceback.format_exception(error)
    summary = describe_exception(error)
    return kind(f"environment {index} failed in {doing}: {summary}", index, "".join(lines))


def worker_name(worker: int, share: range) -> str:
    """Name a worker, with the environments that it holds."""
    held = (
        f"environment {share[0]}" if len(share) == 1 else f"environments {share[0]} to {share[-1]}"
    )
    return f"worker {worker} ({held})"


def timeout_error(worker: int, share: range, seconds: float | None) -> WorkerTimeoutError:
    """Say that a worker is late."""
    name = worker_name(worker, share)
    return WorkerTimeoutError(f"{name} did not answer within {seconds:g} seconds", worker)
