"""Plain data goes by name, and its errors say how to correct it."""

import dataclasses
import datetime
import enum
import json

import numpy as np
import pytest

import fehu_py as fh
from fehu_py import wire
from tests.sample_spaces import SPACES, Move, every_space, same_element
from tests.wire.tools import CALLS, Drive, Pick, Say

OPEN_BOX = fh.Box(-np.inf, np.inf, ())


@pytest.mark.parametrize(
    ("space", "x", "by_name", "by_index"),
    [
        (fh.Choice(Move), Move.JUMP, "JUMP", 2),
        (fh.Choice([1, 2, 4]), 2, "2", 1),
        (fh.Discrete(2, start=5, labels=["no", "yes"]), 6, "yes", 6),
        (fh.Text(), "inf", "inf", "inf"),
        (fh.Float(), -np.inf, "-inf", "-inf"),
        (fh.Tuple(fh.Bool(), fh.Optional(fh.Int())), (True, None), [True, None], [True, None]),
        (fh.OneOf(fh.Text(), OPEN_BOX), (1, -np.inf), [1, "-inf"], [1, "-inf"]),
        (CALLS, Drive(0.5), {"Drive": {"dx": 0.5}}, [0, {"dx": 0.5}]),
        (
            fh.Sequence(fh.Tuple(OPEN_BOX, fh.Choice([True, False])), stack=True),
            ([np.inf, 0.5], np.array([1, 0])),
            [["inf", 0.5], ["False", "True"]],
            [["inf", 0.5], [1, 0]],
        ),
        (
            fh.Graph(fh.Choice(Move), fh.Union(fh.Int(), fh.Text())),
            ([2], [(0, 7)], [[0, 0]]),
            {"nodes": ["JUMP"], "edges": [{"int": 7}], "edge_links": [[0, 0]]},
            {"nodes": [2], "edges": [[0, 7]], "edge_links": [[0, 0]]},
        ),
    ],
)
def test_the_plain_form_of_each_kind(space, x, by_name, by_index):
    for indices, data in ((False, by_name), (True, by_index)):
        assert json.dumps(wire.to_plain(space, x, indices=indices)) == json.dumps(data)
        found = wire.from_plain(space, data, indices=indices).unwrap()
        assert same_element(found, space.check(x).unwrap())


@every_space
def test_the_form_by_index_round_trips(space):
    x = space.sample(rng=np.random.default_rng(0))
    data = wire.to_plain(space, x, indices=True)
    assert same_element(wire.from_plain(space, data, indices=True).unwrap(), x)


def test_a_member_is_found_after_another_is_inserted_before_it():
    before, after = enum.Enum("Item", "BOX PALLET"), enum.Enum("Item", "BOX CRATE PALLET")
    data = wire.to_plain(fh.Choice(before), before.PALLET)
    assert wire.from_plain(fh.Choice(after), data) == fh.Ok(after.PALLET)


def test_a_missing_field_takes_a_default_of_its_own():
    first, second = (wire.from_plain(CALLS, {"Pick": {"move": "LEFT"}}).unwrap() for _ in "12")
    assert first == Pick(Move.LEFT, 1, [], None)
    assert first.shelves is not second.shelves
    assert wire.from_plain(CALLS, {"Say": {"text": "Hi, you."}}) == fh.Ok(Say("Hi, you.", False))


def test_a_default_that_is_no_member_is_not_used():
    cls = dataclasses.make_dataclass("Wait", [("seconds", int, -1)])
    space = fh.record(cls, seconds=fh.Int(0, 9))
    assert str(wire.from_plain(space, {})).startswith(
        "seconds: it must be given, since its default"
    )
    assert wire.json_schema(space)["required"] == ["seconds"]


def test_a_whole_float_is_an_integer_and_an_integer_is_a_float():
    space = fh.Tuple(fh.Int(), fh.Discrete(4), fh.MultiDiscrete([3, 3]), fh.Float())
    found = wire.from_plain(space, [2.0, 3.0, [1.0, 2], 1]).unwrap()
    assert same_element(found, (2, 3, np.array([1, 2]), 1.0))


