"""Saved threads: in an export, under a hold, copied and pruned."""

from typing import Annotated, TypedDict

import pytest
from helpers import hashed, on_disk
from langgraph.channels import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph

from olvido import InputError, Memory
from olvido.integrations.langgraph import OlvidoSaver

SECRET = "I am allergic to vancorex."


def thread(name):
    return {"configurable": {"thread_id": name}}


@pytest.fixture
def graph(fast):
    builder = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [("assistant", "Noted.")]})
    graph = builder.add_edge(START, "reply").compile(OlvidoSaver(fast, user_id="ana"))
    for text in (SECRET, "I keep bees."):
        graph.invoke({"messages": [("user", text)]}, thread("t"))
    return graph


def said(graph, name="t"):
    return [message.content for message in graph.get_state(thread(name)).values.get("messages", ())]


def test_a_thread_is_in_every_export(fast, graph, tmp_path):
    [record] = fast.export(user_id="ana")
    assert (record.kind, record.session_id, f"user: {SECRET}" in record.text.splitlines()) == ("thread", "t", True)
    fast.add("I sail.", user_id="ana", infer=False)
    for name in ("ana.jsonl", "ana.csv"):
        assert fast.export_file(tmp_path / name, user_id="ana") == 2 and SECRET in (tmp_path / name).read_text()
    with Memory(tmp_path / "other", embedder=hashed) as other:
        report = other.import_file(tmp_path / "ana.jsonl")
    assert (report.added, list(report.skipped.values())) == (1, [1])


@pytest.mark.parametrize("selector", [{"about": "vancorex", "match": "literal"}, {"everything": True}])
def test_a_held_thread_is_kept_out_of_use_until_the_hold_is_lifted(fast, graph, store, selector):
    [record] = fast.export(user_id="ana")
    fast.hold(record, user_id="ana")
    with pytest.raises(InputError, match="legal hold"):
        graph.checkpointer.delete_thread("t")
    for _ in range(2):
        receipt = fast.forget(user_id="ana", **selector)
        assert (receipt.outcome, receipt.kept["hold"], receipt.places["threads"].status) == (
            "partly_kept",
            1,
            "retained",
        )
    assert said(graph) == ["[erased]", "Noted.", "I keep bees.", "Noted."] * ("about" in selector)
    [kept] = fast.export(user_id="ana")
    assert (kept.held, kept.restricted, SECRET in kept.text) == (True, True, True)
    [finished] = fast.hold(kept, user_id="ana", on=False)
    assert (finished.outcome, finished.places["threads"].status) == ("erased", "erased")
    assert not on_disk(store, "vancorex") and fast.users() == ["ana"] * ("about" in selector)
    assert fast.verify().ok


def test_a_thread_is_forgotten_by_the_id_in_its_export(fast, graph, store):
    receipt = fast.forget(user_id="ana", ids=[record.id for record in fast.export(user_id="ana")])
    assert (receipt.outcome, said(graph), on_disk(store, "vancorex")) == ("erased", [], [])


def test_a_copy_outlives_its_source_and_a_forget_reaches_it(fast, graph, store):
    before, saver = said(graph), graph.checkpointer
    saver.copy_thread("t", "copy")
    with pytest.raises(InputError, match="in use"):
        saver.copy_thread("t", "copy")
    saver.prune(["t"], strategy="delete")
    saver.prune(["copy"])
    assert (said(graph), said(graph, "copy"), len(list(graph.get_state_history(thread("copy"))))) == ([], before, 1)
    fast.forget(user_id="ana", about="vancorex", match="literal")
    assert said(graph, "copy") == ["[erased]", *before[1:]] and not on_disk(store, "vancorex")


def test_deleting_a_run_leaves_later_ones_whole(graph):
    for run in ("one", "two"):
        graph.invoke({"messages": [("user", run)]}, thread("t") | {"metadata": {"run_id": run}})
    before, steps = said(graph), len(list(graph.get_state_history(thread("t"))))
    graph.checkpointer.delete_for_runs(["one"])
    assert (said(graph), len(list(graph.get_state_history(thread("t"))))) == (before, steps - 3)


def test_pruning_keeps_what_a_delta_channel_needs(fast):
    class State(TypedDict):
        log: Annotated[
            list, DeltaChannel(lambda old, writes: [*old, *(x for w in writes for x in w)], snapshot_frequency=4)
        ]

    builder = StateGraph(State).add_node("idle", lambda state: {}).add_edge(START, "idle")
    graph = builder.compile(OlvidoSaver(fast, user_id="ana"))
    for number in range(6):
        graph.invoke({"log": [number]}, thread("t"))
    graph.checkpointer.prune(["t"])
    assert graph.get_state(thread("t")).values == {"log": list(range(6))}
    assert 1 < len(list(graph.get_state_history(thread("t")))) < 18


@pytest.mark.parametrize("name", ["Quillfeather", "Ines Quillfeather"])
@pytest.mark.parametrize("beside", [{"input": "a form"}, {"arguments": ["for", "against"]}, {"args": "none"}])
def test_a_name_in_a_graphs_own_state_is_not_taken_for_a_tools(fast, store, name, beside):
    class Case(TypedDict):
        client: dict
        call: dict

    graph = StateGraph(Case).add_node("idle", lambda state: {}).add_edge(START, "idle")
    graph = graph.compile(OlvidoSaver(fast, user_id="ana"))
    call = {"name": "look_up", "args": {"who": name}, "id": "call_1"}
    graph.invoke({"client": {"name": name, **beside}, "call": call}, thread("t"))
    assert on_disk(store, "Quillfeather")
    fast.forget(user_id="ana", about="Quillfeather", match="literal")
    assert not on_disk(store, "Quillfeather")
    assert graph.get_state(thread("t")).values["call"] == call | {"args": {"who": "[erased]"}}
