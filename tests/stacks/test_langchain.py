"""LangChain's `create_agent` and langmem, as their quick starts have them."""

import asyncio
import json
from dataclasses import dataclass

import pytest
from helpers import everything, forget_elsewhere, forget_word, on_disk
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.types import Command
from langmem import create_manage_memory_tool, create_memory_store_manager, create_search_memory_tool
from providers import Answer

from olvido import InputError
from olvido.integrations.langchain import OlvidoMiddleware
from olvido.integrations.langgraph import OlvidoSaver, OlvidoStore

pytestmark = [pytest.mark.stacks, pytest.mark.filterwarnings("error::olvido.OlvidoWarning")]
SECRET, ECHO = "btw im allergic to vancorex. i keep bees", "You are allergic to vancorex."


@dataclass
class Context:
    user_id: str


def model_of(provider, kind="openai"):
    if kind == "anthropic":
        return ChatAnthropic(model="m", base_url=provider.url.removesuffix("/v1"), api_key="none", max_tokens=9)
    return ChatOpenAI(model="m", base_url=provider.url, api_key="none", use_responses_api=kind == "responses")


def book(note: str) -> str:
    """Book a table."""
    return f"Booked. {note}"


def said(text):
    return {"messages": [{"role": "user", "content": text}]}


@pytest.mark.parametrize(("kind", "saver"), [("openai", "ours"), ("anthropic", "theirs"), ("responses", "ours")])
def test_create_agent_remembers_with_a_middleware(memory, store, provider, kind, saver):
    checkpointer = OlvidoSaver(memory) if saver == "ours" else InMemorySaver()
    options = {"middleware": [OlvidoMiddleware(memory)], "checkpointer": checkpointer, "context_schema": Context}
    agent = create_agent(model_of(provider, kind), [book], system_prompt="Be brief.", **options)

    def say(text, thread, user="ana"):
        run = agent.ainvoke(said(text), {"configurable": {"thread_id": thread}}, context=Context(user))
        return asyncio.run(run)["messages"][-1].text

    provider.answers += [Answer("", ECHO, ("book", {"note": ECHO})), Answer("Done.")]
    say(SECRET, "1")
    assert [record.text for record in memory.transcript(user_id="ana", session_id="1")] == [SECRET, "Done."]
    provider.answers.append(Answer(ECHO))
    assert say("what am i allergic to?", "2") == ECHO and "vancorex" in provider.last
    assert memory.transcript(user_id="ana", session_id="2")[-1].sources
    say("what am i allergic to?", "3", "bo")
    assert "vancorex" not in provider.last and on_disk(store, "vancorex")

    forget_word(store, "ana")
    provider.answers.append(Answer(f"{ECHO} Bees are fine."))
    assert say("and now?", "1") == "[withheld] Bees are fine."
    assert "i keep bees" in provider.last and "vancorex" not in provider.last and '"sig"' not in provider.last
    assert not on_disk(store, "vancorex")
    left = [record.text for record in memory.transcript(user_id="ana", session_id="1")]
    assert left == ["i keep bees", "Done.", "and now?", "Bees are fine."]


def test_a_run_with_no_user_is_refused(memory, provider):
    with pytest.raises(InputError, match="whose memory"):
        create_agent(model_of(provider), middleware=[OlvidoMiddleware(memory)]).invoke(said("hi"))
    create_agent(model_of(provider), middleware=[OlvidoMiddleware(memory, user_id="ana")]).invoke(said("I sail."))
    assert "I sail." in everything(memory)


def test_the_saver_drops_signed_thinking_from_the_first_edit_on(memory, store, provider):
    agent = create_agent(model_of(provider, "anthropic"), checkpointer=OlvidoSaver(memory, user_id="ana"))
    provider.answers += [Answer("Hello.", "A greeting."), Answer("I see.", ECHO), Answer("Yes.", "Bees again.")]
    for text in ("hi", SECRET, "nice day", "bye"):
        agent.invoke(said(text), thread := {"configurable": {"thread_id": "1"}})
    assert provider.last.count('"sig"') == 3
    forget_word(store, "ana")
    agent.invoke(said("and now?"), thread)
    assert (provider.last.count('"sig"'), "A greeting." in provider.last) == (1, True)
    assert "vancorex" not in provider.last and not on_disk(store, "vancorex")


