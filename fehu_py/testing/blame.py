"""What an exception from an environment says about it: the kind of fault, and whose line."""

import os
import re
import sysconfig
import traceback
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

import fehu_py._core
from fehu_py._core.errors import ElementError, ObservationError, Path, describe_exception
from fehu_py.testing.report import Kind

_FRAME = re.compile(r'^ +File "(.+)", line (\d+)', re.MULTILINE)
# A guard ends with this advice, but no setting keeps `check_env` from reporting an observation.
_ADVICE_ON_BOUNDS = re.compile(r"; out_of_bounds=.*(?=\)$)")

_OUR_FOLDER = os.path.dirname(os.path.dirname(fehu_py._core.__file__)) + os.sep
_NUMPYS_FOLDER = os.path.dirname(np.__file__) + os.sep


class Fault(NamedTuple):
    """A fault, before it is given a replay. Two that have one `cause` are reported once."""

    kind: Kind
    reason: str
    path: Path = ()
    cause: Hashable = None
    traceback: str = ""


def fault_of(error: BaseException, when: str) -> Fault:
    """Describe an exception. `when` names the call, unless it was the newest reset or step."""
    # A pool wraps what a guard raised, which may have been in another process.
    refusal = getattr(error, "refusal", None) or error
    if isinstance(refusal, ObservationError):
        return Fault("observation", when + _ADVICE_ON_BOUNDS.sub("", refusal.reason), refusal.path)
    if isinstance(refusal, ElementError) and refusal.path[-1:] == ("reward",):
        return Fault("reward", refusal.reason)
    # The frames are read from the text, since a worker or a server sends nothing else.
    text = "".join(traceback.format_exception(error))
    frames = [frame for frame in _FRAME.findall(text) if _ownership(frame[0])]
    line = max(reversed(frames), key=lambda frame: _ownership(frame[0]), default=None)
    place = f" (at {os.path.basename(line[0])}:{line[1]})" if line else ""
    summary = describe_exception(error).partition("\\n\\nTraceback")[0]
    cause = type(error).__name__, line, *frames[-1:]
    return Fault("crash", when + summary + place, (), cause, text)


def _ownership(file: str) -> int:
    """Rank a file: 2 if it is the user's, 1 if it may be an installed environment, else 0."""
    if file.startswith((_OUR_FOLDER, _NUMPYS_FOLDER, "<frozen ")):
        return 0
    if f"{os.sep}site-packages{os.sep}" in file:
        return 1
    return 0 if file.startswith(sysconfig.get_path("stdlib")) else 2
