"""What a command hands back to `main`."""

from typing import NamedTuple


class Outcome(NamedTuple):
    """What a command prints, and whether it found all well. `main` escapes control characters."""

    text: str
    is_well: bool = True
