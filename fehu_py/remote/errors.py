"""How a served environment fails."""

from fehu_py._core.errors import FehuError, IllegalAction, printable


class RemoteEnvError(FehuError, RuntimeError):
    """The environment on the server raised an exception.

    Args:
        reason: What failed, with the exception's type and message.
        remote_traceback: The text of the traceback, if the server has `debug=True`.
    """

    def __init__(self, reason: str, remote_traceback: str = "") -> None:
        super().__init__(reason)
        self.remote_traceback = remote_traceback

    def __str__(self) -> str:
        lines = [self.reason, "", *self.remote_traceback.splitlines()]
        return "\n".join(map(printable, lines)).rstrip()


class RemoteIllegalActionError(RemoteEnvError, IllegalAction):
    """The environment on the server raised `IllegalAction`. Users catch it by either base."""


class RemoteConnectionError(FehuError, ConnectionError):
    """A connection could not be made, or has ended. Its environment is gone with it."""


class RemoteTimeoutError(RemoteConnectionError, TimeoutError):
    """The server did not answer within the timeout, so the connection was ended."""


class MalformedMessageError(Exception):
    """The other side broke the protocol. Users never see it: it ends the connection."""
