"""An environment whose actions are a language model's tool calls: `python examples/tool_use.py`.

Three dataclasses are the whole declaration. They give the tools' JSON Schemas, the check of each
call, and an error from which a wrong call can be corrected. A script stands in for the model.
"""

import enum
import json
from collections.abc import Generator
from dataclasses import dataclass
from typing import Annotated, assert_never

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
    """Look up how many of a part are in stock."""

    part: Part


@dataclass(frozen=True)
class Order:
    """Order more of a part."""

    part: Part
    quantity: Annotated[int, Interval(ge=1, le=50), Doc("A supplier ships at most 50 at once.")]


@dataclass(frozen=True)
class Finish:
    """End the task."""

    summary: Annotated[str, MaxLen(200)] = "Done."


@dataclass(frozen=True)
class Reply:
    text: str
    stock: Annotated[int, Interval(ge=0)] | None = None


Call = Count | Order | Finish
WANTED = 100


class Stockroom(fh.Env[Reply, Call]):
    """The task is to bring the stock of nuts to exactly 100."""

    def _reset(self, seed: int | None, options: fh.Info | None) -> tuple[Reply, fh.Info]:
        self.stock = {part: int(self.rng.integers(5, 45)) for part in Part}
        return Reply(f"Bring the stock of nuts to {WANTED}."), {}

    def _step(self, action: Call) -> fh.Step[Reply]:
        match action:
            case Count(part):
                reply = Reply("Counted.", self.stock[part])
            case Order(part, quantity):
                self.stock[part] += quantity
                reply = Reply("Delivered.", self.stock[part])
            case Finish():
                reward = float(self.stock[Part.NUT] == WANTED)
                return fh.Step(Reply("Goodbye."), reward, True, False, {})
            case _:
                assert_never(action)
        return fh.Step(reply, 0.0, False, False, {})


def tool_call(name: str, **arguments: object) -> str:
    return json.dumps({"name": name, "arguments": arguments})


def scripted_agent() -> Generator[str, str, None]:
    """Send JSON and get JSON back, making two of the mistakes that a model would."""
    yield tool_call("Count", part="nuts")
    counted = json.loads((yield tool_call("Count", part="NUT")))
    lacking = WANTED - counted["stock"]
    yield tool_call("Order", part="NUT", quantity=lacking)
    yield tool_call("Order", part="NUT", quantity=50)
    yield tool_call("Order", part="NUT", quantity=lacking - 50)
    yield tool_call("Finish")


def main() -> None:
    env, agent = Stockroom(), scripted_agent()
    for tool in wire.tool_schemas(env.action_space):
        print("tool:", json.dumps(tool))
    task, _ = env.reset(seed=0)
    print("task:", task.text)
    text = next(agent)
    while True:
        print("agent:", text)
        call = json.loads(text)
        match wire.from_plain(env.action_space, {call["name"]: call["arguments"]}):
            case fh.Ok(action):
                step = env.step(action)
                if step.terminated:
                    print("reward:", step.reward)
                    return
                answer = wire.to_plain(env.observation_space, step.observation)
            case fh.Err() as refusal:  # The environment never sees a bad call.
                answer = {"error": str(refusal)}
        print("stockroom:", json.dumps(answer))
        text = agent.send(json.dumps(answer))


if __name__ == "__main__":
    main()
