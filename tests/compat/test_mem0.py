import asyncio
import threading

import pytest
from helpers import forget_word, hashed, on_disk
from openai import OpenAI
from providers import Provider

import olvido
from olvido.compat.mem0 import AsyncMemory, Memory
from olvido.compat.mem0.exceptions import ValidationError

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
        (lambda m: m.add("x", memory_type="other", **ANA), "memory_type"),
        (lambda m: m.add("x"), "at least one"),
        (lambda m: m.add("x", expiration_date="soon", **ANA), "expiration_date"),
        (lambda m: m.search("x"), "at least one"),
        (lambda m: m.search(" ", filters=ANA), "blank"),
        (lambda m: m.search("x", filters=ANA, threshold=2), "threshold"),
        (lambda m: m.get_all(filters=ANA | {"n": {"gt": 1, "near": 1}}), "operator"),
        (lambda m: m.delete_all(), "at least one"),
        (lambda m: m.delete("0" * 32), "not found"),
    ],
)
def test_a_mistake_is_a_value_error_too(mem0, call, problem):
    with pytest.raises(ValueError, match=problem) as raised:
        call(mem0)
    assert isinstance(raised.value, olvido.InputError) and isinstance(raised.value, ValidationError)


def test_mem0s_first_example_with_its_configuration(store, monkeypatch):
    monkeypatch.setenv("OLVIDO_STORE", str(store))
    config = {"llm": {"provider": "openai", "config": {"api_key": "sk-1"}}, "vector_store": {"provider": "qdrant"}}
    with pytest.warns(olvido.OlvidoWarning, match="ignored: llm, vector_store") as warned:
        memory = Memory.from_config(config)
    with memory, Provider().running() as provider, OpenAI(base_url=provider.url, api_key="none") as client:

        def chat(message):
            found = memory.search(query=message, filters=ANA, top_k=3)
            messages = [{"role": "system", "content": str(memories(found))}, {"role": "user", "content": message}]
            reply = client.chat.completions.create(model="m", messages=messages).choices[0].message.content
            memory.add([*messages, {"role": "assistant", "content": reply}], user_id="ana")
            return provider.last

        chat("btw im allergic to vancorex")
        assert "vancorex" in chat("any allergies?") and on_disk(store, "vancorex")
        forget_word(store, "ana")
        assert "vancorex" not in chat("any allergies?") and not on_disk(store, "vancorex")
    assert len(warned) == 1 and "sk-1" not in str(warned[0].message)


def test_one_fact_in_two_scopes_is_a_memory_in_each(mem0):
    one, two = (mem0.add("I keep bees.", agent_id=agent, **ANA)["results"][0]["id"] for agent in ("one", "two"))

    def seen(agent):
        found = (
            mem0.get_all(filters=ANA | {"agent_id": agent}),
            mem0.search("bees", user_id="ana", agent_id=agent, limit=5),
        )
        listed, searched = ([(item["id"], item["memory"]) for item in each["results"]] for each in found)
        assert listed == searched
        return listed

    assert (seen("one"), seen("two")) == ([(one, "I keep bees.")], [(two, "I keep bees.")])
    assert [mem0.get(id)["agent_id"] for id in (one, two)] == ["one", "two"]
    mem0.update(one, "I keep wasps.")
    assert (seen("one"), seen("two")) == ([(one, "I keep wasps.")], [(two, "I keep bees.")])
    mem0.delete(one)
    assert (seen("one"), seen("two"), mem0.get(one)) == ([], [(two, "I keep bees.")], None)


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"AND": [ANA, {"n": {"gte": 2, "lt": 3}}]}, [2]),
        (ANA | {"OR": [{"n": 1}, {"run_id": "r3"}]}, [1, 3]),
        (ANA | {"NOT": [{"n": {"in": [1, 2]}}]}, [3]),
        ({"OR": [{"user_id": 7}, {"user_id": "ana", "n": 1}]}, [1, 4]),
        ({"user_id": "*", "n": {"ne": 1}, "created_at": {"gte": "2020-01-01"}}, [2, 3, 4]),
    ],
)
def test_filters(mem0, filters, found):
    for n in range(1, 5):
        mem0.add(f"Hive {n}", user_id="ana" if n < 4 else 7, run_id=f"r{n}", metadata={"n": n}, infer=False)
    for each in (mem0.get_all(filters=filters), mem0.search("hive", filters=filters)):
        assert sorted(item["metadata"]["n"] for item in each["results"]) == found


def test_expiry_images_and_what_is_ignored(mem0):
    [added] = mem0.add("I keep bees.", expiration_date="2020-01-01", **ANA)["results"]
    assert memories(mem0.search("bees", filters=ANA)) == memories(mem0.get_all(filters=ANA)) == []
    assert mem0.get_all(filters=ANA, show_expired=True)["results"][0]["expiration_date"] == "2020-01-01"
    mem0.update(added["id"], expiration_date=None)
    assert memories(mem0.search("bees", filters=ANA)) == ["I keep bees."]
    image = {"role": "user", "content": {"type": "image_url", "image_url": {"url": "https://example.org/a.png"}}}
    with pytest.warns(olvido.OlvidoWarning, match="images, prompt") as warned:
        assert [mem0.add(image, prompt="Be terse.", **ANA) for _ in range(2)] == [{"results": []}] * 2
    assert len(warned) == 1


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
