"""Retention rules erase what is past them, and nothing else."""

from datetime import UTC, datetime, timedelta

import pytest
from helpers import everything, on_disk
from langgraph.graph import START, MessagesState, StateGraph

from olvido import InputError, inputs
from olvido.integrations.langgraph import OlvidoSaver


def say(memory, text, days, user_id="ana", **options):
    return memory.add(text, user_id=user_id, at=datetime.now(UTC) - timedelta(days), **{"infer": False} | options)[0]


def later(monkeypatch, days):
    now = inputs.now() + days * 86_400 * 10**6
    monkeypatch.setattr(inputs, "now", lambda: now)


@pytest.mark.parametrize(
    ("conditions", "going"),
    [
        ({}, {"plain", "sales", "trial", "summed"}),
        ({"kind": "Message"}, {"plain", "sales", "trial"}),
        ({"kind": "summary"}, {"summed"}),
        ({"agent_id": "sales"}, {"sales"}),
        ({"metadata": {"tier": {"in": ["trial", "free"]}}}, {"trial"}),
        ({"agent_id": "sales", "metadata": {"tier": "trial"}}, set()),
    ],
)
def test_a_rule_takes_what_its_dry_run_counted(fast, conditions, going):
    fresh = say(fast, "Said fresh.", 29, agent_id="sales", metadata={"tier": "trial"})
    say(fast, "Said plain.", 31), say(fast, "Said sales.", 31, "bo", agent_id="sales")
    say(fast, "Said trial.", 31, metadata={"tier": "trial"})
    fast.derive("All summed.", sources=[fresh], user_id="ana", at=datetime.now(UTC) - timedelta(40))
    assert fast.retention.set("r", days=30, dry_run=True, **conditions).records == len(going)
    assert fast.resume() == fast.retention.list() == []
    assert [fast.retention.set("r", days=30, **conditions)] == fast.retention.plan()
    receipts = fast.resume()
    left = everything(fast) + everything(fast, "bo")
    assert {word for word in ("fresh", "plain", "sales", "trial", "summed") if word not in left} == going
    assert {(each.outcome, each.entry["actor"]) for each in receipts} <= {("erased", "retention rule r")}
    assert fast.resume() == []


def test_what_was_made_from_it_goes_a_hold_outranks_it_and_time_catches_up(one, other, monkeypatch):
    old, held = say(one, "I take vancorex.", 40), say(one, "I owe my landlord 900.", 40)
    one.derive("Medicines: vancorex.", sources=[old], user_id="ana"), say(one, "I keep bees.", 20)
    one.hold(held, user_id="ana")
    plan = other.retention.set("month", days=30)
    assert (plan.users, plan.records, plan.following, plan.held, len(one.retention.apply())) == (1, 1, 1, 1, 1)
    assert (everything(one), one.retention.apply()) == ("I owe my landlord 900.\nI keep bees.", [])
    assert one.screen("You take vancorex.", user_id="ana").withheld == 0
    other.hold(held, user_id="ana", on=False)
    assert (len(one.retention.apply()), everything(one), one.retention.apply()) == (1, "I keep bees.", [])
    later(monkeypatch, 11)
    other.retention.remove("month")
    assert one.retention.apply() == []
    other.retention.set("month", days=30)
    assert (len(one.retention.apply()), one.users()) == (1, [])


def test_a_thread_is_as_old_as_its_last_turn(fast, store, monkeypatch):
    graph = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle")
    graph = graph.compile(OlvidoSaver(fast, user_id="ana"))
    for days, name in ((0, "vancorex"), (0, "wexfordly"), (20, "wexfordly")):
        later(monkeypatch, days)
        graph.invoke({"messages": [("user", f"I take {name}.")]}, {"configurable": {"thread_id": name[0]}})
    later(monkeypatch, 15)
    fast.retention.set("threads", days=30, kind="thread")
    assert [each.counts["threads"] for each in fast.resume()] == [1]
    assert on_disk(store, "vancorex", "wexfordly") == ["wexfordly"]


def test_a_rule_on_facts_takes_their_sentences_and_one_on_summaries_does_not_build_them_again(memory, monkeypatch):
    say(memory, "I am allergic to penicillin. What is a good film?", 40, infer=True)
    say(memory, "I live in Bergen. My sister is called Tove. I work as a nurse.", 1, infer=True)
    memory.retention.set("facts", days=30, kind="fact")
    memory.resume()
    assert "penicillin" not in everything(memory) and "good film" in everything(memory)
    memory.retention.remove("facts")
    assert memory.consolidate(user_id="ana")["summary"]
    memory.retention.set("summaries", days=3, kind="summary")
    later(monkeypatch, 4)
    assert (len(memory.resume()), memory.resume()) == (1, [])
    assert "summary" not in {record.kind for record in memory.export(user_id="ana")}


@pytest.mark.parametrize(
    "fields", [{"days": 0}, {"days": "30"}, {"days": float("nan")}, {"kind": "chat"}, {"metadata": {"a": {"gtee": 1}}}]
)
def test_a_bad_rule_is_refused(fast, fields):
    with pytest.raises(InputError):
        fast.retention.set("r", **{"days": 30} | fields)
    assert fast.retention.list() == []


def test_its_conditions_are_not_in_clear_on_the_log(fast, tmp_path):
    fast.retention.set("one-customer", days=30, metadata={"customer": "Quillfeather"})
    assert on_disk(tmp_path, "Quillfeather", "one-customer") == ["one-customer"]
