"""The stockroom's tools for an MCP client, which starts `python examples/tool_use_mcp.py`.

One connection plays one episode. It needs the package `mcp`.
"""

import asyncio
import json

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from tool_use import TOOLS, Call, Invalid, Reply, Stockroom, action_of, tool_call

import fehu_py as fh


def server_of(env: fh.Env[Reply, Call | Invalid]) -> Server[object]:
    """Start an episode, whose task becomes the server's instructions."""
    task, _ = env.reset()

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in TOOLS])

    async def call_tool(context: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            reply = env.step(action_of(tool_call(call.name, call.arguments or {}))).observation
        except fh.StateError:
            reply = Reply({"error": "the episode is over"}, is_error=True)
        text = types.TextContent(type="text", text=json.dumps(reply.result))
        return types.CallToolResult(content=[text], is_error=reply.is_error)

    return Server(
        "stockroom",
        instructions=json.dumps(task.result),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def main() -> None:
    server = server_of(Stockroom())
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
