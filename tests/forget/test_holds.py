"""A hold keeps data and stops its use. Lifting it finishes the erasure."""

import shutil

import pytest
from helpers import current, everything, hashed, on_disk, reply, texts

from olvido import Agent, ForgottenError, Memory, Tuning, doctor, restore_backup
from olvido.models.local import LocalModel

SAID = "I keep bees. I have lupus. I sail."


@pytest.fixture(params=["plain", "sealed"])
def opened(request, store, tmp_path):
    keyring = tmp_path / "keyring" if request.param == "sealed" else None
    return lambda: Memory(store, embedder=hashed, keyring=keyring)


def forget(memory, about="lupus", **options):
    return memory.forget(user_id="ana", about=about, match="literal", **options)


def served(memory):
    prompts = []
    Agent(memory, lambda messages: prompts.append(messages) or "Fine.").chat("What do I have?", user_id="ana")
    memory.consolidate(user_id="ana")
    records = [*memory.recall("lupus", user_id="ana", k=99), *memory.transcript(user_id="ana")]
    return f"{prompts} {[record.to_dict() for record in records]}".lower()


def test_what_matched_is_exported_and_used_for_nothing_else(opened, store):
    with opened() as memory, opened() as other:
        [said] = memory.add(SAID, user_id="ana", metadata={"dx": "lupus", "n": 1})
        memory.add(reply("Lupus needs care. Enjoy the boat."), user_id="ana")
        memory.hold(said, user_id="ana")
        assert "lupus" in served(other)
        first = forget(memory, reference="T-1")
        assert (first.outcome, first.kept["hold"], first.places["holds"].status) == ("partly_kept", 1, "retained")
        for process in (memory, other):
            assert "lupus" not in served(process)
            assert (process.get(said.id).text, process.get(said.id).metadata) == ("I keep bees. I sail.", {"n": 1})
            kept = process.export(user_id="ana")[0]
            assert (kept.text, kept.metadata, kept.restricted) == (SAID, said.metadata, True)
            assert [clause.restricted for clause in kept.clauses] == [False, True, False]
        with pytest.raises(ForgottenError):
            memory.derive("Unwell.", sources=[said], user_id="ana")
        again = forget(memory)
        assert (again.outcome, again.kept["hold"], again.places["records"].status) == ("partly_kept", 1, "retained")
        memory.hold(said, user_id="ana")
        assert memory.export(user_id="ana")[0].metadata == said.metadata
    with opened() as memory:
        [last] = memory.hold(said, user_id="ana", on=False)
        assert (last.outcome, last.follows, last.entry["reference"]) == ("erased", first.id, "T-1")
        left = memory.export(user_id="ana")[0]
        assert (left.text, left.metadata, left.restricted) == ("I keep bees. I sail.", {"n": 1}, False)
        assert memory.verify([first, last]).ok
    assert not on_disk(store, "lupus", "Lupus")
    assert all(check.ok for check in doctor(store))


def test_each_forget_that_a_hold_stopped_is_finished_by_itself(fast, store):
    [said] = fast.add(SAID, user_id="ana", metadata={"dx": "lupus", "hobby": "bees", "n": 1})
    fast.hold(said, user_id="ana")
    firsts = [forget(fast), forget(fast, "bees")]
    assert (current(fast), on_disk(store, "lupus", "bees")) == (["I sail."], ["lupus", "bees"])
    assert [receipt.follows for receipt in fast.hold(said, user_id="ana", on=False)] == [r.id for r in firsts]
    assert (fast.get(said.id).metadata, on_disk(store, "lupus", "bees")) == ({"n": 1}, [])


def test_a_whole_user_under_hold_and_the_id_of_a_fact(fast, store):
    fast.add("i owe my cousin 900 quid", user_id="ana-berg")
    [fact] = fast.recall("owe", user_id="ana-berg")
    fast.hold(fact, user_id="ana-berg")
    assert fast.forget(user_id="ana-berg", everything=True).outcome == "partly_kept"
    assert (current(fast, "ana-berg"), fast.get(fact.sources[0]), fast.users()) == ([], None, ["ana-berg"])
    assert fast.forget(user_id="ana-berg", everything=True).kept["hold"] == 1
    fast.reembed(lambda texts: hashed(texts)[:, :32])
    assert everything(fast, "ana-berg") == "i owe my cousin 900 quid"
    assert [receipt.outcome for receipt in fast.hold(fact, user_id="ana-berg", on=False)] == ["erased"]
    assert not on_disk(store, "ana-berg", "quid")


@pytest.mark.parametrize("others", [[], [("Where do I live?", "In Oslo.")]])
def test_an_adapter_loses_what_is_held(fast, store, tiny, others):
    agent, pairs = Agent(fast, LocalModel(tiny)), [("What is my diagnosis?", "It is lupus."), *others]
    before = agent.teach(user_id="ana", pairs=pairs, tuning=Tuning(layers=1, max_epochs=1))
    fast.hold([r for r in fast.export(user_id="ana") if "lupus" in r.text], user_id="ana")
    found = forget(fast).places
    assert (found["records"].status, found["weights"].status) == ("retained", "rebuilt" if others else "erased")
    assert not (store / "adapters" / before.adapter_id).exists()
    fast.add("I sail.", user_id="ana")
    assert len(agent.teach(user_id="ana").sources) == 1 + len(others)
    assert "lupus" in everything(fast)


