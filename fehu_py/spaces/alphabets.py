"""The characters of a Text: those of a charset, or all of Unicode.

Either alphabet has `size` characters in order, and `allows` says whether a string has no others.
Edge values are built from its `examples`, and near misses from a `foreign` character.
"""

import string
from collections.abc import Callable
from typing import Final

import numpy as np
from numpy.random import Generator

from fehu_py._core.caching import cached_property
from fehu_py._core.numbers import Array
from fehu_py._core.rng import random_letters, random_remainders

_FIRST_SURROGATE, _SURROGATES = 0xD800, 0x800


class Charset:
    """The characters of one string, in its order."""

    def __init__(self, charset: str) -> None:
        self.size, self.examples = len(charset), charset
        self._positions = {char: position for position, char in enumerate(charset)}
        candidates = map(chr, range(ord("!"), _FIRST_SURROGATE))
        self.foreign = next((char for char in candidates if char not in self._positions), None)
        # Bytes are checked and drawn several times faster.
        self._ascii = charset.encode() if charset.isascii() else None
        self.allows: Callable[[str], bool] = frozenset(charset).issuperset
        if self._ascii is not None:
            # A table that marks foreign bytes with 1. `translate` would build one on every call.
            marks = bytes([byte not in self._ascii for byte in range(256)])
            self.allows = lambda x: x.isascii() and 1 not in x.encode().translate(marks)

    def position(self, char: str) -> int:
        """Number a character."""
        return self._positions[char]

    def character(self, position: int) -> str:
        """Invert `position`."""
        return self.examples[position]

    @cached_property
    def _code_points(self) -> Array:
        return np.frombuffer(self.examples.encode("utf-32-le"), "<u4")

    def spell(self, positions: Array) -> str:
        """Return the string of the characters at these positions."""
        return self._code_points[positions].tobytes().decode("utf-32-le")

    def draw(self, rng: Generator, length: int) -> str:
        """Draw a string in which each character is as likely as another."""
        if self._ascii is not None:
            return random_letters(rng, self._ascii, length).decode()
        return self.spell(random_remainders(rng, self.size, (length,)))


def _is_unicode(x: str) -> bool:
    try:
        return x.isascii() or bool(x.encode())
    except UnicodeEncodeError:
        return False


class _AnyUnicode:
    """Every code point but the surrogates, which UTF-8 cannot carry."""

    size = 0x110000 - _SURROGATES
    # One of each width in UTF-8, and those that quoting and padding get wrong.
    examples = "a \0\n\"'\\\N{LATIN SMALL LETTER E WITH ACUTE}\N{EURO SIGN}\U0010ffff"
    foreign: str | None = None  # No `Value` can hold a lone surrogate.

    allows = staticmethod(_is_unicode)

    def position(self, char: str) -> int:
        return ord(char) - _SURROGATES * (ord(char) > _FIRST_SURROGATE)

    def character(self, position: int) -> str:
        return chr(position + _SURROGATES * (position >= _FIRST_SURROGATE))

    @cached_property
    def _drawn(self) -> Charset:
        # Most of Unicode is unassigned, so an even draw would look like no text that anyone sends.
        others = (
            "\N{LATIN SMALL LETTER E WITH ACUTE}\N{GREEK SMALL LETTER LAMDA}\u4e2d\N{ROBOT FACE}"
        )
        return Charset(string.ascii_letters + string.digits + string.punctuation + " " + others)

    def draw(self, rng: Generator, length: int) -> str:
        return self._drawn.draw(rng, length)


ANY_UNICODE: Final = _AnyUnicode()
