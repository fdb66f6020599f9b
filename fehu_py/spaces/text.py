"""`Text`: strings over a set of characters."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from fehu_py import value
from fehu_py._core.arguments import Integer
from fehu_py._core.errors import ElementError, EmptyMaskError, describe
from fehu_py._core.numbers import FIT, MEMBER, Array, Rule
from fehu_py._core.rng import random_letters, random_remainders
from fehu_py.spaces import numbering
from fehu_py.spaces.base import Draw, Writes, expect_variant
from fehu_py.spaces.caching import cached_property
from fehu_py.spaces.lengths import Lengths
from fehu_py.spaces.numeric.masks import Categories, nested_masks
from fehu_py.spaces.ragged import Ragged
from fehu_py.spec import TextSpec
from fehu_py.spec.leaves import DEFAULT_CHARSET
from fehu_py.value import Value


class Text(Ragged[str]):
    """Strings of `min_length` to `max_length` characters from `charset`.

    The default charset is a-z, A-Z, 0-9 and space. Its order decides the flat layout; a set is
    sorted. A mask is a pair: a length or None, and a mask over the charset or None.

    >>> Text(8, charset="acgt").sample(mask=(3, [0, 1, 0, 0]))
    'ccc'
    """

    _spec: TextSpec

    def __init__(
        self,
        max_length: Integer = 64,
        *,
        min_length: Integer = 0,
        charset: Iterable[str] = DEFAULT_CHARSET,
    ) -> None:
        super().__init__(TextSpec(max_length, min_length, charset))
        self._shortest, self._longest = self._spec.min_length, self._spec.max_length

    @property
    def spec(self) -> TextSpec:
        """The frozen description of this space's structure."""
        return self._spec

    @property
    def max_length(self) -> int:
        """The most characters in a member."""
        return self._longest

    @property
    def min_length(self) -> int:
        """The fewest characters in a member."""
        return self._shortest

    @property
    def charset(self) -> str:
        """The allowed characters, in order."""
        return self._spec.charset

    @cached_property
    def _lengths(self) -> Lengths:
        return Lengths(self._shortest, self._longest)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {char: position for position, char in enumerate(self.charset)}

    @cached_property
    def _spells(self) -> Callable[[str], bool]:
        """Say whether every character of a string is in the charset."""
        if (allowed := self._ascii) is None:
            return frozenset(self.charset).issuperset
        # A table that marks foreign bytes with 1. `translate` would build one on every call.
        marks = bytes([byte not in allowed for byte in range(256)])
        return lambda x: x.isascii() and 1 not in x.encode().translate(marks)

    def contains(self, x: object) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        # A miss needs no message.
        if type(x) is str:
            return self._shortest <= len(x) <= self._longest and self._spells(x)
        return super().contains(x)

    def _admit(self, x: Any, rule: Rule) -> str:
        if type(x) is not str:
            if not isinstance(x, str):
                raise ElementError(f"expected a string, got {describe(x)}")
            x = str.__str__(x)
        text: str = x
        if rule is FIT or self.contains(text):
            return text
        self._lengths.require(len(text))
        position = next(i for i, char in enumerate(text) if char not in self._positions)
        raise ElementError(f"the character {text[position]!r} is not in the charset", (position,))

    @cached_property
    def _code_points(self) -> Array:
        return np.frombuffer(self.charset.encode("utf-32-le"), "<u4")

    @cached_property
    def _ascii(self) -> bytes | None:
        """The charset as bytes, which are checked and drawn several times faster, if it has any."""
        return self.charset.encode() if self.charset.isascii() else None

    def _spell(self, positions: Array) -> str:
        """Return the string of the characters at these positions in the charset."""
        return self._code_points[positions].tobytes().decode("utf-32-le")

    def _sample(self, rng: Generator) -> str:
        return self._any_text(rng, self._lengths.draw(rng))

    def _any_text(self, rng: Generator, length: int) -> str:
        if self._ascii is not None:
            return random_letters(rng, self._ascii, length).decode()
        return self._spell(random_remainders(rng, len(self.charset), (length,)))

    def _sample_many(self, rng: Generator, n: int) -> Sequence[str]:
        lengths = self._shortest + random_remainders(rng, self._longest - self._shortest + 1, (n,))
        ends = list(accumulate(lengths.tolist(), initial=0))
        text = self._any_text(rng, ends[-1])
        return [text[start:end] for start, end in pairwise(ends)]

    def _masked(self, mask: Any, weighted: bool) -> Draw[str]:
        length_mask, char_mask = nested_masks(mask, 2, weighted, "a length and the characters'")
        characters = None
        has_items = True
        try:
            if char_mask is not None:
                characters = Categories(char_mask, len(self.charset), weighted)
        except EmptyMaskError:
            has_items = False
        draw_length = self._lengths.masked(length_mask, has_items=has_items, weighted=weighted)
        if characters is None:
            return lambda rng: self._any_text(rng, draw_length(rng))
        return lambda rng: self._spell(characters.draw_indices(rng, draw_length(rng)))

    def _pack(self, x: str) -> Value:
        return value.String(x)

    def _unpack(self, v: Value) -> str:
        return self._admit(expect_variant(v, value.String).value, MEMBER)

    def _edge_values(self, thorough: bool) -> list[Value]:
        first, longer = self.charset[0], min(self._shortest + 1, self._longest)
        edges = [first * self._shortest, first * longer]
        if thorough:
            every_character = self.charset * (self._longest // len(self.charset) + 1)
            edges += [every_character[: self._longest], self.charset[-1] * longer]
        return [value.String(edge) for edge in edges]

    def _near_miss_values(self) -> list[Value]:
        first = self.charset[0]
        misses = [first * (self._longest + 1)]
        if self._shortest:
            misses.append(first * (self._shortest - 1))
        candidates = (chr(code) for code in range(0x21, 0xD800))
        foreign = next((char for char in candidates if char not in self._positions), None)
        if self._longest and foreign:
            misses.append(foreign + first * (self._shortest - 1))
        return [*map(value.String, misses), value.Null()]

    def _count_members(self) -> int:
        return numbering.count_words(len(self.charset), self._shortest, self._longest)

    def _member_index(self, x: str) -> int:
        letters = [self._positions[char] for char in x]
        return numbering.word_index(letters, len(self.charset), self._shortest)

    def _member_at(self, i: int) -> str:
        letters = numbering.word_at(i, len(self.charset), self._shortest)
        return "".join([self.charset[letter] for letter in letters])

    def _stack_rows(self, rows: Sequence[Any], out: Any, writes: Writes) -> Any:
        # Plain strings need no conversion.
        if set(map(type, rows)) == {str}:
            return tuple(rows)
        return super()._stack_rows(rows, out, writes)
