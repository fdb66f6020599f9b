"""Each stated limit, just under and just over, in a process whose memory and time are capped."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

import fehu_py as fh
from fehu_py import wire

resource = pytest.importorskip("resource")

MOST_BYTES = 1 << 30
MOST_CPU_SECONDS = 60

LEAF = {"kind": "Box", "low": 0, "high": 1}
SPEC_LEVELS = [
    lambda inner: {"kind": "Tuple", "spaces": [inner]},
    lambda inner: {"kind": "Dict", "spaces": [["a", inner]]},
    lambda inner: {"kind": "Dict", "spaces": {"a": inner}},
    lambda inner: {"kind": "OneOf", "spaces": [inner]},
    lambda inner: {"kind": "Sequence", "base": inner, "stack": True},
    lambda inner: {"kind": "Graph", "node_space": inner},
]
VALUE_LEVELS = [
    lambda inner: {"variant": "List", "items": [inner]},
    lambda inner: {"variant": "Dict", "fields": {"a": inner}},
]


def nested(wrap, levels, inner):
    for _ in range(levels):
        inner = wrap(inner)
    return inner


def read(fields, what="spec"):
    """Read a document in both syntaxes, and write what it holds again."""
    document = {"version": 1} | fields
    from_json, from_bytes = (getattr(wire, f"{what}_from_{form}") for form in ("json", "bytes"))
    result = from_json(json.dumps(document))
    other = from_bytes(msgspec.msgpack.encode(document))
    assert other == result or ("nests too deeply" in other.reason and "at most" in result.reason)
    if isinstance(result, fh.Ok):
        assert from_json(wire.to_json(result.value)) == result
        assert from_bytes(wire.to_bytes(result.value)) == result
    return result


def depth_of_spaces():
    deepest_leaf = LEAF | {"high": nested(lambda inner: [inner], 31, [1, 2])}
    for wrap in SPEC_LEVELS:
        assert read(nested(wrap, 32, deepest_leaf)).unwrap().depth == 32
        for levels in (33, 120, 300):
            assert "at most 32 levels" in read(nested(wrap, levels, LEAF)).reason
    assert "32" in read(LEAF | {"high": nested(lambda inner: [inner], 33, 1)}).reason


def depth_of_values():
    array = {"variant": "IntArray", "dtype": "int8", "shape": [1], "data": [1]}
    for wrap in VALUE_LEVELS:
        read(nested(wrap, 128, array), "value").unwrap()
        assert "128" in read(nested(wrap, 129, {"variant": "Null"}), "value").reason


def a_hundred_thousand_nested_lists():
    for text in ("[" * 100_000 + "]" * 100_000, '{"a":' * 100_000):
        assert "nests too deeply" in wire.value_from_json(text).reason
    for level in (b"\x91", b"\x81\xa1a"):
        assert "nests too deeply" in wire.spec_from_bytes(level * 100_000 + b"\0").reason
    # Maps as keys. A parser with a deep enough stack gets to the end, and finds it cut short.
    reason = wire.spec_from_bytes(b"\x81" * 100_000 + b"\0").reason
    assert "nests too deeply" in reason or "truncated" in reason
    deep = nested(lambda inner: [inner], 100_000, 0)
    for space in (fh.Box(0, 1, (1, 1)), fh.Sequence(fh.Box(0, 1), stack=True), fh.Discrete(2)):
        assert isinstance(wire.from_plain(space, deep), fh.Err)


def items_in_a_space():
    by_row = {"shape": [2, 1], "data": [1, 2]}
    for fields in [
        lambda n: LEAF | {"shape": [n], "dtype": "float64"},
        lambda n: LEAF | {"high": by_row, "shape": [2, (n + 1) // 2]},
        lambda n: LEAF | {"high": "inf", "shape": [0, n], "dtype": "int64"},
        lambda n: {"kind": "MultiBinary", "n": n},
        lambda n: {"kind": "MultiDiscrete", "nvec": 9, "start": by_row, "shape": [2, (n + 1) // 2]},
        lambda n: {"kind": "Text", "min_length": n, "max_length": n},
        lambda n: {"kind": "Sequence", "base": LEAF, "min_length": n, "stack": True},
    ]:
        spec = read(fields(2**31)).unwrap()
        header = b"\1" + bytes.fromhex(fh.fingerprint(spec))[:7]
        codec = wire.Codec(fh.from_spec(spec))
        assert isinstance(codec.decode(header + struct.pack("<Q", 2**31)), fh.Err)
        assert isinstance(wire.from_plain(codec.space, [0]), fh.Err)
        reason = read(fields(2**31 + 1)).reason
        assert "2**31" in reason or "2147483648" in reason


def sizes_that_a_message_only_claims():
    array = {"variant": "FloatArray", "dtype": "float64", "shape": [2**31], "data": [1]}
    assert "expected 2147483648 numbers" in read(array, "value").reason
    for claim in (b"\xdd", b"\xdf", b"\xc6", b"\xdb"):
        assert "truncated" in wire.value_from_bytes(claim + b"\x7f\xff\xff\xff").reason
    # Each of these lists alone would fit in the message.
    claims = (b"\xdd" + struct.pack(">I", 2**20)) * 250 + bytes(2**20)
    assert "truncated" in wire.value_from_bytes(claims).reason
    column, row = ({"shape": shape, "data": [*range(1, 4097)]} for shape in ([4096, 1], [1, 4096]))
    crossed = {"kind": "MultiDiscrete", "nvec": column, "start": row, "shape": [4096, 4096]}
    assert "different axes" in read(crossed).reason
    assert "expected an object" in read({"variant": "List", "items": [0] * 200_000}, "value").reason


def ten_times_the_usual_size():
    rng, point = np.random.default_rng(0), fh.Box(0, 1, (3,))
    wide = fh.Dict({f"leaf{i}": fh.Discrete(i + 1) for i in range(10_000)})
    read(json.loads(wire.to_json(wide.spec))).unwrap()
    long, graph = fh.Sequence(fh.Text(3), min_length=100_000), fh.Graph(point, fh.Discrete(2))
    for space, x in [
        (wide, wide.sample(rng=rng)),
        (long, long.sample(rng=rng)),
        (graph, graph.sample(rng=rng, num_nodes=10**6, num_edges=10**6)),
    ]:
        codec = wire.Codec(space)
        message = codec.encode(x)
        assert codec.encode(codec.decode(message).unwrap()) == message


CHECKS = [
    depth_of_spaces,
    depth_of_values,
    a_hundred_thousand_nested_lists,
    items_in_a_space,
    sizes_that_a_message_only_claims,
    ten_times_the_usual_size,
]


@pytest.mark.slow
@pytest.mark.parametrize("check", [check.__name__ for check in CHECKS])
def test_under_a_cap(check):
    done = subprocess.run(
        [sys.executable, "-W", "error", "-m", "tests.wire.test_limits", check],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each thread reserves address space.
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    if sys.platform == "linux":  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))
    globals()[sys.argv[1]]()
