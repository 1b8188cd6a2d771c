"""A receipt says first what happened, and claims nothing for a place where nothing was done."""

import json

import pytest
from helpers import current, everything, hashed, on_disk, reply
from typer.testing import CliRunner

from olvido import InputError, Memory, NoMatchError, Reason, Receipt
from olvido.cli import app


def statuses(receipt):
    return {name: found.status for name, found in receipt.places.items() if name != "outside"}


@pytest.mark.parametrize(
    ("stored", "typed"), [("ana", "Ana"), ("zoë.k", "zoe k"), ("00042", "42"), ("bastian", "bastain")]
)
def test_a_mistyped_user_is_said_so_and_the_right_one_named(fast, stored, typed):
    for user in (stored, "somebody-else"):
        fast.add("I keep bees.", user_id=user)
    plan, receipt = (fast.forget(user_id=typed, everything=True, dry_run=dry) for dry in (True, False))
    assert (plan.outcome, plan.similar_users) == (receipt.outcome, receipt.similar_users) == ("no_such_user", (stored,))
    assert set(statuses(receipt).values()) == {"untouched"}
    assert next(iter(receipt.to_dict())) == next(iter(plan.to_dict())) == "outcome"
    assert f'"{stored}"' not in receipt.to_json()
    right = fast.forget(user_id=stored, everything=True)
    assert (right.outcome, right.similar_users) == ("erased", ())
    assert statuses(right) == {"records": "erased", "derived": "erased", "caches": "untouched", "weights": "untouched"}


@pytest.mark.parametrize("selector", [{"about": "my submarine"}, {"session_id": "none"}, {"ids": ["0" * 32]}])
def test_nothing_found(memory, selector):
    memory.add("i keep bees lol", user_id="ana")
    receipt = memory.forget(user_id="ana", **selector)
    assert (receipt.outcome, receipt.status, set(statuses(receipt).values())) == (
        "nothing_found",
        "complete",
        {"untouched"},
    )
    for dry_run in (True, False):
        with pytest.raises(NoMatchError, match="Nothing was found"):
            memory.forget(user_id="ana", expect_match=True, dry_run=dry_run, **selector)
    assert memory.receipts() == [receipt]
    assert memory.forget(user_id="ana", about="bees", expect_match=True).outcome == "erased"


def test_a_batch_that_expects_matches_erases_nothing_if_one_fails(fast):
    fast.add("I keep bees.", user_id="ana")
    asked = [{"user_id": user, "everything": True, "expect_match": True} for user in ("ana", "Bo")]
    with pytest.raises(NoMatchError, match="request 2: There is no such user"):
        fast.forget_many(asked)
    assert current(fast) == ["I keep bees."]
    assert [receipt.outcome for receipt in fast.forget_many(asked[:1] * 2)] == ["erased", "no_such_user"]


@pytest.mark.parametrize(
    ("said", "about", "word"),
    [
        (
            ["I was diagnosed with schizophrenia.", "My schizophrenia makes mornings hard."],
            "schizophrenia diagnosis",
            "schizophrenia",
        ),
        (["got the crohns diagnosis in may", "cant do the trip, crohns is flaring"], "my crohns diagnosis", "crohns"),
        (["I am allergic to penicillin.", "I am allergic to amoxicillin."], "penicillin allergy", "allergic"),
        (["My ex-wife moved to Leeds.", "My wife plays the oboe."], "my ex-wife", "wife"),
    ],
)
def test_what_stays_and_has_the_word_is_counted_first(memory, said, about, word):
    for text in (*said, "I sail on Sundays."):
        memory.add(text, user_id="ana")
    plan = memory.forget(user_id="ana", about=about, dry_run=True)
    receipt = memory.forget(plan=plan)
    left = [text for text in current(memory) if word in text]
    assert said[0] not in left
    assert (receipt.outcome, sum(receipt.kept.values())) == ("partly_kept" if left else "erased", len(left))
    assert (plan.outcome, plan.kept) == (receipt.outcome, receipt.kept)
    assert set(left) <= {match.text for match in plan.near_misses}


