"""Mutated messages give an `Err` or a valid result, and never an exception or a large allocation.

For a long run: FEHU_FUZZ_ROUNDS=20000 pytest tests/wire/test_fuzz.py
"""

import json
import os
import random
import tracemalloc

import msgspec
import numpy as np
import pytest

import fehu_py as fh
from fehu_py import value, wire
from tests.sample_spaces import SPACES

ROUNDS = int(os.environ.get("FEHU_FUZZ_ROUNDS", "20"))

BYTES = [b"\0", b"\xff", b"\xff" * 8, b"\x80", b"\xdd\x7f\xff\xff\xff", b"\xc6", b"[", b'"', b"e9"]
ATOMS = [
    *(None, True, False, 0, 1, -1, 2, 33, 255, 2**31, 2**31 + 1, 2**63, 2**64 - 1, -(2**63)),
    *(0.5, -0.0, 1e300, "", "inf", "-inf", "nan", "0xff", "\0", "bool", "uint64", "float16"),
    *("Box", "Dict", "Graph", "Sequence", "MultiDiscrete", "List", "IntArray", "Float"),
    *([], {}, [0], [[]], [2**31], [0, 2**31], [1] * 33, {"shape": [1], "data": [1]}),
]
KEYS = ["shape", "dtype", "start", "stack", "min_length", "max_length", "labels", "edge_space", "x"]


def mutated_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        piece = rng.choice([rng.randbytes(1), rng.choice(BYTES), data[other : other + 8], b""])
        data[at : at + rng.choice([len(piece), len(piece), 0, 3])] = piece
    return bytes(data)


def mutated_tree(node, rng, atoms=ATOMS):
    """Copy plain data, with one part replaced, dropped, added or wrapped."""
    if not isinstance(node, list | dict) or not node or rng.random() < 0.1:
        return rng.choice([rng.choice(atoms), rng.choice(atoms), [node]])
    node = node.copy()
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    move = rng.random()
    if move < 0.8:
        node[key] = mutated_tree(node[key], rng, atoms)
    elif move < 0.9:
        del node[key]
    elif isinstance(node, dict):
        node[rng.choice(KEYS)] = rng.choice(atoms)
    else:
        node.append(node[key])
    return node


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


def test_codec(case):
    space, samples, rng = case
    codec = wire.Codec(space)
    valid = [codec.encode(x) for x in samples]
    inputs = (data[:8] + mutated_bytes(data[8:], rng) for data in valid * ROUNDS)
    for data, x in results(codec.decode, inputs):
        assert space.contains(x)
        assert codec.encode(x) == data  # An element has one spelling.


def test_from_plain(case):
    space, samples, rng = case
    valid = [json.loads(json.dumps(wire.to_plain(space, x))) for x in samples]
    atoms = [*ATOMS, float("nan"), 10**400, b"0", {1: 2}, object(), np.zeros(2), "\ud800"]
    inputs = (mutated_tree(data, rng, atoms) for data in valid * ROUNDS)
    for _, x in results(lambda data: wire.from_plain(space, data), inputs):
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
