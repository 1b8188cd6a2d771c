import asyncio
import dataclasses
import datetime
import tempfile
import uuid

import pytest
from helpers import Scripted, hashed, on_disk, run
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from olvido import ForgottenError, InputError, Memory
from olvido.integrations.langgraph import OlvidoSaver, OlvidoStore
from olvido.integrations.langgraph.trees import from_tree, to_tree

pytestmark = pytest.mark.filterwarnings("ignore:An item's owner")
SECRET = "I am allergic to vancorex."


def test_langgraphs_conformance_suite():
    @checkpointer_test(name="OlvidoSaver")
    async def saver():
        with tempfile.TemporaryDirectory() as folder, Memory(folder, embedder=hashed) as memory:
            yield OlvidoSaver(memory, user_id="ana")

    report = asyncio.run(validate(saver))
    assert all(result.passed for result in report.results.values()), report.to_dict()
    assert sum(result.tests_passed for result in report.results.values()) > 70


@dataclasses.dataclass
class Point:
    x: int


def test_state_survives_the_trip_through_json():
    serde = JsonPlusSerializer(allowed_msgpack_modules=True)
    nested = {
        "$odd": {1: b"\xff", (2, 3): {4}},
        "when": datetime.datetime(2026, 1, 1),
        "id": uuid.uuid4(),
        "f": float("inf"),
    }
    for value in (
        None,
        b"\x00\xfe",
        "é",
        nested,
        Point(1),
        [AIMessage("a", tool_calls=[{"name": "t", "args": {}, "id": "1"}])],
    ):
        assert serde.loads_typed(from_tree(to_tree(serde.dumps_typed(value)))) == value


def test_the_store_behaves_like_langgraphs_own(fast):
    def observe(store):
        for number, namespace in enumerate(
            [("ana", "notes"), ("ana", "notes", "old"), ("bo", "notes"), ("ana", "prefs")]
        ):
            store.put(
                namespace,
                "k",
                {"n": number, "deep": {"tag": "ab"[number % 2]}, "list": [1, None], "text": "Same text here."},
            )
        store.put(("ana", "prefs"), "k", {})
        store.put(("ana", "prefs"), "gone", {"n": 9})
        store.delete(("ana", "prefs"), "gone")
        searches = [(("ana",), {}), ((), {"n": {"$gte": 1, "$ne": 2}}), (("ana", "notes"), {"deep": {"tag": "a"}})]
        return [
            [getattr(store.get(("ana", "prefs"), key), "value", None) for key in ("k", "gone")],
            [
                sorted((i.namespace, str(i.value)) for i in store.search(prefix, filter=wanted) if "n" in i.value)
                for prefix, wanted in searches[::2]
            ],
            [item.value["n"] for item in store.search(("ana", "notes"), filter=searches[1][1])],
            store.list_namespaces(max_depth=2),
            store.list_namespaces(prefix=("*", "notes"), suffix=("notes",), offset=1),
            len(store.search(("ana",), limit=2, offset=2)),
        ]

    assert observe(OlvidoStore(fast)) == observe(InMemoryStore())


def test_items_are_searched_by_meaning_and_lose_only_the_forgotten_field(memory, store):
    items = OlvidoStore(memory)
    items.put(("ana", "facts"), "home", {"city": "Oslo"})
    items.put(("ana", "facts"), "profile", {"allergy": SECRET, "hobby": "I keep bees."})
    items.put(("ana", "facts"), "stale", {"city": "Lima"}, ttl=-1)
    assert [item.key for item in items.search(("ana",), query="honey")] == ["profile", "home"]
    assert on_disk(store, "vancorex")
    memory.forget(user_id="ana", about="vancorex allergy")
    assert asyncio.run(items.aget(("ana", "facts"), "profile")).value == {"hobby": "I keep bees."}
    items.put(("ana", "facts"), "home", {"city": "Bergen"})
    items.delete(("ana", "facts"), "home")
    assert not on_disk(store, "vancorex", "Oslo", "Bergen")


def graph_on(memory, during=lambda: None):
    def respond(state, config, *, store):
        said, user = state["messages"][-1].content, config["configurable"]["user_id"] or "nobody"
        if said.startswith("Remember: "):
            store.put((user, "facts"), str(uuid.uuid4()), {"text": said.removeprefix("Remember: ")})
        during()
        if said == "Ask me.":
            return {"messages": [AIMessage(f"You said {interrupt('Well?')}")]}
        return {"messages": [AIMessage(" ".join(item.value["text"] for item in store.search((user,))) + " Done.")]}

    graph = StateGraph(MessagesState).add_node(respond).add_edge(START, "respond")
    return graph.compile(checkpointer=OlvidoSaver(memory), store=OlvidoStore(memory))


def thread(name, user_id="ana"):
    return {"configurable": {"thread_id": name, "user_id": user_id}}


def say(graph, text, config):
    return [message.content for message in graph.invoke({"messages": [HumanMessage(text)]}, config)["messages"]]


def test_forget_reaches_every_checkpoint_that_quotes_a_fact_and_the_threads_go_on(memory, store):
    graph = graph_on(memory)
    say(graph, f"Remember: {SECRET} I keep bees.", thread("1"))
    assert SECRET in say(graph, "What do you know?", thread("2"))[-1]
    say(graph, "I like vancorex shares.", thread("3", "bo"))
    plan = memory.forget(user_id="ana", about="vancorex allergy", dry_run=True)
    assert plan.counts["threads"] == 2
    assert memory.forget(plan=plan).places["threads"].status == "erased"
    for name in "12":
        assert "vancorex" not in str(list(graph.get_state_history(thread(name))))
    assert say(graph, "Hello.", thread("2"))[1] == "I keep bees. Done."
    assert "vancorex" in say(graph, "Hello.", thread("3", "bo"))[0]
    assert on_disk(store, "vancorex")
    memory.forget(user_id="bo", everything=True)
    assert not on_disk(store, "vancorex")
    assert memory.users() == ["ana"]