@pytest.mark.parametrize("by", ["about", "ids"])
@pytest.mark.parametrize("where", [{"metadata": {"dx": ["Sarcoidosis"]}}, {"key": "sarcoidosis-visit"}])
def test_the_word_in_another_records_metadata_or_key_is_counted(memory, by, where):
    [said] = memory.add("I was diagnosed with sarcoidosis.", user_id="ana")
    memory.add("See you on Friday.", user_id="ana", **where)
    selector = {"about": "sarcoidosis diagnosis"} if by == "about" else {"ids": [said.id]}
    receipt = memory.forget(user_id="ana", **selector)
    assert (receipt.outcome, receipt.kept["related"], memory.scan("sarcoidosis").found) == ("partly_kept", 1, True)
    assert memory.forget(user_id="ana", about="sarcoidosis", match="literal").outcome == "erased"
    assert not memory.scan("sarcoidosis").found


@pytest.mark.parametrize("metadata", [{"topic": "sarcoidosis", "n": 1}, {"n": 1, "trace": {"q": ["Sarcoidosis care"]}}])
def test_a_reply_that_saw_it_loses_it_from_its_metadata(fast, store, metadata):
    [said] = fast.add("I have sarcoidosis.", user_id="ana")
    context = fast.context("sarcoidosis", user_id="ana")
    [answer] = fast.add(reply("Rest well."), user_id="ana", context=context, metadata=metadata)
    assert fast.get(answer.id).metadata == metadata
    assert fast.forget(user_id="ana", ids=[said.id]).outcome == "erased"
    assert (fast.get(answer.id).metadata, on_disk(store, "arcoidosis")) == ({"n": 1}, [])


def test_how_it_was_chosen_is_apart_from_what_became_of_it(memory):
    memory.add("I am allergic to penicillin.", user_id="ana")
    memory.add(reply("Avoid penicillin then."), user_id="ana")
    receipt = Receipt.from_json(memory.forget(user_id="ana", about="my penicillin allergy").to_json())
    assert receipt.selection["reader"] == "LocalReader"
    assert sum(receipt.selection["reasons"].values()) == receipt.counts["clauses"] == 2
    assert {name.upper() for name in receipt.selection["reasons"]} <= set(Reason.__members__)
    assert receipt.verify(memory.public_key)
    for change in ({"outcome": "fine"}, {"kept": {"hold": "many"}}, {"selection": {"reasons": [1]}}):
        with pytest.raises(InputError, match="not a receipt"):
            Receipt.from_json(json.dumps(receipt.to_dict() | change))


def test_the_command_line_shows_it_first(store):
    with Memory(store, embedder=hashed) as memory:
        memory.add("I keep bees.", user_id="ana")

    def forget(*arguments):
        return CliRunner().invoke(app, ["forget", "--everything", "--yes", "--store", str(store), *arguments])

    assert forget("--user", "Ana").stdout.splitlines()[:2] == [
        "No such user, so nothing was erased.",
        "Did you mean 'ana'?",
    ]
    assert isinstance(forget("--user", "Ana", "--expect-match").exception, NoMatchError)
    assert forget("--user", "ana", "--expect-match").stdout.startswith("Erased.\n")


@pytest.mark.parametrize(
    ("said", "echo"), [("I have sciatica.", "Sciatica can be painful."), ("my door code is 48213", "Got it, 48213.")]
)
def test_the_echo_of_an_expired_record_is_not_served(fast, monkeypatch, said, echo):
    [record] = fast.add(said, user_id="ana", expires_at="2100-01-01")
    fast.add(reply(f"{echo} Anything else?"), user_id="ana")
    assert echo in current(fast)
    monkeypatch.setattr("olvido.inputs.now", lambda: int(record.expires_at.timestamp() * 1e6))
    for _ in ("before it is erased", "and after"):
        assert current(fast) == [r.text for r in fast.transcript(user_id="ana")] == ["Anything else?"]
        fast.expire()
    assert everything(fast) == "Anything else?"


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE log_annexes SET annex = '{}'",
        "DELETE FROM log_annexes",
        "UPDATE log_annexes SET annex = CAST(x'ff' AS TEXT)",
    ],
)
def test_a_changed_annex_is_caught(fast, sql):
    fast.add("I keep bees.", user_id="ana")
    fast.forget(user_id="ana", everything=True)
    assert fast.verify().ok
    fast.engine.store.database.connection.execute(sql)
    assert "annex of entry 1" in fast.verify().problems[0]