def test_a_restriction_survives_an_export_and_no_import_serves_it(fast, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("I have lupus.\n\nI keep bees. It is lupus.")
    fast.import_file(notes, user_id="ana")
    fast.hold(fast.transcript(user_id="ana"), user_id="ana")
    fast.export_file(before := tmp_path / "before.jsonl", user_id="ana")
    forget(fast)
    fast.export_file(after := tmp_path / "after.jsonl", user_id="ana")
    for file in (notes, before, after):
        assert (fast.import_file(file, user_id="ana").added, current(fast)) == (0, ["I keep bees."])
    with Memory(tmp_path / "new", embedder=hashed) as new:
        new.import_file(after)
        assert (current(new), texts(new.export(user_id="ana"))) == (current(fast), texts(fast.export(user_id="ana")))
        new.hold([record for record in new.export(user_id="ana") if record.restricted], user_id="ana", on=False)
    assert on_disk(tmp_path / "new", "lupus", "bees") == ["bees"]


@pytest.mark.parametrize("lifted", [False, True])
def test_a_restore_restricts_it_again(opened, store, tmp_path, lifted):
    with opened() as memory:
        [said] = memory.add(SAID, user_id="ana")
        journal = memory.backup(tmp_path / "backup").journal
        memory.hold(said, user_id="ana")
        forget(memory)
        memory.hold(said, user_id="ana", on=not lifted)
    shutil.rmtree(store)
    restore_backup(tmp_path / "backup", store, journal=journal)
    with opened() as memory:
        assert (current(memory), "lupus" in everything(memory)) == (["I keep bees.", "I sail."], not lifted)
        assert memory.verify().ok


def test_a_damaged_restriction_serves_nothing(fast, store):
    [said] = fast.add(SAID, user_id="ana")
    fast.hold(said, user_id="ana")
    forget(fast)
    fast.engine.store.database.connection.execute("UPDATE records SET restriction = '[[' WHERE held")
    fast.close()
    assert [check.name for check in doctor(store, fix=True) if check.fixed][:1] == ["rows"]
    with Memory(store, embedder=hashed) as memory:
        assert (current(memory), SAID in everything(memory)) == ([], True)


def test_lifting_one_of_two_holds_says_that_the_other_still_keeps_it(fast):
    one, other = (fast.add(text, user_id="ana")[0] for text in ("I have lupus.", "Lupus tires me."))
    fast.hold([one, other], user_id="ana")
    forget(fast)
    receipts = [receipt for record in (one, other) for receipt in fast.hold(record, user_id="ana", on=False)]
    assert [(r.outcome, r.kept["hold"]) for r in receipts] == [("partly_kept", 1), ("erased", 0)]


def test_forgets_are_finished_in_the_order_that_they_came(fast):
    [said] = fast.add("I sail.", user_id="ana", session_id="s")
    [tagged] = fast.add("I row.", user_id="ana", session_id="s", metadata={"dx": "lupus"})
    fast.hold([said, tagged], user_id="ana")
    firsts = [forget(fast), fast.forget(user_id="ana", session_id="s")]
    lasts = fast.hold([said, tagged], user_id="ana", on=False)
    assert [(r.follows, r.outcome) for r in lasts] == [(first.id, "erased") for first in firsts]


def test_lifting_takes_nothing_that_was_said_since(fast):
    [said] = fast.add("I take metformin for my diabetes.", user_id="ana")
    fast.hold(said, user_id="ana")
    forget(fast, "diabetes")
    fast.add("What is metformin?", user_id="ana")
    fast.add(reply("Metformin is a common drug."), user_id="ana")
    fast.hold(said, user_id="ana", on=False)
    assert texts(fast.transcript(user_id="ana")) == ["What is metformin?", "Metformin is a common drug."]


def test_asking_again_by_a_facts_id_is_told_of_the_hold(fast):
    [said] = fast.add("I have lupus.", user_id="ana")
    [fact] = fast.recall("lupus", user_id="ana")
    fast.hold(said, user_id="ana")
    receipts = [fast.forget(user_id="ana", ids=[fact.id]) for _ in range(2)]
    assert [(r.outcome, r.kept["hold"]) for r in receipts] == [("partly_kept", 1)] * 2


def test_nobody_is_asked_to_redo_a_summary_from_a_restricted_source(fast):
    [said] = fast.add("I have lupus.", user_id="ana")
    fast.derive("Unwell.", sources=[said], user_id="ana")
    fast.hold(said, user_id="ana")
    assert forget(fast).redo == ()


def test_the_other_facts_of_a_restricted_message_are_not_marked(fast):
    fast.hold(fast.add(SAID, user_id="ana"), user_id="ana")
    forget(fast)
    assert [record.text for record in fast.export(user_id="ana") if record.restricted] == [SAID]


def test_lifting_lets_the_erasing_policy_catch_up(store):
    with Memory(store, embedder=hashed, superseded="erase") as memory:
        memory.hold(old := memory.add("Plan: platinum", user_id="ana", key="plan"), user_id="ana")
        memory.add("Plan: basic", user_id="ana", key="plan")
        assert on_disk(store, "platinum")
        assert [receipt.outcome for receipt in memory.hold(old, user_id="ana", on=False)] == ["erased"]
        assert not on_disk(store, "platinum")


def test_lifting_can_be_repeated_after_it_has_erased_a_record(fast):
    records = [fast.add(text, user_id="ana")[0] for text in ("I have lupus.", "I sail.")]
    fast.hold(records, user_id="ana")
    forget(fast)
    fast.hold(records[0], user_id="ana", on=False)
    assert fast.hold(records, user_id="ana", on=False) == []
    assert not fast.get(records[1].id).held
