"""The version of the wire format, which every document and message carries."""

from typing import Final

from fehu_py._core.errors import ElementError, describe

VERSION: Final = 1


def unreadable_version(found: object) -> ElementError:
    """Say why something of another version is refused."""
    if type(found) is not int:
        return ElementError(f"expected the integer {VERSION}, got {describe(found)}", ("version",))
    return ElementError(
        f"the version is {describe(found)}, but this release of fehu_py reads version {VERSION}"
        + ("; a newer release may read it" if found > VERSION else "")
    )
