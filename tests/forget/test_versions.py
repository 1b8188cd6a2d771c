"""A fact goes with its other versions, but never on the strength of a guess alone."""

from datetime import timedelta

import pytest
from helpers import Hasty, current, everything, hashed, on_disk, texts

from olvido import Memory, inputs


@pytest.mark.parametrize(
    ("old", "new", "about"),
    [
        ("I live in Oslo.", "I moved to Bergen.", "where I live"),
        ("I live in Oslo.", "I now live in Bergen.", "the city I live in"),
        ("I work at Norrow.", "I now work at Beltane.", "my employer"),
        ("My favourite colour is green.", "My favourite colour is blue.", "my favourite colour"),
    ],
)
def test_inferred_versions_go_if_the_request_fits_them(memory, old, new, about):
    for text in (old, new, "I keep bees."):
        memory.add(text, user_id="ana")
    assert old not in current(memory)
    assert memory.forget(user_id="ana", about=about).outcome == "erased"
    assert set(everything(memory).split("\n")) == {"I keep bees."}


@pytest.mark.parametrize("match", ["meaning", "literal"])
@pytest.mark.parametrize(("about", "stays", "served"), [("Bergen", "Oslo", False), ("Oslo", "Bergen", True)])
def test_one_that_it_does_not_fit_stays_and_is_counted(memory, match, about, stays, served):
    for text in ("I live in Oslo.", "I moved to Bergen."):
        memory.add(text, user_id="ana")
    receipt = memory.forget(user_id="ana", about=about, match=match)
    assert (receipt.outcome, receipt.kept["inferred_version"]) == ("partly_kept", 1)
    assert (about in everything(memory), stays in everything(memory), bool(current(memory))) == (False, True, served)


@pytest.mark.parametrize("about", ["Oslo", "Bergen"])
@pytest.mark.parametrize("how", ["key", "supersede"])
def test_keyed_and_explicit_versions_all_go(fast, how, about):
    key = "city" if how == "key" else None
    [old] = fast.add("I live in Oslo.", user_id="ana", key=key)
    fast.add("I live in Bergen.", user_id="ana", key=key) if key else fast.supersede(
        old, "I live in Bergen.", user_id="ana"
    )
    assert fast.forget(user_id="ana", about=about, match="literal").outcome == "erased"
    assert everything(fast) == ""


def test_a_facts_id_takes_its_history(fast):
    for text in ("I live in Oslo.", "I live in Bergen."):
        fast.add(text, user_id="ana")
    fast.forget(user_id="ana", ids=[fast.recall("live", user_id="ana")[0].id])
    assert everything(fast) == ""


@pytest.mark.parametrize("undone", [False, True])
def test_the_erasing_policy_gives_a_guess_time_to_be_undone(store, monkeypatch, undone):
    true, wrong, week = "I was hospitalized in 2019", "I was hospitalized in 2023", timedelta(days=7)
    with Memory(store, embedder=hashed, reader=Hasty(), superseded="erase", erase_inferred_after=week) as memory:
        # Old history is no exception: the delay runs from the guess.
        [old] = memory.add(true, user_id="ana", at="2020-01-01")
        memory.add(wrong, user_id="ana", at="2021-01-01")
        assert (current(memory), memory.expire(), memory.receipts()) == ([wrong], [], [])
        if undone:
            memory.restore(old, user_id="ana")
    later = inputs.now() + 8 * 24 * 3600 * 10**6
    monkeypatch.setattr("olvido.inputs.now", lambda: later)
    with Memory(store, embedder=hashed) as memory:
        assert (len(memory.resumed), bool(on_disk(store, true))) == (not undone, undone)


def test_it_erases_keyed_and_explicit_replacements_at_once(store):
    with Memory(store, embedder=hashed, superseded="erase") as memory:
        [old] = memory.add("I live in Trondheim.", user_id="ana")
        memory.add("Plan: platinum", user_id="ana", key="plan")
        assert len(on_disk(store, "Trondheim", "platinum")) == 2
        memory.supersede(old, "I live in Bergen.", user_id="ana")
        memory.add("Plan: basic", user_id="ana", key="plan")
        assert not on_disk(store, "Trondheim", "platinum")


@pytest.mark.parametrize("about", ["Oslo", "Bergen"])
@pytest.mark.parametrize("how", ["key", "supersede"])
def test_a_version_is_the_clause_that_replaced_it_and_not_the_first_of_its_message(fast, how, about):
    key, new = "city" if how == "key" else None, "My cat is ill. I live in Bergen."
    [old] = fast.add("I live in Oslo.", user_id="ana", key=key)
    fast.add(new, user_id="ana", key=key) if key else fast.supersede(old, new, user_id="ana")
    assert fast.forget(user_id="ana", about=about, match="literal").outcome == "erased"
    assert texts(fast.transcript(user_id="ana")) == ["My cat is ill."]


@pytest.mark.parametrize(
    ("new", "left", "outcome"),
    [
        ("name: Solveig\n\ncity: Bergen", "name: Solveig", "erased"),
        ("name: Solveig", "name: Solveig", "partly_kept"),
        ("name: Solveig\n\npet: parrot", "name: Solveig\n\npet: parrot", "partly_kept"),
    ],
)
def test_another_field_of_a_keyed_record_is_no_version(fast, new, left, outcome):
    for text in ("name: Solveig\n\ncity: Oslo", new):
        fast.add(text, user_id="ana", key="profile", infer=False)
    assert fast.forget(user_id="ana", about="Oslo", match="literal").outcome == outcome
    assert texts(fast.transcript(user_id="ana")) == ["name: Solveig", left]


@pytest.mark.parametrize("about", ["bronze", "platinum"])
def test_keyed_versions_go_together_after_the_one_between_them_has_gone(fast, about):
    for plan in ("bronze", "silver", "platinum"):
        fast.add(f"Plan: {plan}", user_id="ana", key="plan", session_id=plan)
    fast.forget(user_id="ana", session_id="silver")
    assert fast.forget(user_id="ana", about=about, match="literal").outcome == "erased"
    assert everything(fast) == ""
