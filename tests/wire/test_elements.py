"""What `Codec` and the plain form refuse, and what they promise about memory and size."""

import enum
import struct

import numpy as np
import pytest
from hypothesis import given

import fehu_py as fh
from fehu_py import value, wire
from fehu_py.testing.strategies import specs
from tests.sample_spaces import SPACES, Move, Order, every_space, same_element

NOTHING = fh.Box(0, 1, (0,))


def message(space, layout, *fields):
    header = b"\1" + bytes.fromhex(fh.fingerprint(space.spec))[:7]
    return header + struct.pack("<" + layout, *fields)


def arrays_in(x):
    if isinstance(x, dict | tuple):
        return [a for item in (x.values() if isinstance(x, dict) else x) for a in arrays_in(item)]
    return [x] if isinstance(x, np.ndarray) else []


@given(specs())
def test_writers_refuse_what_check_refuses_in_the_same_words(spec):
    space = fh.from_spec(spec)
    codec = wire.Codec(space)
    for x in map(value.to_python, space.near_misses()[:20]):
        if isinstance(verdict := space.check(x), fh.Err):
            for write in (codec.encode, lambda x: wire.to_plain(space, x)):
                with pytest.raises(fh.ElementError) as caught:
                    write(x)
                assert fh.Err.of(caught.value) == verdict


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
    assert "the version is 3" in codec.decode(b"\3" + data[1:]).reason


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


def test_the_plain_form_of_each_kind():
    open_box = fh.Box(-np.inf, np.inf, ())
    space = fh.Dict(
        move=fh.Choice(Move),
        word=fh.Text(),
        either=fh.OneOf(fh.Text(), open_box),
        rows=fh.Sequence(fh.Tuple(open_box, fh.Text()), stack=True),
        graph=fh.Graph(open_box, fh.MultiBinary(1)),
    )
    x = {
        "move": Move.JUMP,
        "word": "inf",
        "either": (1, -np.inf),
        "rows": ([np.inf, 0.5], ["inf", ""]),
        "graph": ([np.inf], [[1]], [[0, 0]]),
    }
    plain = {
        "move": 2,
        "word": "inf",
        "either": [1, "-inf"],
        "rows": [["inf", 0.5], ["inf", ""]],
        "graph": {"nodes": ["inf"], "edges": [[1]], "edge_links": [[0, 0]]},
    }
    assert wire.to_plain(space, x) == plain
    assert same_element(wire.from_plain(space, plain).unwrap(), space.check(x).unwrap())


@pytest.mark.parametrize(
    ("space", "data", "reason"),
    [
        (fh.Discrete(5), 3.9, "expected an integer, got 3.9"),
        (fh.Discrete(5), "3", "expected one number, got '3'"),
        (fh.Box(0, 1, (2,)), [0, "0.5"], "[1]: expected one number, got '0.5'"),
        (fh.Box(0, 1, (2,)), [0, "inf"], "[1]: inf is above the upper bound 1.0"),
        (fh.Box(0, np.inf, (1,)), [1e300], "[0]: 1e+300 does not fit float32"),
        (fh.Box(0, np.inf, (1,), np.int8), ["inf"], "[0]: expected one number"),
        (fh.Dict(a=fh.Discrete(2)), {"a": 0, "b": 0}, "unexpected key 'b'"),
        (fh.OneOf(fh.Discrete(2)), [1, 0], "[0]: no such branch"),
        (fh.Tuple(fh.Graph(fh.Discrete(2))), [{"nodes": []}], "[0]: expected a dict with the keys"),
        (SPACES["derived_partial"], 3, "Even refused it"),
    ],
)
def test_bad_plain_data_is_refused(space, data, reason):
    assert str(wire.from_plain(space, data)).startswith(reason)


@pytest.mark.parametrize(
    "call", [wire.Codec, lambda s: wire.to_plain(s, 0), lambda s: wire.from_plain(s, 0)]
)
def test_a_spec_is_not_a_space(call):
    with pytest.raises(fh.ArgumentTypeError, match="space must be a fehu_py Space"):
        call(fh.DiscreteSpec(2))
