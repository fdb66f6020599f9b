"""The tool-use example, run as a user runs it."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

import fehu_py as fh
from examples.tool_use import TURNS, Call, Invalid, Reply, Stockroom, action_of, play, tool_call
from fehu_py.episodes import Recorder, load, replay

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "tool_use.py"


@pytest.mark.slow
def test_the_agent_gets_our_errors_and_finishes_its_task():
    printed = subprocess.check_output([sys.executable, "-W", "error", EXAMPLE], text=True)
    assert printed.count("tool: ") == 3
    assert "Count.day: expected a date that exists" in printed
    assert "unknown label 'nuts' (did you mean 'NUT'?)" in printed
    assert "is above the upper bound 50" in printed
    assert printed.endswith("reward: 1.0\n")


def test_mistakes_are_recorded(tmp_path):
    with Recorder(Stockroom(), tmp_path) as env:
        assert play(env, seed=1) == 1
    spaces = {"observation_space": fh.space_of(Reply), "action_space": fh.space_of(Call | Invalid)}
    [episode] = load(tmp_path, **spaces)
    mistakes = [action for action, step in episode.steps() if step.observation.is_error]
    assert [type(action) for action in mistakes] == [Invalid] * 3
    assert "2030-02-29" in mistakes[0].text
    assert isinstance(replay(Stockroom(), episode), fh.Ok)


@pytest.mark.parametrize(
    "text",
    [
        *("", "Count", "[]", "\ud800", pytest.param("[" * 100_000, id="deep")),
        tool_call("Invalid", {"text": "", "reason": ""}),
        tool_call("summary", "The name of a field is not the name of a tool."),
        tool_call("Finish", {"summary": "\ud800"}),
        tool_call("Order", {"quantities": {"\ud800": 1}, "arrival": "2030-03-01"}),
    ],
)
def test_any_mistake_costs_a_turn(text):
    env, action = Stockroom(), action_of(text)
    env.reset(seed=0)
    steps = [env.step(action) for _ in range(TURNS)]
    assert action.reason
    assert all(step.observation.is_error for step in steps)
    assert steps[-1].truncated


@pytest.mark.slow
def test_a_real_mcp_client_plays_an_episode_over_stdio():
    mcp = pytest.importorskip("mcp", reason="it is in the dev extra")
    program = mcp.StdioServerParameters(
        command=sys.executable,
        args=[str(EXAMPLE.with_stem("tool_use_mcp"))],
        env={"PYTHONPATH": str(ROOT)},
    )

    async def session():
        async with mcp.Client(program) as client:

            async def call(name, *, is_error=False, **arguments):
                result = await client.call_tool(name, arguments)
                assert result.is_error == is_error
                return json.loads(result.content[0].text)

            listed = await client.list_tools()
            assert [tool.name for tool in listed.tools] == ["Count", "Finish", "Order"]
            due = json.loads(client.instructions)["due"]
            assert "Count.day" in (await call("Count", is_error=True, day="soon"))["error"]
            lacking = 100 - (await call("Count", day=due))["stock"]["NUT"]
            for quantity in (50, lacking - 50):
                await call("Order", quantities={"NUT": quantity}, arrival=due)
            assert await call("Finish") == {"solved": True}
            assert await call("Finish", is_error=True) == {"error": "the episode is over"}

    asyncio.run(session())
