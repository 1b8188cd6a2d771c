import asyncio
import threading

import pytest
from helpers import hashed, on_disk

import olvido
from olvido.compat.mem0 import AsyncMemory, Memory

ANA = {"user_id": "ana"}


@pytest.fixture
def mem0(store, monkeypatch):
    monkeypatch.setenv("OLVIDO_STORE", str(store))
    memory = Memory.from_config({"version": "v1.1"})
    yield memory
    memory.close()


def memories(found):
    return [item["memory"] for item in found["results"]]


@pytest.mark.parametrize("infer", [True, False])
def test_a_memorys_life(mem0, store, infer):
    [added] = mem0.add("I am allergic to vancorex.", metadata={"topic": "health"}, infer=infer, **ANA)["results"]
    mem0.add("I keep bees.", **ANA)
    id = added["id"]
    assert added["event"] == "ADD"
    for text in ("I am allergic to latex.", "I am allergic to soy."):
        mem0.update(id, text)
    [hit] = mem0.search("allergies", filters=ANA, top_k=1)["results"]
    assert (hit["id"], hit["memory"], hit["metadata"]) == (id, "I am allergic to soy.", {"topic": "health"})
    assert mem0.get(id)["memory"] == "I am allergic to soy."
    assert sorted(memories(mem0.get_all(filters=ANA))) == ["I am allergic to soy.", "I keep bees."]
    assert [(step["event"], step["old_memory"]) for step in mem0.history(id)][:2] == [
        ("ADD", None),
        ("UPDATE", added["memory"]),
    ]
    assert on_disk(store, "vancorex")
    mem0.delete(id)
    assert (mem0.get(id), mem0.history(id), memories(mem0.get_all(filters=ANA))) == (None, [], ["I keep bees."])
    assert not on_disk(store, "vancorex", "latex")


def test_messages_scopes_and_filters(mem0):
    turns = [{"role": "user", "content": "Hi! I keep bees. I sail."}, {"role": "assistant", "content": "Lovely."}]
    assert memories(mem0.add(turns, run_id="r1", **ANA)) == ["I keep bees.", "I sail."]
    assert memories(mem0.add(turns, agent_id="bot", infer=False, metadata={"n": 1})) == [
        turn["content"] for turn in turns
    ]
    mem0.add("I row.", run_id="r2", **ANA)
    assert memories(mem0.search("bees", filters={"agent_id": "bot", "n": {"in": [1]}}, top_k=1)) == [
        turns[0]["content"]
    ]
    assert memories(mem0.search("bees", filters=ANA, threshold=0.4)) == ["I keep bees."]
    mem0.delete_all(run_id="r1", **ANA)
    assert memories(mem0.get_all(filters=ANA)) == ["I row."]
    mem0.reset()
    assert mem0.olvido.users() == []


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda m: m.add("x", memory_type="procedural_memory", **ANA), "memory_type"),
        (lambda m: m.add("x"), "at least one"),
        (lambda m: m.search("x", user_id="ana"), "filters="),
        (lambda m: m.search("x", filters=ANA, rerank=True), "rerank"),
        (lambda m: m.get_all(filters=ANA | {"n": {"gt": 1}}), "operator"),
        (lambda m: m.delete_all(), "at least one"),
        (lambda m: m.delete("0" * 32), "no memory"),
        (lambda m: Memory.from_config({"vector_store": {}}), "vector_store"),
    ],
)
def test_what_is_not_supported_raises(mem0, call, problem):
    with pytest.raises(olvido.InputError, match=problem):
        call(mem0)


def test_async_mem0(mem0):
    async def use():
        async with AsyncMemory() as memory:
            await memory.add("I keep bees.", **ANA)
            return await memory.search("bees", filters=ANA)

    assert memories(asyncio.run(use())) == ["I keep bees."]


def test_the_async_api_leaves_the_loop_free_and_forgets(store):
    loop_ran = threading.Event()

    def model(messages):
        assert loop_ran.wait(30)
        return "Noted."

    async def use():
        async with olvido.AsyncMemory(store, embedder=hashed) as memory, olvido.AsyncAgent(memory, model) as agent:
            chat = asyncio.create_task(agent.chat("I am allergic to vancorex.", **ANA))
            await asyncio.sleep(0.05)
            loop_ran.set()
            assert await chat == "Noted."
            await memory.transaction(lambda branch: branch.add("I keep bees."), **ANA)
            assert (await memory.scan("vancorex")).found
            receipt = await memory.forget(about="vancorex", match="literal", **ANA)
            assert (await memory.verify(receipt)).ok
            return [record.text for record in await memory.transcript(**ANA)]

    assert asyncio.run(use()) == ["Noted.", "I keep bees."]
    assert not on_disk(store, "vancorex")


@pytest.mark.parametrize("infer", [True, False])
def test_a_hold_hides_what_was_forgotten_and_no_more(mem0, infer):
    mem0.add("I keep bees. I have lupus.", metadata={"dx": "lupus", "n": 1}, infer=infer, **ANA)
    mem0.olvido.hold(mem0.olvido.transcript(**ANA), **ANA)
    mem0.olvido.forget(about="lupus", match="literal", **ANA)
    for found in (mem0.get_all(filters=ANA), mem0.search("lupus", filters=ANA)):
        assert [(item["memory"], item["metadata"]) for item in found["results"]] == [("I keep bees.", {"n": 1})]
