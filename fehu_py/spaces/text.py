"""`Text`: strings over a set of characters, or over all of Unicode."""

import functools
import string
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, Final

import numpy as np
from numpy.random import Generator

from fehu_py import value
from fehu_py._core.arguments import Integer
from fehu_py._core.errors import ArgumentError, ElementError, EmptyMaskError, describe
from fehu_py._core.numbers import MEMBER, Array, Policy
from fehu_py._core.pickling import cached_property
from fehu_py._core.rng import random_letters, random_remainders
from fehu_py.spaces import numbering
from fehu_py.spaces.base import Draw, expect_variant
from fehu_py.spaces.lengths import HasLengths
from fehu_py.spaces.numeric.sampling import Categories, nested_masks
from fehu_py.spec import TextSpec
from fehu_py.spec.composites import is_finite
from fehu_py.spec.leaves import DEFAULT_CHARSET
from fehu_py.value import Value

if TYPE_CHECKING:
    from fehu_py.spaces.formats import Format

# The characters of a Text: those of a charset, or all of Unicode.
# Either alphabet has `size` characters in order, and `allows` says whether a string has no others.
# Edge values are built from its `examples`, and near misses from a `foreign` character.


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


# Spaces with one charset share its tables, which keeps building a Text quick.
_alphabet_of = functools.lru_cache(maxsize=64)(Charset)


class Text(HasLengths[str, TextSpec], is_kind=True):
    """Strings of `min_length` to `max_length` characters from `charset`.

    A mask is a pair: a length or None, and a mask over the charset or None.

    Args:
        max_length: The most characters, or None for no bound.
        min_length: The fewest characters.
        charset: The allowed characters, by default a-z, A-Z, 0-9 and space. Their order decides
            the flat layout, and a set is sorted. None allows any Unicode but lone surrogates.
        format: What the strings spell: "date", "date-time", "time", "duration", "uuid", "decimal"
            or "uri". The Text must have no lengths and no charset. For objects, see `Formatted`.

    >>> Text(8, charset="acgt").sample(mask=(3, [0, 1, 0, 0]))
    'ccc'
    >>> "Hello, world." in Text(None, charset=None)
    True
    """

    __slots__ = ("_allows", "_alphabet", "_format", "_longest", "_shortest")

    def __init__(
        self,
        max_length: Integer | None = 64,
        *,
        min_length: Integer = 0,
        charset: Iterable[str] | None = DEFAULT_CHARSET,
        format: str | None = None,
    ) -> None:
        super().__init__(TextSpec(max_length, min_length, charset, format))

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        spec = self._spec
        self._shortest = spec.min_length
        self._longest = sys.maxsize if spec.max_length is None else spec.max_length
        self._alphabet = _alphabet_of(spec.charset) if spec.charset else ANY_UNICODE
        self._allows = self._alphabet.allows
        self._format: Format | None = None
        if spec.format:
            from fehu_py.spaces.formats import FORMATS

            self._format = FORMATS[spec.format]
            self._allows = self._format.allows

    @property
    def format(self) -> str | None:
        """What the strings spell, or None for any text."""
        return self._spec.format

    @property
    def charset(self) -> str | None:
        """The allowed characters in order, or None for any Unicode."""
        return self._spec.charset

    @property
    def character_set(self) -> frozenset[str] | None:
        """`charset` as a set, as Gymnasium has it."""
        return None if self.charset is None else frozenset(self.charset)

    def contains(self, x: object) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        # A miss needs no message.
        if type(x) is str:
            return self._shortest <= len(x) <= self._longest and self._allows(x)
        return super().contains(x)

    def _validate(self, x: Any, policy: Policy) -> str:
        if type(x) is not str:
            if not isinstance(x, str):
                raise ElementError(f"expected a string, got {describe(x)}")
            x = str.__str__(x)
        text: str = x
        if (
            self._shortest <= len(text) <= self._longest and self._allows(text)
        ) or policy.bounds == "ignore":
            return text
        if self._format:
            self._format.parse(text)  # This words the error.
        self.lengths.require(len(text))
        position = next(i for i, char in enumerate(text) if not self._allows(char))
        fault = "is not in the charset" if self.charset else "is a lone surrogate"
        raise ElementError(f"the character {text[position]!r} {fault}", (position,))

    def _sample(self, rng: Generator) -> str:
        if self._format:
            return self._format.spell(self._format.draw(rng))
        return self._alphabet.draw(rng, self.lengths.draw(rng))

    def _sample_many(self, rng: Generator, n: int) -> Sequence[str]:
        if self.max_length is None:
            return super()._sample_many(rng, n)
        lengths = self._shortest + random_remainders(rng, self._longest - self._shortest + 1, (n,))
        ends = list(accumulate(lengths.tolist(), initial=0))
        text = self._alphabet.draw(rng, ends[-1])
        return [text[start:end] for start, end in pairwise(ends)]

    def _masked(self, mask: Any, weighted: bool) -> Draw[str]:
        if self._format:
            return super()._masked(mask, weighted)
        length_mask, char_mask = nested_masks(mask, 2, weighted, "a length and the characters'")
        alphabet, has_items = self._alphabet, True
        draw_text = alphabet.draw
        if char_mask is not None:
            if not isinstance(alphabet, Charset):
                raise ArgumentError("a Text with no charset takes None as the characters' mask")
            try:
                draw_positions = Categories(char_mask, alphabet.size, weighted).draw_indices
                draw_text = lambda rng, length: alphabet.spell(draw_positions(rng, length))  # noqa: E731
            except EmptyMaskError:
                has_items = False
        draw_length = self.lengths.masked(length_mask, has_items=has_items, weighted=weighted)
        return lambda rng: draw_text(rng, draw_length(rng))

    def _pack(self, x: str) -> Value:
        return value.String(x)

    def _unpack(self, v: Value) -> str:
        return self._validate(expect_variant(v, value.String).value, MEMBER)

    def _edge_values(self, thorough: bool) -> list[Value]:
        if self._format:
            return list(map(value.String, self._format.edges))
        letters, longer = self._alphabet.examples, min(self._shortest + 1, self._longest)
        edges = [letters[0] * self._shortest, letters[0] * longer]
        if thorough:
            longest = self._longest if is_finite(self._spec) else self._shortest + len(letters)
            every_letter = letters * (longest // len(letters) + 1)
            edges += [every_letter[:longest], letters[-1] * longer]
        return [value.String(edge) for edge in edges]

    def _near_miss_values(self) -> list[Value]:
        first, foreign = self._alphabet.examples[0], self._alphabet.foreign
        misses = [first * (self._longest + 1)] if is_finite(self._spec) else []
        if self._format:
            misses += ["", "?" + self._format.edges[0]]
        if self._shortest:
            misses.append(first * (self._shortest - 1))
        if self._longest and foreign:
            misses.append(foreign + first * (self._shortest - 1))
        return [*map(value.String, misses), value.Null()]

    def _count_members(self) -> int:
        return numbering.count_words(self._alphabet.size, self._shortest, self._longest)

    def _member_index(self, x: str) -> int:
        letters = list(map(self._alphabet.position, x))
        return numbering.word_index(letters, self._alphabet.size, self._shortest)

    def _member_at(self, i: int) -> str:
        letters = numbering.word_at(i, self._alphabet.size, self._shortest)
        return "".join(map(self._alphabet.character, letters))

    def _element_classes(self) -> set[type]:
        return {str}


ANY_TEXT: Final = Text(None, charset=None)