def test_what_only_a_thread_holds_is_forgotten_without_langgraph(fast, store):
    graph = graph_on(fast)
    for name, text in (("1", SECRET), ("2", "My pet is a quokka.")):
        say(graph, text, thread(name))
    assert on_disk(store, "vancorex", "quokka") == ["vancorex", "quokka"]
    code = (
        'sys.modules["langgraph"] = None; Memory(sys.argv[1], embedder=hashed).forget(user_id="ana", about="vancorex")'
    )
    assert run(code, store).returncode == 0
    assert fast.forget(user_id="ana", session_id="2").matched == 1
    assert not on_disk(store, "vancorex", "quokka")
    assert graph.get_state(thread("2")).values == {}
    assert say(graph, SECRET, thread("1"))[::2] == ["[erased]", SECRET]
    assert graph.get_state(thread("1")).values["messages"][2].content == SECRET


def test_a_run_in_flight_does_not_write_erased_text_back(fast, store):
    say(graph_on(fast), SECRET, thread("1"))
    graph = graph_on(fast, during=lambda: fast.forget(user_id="ana", about="vancorex", match="literal"))
    assert say(graph, "Hello.", thread("1"))[0] == SECRET
    assert graph.get_state(thread("1")).values["messages"][0].content == "[erased]"
    assert not on_disk(store, "vancorex")


def test_interrupts_time_travel_and_ownership(fast):
    graph = graph_on(fast)
    say(graph, "Ask me.", thread("1"))
    assert asyncio.run(graph.ainvoke(Command(resume="yes"), thread("1")))["messages"][-1].content == "You said yes"
    start = list(graph.get_state_history(thread("1")))[-2].config
    assert say(graph, "Other.", {"configurable": start["configurable"] | {"user_id": "ana"}}) == [
        "Ask me.",
        "Other.",
        " Done.",
    ]
    with pytest.raises(InputError, match="another user_id"):
        say(graph, "Hello.", thread("1", "bo"))
    with pytest.raises(InputError, match="whose thread"):
        say(graph, "Hello.", thread("2", None))


def test_a_run_whose_thread_is_forgotten_whole_saves_nothing(fast, store):
    say(graph_on(fast), SECRET, thread("1"))
    graph = graph_on(fast, during=lambda: fast.forget(user_id="ana", everything=True))
    with pytest.raises(ForgottenError):
        graph.invoke({"messages": [HumanMessage("Hello.")]}, thread("1"), durability="sync")
    assert not on_disk(store, "vancorex")
    assert say(graph_on(fast), "Again.", thread("1")) == ["Again.", " Done."]
    assert fast.verify().ok


@pytest.mark.parametrize(
    ("about", "goes"),
    [
        ("forget my epilepsy", "epilepsy"),
        ("pls delete anything about my seizures", "epilepsy"),
        ("07700 900123", "900123"),
        ("dont keep my phone number", "900123"),
    ],
)
def test_a_thread_is_matched_as_records_are(memory, store, about, goes):
    graph, said = graph_on(memory), ["I have epilepsy.", "call me on +44 7700 900123", "I keep bees."]
    for text in said:
        say(graph, text, thread("1"))
    assert on_disk(store, goes)
    assert memory.forget(user_id="ana", about=about).places["threads"].status == "erased"
    left = say(graph, "Hello.", thread("1"))
    assert not on_disk(store, goes) and [text for text in said if text in left] == [t for t in said if goes not in t]


def test_a_threads_doubtful_clause_is_reviewed_like_a_records(store):
    with Memory(store, embedder=hashed, reader=Scripted({"bank": 0.9, "afford": 0.3})) as memory:
        graph = graph_on(memory)
        for text in ("i owe the bank 4k", "cant afford the trip"):
            say(graph, text, thread("1"))
        plan = memory.forget(user_id="ana", about="my debts", dry_run=True)
        [sure], [doubt] = plan.matches, plan.review
        assert (doubt.text, doubt.kind, doubt.speaker, plan.kept["review"]) == (
            "cant afford the trip",
            "checkpoint",
            "user",
            1,
        )
        memory.forget(plan=plan, add=[doubt.id], drop=[sure.id])
        assert say(graph, "Hello.", thread("1"))[:3:2] == ["i owe the bank 4k", "[erased]"]


@pytest.mark.parametrize("window", [None, 6])
def test_a_thread_does_not_store_its_history_again_at_each_turn(fast, window):
    def answer(state):
        old = state["messages"][:-window] if window else []
        return {"messages": [*(RemoveMessage(message.id) for message in old), AIMessage("Noted.")]}

    def talked(saver):
        graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(saver)
        thread = {"configurable": {"thread_id": "t"}}
        for text in (SECRET, *(f"Turn {n}." for n in range(12))):
            graph.invoke({"messages": text}, thread)
        fork = list(graph.get_state_history(thread))[9].config
        graph.invoke({"messages": "Another way."}, fork)
        return lambda: [[m.content for m in s.values["messages"]] for s in graph.get_state_history(thread)]

    ours, theirs = talked(OlvidoSaver(fast, user_id="ana")), talked(InMemorySaver())
    assert ours() == theirs()
    with fast.engine.reading("ana") as view:
        # As the input, as its write, and in the list.
        assert str(view.lineage.of_kind("state")).count("vancorex") == 3
    fast.forget(user_id="ana", about="vancorex", match="literal")
    assert ours() == [["[erased]" if text == SECRET else text for text in said] for said in theirs()]
