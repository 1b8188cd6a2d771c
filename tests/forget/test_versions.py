"""A fact goes with its other versions, but never on the strength of a guess alone."""

from datetime import timedelta

import pytest
from helpers import current, everything, hashed, on_disk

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


@pytest.mark.parametrize(
    ("true", "wrong"),
    [("I live in Oslo", "I moved to Linux"), ("I was hospitalized in 2019", "I was hospitalized in 2023")],
)
@pytest.mark.parametrize("undone", [False, True])
def test_the_erasing_policy_gives_a_guess_time_to_be_undone(store, monkeypatch, true, wrong, undone):
    with Memory(store, embedder=hashed, superseded="erase", erase_inferred_after=timedelta(days=7)) as memory:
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
