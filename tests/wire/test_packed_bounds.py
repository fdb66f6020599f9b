"""The check on packed bytes agrees with the definition of being in bounds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py._core.arguments import DTYPES
from fehu_py.spaces.numeric.bounds import inside, packed_bounds_test


def bit_patterns(dtype):
    """Zero, the ends of both signs, infinity and NaN, each with its neighbours, and some noise."""
    unsigned, top = np.dtype(f"u{dtype.itemsize}"), 1 << (8 * dtype.itemsize - 1)
    marks = [0, top, top // 2, 37]
    if dtype.kind == "f":
        marks += np.array([np.inf, -np.inf, 1, -1], dtype).view(unsigned).tolist()
    patterns = [(mark + step) % (2 * top) for mark in marks for step in (-1, 0, 1)]
    noise = np.random.default_rng(0).integers(0, 2 * top, 4, unsigned)
    return np.concatenate([np.array(patterns, unsigned), noise]).view(dtype)


@pytest.mark.parametrize("dtype", [d for d in DTYPES.values() if d.kind != "b"], ids=str)
def test_every_edge_against_every_pair_of_edges(dtype):
    numbers = bit_patterns(dtype)
    # The neighbours would show a carry or a borrow that leaves its lane.
    beside = (np.array([255], np.uint8), np.array([255], np.uint8))
    with np.errstate(invalid="ignore"):
        for low in numbers:
            for high in numbers[numbers >= low]:
                test = packed_bounds_test([beside, (np.array(low), np.array(high)), beside])
                verdicts = [test(b"\xff" + number.tobytes() + b"\xff") for number in numbers]
                assert verdicts == inside(numbers, low, high).tolist(), (low, high)


@given(st.lists(st.integers(-3, 4) | st.booleans(), max_size=5), st.sampled_from(["i1", "i8"]))
def test_integers_travel_together_as_they_would_one_by_one(numbers, dtype):
    base = fh.Discrete(6, start=-2, dtype=dtype)
    codec = fh.wire.Codec(fh.Sequence(base))
    message = codec.encode(())[:8] + len(numbers).to_bytes(8, "little")
    message += np.array(numbers, f"<{dtype}").tobytes()
    assert codec.decode(message) == codec.space.check(list(map(int, numbers)))
    if numbers in codec.space:
        assert codec.encode(numbers) == message
    else:
        with pytest.raises(fh.ElementError):
            codec.encode(numbers)
