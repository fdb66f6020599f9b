"""The particular cases of Map, Json, Omittable and formats. The laws and routes cover the rest."""

import collections
import datetime as dt
import functools
import math
import types
import zoneinfo
from decimal import Decimal
from typing import Annotated

import msgspec
import numpy as np
import pydantic
import pytest

import fehu_py as fh
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.spaces import compiler
from fehu_py.testing import Coverage
from fehu_py.wire import Codec, to_plain
from tests.episodes.golden_2 import PATCHES, SHELVES, Patch, Shelf
from tests.refusals import raises_at
from tests.routes import routes
from tests.routes.typed_spaces import same
from tests.sample_spaces import GAPS, Move

RNG = np.random.default_rng(0)
STOCK = fh.Map(fh.Text(4), fh.Int(0, 9))
DATE, MOMENT = fh.Formatted(dt.date), fh.Formatted(dt.datetime)


def nested(levels, width=1):
    return functools.reduce(lambda inner, _: [inner] * width, range(levels - 1), [])


def cycle(width):
    x = []
    x += [x] * width
    return x


@pytest.mark.parametrize(
    ("space", "x", "path", "words"),
    [
        (fh.Json(), {"a": [math.nan]}, ("a", 0), "JSON has no nan"),
        (fh.Json(), [0, -math.inf], (1,), "JSON has no -inf"),
        (fh.Json(), {"a": {1: 2}}, ("a",), "a key in JSON is a string"),
        (fh.Json(), {"a": dt.date.min}, ("a",), "cannot hold an object of type date"),
        (fh.Json(), [np.zeros(2)], (0,), "cannot hold an array"),
        (fh.Json(), ["a\ud800"], (0, 1), "lone surrogate"),
        (fh.Json(), {"\ud800": 1}, ("\ud800", 0), "lone surrogate"),
        (fh.Json(), [2**1024], (0,), "1025 bits"),
        (fh.Json(), nested(65), (0,) * 64, "64 levels"),
        (fh.Json(), cycle(1), (0,) * 64, "holds itself"),
        (fh.Json(), cycle(50), (), "holds itself"),
        pytest.param(fh.Json(), nested(60, 2), (), "4,194,304 values", marks=pytest.mark.slow),
        (STOCK, {"nut": 10}, ("nut",), "above the upper bound"),
        (STOCK, {"washer": 1}, ("washer",), "the key: length 6"),
        (STOCK, {3: 1}, (3,), "the key: expected a string"),
        (STOCK, [("nut", 1)], (), "expected a dict"),
        (fh.Map(fh.Choice(Move), STOCK), {Move.LEFT: {"a": -1}}, ("LEFT", "a"), "below"),
        (fh.Map(fh.Int(), fh.Bool(), max_length=1), {1: True, 2: True}, (), "above max_length"),
        (GAPS, {}, (), "missing key 'id'"),
        (GAPS, {"id": 1, "at": None}, ("at",), "None"),
        (GAPS, {"id": 1, "ta": 1}, (), "unexpected key 'ta'"),
        (DATE, "2024-02-29", (), "expected a date"),
        (DATE, dt.datetime(2024, 2, 29), (), "would come back as a plain date"),
        (DATE.base, "2023-02-29", (), "a date that exists"),
        (fh.Formatted(Decimal), Decimal("NaN"), (), "finite"),
        (fh.Formatted(Decimal).base, "Infinity", (), "finite"),
        (MOMENT, dt.datetime(1900, 1, 1, tzinfo=dt.timezone(dt.timedelta(0, 90))), (), "to UTC"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_every_job_refuses_a_non_member_with_its_path(space, x, path, words):
    space, x = fh.Dict(x=space), {"x": x}
    assert not compiler.membership_test(space)(x)
    for job in (space.pack, Codec(space).encode, functools.partial(to_plain, space)):
        with raises_at(fh.ElementError, "x", *path, match=words):
            job(x)


def test_json_converts_what_stands_for_its_types_and_shares_nothing_through_a_guard():
    x = collections.OrderedDict(a=(np.int8(1), np.float32(0.5), np.True_, np.str_("s")))
    assert same(fh.Json().check(x).unwrap(), {"a": [1, 0.5, True, "s"]})
    assert nested(64) in fh.Json()
    [copied] = routes.guards(fh.Json(), [given := {"a": [1]}])
    assert copied == given and copied["a"] is not given["a"]


@pytest.mark.parametrize(
    "route",
    [
        routes.codec,
        routes.plain_data,
        pytest.param(functools.partial(routes.vector, workers=2), marks=pytest.mark.slow),
        pytest.param(routes.serving, marks=pytest.mark.slow),
        pytest.param(routes.recording, marks=pytest.mark.slow),
    ],
)
def test_what_looks_alike_comes_back_as_it_was(route):
    rows = list(zip(SHELVES, [*PATCHES, {}], strict=True))
    assert same(route(fh.space_of(tuple[Shelf, Patch]), rows), rows)


def test_a_datetime_travels_with_its_instant_and_its_offset():
    second = dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Berlin"))
    [arrived] = routes.codec(MOMENT, [second])
    assert arrived.isoformat() == "2024-10-27T02:30:00+01:00"


@pytest.mark.parametrize("days", [365, -400, 999_999_998])
def test_pydantics_years_are_read(days):
    x = dt.timedelta(days, 5)
    text = pydantic.TypeAdapter(dt.timedelta).dump_python(x, mode="json")
    assert fh.Formatted(dt.timedelta).unpack(fh.value.String(text)) == fh.Ok(x)


@pytest.mark.parametrize(
    ("cls", "text"),
    [(dt.time, "23:59:59.9999999"), (dt.datetime, "2024-12-31T23:59:59.999999999+01:00")],
)
def test_digits_past_the_microsecond_are_cut_as_pydantic_cuts_them(cls, text):
    expected = pydantic.TypeAdapter(cls).validate_python(text)
    assert fh.Formatted(cls).unpack(fh.value.String(text)) == fh.Ok(expected)


def test_a_repeated_key_is_refused_in_a_value_and_in_a_message():
    space = fh.Map(fh.Text(), fh.Bool())
    twice = fh.value.of([["a", True], ["a", False]])
    assert space.unpack(twice) == fh.Err(("a",), "this key is repeated: give each key once")
    message = Codec(space).encode({"a": True, "b": False})
    assert Codec(space).decode(message[:8] + message[8:].replace(b"b", b"a")).path == (1,)


def test_clipping_moves_a_maps_value_and_never_its_key():
    space = fh.Map(fh.Int(0, 3), fh.Int(0, 3))
    assert to_plain(space, {1: 5}, out_of_bounds="clip") == {"1": 3}
    with raises_at(fh.ElementError, 5, match="the key: 5 is above"):
        to_plain(space, {5: 1}, out_of_bounds="clip")


def test_a_bound_that_pydantic_would_not_check_is_refused():
    price = Annotated[Decimal, msgspec.Meta(ge=0)]
    with raises_at(fh.UnsupportedSpaceError, "price", match="Meta"):
        fh.space_of(pydantic.create_model("Item", price=(price, ...)))


def test_a_map_takes_any_mapping_and_draws_within_its_lengths_and_masks():
    assert same(STOCK.check(types.MappingProxyType({"b": 1, "a": 2})).unwrap(), {"b": 1, "a": 2})
    space = fh.Map(fh.Choice(Move), fh.Discrete(2), min_length=2)
    assert {len(space.sample(rng=RNG)) for _ in range(100)} == {2, 3}
    assert space.sample(([1, 0, 1], [0, 1]), rng=RNG) == {Move.LEFT: 1, Move.JUMP: 1}
    with raises_at(fh.UnsupportedSpaceError, match="only 1 distinct keys"):
        space.sample(([1, 0, 0], None), rng=RNG)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: fh.Map(fh.Float(), fh.Int()), "list of pairs"),
        (lambda: fh.Map(fh.Choice([[1]], labels=["a"]), fh.Int()), "no hash"),
        (lambda: fh.Optional(fh.Json()), "holds None already"),
        (lambda: fh.Optional(fh.Omittable(fh.Int())), "goes outside"),
        (lambda: fh.Omittable(fh.Omittable(fh.Int())), "already"),
        (lambda: fh.Omittable(fh.Int(), absent=None), "use Optional"),
        (lambda: fh.Text(format="date"), r"Text\(None, charset=None, format='date'\)"),
        (lambda: fh.Formatted(str), "cls must be"),
        (lambda: fh.flatdim(STOCK), "no flat vector"),
        (lambda: fh.flatdim(fh.Json()), "no flat vector"),
        (lambda: fh.pad_space(fh.Sequence(STOCK, max_length=2)), "no padded form"),
        (lambda: fh.SharedBatch(fh.Json(), 2), "no fixed size"),
    ],
)
def test_what_cannot_be_made_is_refused(make, words):
    with pytest.raises(fh.FehuError, match=words):
        make()


