"""Plain data, checked in both directions, beside Gymnasium's unchecked form and beside pydantic."""

import dataclasses
import datetime
import enum
import importlib.util
import json
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from annotated_types import Interval, MaxLen

import fehu_py as fh
from benchmarks.subjects import SUBJECTS, Subject, unseen
from benchmarks.timing import UNSEEN_SEED, Case
from fehu_py.wire import from_plain, to_plain

USUAL = "Discrete", "Box 17, per-element", "Atari frame", "nested Dict", "Dict of 200"


class Item(enum.Enum):
    BOX = "BOX"
    PALLET = "PALLET"


@dataclasses.dataclass(frozen=True)
class Move:
    dx: Annotated[float, Interval(ge=-1, le=1)]
    dy: Annotated[float, Interval(ge=-1, le=1)]


@dataclasses.dataclass(frozen=True)
class Say:
    text: Annotated[str, MaxLen(200)]
    urgent: bool = False


@dataclasses.dataclass(frozen=True)
class Fetch:
    item: Item
    count: Annotated[int, Interval(ge=1, le=9)]
    shelves: list[int]
    note: str | None = None


CALLS: list[tuple[type[Any], dict[str, Any]]] = [
    (Move, {"dx": 0.5, "dy": -0.25}),
    (Say, {"text": "Aisle 4 is blocked."}),
    (Fetch, {"item": "PALLET", "count": 2, "shelves": [3, 4, 9], "note": None}),
]


@dataclasses.dataclass
class Order:
    customer: str
    counts: dict[str, int]
    due: datetime.date


ORDER = {"customer": "Ada", "counts": {"bolts": 3, "nuts": 12, "washers": 40}, "due": "2027-03-01"}

# Each shape of data is a list of these items.
JSON_ITEMS: dict[str, Callable[[int], object]] = {
    "records": lambda i: {
        "id": i,
        "name": f"item {i}",
        "price": i / 4,
        "tags": ["a"],
        "note": None,
    },
    "nested records": lambda i: {"order": {"lines": [{"id": i, "paid": True}, {"id": -i}]}},
    "varying keys": lambda i: {f"{i}-{j}": j for j in range(100)},
    "integers": lambda i: i,
    "floats": lambda i: i / 7,
    "pairs": lambda i: [i, 1],
    "mixed scalars": lambda i: [i, "a", None, True, 0.5] * 20,
    "bools": lambda i: i % 3 == 0,
    "words": lambda i: f"word {i}",
    "accented words": lambda i: f"café {i}",
    "long texts": lambda i: f"{i} café au lait. " * 100,
}


def cases() -> Iterator[Case]:
    for name in USUAL:
        yield _both_ways("plain data, both ways", SUBJECTS[name])
    for subject in unseen(UNSEEN_SEED, 12):
        yield _both_ways("unseen plain data", subject)
    yield from _megabytes_of_json()
    if importlib.util.find_spec("pydantic") is None:
        print("pydantic is not installed, so from_plain is not timed beside it")
        return
    yield from _tool_calls()
    yield from _map_and_date()


def _both_ways(group: str, subject: Subject) -> Case:
    [x], _ = subject.elements(1)
    ours = subject.ours
    from_plain(ours, to_plain(ours, x)).unwrap()  # A refusal would be timed as a fast success.
    names = {"ours": ours, "theirs": subject.theirs, "x": x}
    names |= {"from_plain": from_plain, "to_plain": to_plain}
    calls = "from_plain(ours, to_plain(ours, x))", "theirs.from_jsonable(theirs.to_jsonable([x]))"
    return Case(group, subject.name, *calls, names=names)


def _tool_calls() -> Iterator[Case]:
    """Both sides find the tool by its name, check the arguments and build the same instance."""
    import pydantic

    model = pydantic.create_model("FetchModel", **Fetch.__annotations__)
    tools = [*CALLS, (model, dict(CALLS)[Fetch])]
    union = fh.space_of(Move | Say | Fetch | model)
    adapters = {cls.__name__: pydantic.TypeAdapter(cls) for cls, _ in tools}
    for cls, arguments in tools:
        name = cls.__name__
        call = {name: arguments}
        assert from_plain(union, call).unwrap() == adapters[name].validate_python(arguments)
        names = {"union": union, "call": call, "from_plain": from_plain}
        names |= {"adapters": adapters, "name": name, "arguments": arguments}
        calls = "from_plain(union, call)", "adapters[name].validate_python(arguments)"
        yield Case("from_plain, tool calls", name, *calls, peer_name="pydantic", names=names)


def _map_and_date() -> Iterator[Case]:
    """Both sides get the same parsed data, and build the same instance."""
    import pydantic

    model = pydantic.create_model("OrderModel", **Order.__annotations__)
    for name, cls in ("dataclass", Order), ("pydantic model", model):
        space, adapter = fh.space_of(cls), pydantic.TypeAdapter(cls)
        assert from_plain(space, ORDER).unwrap() == adapter.validate_python(ORDER)
        names = {"space": space, "adapter": adapter, "data": ORDER, "from_plain": from_plain}
        calls = "from_plain(space, data)", "adapter.validate_python(data)"
        yield Case("from_plain, a map and a date", name, *calls, peer_name="pydantic", names=names)


def _megabytes_of_json() -> Iterator[Case]:
    for name, item in JSON_ITEMS.items():
        # Parsed from text, so that no two parts are one object.
        count = 2**20 // (len(json.dumps(item(10_000), ensure_ascii=False).encode()) + 2)
        data = json.loads(json.dumps([item(i) for i in range(count)]))
        names = {"space": fh.Json(), "data": data, "dumps": json.dumps}
        assert data in fh.Json()
        calls = "space.contains(data)", "dumps(data)"
        yield Case(
            "contains, a megabyte of JSON", name, *calls, peer_name="json.dumps", names=names
        )
