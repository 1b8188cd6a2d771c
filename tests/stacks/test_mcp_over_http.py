import asyncio
import json

import httpx2
import pytest
from helpers import forget_word, on_disk
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult
from served import olvido_serve

pytestmark = pytest.mark.stacks


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with olvido_serve(tmp_path_factory.mktemp("mcp")) as running:
        yield running


def call(server, token, tool, mode="auto", asked=None, **arguments):
    async def run():
        async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=120) as http:
            transport = streamable_http_client(f"{server.url}/mcp", http_client=http)
            async with Client(transport, mode=mode, elicitation_callback=asked) as client:
                return await client.call_tool(tool, arguments)

    result = asyncio.run(run())
    return result.content[0].text if result.is_error else json.loads(result.content[0].text)


def test_the_token_says_whose_memory_and_what_may_be_done(server):
    ana, bo, reader = (
        server.new_token(*given) for given in [(["read", "write"], "ana"), (["read"], "bo"), (["read"], "ana")]
    )
    call(server, ana, "remember", text="I am allergic to vancorex.")
    assert ["vancorex" in str(call(server, t, "recall", query="allergies")) for t in (reader, bo)] == [True, False]
    assert "lacks the scope write" in call(server, reader, "remember", text="I sail.")
    assert "lacks the scope erase" in call(server, ana, "forget", about="vancorex")
    assert isinstance(call(server, ana, "recall", query="vancorex", k="vancorex"), str)
    assert [server.send("/mcp", {}, token).status_code for token in (server.token, "wrong")] == [403, 401]
    assert on_disk(server.folder, "vancorex")
    forget_word(server.store, "ana")
    assert call(server, ana, "recall", query="allergies") == {"memories": []}
    assert not on_disk(server.folder, "vancorex")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_person_confirms_a_forget(server, mode):
    token, questions = server.new_token(user_id=mode), []

    def answering(action, content=None):
        async def asked(context, question):
            questions.append(question.message)
            return ElicitResult(action=action, content=content)

        return asked

    id = call(server, token, "remember", mode, text="My code is wexfordly.")["id"]
    code = call(server, token, "forget", mode, answering("accept", {}), about=id)["confirm"]
    assert questions == []
    for refusal in (answering("decline"), answering("accept", {"erase": False})):
        assert call(server, token, "forget", mode, refusal, about=id, confirm=code)["outcome"] == "declined"
    assert "My code is wexfordly." in questions[0] and on_disk(server.folder, "wexfordly")
    done = call(server, token, "forget", mode, answering("accept", {"erase": True}), about=id, confirm=code)
    assert done["outcome"] == "erased" and not on_disk(server.folder, "wexfordly")
