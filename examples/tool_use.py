"""An environment whose actions are a language model's tool calls: `python examples/tool_use.py`.

The dataclasses are the whole declaration. They give the tools' JSON Schemas, the check of each
call, and an error from which a wrong call can be corrected. A script stands in for the model.
"""

import enum
import json
from collections.abc import Generator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Any, assert_never

from annotated_types import Interval, MaxLen
from typing_extensions import Doc

import fehu_py as fh
from fehu_py import wire


class Part(enum.Enum):
    BOLT = enum.auto()
    NUT = enum.auto()
    WASHER = enum.auto()


@dataclass(frozen=True)
class Count:
    """Look up how many of each part will be in stock on a day."""

    day: date


@dataclass(frozen=True)
class Order:
    """Order parts."""

    quantities: Annotated[
        dict[Part, Annotated[int, Interval(ge=1, le=50)]],
        Doc("A supplier ships at most 50 of a part at once."),
    ]
    arrival: date


@dataclass(frozen=True)
class Finish:
    """End the task."""

    summary: Annotated[str, MaxLen(200)] = "Done."


@dataclass(frozen=True)
class Invalid:
    """What the model wrote, when it is no call. It is an action, but not a tool."""

    text: str
    reason: str


@dataclass(frozen=True)
class Reply:
    result: dict[str, Any]
    is_error: bool = False


Call = Count | Order | Finish
CALLS: fh.Space[Call] = fh.space_of(Call)
TOOLS = wire.tool_schemas(CALLS)
TODAY, WANTED, TURNS = date(2030, 2, 25), 100, 10


class Stockroom(fh.Env[Reply, Call | Invalid]):
    """The task is to have exactly 100 nuts on a given day, within 10 turns."""

    def _reset(self, seed: int | None, options: fh.Info | None) -> tuple[Reply, fh.Info]:
        self.stock = {part: int(self.rng.integers(5, 45)) for part in Part}
        self.due = TODAY + timedelta(days=int(self.rng.integers(4, 20)))
        self.orders: list[Order] = []
        self.turns = 0
        task = f"Have exactly {WANTED} nuts in stock on the day that is due."
        return Reply({"task": task, "today": str(TODAY), "due": str(self.due)}), {}

    def _step(self, action: Call | Invalid) -> fh.Step[Reply]:
        self.turns += 1
        match action:
            case Count(day):
                reply = Reply({"stock": {part.name: self.stock_on(day, part) for part in Part}})
            case Order(arrival=arrival) if arrival <= TODAY:
                reply = Reply({"error": f"an order must arrive after {TODAY}"}, is_error=True)
            case Order():
                self.orders.append(action)
                reply = Reply({"order": len(self.orders)})
            case Finish():
                reward = float(self.stock_on(self.due, Part.NUT) == WANTED)
                return fh.Step(Reply({"solved": bool(reward)}), reward, terminated=True)
            case Invalid(reason=reason):
                reply = Reply({"error": reason}, is_error=True)
            case _:
                assert_never(action)
        return fh.Step(reply, 0.0, truncated=self.turns == TURNS)

    def stock_on(self, day: date, part: Part) -> int:
        arrived = (order for order in self.orders if order.arrival <= day)
        return self.stock[part] + sum(order.quantities.get(part, 0) for order in arrived)


def action_of(text: str) -> Call | Invalid:
    """Read what the model wrote. A mistake is an action too, so it costs a turn and is recorded."""
    text = text.encode(errors="backslashreplace").decode()  # No str space takes a lone surrogate.
    try:
        call = json.loads(text)
    except (ValueError, RecursionError) as error:
        return Invalid(text, f"this is not JSON: {error}")
    names = [tool["name"] for tool in TOOLS]
    match call:
        case {"name": name, "arguments": arguments} if name in names:
            result = wire.from_plain(CALLS, {name: arguments})
            return result.value if isinstance(result, fh.Ok) else Invalid(text, str(result))
        case _:
            return Invalid(text, f"a call has 'arguments', and a 'name' that is one of {names}")


def tool_call(name: str, arguments: object) -> str:
    return json.dumps({"name": name, "arguments": arguments})


def scripted_agent(task: str) -> Generator[str, str, None]:
    """Send JSON and get JSON back, making three of the mistakes that a model would."""
    due = json.loads(task)["due"]
    yield tool_call("Count", {"day": "2030-02-29"})
    counted = json.loads((yield tool_call("Count", {"day": due})))
    lacking = WANTED - counted["stock"]["NUT"]
    for quantities in {"nuts": lacking}, {"NUT": lacking}, {"NUT": 50}, {"NUT": lacking - 50}:
        yield tool_call("Order", {"quantities": quantities, "arrival": due})
    yield tool_call("Finish", {})


def play(env: fh.Env[Reply, Call | Invalid], seed: int) -> float:
    """Play one episode, and return its reward."""
    reply, _ = env.reset(seed=seed)
    task = json.dumps(reply.result)
    print("task:", task)
    agent = scripted_agent(task)
    text = next(agent)
    while True:
        step = env.step(action_of(text))
        answer = json.dumps(step.observation.result)
        print(f"agent: {text}\nstockroom: {answer}")
        if step.terminated or step.truncated:
            return step.reward
        text = agent.send(answer)


if __name__ == "__main__":
    for tool in TOOLS:
        print("tool:", json.dumps(tool))
    print("reward:", play(Stockroom(), seed=0))
