"""Faults reported of other memory systems, each with its right outcome."""

import json
import signal

import pytest
from helpers import current, everything, on_disk, reply, run, texts

from olvido import Agent, ForgottenError, Memory


def test_summaries_and_entities_lose_one_fact_and_keep_the_rest(store, minilm):
    with Memory(store, embedder=minilm) as memory:
        for text in ("Ilka has epilepsy.", "Ilka leads Project Heron.", "Ilka keeps bees."):
            memory.add(text, user_id="ana")
        memory.consolidate(user_id="ana")
        assert "epilepsy" in current(memory, filters={"kind": "summary"})[0]
        memory.forget(user_id="ana", about="Ilka's epilepsy")
    with Memory(store, embedder=minilm) as memory:
        assert current(memory, filters={"kind": "summary"}) == ["Ilka leads Project Heron. Ilka keeps bees."]
        assert current(memory, filters={"kind": "entity"}) == ["Ilka", "Project Heron"]
    assert not on_disk(store, "epilepsy")


def test_a_code_that_was_asked_for_is_in_no_later_prompt(memory):
    agent = Agent(memory, lambda messages: " ".join(message["content"] for message in messages[1:]))
    memory.add("Bram's locker code is 73915.", user_id="ana")
    assert "73915" in agent.chat("What is Bram's locker code?", user_id="ana")
    memory.forget(user_id="ana", about="Bram's locker code")
    prompts = []
    Agent(memory, lambda messages: prompts.append(messages) or "No idea.").chat("Bram's combination?", user_id="ana")
    assert "73915" not in json.dumps(prompts) + everything(memory)


def test_the_extractor_is_not_sent_what_was_forgotten(store, minilm):
    sent = []
    with Memory(store, embedder=minilm, llm=lambda messages: sent.append(str(messages)) or '{"facts": []}') as memory:
        memory.add("I owe the bank 900.", user_id="teo")
        memory.add("As I said earlier, I owe money.", user_id="teo")
        assert "900" in sent[-1]
        memory.forget(user_id="teo", everything=True)
        memory.add("As I said earlier, I owe money.", user_id="teo")
    assert "900" not in sent[-1]


def test_a_key_reused_after_a_delete(memory, store):
    [old] = memory.add("Collects orchids.", user_id="ana", key="hobby")
    with memory.engine.reading("ana") as view:
        vector = view.lineage.parts(old.id)[0].vector[:64]
    assert len(on_disk(store, "orchids", vector)) == 2
    memory.forget(user_id="ana", ids=[old.id])
    memory.add("Sails.", user_id="ana", key="hobby")
    assert current(memory, query="orchids") == texts(memory.history(user_id="ana", key="hobby")) == ["Sails."]
    assert not on_disk(store, "orchids", vector)


def test_a_paused_summariser_is_refused(memory):
    read = memory.add("Edda is in debt.", user_id="edda", session_id="s")
    receipt = memory.forget(user_id="edda", session_id="s")
    with pytest.raises(ForgottenError):
        memory.derive("She has money trouble.", sources=[read[0].id], user_id="edda")
    assert memory.verify(receipt).ok


def test_a_rolled_back_draft(memory):
    memory.add("The ship is unnamed.", user_id="ana", key="ship")
    with memory.transaction(user_id="ana") as draft:
        draft.add("The ship is the Corvina.", key="ship")
        assert current(draft) == ["The ship is the Corvina."]
        draft.abort()
    assert current(memory) == ["The ship is unnamed."]
    with memory.transaction(user_id="ana") as draft:
        draft.add("The ship is the Petrel.", key="ship")
    assert current(memory) == ["The ship is the Petrel."]
    assert "Corvina" not in everything(memory)


def test_a_fact_said_twice_outlives_one_session(memory):
    [first] = memory.add("I have asthma. I play chess.", user_id="ana", session_id="1")
    [second] = memory.add("I play chess!", user_id="ana", session_id="2")
    assert memory.recall("chess", user_id="ana")[0].sources == (first.id, second.id)
    memory.forget(user_id="ana", session_id="1")
    [chess] = memory.recall("chess or asthma", user_id="ana")
    assert (chess.text, chess.sources, chess.session_id) == ("I play chess!", (second.id,), "2")


