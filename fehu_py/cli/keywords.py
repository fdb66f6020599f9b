"""`--arg NAME=VALUE`: arguments for an environment's constructor."""

import ast
from collections.abc import Iterable

from fehu_py._core.errors import ArgumentError, describe

# As text, `--arg slippery=false` would be true.
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_WORDS_FOR_NUMBERS = frozenset({"inf", "+inf", "-inf", "nan"})


def parse_keywords(pairs: Iterable[str]) -> dict[str, object]:
    """Read each value as a Python literal, or else as text. Nothing is run.

    >>> parse_keywords(["size=8", "goal=(1, 2)", "slippery=false", "map=8x8", "name='8'"])
    {'size': 8, 'goal': (1, 2), 'slippery': False, 'map': '8x8', 'name': '8'}
    """
    keywords: dict[str, object] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals or not name.isidentifier():
            raise ArgumentError(f"--arg takes NAME=VALUE, as in size=8, and got {describe(pair)}")
        if name in keywords:
            raise ArgumentError(f"--arg {name} is given twice")
        keywords[name] = _value(name, text)
    return keywords


def _value(name: str, text: str) -> object:
    word = text.strip().lower()
    if word in _WORDS:
        return _WORDS[word]
    if word in _WORDS_FOR_NUMBERS:
        return float(word)
    try:
        # In brackets, `level=1#2` is no number with a comment, but text.
        return ast.literal_eval(f"({text})") if word else text
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        if word.startswith(("[", "(", "{", "'", '"')):
            raise ArgumentError(
                f"--arg {name}: {describe(text)} is no Python literal; write one such as "
                "[1, 'a', True], or for text put the whole value in quotes that the shell keeps"
            ) from None
        return text
