"""What `Codec` and the plain form refuse, and what they promise about memory and size."""

import dataclasses
import enum
import pickle
import struct
from functools import partial

import numpy as np
import pytest

import fehu_py as fh
from fehu_py import value, wire
from fehu_py.wire.version import version_of
from tests.sample_spaces import SPACES, Move, Order, every_space, same_element

NOTHING = fh.Box(0, 1, (0,))
LINKS = np.int32([[0, 0]])


def message(space, layout, *fields):
    header = bytes([version_of(space.spec)]) + bytes.fromhex(fh.fingerprint(space.spec))[:7]
    return header + struct.pack("<" + layout, *fields)


def arrays_in(x):
    if isinstance(x, dict | tuple):
        return [a for item in (x.values() if isinstance(x, dict) else x) for a in arrays_in(item)]
    return [x] if isinstance(x, np.ndarray) else []


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("derived_partial", 3),
        ("sequence_stacked_partial", np.array([2, 3])),
        ("graph_of_partial", fh.GraphInstance(np.array([1]))),
        ("derived_on_box", 2j),
        ("choice_int_enum", 1),
        ("record_dataclass", Order(Move.LEFT, "too long")),
        ("record_dataclass", {"move": Move.LEFT, "note": ""}),
        ("box", np.zeros(4, np.float64)),
    ],
)
def test_typed_non_members_are_not_written(name, x):
    space = SPACES[name]
    for write in (wire.Codec(space).encode, lambda x: wire.to_plain(space, x)):
        with pytest.raises(fh.ElementError) as caught:
            write(x)
        assert fh.Err.of(caught.value) == space.check(x)


@pytest.mark.parametrize(
    ("space", "layout", "fields", "reason"),
    [
        (fh.Discrete(3), "q", [3], "3 is above the upper bound 2"),
        (fh.Dict(a=fh.Box(0, 1, (2,))), "ff", [0, 5], "a[1]: 5.0 is above the upper bound 1.0"),
        (fh.Box(-np.inf, np.inf), "f", [np.nan], "[0]: NaN is never a member"),
        (fh.Box(0, 1, (2000,)), "7996xf", [2], "[1999]: 2.0 is above"),
        (fh.Box(0, 1, (2,), bool), "BB", [1, 2], "[1]: a bool is the byte 0 or 1, got 2"),
        (fh.Sequence(fh.Box(0, 1, (), bool), stack=True), "QB", [1, 255], "[0]: a bool is the"),
        (fh.MultiBinary(2), "BB", [2, 0], "[0]: 2 is above the upper bound 1"),
        (fh.Bool(), "B", [2], "a bool is the byte 0 or 1, got 2"),
        (fh.Float(), "d", [np.nan], "NaN is never a member"),
        (fh.Dict(a=fh.Bool(), b=fh.Int(0, 3)), "?q", [True, 4], "b: 4 is above"),
        (fh.Optional(fh.Bool()), "BB", [2, 0], "no such branch"),
        (fh.Union(fh.Int(0, 1), fh.Text()), "Qq", [0, 2], "int: 2 is above"),
        (fh.Text(None, charset=None), "Q3s", [3, b"\xed\xa0\x80"], "the text is not UTF-8"),
        (fh.Tuple(SPACES["derived_partial"]), "q", [3], "[0]: Even refused it"),
        (fh.Text(), "Q1s", [1, b"\xff"], "the text is not UTF-8"),
        (fh.Text(), "Q1s", [1, b"!"], "[0]: the character '!' is not in the charset"),
        (fh.Text(), "Q", [2**64 - 1], "the message is cut short"),
        (fh.OneOf(fh.Tuple()), "Q", [1], "[0]: no such branch"),
        (fh.Sequence(fh.Discrete(2), max_length=1), "Qqq", [2, 0, 0], "length 2 is above"),
        (fh.Sequence(fh.Discrete(2), min_length=1, stack=True), "Q", [0], "length 0 is below"),
        (fh.Sequence(fh.Discrete(2)), "Qqq", [2, 0, 2], "[1]: 2 is above"),
        (fh.Sequence(fh.Discrete(2, start=-1)), "Qqq", [2, 0, -2], "[1]: -2 is below"),
        (fh.Sequence(fh.Tuple()), "QB", [1, 7], "an item of no size must be written as one zero"),
        (fh.Graph(fh.Discrete(2)), "QqQ", [1, 0, 1], "edges: the Graph has no edge_space"),
        (fh.Graph(NOTHING, NOTHING), "QxQxii", [1, 1, 0, 1], "edge_links[0][1]: no such node"),
        (SPACES["derived_partial"], "q", [3], "Even refused it"),
        (SPACES["sequence_stacked_partial"], "Qq", [1, 3], "[0]: Even refused it"),
    ],
)
def test_a_well_addressed_message_is_still_checked(space, layout, fields, reason):
    assert str(wire.Codec(space).decode(message(space, layout, *fields))).startswith(reason)


