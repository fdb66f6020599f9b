"""`EpisodeFileError`, and how any fault in a file becomes one."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from fehu_py._core.errors import ElementError, FehuError, describe_exception, printable
from fehu_py.episodes.storage.arrow import pa


class EpisodeFileError(ElementError):
    """A file in a folder of episodes is damaged, or does not belong there. The error names it."""


def bad_file(path: Path, problem: str) -> EpisodeFileError:
    """Make the error for a file. `problem` follows its name in a sentence."""
    return EpisodeFileError(
        f"{printable(str(path))} {problem}. To use the other episodes, move it out of the folder"
    )


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame the file at `path` for whatever is refused while it is read."""
    try:
        yield
    except (EpisodeFileError, MemoryError):
        raise
    except FehuError as error:
        raise bad_file(path, f"is damaged: {error}") from None
    except (pa.ArrowException, msgspec.DecodeError, OSError, ValueError) as error:
        # pyarrow reports bad data as an OSError too, but only the system's own has a number.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise bad_file(path, f"is damaged: {describe_exception(error)}") from error
