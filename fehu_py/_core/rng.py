"""Where randomness comes from, and exact draws from a generator's raw bits."""

import contextlib
import functools
import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fehu_py._core.arguments import Integer, int_argument

# Set by an environment while its `_reset` or `_step` runs. It outranks a space's own stream.
env_stream: ContextVar[Generator | None] = ContextVar("env_stream", default=None)

_scope_stream: ContextVar[Generator | None] = ContextVar("scope_stream", default=None)

# `random_raw` gives 64 bits from these. MT19937 gives only 32.
_WIDE_GENERATORS = frozenset(
    {np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64}
)

# Far from the small keys that `Generator.spawn` counts through.
_SPACE_ROLE = 2**32 - 1
_INT64 = np.dtype(np.int64)
_WORD_MAX = np.uint64(2**64 - 1)
_LAST_SURELY_FAIR_WORD = 2**64 - 2**32
_EVERY_BYTE = bytes(range(256))


def make_rng(seed: Integer) -> Generator:
    """Return the generator that Gymnasium and `np.random.default_rng` make of this seed."""
    return Generator(np.random.PCG64(int_argument("seed", seed, 0)))


def side_rng(seed: int, key: tuple[int, ...]) -> Generator:
    """Return a stream of this seed that is apart from `make_rng`'s, and from every other key's."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def space_rng(seed: Integer) -> Generator:
    """Return the stream of `space.seed(seed)`, which no environment with that seed draws from."""
    return side_rng(int_argument("seed", seed, 0), (_SPACE_ROLE,))


def draw_seeds(n: int) -> list[int]:
    """Draw seeds for environments that were given none, from the scope in force."""
    # Inside another environment's reset, that one's seed must reproduce these too.
    seeds: list[int] = (env_stream.get() or ambient_rng()).integers(2**63, size=n).tolist()
    return seeds


@contextlib.contextmanager
def rng_scope(seed: Integer) -> Iterator[Generator]:
    """Make unseeded spaces draw from one seeded stream, inside a `with` block.

    Scopes nest. Each thread and each asyncio task sees its own.

    >>> from fehu_py import Discrete
    >>> with rng_scope(7):
    ...     first = Discrete(10**9).sample()
    >>> with rng_scope(7):
    ...     Discrete(10**9).sample() == first
    True
    """
    rng = make_rng(seed)
    token = _scope_stream.set(rng)
    try:
        yield rng
    finally:
        _scope_stream.reset(token)


def ambient_rng() -> Generator:
    """Return the innermost scope's stream, or else this process's default."""
    return _scope_stream.get() or _default_stream()


@functools.cache
def _default_stream() -> Generator:
    return np.random.default_rng()


if hasattr(os, "register_at_fork"):  # Windows cannot fork.
    os.register_at_fork(after_in_child=_default_stream.cache_clear)


def random_below(rng: Generator, n: int) -> int:
    """Draw one of `range(n)`, each exactly as likely, for `n` up to 2**64."""
    # A raw draw costs a sixth of `rng.integers`. Every generator gives at least 32 bits.
    if n <= 0x1_0000_0000:
        bits = rng.bit_generator.random_raw() & 0xFFFF_FFFF
        index = bits % n
        # The last, incomplete run of n values would favour small numbers.
        if bits - index + n <= 0x1_0000_0000:
            return index
    return int(rng.integers(n, dtype=np.uint64))


def random_remainders(rng: Generator, counts: Any, shape: tuple[int, ...]) -> NDArray[np.int64]:
    """Draw an array that is exactly uniform below `counts`, which are uint64 and at most 2**32."""
    # A word's remainder costs a quarter of `rng.integers` on small arrays.
    words = random_words(rng, shape)
    if words.size and words.item(words.argmax()) > _LAST_SURELY_FAIR_WORD:
        # A word in the last, incomplete run of `counts` would favour small numbers.
        unfair = words - words % counts > _WORD_MAX - counts + np.uint64(1)
        words = np.where(unfair, rng.integers(0, counts, shape, np.uint64), words)
    np.remainder(words, counts, words)
    return words.view(_INT64)


def random_letters(rng: Generator, alphabet: bytes, length: int) -> bytes:
    """Draw `length` bytes, each exactly uniform over the 1 to 256 of `alphabet`."""
    # Raw bytes map to whole runs of the alphabet. Those in the last, incomplete run are dropped.
    runs = 256 // len(alphabet)
    table, unfair = (alphabet * runs).ljust(256), _EVERY_BYTE[runs * len(alphabet) :]
    letters = b""
    while (missing := length - len(letters)) > 0:
        letters += random_words(rng, missing // 6 + 1).tobytes().translate(table, unfair)
    return letters[:length]


def random_words(rng: Generator, shape: int | tuple[int, ...]) -> NDArray[np.uint64]:
    """Draw an array of uniform 64-bit words."""
    source = rng.bit_generator
    if type(source) in _WIDE_GENERATORS:
        return source.random_raw(shape)
    return rng.integers(2**64, size=shape, dtype=np.uint64)