@pytest.mark.parametrize("size", [1, 16, 200, 40_000])
@pytest.mark.parametrize("dtype", ["<f2", "<f4", "<f8"])
def test_a_signalling_nan_is_refused_without_a_warning(dtype, size):
    numbers = np.zeros(size, dtype)
    numbers[-1] = np.inf
    numbers.view(dtype.replace("f", "u"))[-1] += 1
    for high in (np.inf, 1, np.arange(size) % 7):
        space = fh.Box(0, high, (size,), dtype)
        result = wire.Codec(space).decode(message(space, "") + numbers.tobytes())
        assert result == fh.Err((size - 1,), "NaN is never a member")


@pytest.mark.parametrize(
    "space",
    [
        fh.Sequence(fh.Tuple()),
        fh.Sequence(fh.Dict(a=NOTHING)),
        fh.Sequence(NOTHING, stack=True),
        fh.Sequence(fh.Text(), stack=True),
        fh.Graph(NOTHING),
    ],
    ids=repr,
)
def test_a_count_needs_a_byte_for_each_item(space):
    assert "cut short" in wire.Codec(space).decode(message(space, "QQ", 2**31, 0)).reason


@every_space
def test_a_cut_or_padded_message_is_refused(space):
    codec = wire.Codec(space)
    data = codec.encode(space.sample(rng=np.random.default_rng(1)))
    assert all("cut short" in codec.decode(data[:n]).reason for n in range(min(len(data), 200)))
    assert "trailing bytes" in codec.decode(data + b"\0").reason
    assert "the version is 4" in codec.decode(b"\4" + data[1:]).reason


def test_a_message_from_a_reordered_enum_or_dict_is_refused():
    before, after = enum.Enum("Move", "LEFT RIGHT"), enum.Enum("Move", "RIGHT LEFT")
    data = wire.Codec(fh.Choice(before)).encode(before.LEFT)
    assert "from another space" in wire.Codec(fh.Choice(after)).decode(data).reason
    two = fh.Discrete(2)
    data = wire.Codec(fh.Dict(a=two, b=two)).encode({"a": 0, "b": 1})
    assert "from another space" in wire.Codec(fh.Dict(b=two, a=two)).decode(data).reason


@every_space
def test_decoded_arrays_are_the_callers_own(space):
    codec, x = wire.Codec(space), space.sample(rng=np.random.default_rng(1))
    buffer = bytearray(b"?" + codec.encode(x))
    with memoryview(buffer) as view:
        decoded = codec.decode(view[1:]).unwrap()
    buffer[:] = bytes(len(buffer))
    buffer.clear()  # This raises if a view of it is still held.
    assert same_element(decoded, x)
    assert all(a.flags.writeable and a.flags.aligned for a in arrays_in(decoded))


def test_any_buffer_is_read_as_its_bytes():
    codec = wire.Codec(fh.Discrete(3))
    data = np.frombuffer(codec.encode(2), np.uint8)
    for buffer in (bytearray(data), data.view(np.int32).data, np.repeat(data, 2)[::2].data):
        assert codec.decode(buffer) == fh.Ok(2)
    released = memoryview(b"")
    released.release()
    for thing in (None, "text", 16, released):
        assert "expected bytes" in codec.decode(thing).reason


def test_a_true_of_any_byte_is_written_as_one():
    odd = np.array([0, 7], np.uint8).view(bool)
    assert wire.Codec(fh.Box(0, 1, (2,), bool)).encode(odd)[8:] == b"\0\1"
    assert fh.Box(0, 1, (2,), bool).pack(odd) == value.BoolArray([False, True])
    assert fh.BoxSpec(0, odd, dtype=bool) == fh.BoxSpec(0, [0, 1], dtype=bool)
    assert wire.to_plain(fh.Box([0, 1], 1, dtype=bool), odd) == [False, True]


@pytest.mark.parametrize("x", [(1, 1, 1), (True, 1.0, True), (1, True, True), (1, 1e39, True)])
def test_a_record_of_numbers_is_as_strict_as_its_parts(x):
    space = fh.Tuple(fh.Int(), fh.Float(dtype=np.float32), fh.Bool())
    with pytest.raises(fh.ElementError) as caught:
        wire.Codec(space).encode(x)
    assert fh.Err.of(caught.value) == space.check(x)


@pytest.mark.parametrize(
    ("space", "largest"),
    [
        (fh.Discrete(3, dtype=np.uint8), 2),
        (fh.Text(2, charset="a\U0001f600"), "\U0001f600" * 2),
        (fh.OneOf(fh.Tuple(), fh.Box(0, 1, (3,))), (1, [0, 0, 0])),
        (fh.Sequence(fh.Tuple(), max_length=5), [()] * 5),
        (fh.Sequence(fh.Dict(a=fh.Text(1)), max_length=2, stack=True), {"a": ("x", "y")}),
    ],
)
def test_max_size_is_reached(space, largest):
    codec = wire.Codec(space)
    assert codec.max_size == len(codec.encode(largest))


@every_space
def test_max_size_is_none_only_without_a_bound(space):
    assert (wire.Codec(space).max_size is None) == (not space.is_np_flattenable)


