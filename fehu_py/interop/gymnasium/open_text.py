"""Text of any characters or any length, for which Gymnasium has no space."""

from __future__ import annotations

import string
from typing import Any

from gymnasium import spaces

from fehu_py.spaces.text import Text

_SAMPLED_CHARACTERS = string.ascii_letters + string.digits + string.punctuation + " "
_MOST_SAMPLED_BEYOND_THE_LEAST = 64


class OpenText(spaces.Text):
    """A Gymnasium Text whose members are those of one of our Texts, `text`.

    Its own `character_set` and `max_length` say only what it samples, where `text` has none.

    Args:
        text: A Text whose `charset` or `max_length` is None.

    >>> "Grüße, 世界" in OpenText(Text(None, charset=None))
    True
    """

    def __init__(self, text: Text) -> None:
        self.text = text
        longest = text.max_length
        if longest is None:
            longest = text.min_length + _MOST_SAMPLED_BEYOND_THE_LEAST
        charset = _SAMPLED_CHARACTERS if text.charset is None else text.charset
        super().__init__(longest, min_length=text.min_length, charset=charset)

    @property
    def is_np_flattenable(self) -> bool:
        """False: Gymnasium's flat vector of a Text could hold only some of the members."""
        return False

    def contains(self, x: Any) -> bool:
        """Say whether `x` is a member.

        Args:
            x: Any object.
        """
        return self.text.contains(x)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpenText) and self.text == other.text

    def __repr__(self) -> str:
        return f"OpenText({self.text!r})"