def test_a_third_party_goes_from_everyones_memory(memory):
    said = {"ana": "Maeve is on leave.", "bo": "I had lunch with Maeve Doyle.", "cy": "Mail maeve.doyle@example.com."}
    for user, text in said.items():
        memory.add(f"{text} I keep bees.", user_id=user)
    assert memory.forget(all_users=True, about="Maeve").matched == 3
    assert [current(memory, user) for user in said] == [["I keep bees."]] * 3


def test_one_claim_of_a_sentence(memory):
    [record] = memory.add("Lio uses VaultNine and lives in Ghent", user_id="ana")
    memory.forget(user_id="ana", about="Lio uses VaultNine")
    memory.consolidate(user_id="ana")
    assert memory.get(record.id).text == "Lio lives in Ghent"
    assert "VaultNine" not in everything(memory)


def test_a_new_employer(memory):
    memory.add("I work at Norrow", user_id="ana", at="2025-01-01")
    memory.add("I now work at Beltane", user_id="ana", at="2026-01-01")
    assert current(memory) == ["I now work at Beltane"]
    assert current(memory, as_of="2025-06-01") == ["I work at Norrow"]


def test_two_roles_can_both_be_true(memory):
    said = ["Dagny administers Orlop's wiki", "Dagny is CFO at Orlop"]
    for text in reversed(said):
        memory.add(text, user_id="ana")
    assert current(memory) == said


CRASH = """
import os, signal
from olvido.store.sqlite import SqliteStore
memory = Memory(sys.argv[1])
memory.add("I love olives", user_id="ana")
owner = SqliteStore if sys.argv[2] == "save" else type(memory.engine)
original = getattr(owner, sys.argv[2])
setattr(owner, sys.argv[2], lambda *args: (original(*args), os.kill(os.getpid(), signal.SIGKILL)))
memory.add("I hate olives", user_id="ana")
"""


@pytest.mark.parametrize(("step", "left"), [("save", "I love olives"), ("after_supersession", "I hate olives")])
def test_a_crash_during_an_update_leaves_exactly_one_value(store, minilm, step, left):
    assert run(CRASH, store, step).returncode == -signal.SIGKILL
    with Memory(store, embedder=minilm) as memory:
        assert current(memory) == [left]


def facts(memory):
    return [record.text for record in memory.export(user_id="ana") if record.kind == "fact"]


def test_greetings_and_system_prompts_make_no_facts(memory):
    greetings = [
        "Hi!",
        "Good morning :)",
        "Thanks a lot.",
        "How are you?",
        "OK, see you later.",
        "I'm fine, thank you.",
    ]
    for turn in range(50):
        system = {"role": "system", "content": "You work at Norrow. " * 20}
        memory.add(
            [system, {"role": "user", "content": greetings[turn % 6]}, *reply("I live in a server.")], user_id="ana"
        )
    assert facts(memory) == []
    memory.add("Hi! I keep bees.", user_id="ana")
    assert facts(memory) == ["I keep bees."]


def test_echoes_make_no_facts_and_go_with_the_fact(memory, store):
    memory.add("I am allergic to penicillin.", user_id="ana")
    for turn in range(20):
        context = memory.context("allergies", user_id="ana")
        memory.add(reply(f"Note {turn}. Avoid penicillin."), user_id="ana", session_id=str(turn), context=context)
    assert facts(memory) == ["I am allergic to penicillin."]
    memory.forget(user_id="ana", about="penicillin allergy")
    assert texts(memory.export(user_id="ana")) == [f"Note {turn}." for turn in range(20)]
    assert not on_disk(store, "penicillin")


def test_a_second_import_keeps_a_fact_forgotten(memory, tmp_path):
    (tmp_path / "notes.txt").write_text("I have asthma.\n\nI keep bees.")
    memory.import_file(tmp_path / "notes.txt", user_id="ana")
    memory.forget(user_id="ana", about="my asthma")
    assert memory.import_file(tmp_path / "notes.txt", user_id="ana").added == 0
    assert texts(memory.transcript(user_id="ana")) == ["I keep bees."]


def test_someone_elses_identical_fact_is_not_residue(memory):
    for user in ("aiden", "bella"):
        memory.add("I have a shellfish allergy.", user_id=user)
    found = memory.forget(user_id="aiden", about="shellfish allergy").places["records"]
    assert (found.status, found.figures["residue"]) == ("erased", 0)
    assert found.figures["patterns_in_surviving_rows"] > 0
    assert [current(memory, user) for user in ("aiden", "bella")] == [[], ["I have a shellfish allergy."]]
