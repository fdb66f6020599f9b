"""Plain data, checked in both directions, beside Gymnasium's unchecked form and beside pydantic."""

import dataclasses
import enum
from collections.abc import Iterator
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


def cases() -> Iterator[Case]:
    for name in USUAL:
        yield _both_ways("plain data, both ways", SUBJECTS[name])
    for subject in unseen(UNSEEN_SEED, 12):
        yield _both_ways("unseen plain data", subject)
    yield from _tool_calls()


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
    try:
        import pydantic
    except ModuleNotFoundError:
        print("pydantic is not installed, so tool calls are not timed")
        return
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