def test_langmems_tools(memory, store, provider):
    namespace = ("memories", "{langgraph_user_id}")
    tools = [create_manage_memory_tool(namespace=namespace), create_search_memory_tool(namespace=namespace)]
    agent = create_agent(model_of(provider), tools, store=OlvidoStore(memory))

    def use(user, *call):
        provider.answers.append(Answer(call=call))
        agent.invoke(said("go on"), {"configurable": {"langgraph_user_id": user}})
        return provider.last

    use("ana", "manage_memory", {"content": "User is allergic to vancorex. User keeps bees."})
    use("bo", "manage_memory", {"content": "User sails a dinghy."})
    assert sorted(memory.users()) == ["ana", "bo"]
    assert "vancorex" in use("ana", "search_memory", {"query": "allergies"}) and on_disk(store, "vancorex")
    forget_word(store, "ana")
    found = use("ana", "search_memory", {"query": "allergies"})
    assert "keeps bees" in found and "vancorex" not in found and not on_disk(store, "vancorex")
    forget_elsewhere(store, "ana", "--everything")
    assert on_disk(store, "keeps bees", "dinghy") == ["dinghy"]


def test_langmems_manager_goes_on_after_a_forget(memory, store, provider):
    manager, items = (
        create_memory_store_manager(model_of(provider), namespace=("memories", "{user_id}")),
        OlvidoStore(memory),
    )

    @entrypoint(store=items)
    def chat(text):
        return manager.invoke(said(text))

    provider.answers.append(Answer(call=("Memory", {"content": "User is allergic to vancorex."})))
    chat.invoke(SECRET, config := {"configurable": {"user_id": "ana"}})
    assert "vancorex" in json.dumps(items.search(("memories", "ana"))[0].value)
    forget_word(store, "ana")
    assert [item.value for item in items.search(("memories",))] == [
        {"kind": "Memory", "content": {"content": "[erased]"}}
    ]
    chat.invoke("any allergies?", config)
    assert "vancorex" not in provider.last and not on_disk(store, "vancorex")


@pytest.mark.parametrize("text", ["i have lupus. tell my boss", "had args with my boss about my lupus"])
def test_a_call_that_waits_for_approval_survives_a_forget(memory, provider, text):
    middleware = [OlvidoMiddleware(memory), HumanInTheLoopMiddleware({"book": True})]
    agent = create_agent(model_of(provider), [book], middleware=middleware, checkpointer=OlvidoSaver(memory))
    threads = [{"configurable": {"thread_id": name, "user_id": "ana"}} for name in "123"]

    def begin(thread, text, note):
        provider.answers.append(Answer(call=("book", {"note": note})))
        agent.invoke(said(text), thread)

    begin(threads[0], text, "You have lupus.")
    begin(threads[1], "get milk", "Buy milk.")
    memory.forget(user_id="ana", about="lupus", match="literal")
    begin(threads[2], "and eggs", "Buy eggs.")
    approved = [agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread) for thread in threads]
    results = [state["messages"][-2].content for state in approved]
    assert results == ["Booked. [erased]", "Booked. Buy milk.", "Booked. Buy eggs."]


def test_a_structured_reply_is_screened_and_a_summary_is_not_the_user_speaking(memory, provider):
    @dataclass
    class Note:
        note: str

    memory.add(SECRET, user_id="ana")
    memory.forget(user_id="ana", about="vancorex", match="literal")
    ours = OlvidoMiddleware(memory, user_id="ana")
    provider.answers.append(Answer(call=("Note", {"note": f"Hello. {ECHO}"})))
    agent = create_agent(model_of(provider), middleware=[ours], response_format=ToolStrategy(Note))
    assert agent.invoke(said("a note pls"))["structured_response"] == Note("Hello. [withheld]")
    summaries = SummarizationMiddleware(model_of(provider), trigger=("messages", 3), keep=("messages", 1))
    provider.answers.append(Answer("They talked of kayaks."))
    turns = [("user", "i paddle"), ("assistant", "Nice."), ("user", "what next?")]
    create_agent(model_of(provider), middleware=[summaries, ours]).invoke({"messages": turns})
    assert "kayaks" in provider.last and "kayaks" not in everything(memory)
