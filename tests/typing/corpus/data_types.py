"""What mypy knows of maps, JSON, dates and absent keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal, NotRequired, TypedDict, assert_type

import msgspec

import fehu_py as fh


class Search(TypedDict):
    tool: Literal["search"]
    limit: NotRequired[int]


class Stop(TypedDict):
    tool: Literal["stop"]


class Patch(msgspec.Struct):
    title: str | msgspec.UnsetType = msgspec.UNSET


@dataclass
class Order:
    stock: dict[str, int]
    due: date
    result: fh.JsonValue


assert_type(fh.space_of(dict[int, Decimal]).sample(), dict[int, Decimal])
assert_type(fh.space_of(Mapping[str, Sequence[date]]).sample(), Mapping[str, Sequence[date]])
assert_type(fh.space_of(fh.JsonValue).sample(), fh.JsonValue)
assert_type(fh.space_of(Search | Stop).sample(), Search | Stop)
assert_type(fh.space_of(Patch).sample().title, str | msgspec.UnsetType)

stock, due, result = fh.Map(fh.Text(), fh.Int()), fh.Formatted(date), fh.Json()
limit, title = fh.Omittable(fh.Int()), fh.Omittable(fh.Text(), absent=msgspec.UNSET)
assert_type(stock.sample(), dict[str, int])
assert_type(stock.value.sample(), int)
assert_type(due.sample(), date)
assert_type(result.sample(), fh.JsonValue)
assert_type(limit.sample(), int | fh.Absent)
assert_type(title.sample(), str | msgspec.UnsetType)
if (present := limit.sample()) is not fh.ABSENT:
    assert_type(present, int)

assert_type(fh.record(Order(fh.field(stock), fh.field(due), fh.field(result))).sample(), Order)
assert_type(fh.record(Patch(fh.field(title))).sample(), Patch)
assert_type(fh.record(Search, tool=fh.Choice(["search"]), limit=limit).sample(), Search)

result.pack({"ids": [1, None]})
result.pack({"due": date.min})  # error: dict-item
stock.pack({"bolts": "3"})  # error: dict-item
due.pack("2024-02-29")  # error: arg-type
limit.pack(None)  # error: arg-type
title.pack(fh.ABSENT)  # error: arg-type
fh.space_of(Search).pack({"tool": "search", "limit": None})  # error: typeddict-item
Order(fh.field(stock), fh.field(fh.Formatted(Decimal)), None)  # error: arg-type