def labelled(*labels, inner=None):
    """Return a space with a OneOf deep inside, and another inside that."""
    branches = [fh.Discrete(2), fh.OneOf([fh.Choice(Move), fh.Tuple()], labels=inner)]
    either = fh.OneOf(branches, labels=labels or None)
    return fh.Dict(calls=fh.Sequence(either), graph=fh.Graph(fh.Tuple(either)))


def test_labelled_branches_read_the_messages_of_their_unlabelled_twin_alone():
    plain, named = labelled(), labelled("a", "b", inner=["c", "d"])
    x = plain.sample(rng=np.random.default_rng(0))
    assert same_element(wire.Codec(named).decode(wire.Codec(plain).encode(x)).unwrap(), x)
    data = wire.Codec(named).encode(x)
    for other in (
        plain,
        labelled("b", "a", inner=["c", "d"]),
        labelled("a", "b", inner=["d", "c"]),
    ):
        assert "from another space" in wire.Codec(other).decode(data).reason


@dataclasses.dataclass
class Probe:
    at: np.ndarray
    level: float
    count: int


def loose_parts(level):
    """Return a space with bounds in every sort of place, and an element that holds `level`."""
    box, at = fh.Box(0, 1, (2,)), np.float32([0, level])
    probe = fh.record(Probe, at=box, level=fh.Float(0, 1), count=fh.Int(0, 1))
    pairs = [
        (probe, Probe(at, float(level), level)),
        (fh.Tuple(fh.Float(0, 1, np.float32), fh.Int(0, 1)), (float(level), level)),
        (fh.Box(0, 1, (500,)), np.full(500, level, np.float32)),
        (fh.Sequence(fh.Int(0, 1)), (0, level)),
        (fh.Sequence(fh.Optional(box), stack=True), (None, at)),
        (fh.Graph(box, fh.Int(0, 1)), fh.GraphInstance(at[None], np.array([level]), LINKS)),
    ]
    return [*pairs, (fh.Tuple([space for space, _ in pairs]), tuple(x for _, x in pairs))]


def codec_calls(space, setting):
    codec = pickle.loads(pickle.dumps(wire.Codec(space, out_of_bounds=setting)))
    return codec.encode, codec.decode


def plain_calls(space, setting):
    return [
        partial(call, space, out_of_bounds=setting) for call in (wire.to_plain, wire.from_plain)
    ]


every_route = pytest.mark.parametrize("calls", [codec_calls, plain_calls])


@every_route
@pytest.mark.parametrize("case", range(7))
def test_a_number_past_a_bound_under_each_setting(calls, case):
    (space, past), (_, on_bound) = loose_parts(5)[case], loose_parts(1)[case]
    strict, warn, clip = (calls(space, setting) for setting in ("raise", "warn", "clip"))
    data = warn[0](past)
    assert same_element(warn[1](data).unwrap(), past)
    assert same_element(clip[1](data).unwrap(), on_bound)
    assert clip[0](past) == strict[0](on_bound)
    assert "above the upper bound" in strict[1](data).reason
    with pytest.raises(fh.ElementError, match="above the upper bound"):
        strict[0](past)


@every_route
@pytest.mark.parametrize("setting", ["warn", "clip"])
@pytest.mark.parametrize(
    ("part", "reason"),
    [
        ({"kind": 2}, "kind: 2 is above"),
        ({"at": np.float32([np.nan])}, r"at\[0\]: NaN"),
        ({"at": np.float64([0])}, "at: expected float32"),
        ({"at": np.float32([0, 0])}, "at: expected an array with shape"),
    ],
)
def test_no_setting_relaxes_anything_but_bounds(calls, setting, part, reason):
    write, _ = calls(fh.Dict(level=fh.Float(0, 1), at=fh.Box(0, 1), kind=fh.Discrete(2)), setting)
    with pytest.raises(fh.ElementError, match=reason):
        write({"level": 7.0, "at": np.float32([0]), "kind": 0} | part)


@every_route
def test_an_unknown_setting_is_refused(calls):
    with pytest.raises(fh.ArgumentError, match="out_of_bounds must be"):
        calls(fh.Discrete(2), "ignore")[0](0)


@pytest.mark.parametrize(
    "call", [wire.Codec, lambda s: wire.to_plain(s, 0), lambda s: wire.from_plain(s, 0)]
)
def test_a_spec_is_not_a_space(call):
    with pytest.raises(fh.ArgumentTypeError, match="space must be a fehu_py Space"):
        call(fh.DiscreteSpec(2))


@pytest.mark.parametrize(
    "text", [b"[Infinity]", b"NaN", b"9" * 5000, b"[" * 5000], ids=["inf", "nan", "long", "deep"]
)
def test_a_damaged_json_message_gets_no_advice_about_documents(text):
    refusal = wire.Codec(fh.Json()).decode(message(fh.Json(), f"Q{len(text)}s", len(text), text))
    assert isinstance(refusal, fh.Err)
    assert "write" not in refusal.reason and "document" not in refusal.reason
