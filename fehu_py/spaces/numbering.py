"""Exact arithmetic for numbering the members of finite spaces."""

import math
from collections.abc import Sequence

from fehu_py._core.arguments import MAX_COUNT_BITS
from fehu_py._core.errors import UnsupportedSpaceError

# Past this many digits, halving the work beats one big multiplication for each digit.
_FEW_DIGITS = 64


def product(radices: Sequence[int]) -> int:
    """Multiply the radices."""
    if len(radices) <= _FEW_DIGITS:
        return math.prod(radices)
    middle = len(radices) // 2
    return product(radices[:middle]) * product(radices[middle:])


def power(radix: int, exponent: int) -> int:
    """Return `radix ** exponent`, unless that is too large to work out."""
    if exponent * math.log2(radix) > MAX_COUNT_BITS:
        raise UnsupportedSpaceError("the count of the members is past the limit of 2**27 bits")
    result: int = radix**exponent
    return result


def from_digits(digits: Sequence[int], radices: Sequence[int]) -> int:
    """Read digits in mixed radices, the last varying fastest."""
    if len(digits) > _FEW_DIGITS:
        middle = len(digits) // 2
        upper = from_digits(digits[:middle], radices[:middle])
        return upper * product(radices[middle:]) + from_digits(digits[middle:], radices[middle:])
    number = 0
    for digit, radix in zip(digits, radices, strict=True):
        number = number * radix + digit
    return number


def to_digits(number: int, radices: Sequence[int]) -> list[int]:
    """Invert `from_digits`."""
    if not number:
        return [0] * len(radices)
    if len(radices) > _FEW_DIGITS:
        middle = len(radices) // 2
        upper, lower = divmod(number, product(radices[middle:]))
        return to_digits(upper, radices[:middle]) + to_digits(lower, radices[middle:])
    digits = []
    for radix in reversed(radices):
        number, digit = divmod(number, radix)
        digits.append(digit)
    return digits[::-1]


def count_words(radix: int, shortest: int, longest: int) -> int:
    """Count the words of these lengths over `radix` letters."""
    if radix == 1:
        return longest - shortest + 1
    return (power(radix, longest + 1) - power(radix, shortest)) // (radix - 1)


def word_index(letters: Sequence[int], radix: int, shortest: int) -> int:
    """Number a word. Shorter words come first."""
    shorter = count_words(radix, shortest, len(letters) - 1)
    return shorter + from_digits(letters, [radix] * len(letters))


def word_at(index: int, radix: int, shortest: int) -> list[int]:
    """Invert `word_index`."""
    if radix == 1:
        return [0] * (shortest + index)
    # The logarithm is off by less than one, so the loop is short.
    length = max(shortest, int(math.log(index * (radix - 1) + radix**shortest, radix)) - 1)
    while count_words(radix, shortest, length) <= index:
        length += 1
    return to_digits(index - count_words(radix, shortest, length - 1), [radix] * length)
