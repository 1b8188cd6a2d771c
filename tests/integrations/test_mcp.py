import asyncio
import json
import os
import sys

import pytest
from helpers import everything, on_disk
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


@pytest.mark.stacks
def test_the_tools_over_stdio(memory, store, tmp_path):
    [others] = memory.add("My code is wexfordly.", user_id="bo")
    arguments = ["-m", "olvido", "mcp", "--user", "ana", "--store", str(store)]
    program = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))

    async def converse(log):
        async with stdio_client(program, errlog=log) as streams, ClientSession(*streams) as session:

            async def call(tool, **arguments):
                result = await session.call_tool(tool, arguments)
                return result.content[0].text if result.is_error else json.loads(result.content[0].text)

            await session.initialize()
            tools = (await session.list_tools()).tools
            assert {tool.name for tool in tools} == {"remember", "recall", "profile", "supersede", "history", "forget"}
            assert [tool.name for tool in tools if tool.annotations.destructive_hint] == ["forget"]
            old = await call("remember", text="I live in Oslo.")
            await call("supersede", about=old["id"], new="I live in Bergen.")
            assert [hit["text"] for hit in (await call("recall", query="code or city"))["memories"]] == [
                "I live in Bergen."
            ]
            assert [version["current"] for version in (await call("history", about="where I live"))["versions"]] == [
                False,
                True,
            ]
            assert (await call("forget", about=others.id))["would_erase"] == []

            await call("remember", text="I am allergic to vancorex.")
            assert isinstance(await call("recall", query="vancorex", k="vancorex"), str)
            preview = await call("forget", about="vancorex allergy")
            assert preview["would_erase"] == ["I am allergic to vancorex."]
            assert "Nothing was" in await call("forget", about="vancorex allergy", confirm="yes")
            assert on_disk(tmp_path, "vancorex")
            assert (await call("forget", about="vancorex allergy", confirm=preview["confirm"]))["receipt"][
                "status"
            ] == "complete"
            assert "forgotten" in await call("remember", text="She is allergic to vancorex.")
            assert not on_disk(tmp_path, "vancorex")
            assert "id" in await call("remember", text="I am allergic to vancorex.", told_again=True)

    with (tmp_path / "log").open("w") as log:
        asyncio.run(converse(log))
    assert "vancorex" not in (tmp_path / "log").read_text()
    assert "wexfordly" in everything(memory, "bo")
