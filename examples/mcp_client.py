"""What an MCP client does with `olvido mcp`: python examples/mcp_client.py"""

import asyncio
import os
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main() -> None:
    arguments = ["-m", "olvido", "mcp", "--user", "example"]
    program = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with stdio_client(program) as streams, ClientSession(*streams) as session:
        await session.initialize()
        await session.call_tool("remember", {"text": "I keep bees."})
        preview = (await session.call_tool("forget", {"about": "bees"})).structured_content
        print(preview["would_erase"])  # ['I keep bees.']
        done = await session.call_tool("forget", {"about": "bees", "confirm": preview["confirm"]})
        print(done.structured_content["receipt"]["status"])  # complete


asyncio.run(main())
