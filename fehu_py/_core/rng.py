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

scope_stream: ContextVar[Generator | None] = ContextVar("scope_stream", default=None)
# What `env_stream` was at the start of each open `rng_scope`, to be put back at its end.
_suspended: ContextVar[tuple[Generator | None, ...]] = ContextVar("suspended", default=())

# `random_raw` gives 64 bits from these. MT19937 gives only 32.
WIDE_GENERATORS = frozenset(
    {np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64}
)

# One seed gives each role a stream of its own. Otherwise an agent that samples with the seed of
# its environment would repeat that environment's draws. The keys are far from the small ones that
# `Generator.spawn` counts through.
_SPACE_ROLE, _SCOPE_ROLE, _LAYER_ROLE, _ENTROPY_ROLE = range(2**32 - 1, 2**32 - 5, -1)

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


def layer_rng(seed: int, depth: int) -> Generator:
    """Return the stream of an environment that has `depth` others beneath it."""
    return side_rng(seed, (_LAYER_ROLE, depth)) if depth else make_rng(seed)


def unseeded_rng() -> Generator:
    """Return a new stream for an environment that was given no seed. It follows the scope."""
    seeds = inherited_seeds(1)
    return _entropy_rng() if seeds is None else make_rng(*seeds)


def draw_seeds(n: int) -> list[int]:
    """Draw seeds from the stream in force: an enclosing environment's, a scope's, or entropy."""
    seeds: list[int] = stream_in_force().integers(2**63, size=n).tolist()
    return seeds


def inherited_seeds(n: int) -> list[int] | None:
    """Draw seeds as `draw_seeds` does, or return None if nobody has seeded the stream in force."""
    origin = stream_in_force().bit_generator.seed_seq
    return None if getattr(origin, "spawn_key", ()) == (_ENTROPY_ROLE,) else draw_seeds(n)


def inherited_seed() -> int | None:
    """Return the seed that a first, unseeded `_reset` hands to its simulator, if any."""
    seeds = inherited_seeds(1)
    return None if seeds is None else simulator_seed(*seeds)


def simulator_seed(seed: int) -> int:
    """Shorten one of `draw_seeds`, since some simulators take only an int32."""
    return seed >> 32


@contextlib.contextmanager
def rng_scope(seed: Integer) -> Iterator[Generator]:
    """Make unseeded spaces and environments draw from one seeded stream, inside a `with` block.

    Scopes nest, and the innermost wins, also inside an environment's `_reset` or `_step`. Each
    thread and each asyncio task sees its own.

    Args:
        seed: An integer from 0 up. An environment or a space with the same seed draws other
            numbers.

    >>> from fehu_py import Discrete
    >>> with rng_scope(7):
    ...     first = Discrete(10**9).sample()
    >>> with rng_scope(7):
    ...     Discrete(10**9).sample() == first
    True
    """
    rng = side_rng(int_argument("seed", seed, 0), (_SCOPE_ROLE,))
    with _scope(rng, None if env_stream.get() is None else rng):
        yield rng


def standing_in_for_scope(seed: int | None) -> contextlib.AbstractContextManager[None]:
    """Stand in for the caller's scope, which does not reach another thread or process.

    `seed` is one of the caller's `inherited_seeds`, or None if there were none.
    """
    return _scope(None if seed is None else side_rng(seed, (_SCOPE_ROLE,)), None)


def replace_env_stream(old: Generator, new: Generator) -> None:
    """Let spaces draw from `new` for the rest of a `_reset` or `_step` that began with `old`."""
    if env_stream.get() is old:
        env_stream.set(new)
    _suspended.set(tuple(new if stream is old else stream for stream in _suspended.get()))


def stream_in_force(own: Generator | None = None) -> Generator:
    """Return the first there is of an environment's stream, `own`, a scope's and the default."""
    return env_stream.get() or own or scope_stream.get() or default_stream()


@contextlib.contextmanager
def _scope(scope_rng: Generator | None, env_rng: Generator | None) -> Iterator[None]:
    scope_token = scope_stream.set(scope_rng)
    _suspended.set((*_suspended.get(), env_stream.get()))
    env_stream.set(env_rng)
    try:
        yield
    finally:
        *outer, resumed = _suspended.get()
        env_stream.set(resumed)
        _suspended.set(tuple(outer))
        scope_stream.reset(scope_token)


def _entropy_rng() -> Generator:
    # The role stays on the generator, through a pickle too, and tells that nobody chose its seed.
    return np.random.default_rng(np.random.SeedSequence(spawn_key=(_ENTROPY_ROLE,)))


default_stream = functools.cache(_entropy_rng)

if hasattr(os, "register_at_fork"):  # Windows cannot fork.
    os.register_at_fork(after_in_child=default_stream.cache_clear)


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
    if type(source) in WIDE_GENERATORS:
        return source.random_raw(shape)
    return rng.integers(2**64, size=shape, dtype=np.uint64)