@pytest.mark.parametrize(
    ("space", "data", "reason"),
    [
        (fh.Discrete(5), 3.9, "expected an integer from 0 to 4, got 3.9"),
        (fh.Discrete(5), "3", "expected an integer from 0 to 4, got the string '3'"),
        (fh.Discrete(5), True, "expected an integer from 0 to 4, got true"),
        (fh.Int(1), "1", "expected an integer of at least 1, got the string '1'"),
        (
            fh.Optional(fh.Float(high=2)),
            "",
            "expected a number of at most 2.0, got the string ''; n",
        ),
        (fh.Bool(), 1, "expected true or false, got 1"),
        (fh.Float(), None, "expected a number, got null"),
        (fh.Float(), float("nan"), "NaN is never a member"),
        (fh.Int(), 1e30, "1000000000000000019884624838656 does not fit int64"),
        (fh.Box(0, 1, (2,)), [0, True], "[1]: expected a number from 0.0 to 1.0, got true"),
        (fh.Box(0, 1, (2,)), [0], "expected a list of length 2, each item a number from 0.0 to"),
        (fh.Box(0, 1, (2,)), [0, "inf"], "[1]: inf is above the upper bound 1.0"),
        (fh.Box(0, np.inf, (1,)), [1e300], "[0]: 1e+300 does not fit float32"),
        (fh.Box(0, np.inf, (1,), np.int8), ["inf"], "[0]: expected an integer from 0 to 127"),
        (fh.Box(0, 255, (1, 1), np.uint8), [[256]], "[0][0]: 256 does not fit uint8"),
        (fh.Choice([True, False]), True, "expected one of the labels 'True', 'False', got true"),
        (fh.Choice([1, 2, 4]), 2, "expected one of the labels '1', '2', '4', got 2; write the"),
        (fh.Dict(a=fh.Discrete(2)), {"a": 0, "b": 0}, "unexpected key 'b'; the keys are 'a'"),
        (fh.OneOf(fh.Discrete(2)), [1, 0], "[0]: no such branch"),
        (fh.Tuple(fh.Graph(fh.Discrete(2))), [{"nodes": []}], "[0]: expected an object with the"),
        (
            fh.Sequence(fh.Dict(a=fh.Bool(), b=fh.Bool()), stack=True),
            {"a": [True], "b": []},
            "b: expected an array with shape (1,)",
        ),
        (SPACES["derived_partial"], 3, "Even refused it"),
        (SPACES["sequence_stacked_partial"], [2, 3], "[1]: Even refused it"),
    ],
)
def test_bad_plain_data_is_refused(space, data, reason):
    assert str(wire.from_plain(space, data)).startswith(reason)


@pytest.mark.parametrize(
    ("call", "error", "corrected"),
    [
        (
            {"drive": {"dx": 0}},
            "unknown label 'drive' (did you mean 'Drive'?); the labels are 'Drive', 'Pick', 'Say'",
            {"Drive": {"dx": 0}},
        ),
        (
            {"name": "Drive", "dx": 0},
            "expected an object with one key, which is one of 'Drive', 'Pick', 'Say', "
            "got an object with the keys 'name', 'dx'; as 'Drive', unexpected key 'name'; the keys",
            {"Drive": {"dx": 0}},
        ),
        (
            {"Say": {"txt": "Hi"}},
            "Say: missing key 'text' (a string of 0 to 20 characters), unexpected key 'txt' "
            "(did you mean 'text'?); the keys are 'text', 'urgent'",
            {"Say": {"text": "Hi"}},
        ),
        (
            {"Pick": {"move": "UP"}},
            "Pick.move: unknown label 'UP' (did you mean 'JUMP'?); "
            "the labels are 'LEFT', 'RIGHT', 'JUMP'",
            {"Pick": {"move": "JUMP"}},
        ),
        (
            {"Pick": {"move": "LEFT", "shelves": [1, "2"]}},
            "Pick.shelves[1]: expected an integer, got the string '2'",
            {"Pick": {"move": "LEFT", "shelves": [1, 2]}},
        ),
        ({"Drive": {"dx": 3}}, "Drive.dx: 3.0 is above the upper bound 1.0", {"Drive": {"dx": 1}}),
    ],
)
def test_an_error_says_how_to_correct_the_call(call, error, corrected):
    assert str(wire.from_plain(CALLS, call)).startswith(error)
    assert wire.from_plain(CALLS, corrected).unwrap() in CALLS