def test_an_absent_key_is_a_marker_in_a_batch_and_a_flag_in_padded_arrays():
    rows = [{"id": 1}, {"id": 2, "limit": None}]
    assert fh.concatenate(GAPS, rows)["limit"] == (fh.ABSENT, None)
    assert [fh.pad(GAPS, x)["limit"]["present"] for x in rows] == [False, True]
    unset = fh.Omittable(fh.Int(), absent=msgspec.UNSET)
    assert fh.concatenate(unset, [msgspec.UNSET]) == (fh.ABSENT,)
    assert unset != fh.Omittable(fh.Int()) and fh.ABSENT not in unset


def test_changes_to_the_new_kinds_are_named():
    old = fh.Dict(a=STOCK, b=fh.Int(), c=DATE)
    new = fh.Dict(
        a=fh.Map(fh.Text(4), fh.Int(0, 99), max_length=3),
        b=fh.Omittable(fh.Int()),
        c=fh.space_of(str),
    )
    assert [(x.path, x.kind) for x in fh.diff_spec(old.spec, new.spec)] == [
        (("a",), "narrower"),
        (("a", "value"), "wider"),
        (("b",), "wider"),
        (("c",), "wider"),
    ]


def test_coverage_counts_keys_values_and_json_types():
    space = fh.Dict(a=fh.Map(fh.Choice(Move), fh.Json()), b=fh.Omittable(fh.Bool()))
    coverage = Coverage(space, fh.Tuple())
    coverage.add_observation({"a": {Move.LEFT: 1, Move.JUMP: []}})
    missing = {row.part.partition(".")[2]: row.missing for row in coverage.rows()}
    assert missing["a (keys)"] == ("RIGHT",) and missing["b (branch)"] == ("present",)
    assert missing["a[*] (type)"] == ("None", "bool", "float", "str", "dict")


def test_gymnasium_samples_members_of_its_custom_spaces():
    space = fh.Tuple(STOCK, fh.Json(), DATE.base)
    theirs = to_gymnasium(space)
    theirs.seed(0)
    assert all(x in space and x in theirs for x in [theirs.sample() for _ in range(20)])
    assert from_gymnasium(theirs) == space and not theirs.is_np_flattenable
