from datetime import UTC, datetime

import numpy as np
import pytest
from helpers import current, hashed, on_disk, reply, texts

from olvido import ForgottenError, InputError, Memory, ModelError, StoreError


def test_a_message_comes_back_as_it_was_given(memory):
    text = "  I live in Oslo and work at Norrow.\n\nWhat next?\n"
    [record] = memory.add(text, user_id="ana", session_id="s1", at="2026-03-01", agent_id="bot", metadata={"n": 1})
    assert record == memory.get(record.id)
    assert (record.text, record.kind, record.role, record.metadata) == (text, "episode", "user", {"n": 1})
    assert record.at == datetime(2026, 3, 1, tzinfo=UTC)
    assert [text[c.start : c.end] for c in record.clauses] == ["I live in Oslo", "work at Norrow.", "What next?"]


def test_recall_finds_by_meaning_and_by_keyword(memory):
    for text in ("I am allergic to penicillin.", "My invoice is ZX-4471.", "My invoice is QT-9023.", "I own a dog."):
        memory.add(text, user_id="ana")
    hits = memory.recall("which pets?", user_id="ana", k=3)
    assert hits[0].text == "I own a dog."
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert texts(memory.recall("QT-9023", user_id="ana", k=1)) == ["My invoice is QT-9023."]


SCRIPTS = {
    "青霉素": "我对青霉素过敏。",
    "猫": "私は猫を飼っています。",
    "москве": "Я живу в Москве.",
    "القاهرة": "أسكن في القاهرة",
    "กรุงเทพ": "ฉันอาศัยอยู่ในกรุงเทพมหานคร",
    "서울": "저는 서울에 삽니다.",
    "दिल्ली": "मैं दिल्ली में रहता हूँ।",
    "malaga": "Nací en Málaga.",
}


def test_recall_and_forget_work_in_any_script(memory):
    for text in SCRIPTS.values():
        memory.add(text, user_id="ana")
    for word, text in SCRIPTS.items():
        assert texts(memory.recall(word, user_id="ana", k=1)) == [text]
    for left, word in enumerate(SCRIPTS, 1):
        memory.forget(user_id="ana", about=word, match="literal", scan=False)
        assert current(memory) == sorted(list(SCRIPTS.values())[left:])


def test_users_never_see_each_other(memory):
    [record] = memory.add("My code is 5521.", user_id="ana")
    assert current(memory) == ["My code is 5521."]
    assert current(memory, "bo") == memory.export(user_id="bo") == []
    assert memory.get(record.id, user_id="bo") is None
    assert memory.forget(user_id="bo", ids=[record.id]).matched == 0
    with pytest.raises(InputError, match="not records of this user"):
        memory.derive("A summary.", sources=[record.id], user_id="bo")
    with pytest.raises(InputError, match="same user"):
        memory.add(reply("5521"), user_id="bo", context=memory.context("code", user_id="ana"))
    assert memory.get(record.id) == record


def test_filters(memory):
    memory.add("I like tea.", user_id="ana", metadata={"topic": "drink"}, session_id="a")
    memory.add("I play go.", user_id="ana", metadata={"topic": "game"}, session_id="b")
    assert current(memory, filters={"topic": "game"}) == ["I play go."]
    assert current(memory, filters={"session_id": ["a", "z"], "kind": "fact"}) == ["I like tea."]
    assert current(memory, filters={"absent": 1}) == []


def test_context_keeps_to_its_budget_and_records_lineage(memory):
    memory.add("I am allergic to penicillin.", user_id="ana")
    memory.add("I keep bees on the roof of my building.", user_id="ana")
    context = memory.context("allergies", user_id="ana", budget=40)
    assert context.text == "- I am allergic to penicillin."
    [answer] = memory.add(reply("Take care."), user_id="ana", context=context)
    assert answer.sources == (context.records[0].id,)
    memory.forget(user_id="ana", about="penicillin", match="literal")
    with pytest.raises(ForgottenError):
        memory.add(reply("Take care."), user_id="ana", context=context)


def test_openai_messages_with_parts_and_tool_calls(memory):
    messages = [
        {"role": "system", "content": "You are the zebra clinic's assistant."},
        {"role": "user", "content": [{"type": "text", "text": "I ski."}, {"type": "image_url", "image_url": {}}]},
        {"role": "assistant", "content": None, "tool_calls": []},
    ]
    assert [r.role for r in memory.add(messages, user_id="ana")] == ["system", "user"]
    assert current(memory) == ["I ski."]


@pytest.mark.parametrize(
    ("message", "options", "cause"),
    [
        ("  ", {}, "blank"),
        (7, {}, "string"),
        ("canary" * 200_000, {}, "limit is 1,000,000"),
        ("canary \ud800", {}, "surrogate"),
        ([{"role": "user", "content": "canary"}, {"role": "canary", "content": "x"}], {}, "message 2 needs a role"),
        ("canary", {"user_id": ""}, "user_id is blank"),
        ("canary", {"at": "canary"}, "ISO 8601"),
        ("canary", {"metadata": {"a": object()}}, "JSON values"),
    ],
    ids=range(8),
)
def test_bad_input_names_its_cause_and_changes_nothing(fast, message, options, cause):
    with pytest.raises(InputError, match=cause) as raised:
        fast.add(message, **{"user_id": "ana", **options})
    assert "canary" not in str(raised.value)
    assert fast.users() == []


def test_a_logged_record_shows_no_text(fast):
    [record] = fast.add("My secret is canary.", user_id="ana", metadata={"canary": 1})
    plan = fast.forget(user_id="ana", about="canary", match="literal", dry_run=True)
    assert "canary" in plan.matches[0].text
    assert "canary" not in repr([record, fast.context("secret", user_id="ana"), plan])


def test_another_embedder_is_refused_until_the_store_is_reembedded(store):
    def other(batch):
        return -hashed(batch)

    with Memory(store, embedder=hashed) as memory:
        memory.add("I keep bees.", user_id="ana")
    with pytest.raises(StoreError, match="olvido reembed"):
        Memory(store, embedder=other)
    with Memory(store, embedder=hashed) as memory, Memory(store, embedder=hashed) as stale:
        assert current(stale) == ["I keep bees."]
        assert memory.reembed(other) == 1
        assert memory.recall("I keep bees.", user_id="ana")[0].score > 0.9
        with pytest.raises(StoreError, match="another embedder"):
            stale.add("I keep hens.", user_id="ana")
    assert not on_disk(store, "hens")


@pytest.mark.parametrize("embedder", [lambda t: [1.0], lambda t: np.full((len(t), 3), np.nan), lambda t: {}[t[0]]])
def test_a_broken_embedder_is_reported_without_the_text(store, embedder):
    with Memory(store, embedder=embedder) as memory, pytest.raises(ModelError, match="embedder") as raised:
        memory.add("canary", user_id="ana")
    assert "canary" not in str(raised.value)
    assert raised.value.__context__ is None


def test_context_takes_the_best_and_shows_them_oldest_first(fast):
    for day, text in ((3, "I keep bees."), (1, "I sold bees."), (2, "I sail.")):
        fast.add(text, user_id="ana", at=f"2026-01-0{day}", infer=False)
    context = fast.context("I keep bees.", user_id="ana", budget=80, floor=False)
    assert context.text == "- (Thu 2026-01-01, user) I sold bees.\n- (Sat 2026-01-03, user) I keep bees."
    assert context.records[0].text == "I keep bees."