@pytest.mark.parametrize(
    ("space", "data"),
    [
        (fh.Choice(Move), 1),
        (CALLS, [0, {"dx": 0}]),
        (fh.Sequence(fh.Choice(Move), stack=True), [1]),
    ],
)
def test_the_error_for_an_index_names_the_way_to_read_it(space, data):
    assert wire.from_plain(space, data).reason.endswith("pass indices=True")
    assert wire.from_plain(space, data, indices=True).unwrap() in space


COUNTS = fh.Choice(enum.IntEnum("Count", "ONE TWO"))


@pytest.mark.parametrize(
    ("space", "spell"),
    [
        (fh.Sequence(COUNTS, stack=True), lambda x: [x]),
        (fh.Sequence(fh.Dict({"a": fh.Optional(COUNTS)}), stack=True), lambda x: {"a": [x]}),
        (fh.Graph(COUNTS, None), lambda x: {"nodes": [x], "edges": None, "edge_links": None}),
        (
            fh.Graph(COUNTS, COUNTS),
            lambda x: {"nodes": ["ONE"], "edges": [x], "edge_links": [[0, 0]]},
        ),
    ],
)
def test_the_error_for_an_enums_value_in_a_batch_names_its_label(space, spell):
    assert "write the string 'ONE'" in wire.from_plain(space, spell(1)).reason
    assert wire.to_plain(space, wire.from_plain(space, spell("ONE")).unwrap()) == spell("ONE")


@pytest.mark.parametrize("kind", [enum.IntEnum, enum.Enum])
def test_the_error_for_an_enums_value_names_its_label(kind):
    count = kind("Count", {"ONE": 1, "TWO": 2})
    space = fh.Choice(count)
    assert wire.from_plain(space, 1).reason.endswith("write the string 'ONE'")
    assert wire.from_plain(space, "ONE") == fh.Ok(count.ONE)
    assert wire.from_plain(space, 0).reason.endswith("pass indices=True")


def nested(levels, copies=1):
    data = []
    for _ in range(levels - 1):
        data = [data] * copies
    return data


def cycle():
    data = {}
    data["self"] = data
    return data


BAG = fh.Dict(
    counts=fh.Omittable(fh.Map(fh.Int(), fh.Int())),
    due=fh.Omittable(fh.Formatted(datetime.date)),
    extra=fh.Omittable(fh.Json()),
)


@pytest.mark.parametrize(
    ("make", "path"),
    [
        (lambda: {"counts": {"1": 0, "0x1": 0}}, ("counts", "0x1")),
        (lambda: {"counts": {"01": 0}}, ("counts", "01")),
        (lambda: {"counts": [[1, 0]]}, ("counts",)),
        (lambda: {"counts": None}, ("counts",)),
        (lambda: {"extra": {"a": [0, float("nan")]}}, ("extra", "a", 1)),
        (lambda: {"extra": [{"a": object()}]}, ("extra", 0, "a")),
        (lambda: {"extra": [True, "\ud800"]}, ("extra", 1, 0)),
        (lambda: {"extra": [{"\ud800": 1}]}, ("extra", 0, "\ud800", 0)),
        (lambda: {"extra": cycle()}, ("extra", *["self"] * 64)),
        (lambda: {"extra": nested(60, copies=2)}, ("extra",)),
        (lambda: {"extra": nested(65)}, ("extra", *[0] * 64)),
        (lambda: {"due": "2023-02-29"}, ("due",)),
        (lambda: {"due": "20240229"}, ("due",)),
        (lambda: {"due": "2024-W09-4"}, ("due",)),
        (lambda: {"due": datetime.date(2024, 2, 29)}, ("due",)),
    ],
)
def test_bad_maps_json_and_dates_are_refused_with_the_path(make, path):
    assert wire.from_plain(BAG, make()).path == path


def test_the_plain_data_of_json_is_a_copy():
    shared = [1, 1.0, True, -0.0, 2**70, "é"]
    data = wire.to_plain(BAG, {"extra": [shared, shared]})
    assert repr(data) == repr({"extra": [shared, shared]})
    assert len({id(shared), *map(id, data["extra"])}) == 3
