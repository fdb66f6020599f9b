"""Mutated messages give an `Err` or a valid result, and never an exception or a large allocation.

For a long run: FEHU_FUZZ_ROUNDS=20000 pytest tests/wire/test_fuzz.py
"""

import json
import os
import random
import re
import tracemalloc

import msgspec
import numpy as np
import pytest

import fehu_py as fh
from fehu_py import value, wire
from tests.effort import scaled
from tests.sample_spaces import SPACES as NAMED_SPACES
from tests.wire.mutations import ATOMS, mutated_bytes, mutated_tree
from tests.wire.tools import CALLS

ROUNDS = int(os.environ.get("FEHU_FUZZ_ROUNDS", scaled(20)))
SPACES = NAMED_SPACES | {"tool_calls": CALLS}


@pytest.fixture(params=SPACES)
def case(request):
    space, rng = SPACES[request.param], np.random.default_rng(0)
    samples = [space.sample(rng=rng) for _ in range(3)]
    wire.spec_from_bytes(b"")  # The readers' own imports are not what is measured.
    tracemalloc.start()
    yield space, samples, random.Random(request.param)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def results(read, inputs):
    """Read each input, and yield what was accepted."""
    for data in inputs:
        result = read(data)
        if isinstance(result, fh.Err):
            assert str(result).isprintable(), data
            assert len(result.reason) < 500, data
            assert " raised " not in result.reason, data  # That would be a fault of the reader's.
        else:
            yield data, result.value


def documents(x, rng, write, loads, dumps):
    valid = write(x)
    for _ in range(ROUNDS):
        yield mutated_bytes(valid.encode() if isinstance(valid, str) else valid, rng)
        yield dumps(mutated_tree(loads(valid), rng))


@pytest.mark.parametrize(
    ("write", "read_spec", "read_value", "syntax"),
    [
        (wire.to_json, wire.spec_from_json, wire.value_from_json, msgspec.json),
        (wire.to_bytes, wire.spec_from_bytes, wire.value_from_bytes, msgspec.msgpack),
    ],
    ids=["json", "messagepack"],
)
def test_documents(case, write, read_spec, read_value, syntax):
    space, samples, rng = case
    for read, x in [(read_spec, space.spec), (read_value, space.pack(samples[0]))]:
        for _, found in results(read, documents(x, rng, write, syntax.decode, syntax.encode)):
            assert read(write(found)).unwrap() == found


def is_written_as(codec, x, data):
    """Only the text of Json and of a format has several spellings."""
    return codec.encode(x) == data or bool(re.search("Json|Formatted", repr(codec.space)))


def test_codec(case):
    space, samples, rng = case
    codec = wire.Codec(space)
    valid = [codec.encode(x) for x in samples]
    inputs = (data[:8] + mutated_bytes(data[8:], rng) for data in valid * ROUNDS)
    for data, x in results(codec.decode, inputs):
        assert space.contains(x)
        assert is_written_as(codec, x, data)


@pytest.mark.parametrize("setting", ["warn", "clip"])
def test_codec_with_loose_bounds(case, setting):
    space, samples, rng = case
    codec = wire.Codec(space, out_of_bounds=setting)
    valid = [codec.encode(x) for x in samples]
    inputs = (data[:8] + mutated_bytes(data[8:], rng) for data in valid * (ROUNDS // 2))
    for data, x in results(codec.decode, inputs):
        assert space.contains(x) if setting == "clip" else is_written_as(codec, x, data)


@pytest.mark.parametrize(
    "style", [{}, {"indices": True}, {"out_of_bounds": "clip"}], ids=["names", "indices", "clip"]
)
def test_from_plain(case, style):
    space, samples, rng = case
    valid = [json.loads(json.dumps(wire.to_plain(space, x, **style))) for x in samples]
    atoms = [*ATOMS, float("nan"), 10**400, b"0", {1: 2}, object(), np.zeros(2), "\ud800"]
    inputs = (mutated_tree(data, rng, atoms) for data in valid * ROUNDS)
    for _, x in results(lambda data: wire.from_plain(space, data, **style), inputs):
        assert space.contains(x)


def test_unpack(case):
    space, samples, rng = case
    valid = [value.to_python(space.pack(x)) for x in samples]
    arrays = [
        np.full(shape, number)
        for shape in [(), (0,), (1,), (2,), (3,), (1, 2), (0, 2), (2**31, 0), (0, 2**31)]
        for number in [0, -1, 2**64 - 1, 0.5, 1e300, np.nan, True]
    ]
    inputs = (value.of(mutated_tree(data, rng, ATOMS + arrays)) for data in valid * ROUNDS)
    for _, x in results(space.unpack, inputs):
        assert space.contains(x)
