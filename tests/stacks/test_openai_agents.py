import asyncio
import json

import pytest
from agents import Agent, OpenAIResponsesModel, Runner, function_tool
from agents.memory import Session, SessionSettings
from helpers import forget_word, on_disk
from openai import AsyncOpenAI
from providers import Answer

from olvido import ForgottenError, InputError
from olvido.integrations.openai_agents import OlvidoSession

pytestmark = pytest.mark.stacks
ECHO = "You are allergic to vancorex."


@function_tool
def book(note: str, day: int) -> str:
    """Book a table."""
    return f"Booked. {note}"


def say(provider, session, text):
    async def run():
        async with AsyncOpenAI(base_url=provider.url, api_key="none") as client:
            agent = Agent(name="Assistant", model=OpenAIResponsesModel("m", client), tools=[book])
            return (await Runner.run(agent, text, session=session)).final_output

    return asyncio.run(run())


def test_a_forget_reaches_the_sessions_history(memory, store, provider):
    session = OlvidoSession("conversation_123", memory, user_id="ana")
    assert isinstance(session, Session)
    provider.answers += [Answer("", "Booking it.", ("book", {"note": ECHO, "day": 3})), Answer("Done.")]
    say(provider, session, "btw im allergic to vancorex. i keep bees")
    say(provider, session, "thanks")
    assert (provider.last.count("vancorex"), '"sig"' in provider.last) == (3, True) and on_disk(store, "vancorex")
    assert "vancorex" in memory.export(user_id="ana")[-1].text

    assert forget_word(store, "ana")["places"]["threads"]["status"] == "erased"
    provider.answers.append(Answer(f"{ECHO} Bees are fine."))
    say(provider, session, "and now?")
    first, call, result, *_ = sent = provider.requests[-1]["input"]
    assert (first["content"], json.loads(call["arguments"])) == ("i keep bees", {"note": "[erased]", "day": 3})
    assert (result["output"], "id" in call, '"sig"' in json.dumps(sent)) == ("Booked.", False, False)
    assert not on_disk(store, "vancorex")
    say(provider, session, "im allergic to vancorex")
    assert "vancorex" in str(asyncio.run(session.get_items(limit=2)))


def test_the_rest_of_the_protocol(fast, store):
    items = [{"role": "user", "content": text} for text in ("My pet is a quokka.", "It is called Wexford.")]
    session = OlvidoSession("s", fast, user_id="ana", session_settings=SessionSettings(limit=1))

    async def use():
        assert await session.pop_item() is None
        await session.add_items(items)
        assert [await session.get_items(limit) for limit in (None, 0, 5)] == [items[1:], [], items]
        with pytest.raises(InputError, match="another user_id"):
            await OlvidoSession("s", fast, user_id="bo").get_items()
        assert (await session.pop_item(), on_disk(store, "quokka", "Wexford")) == (items[1], ["quokka"])
        await session.get_items()
        fast.forget(user_id="ana", session_id="s")
        with pytest.raises(ForgottenError):
            await session.add_items([{"role": "assistant", "content": "A quokka!"}])
        assert await session.get_items() == []
        await session.add_items(items)
        await session.clear_session()

    asyncio.run(use())
    assert not on_disk(store, "quokka")
