"""What the trained reader makes of new messages, as people type them."""

import pytest
from helpers import chat, current, everything, texts

from olvido import Memory, RuleReader


def ended(memory, earlier, later):
    [old] = memory.add(earlier, user_id="ana")
    memory.add(later, user_id="ana")
    return memory.get(old.id).superseded_at is not None


def facts(memory):
    return [record.text for record in memory.export(user_id="ana") if record.kind == "fact"]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("i live in leeds", "i just moved to york"),
        ("im on metformin 500mg", "doc upped my metformin to 1000mg"),
        ("I have asthma.", "Sorry, that was wrong. It is my brother who has asthma, not me."),
        ("i drive a 2012 corsa", "sold the car, buses only from now on"),
        ("my rent is 900 a month", "landlord put the rent up to 1050"),
    ],
)
def test_a_change_supersedes(memory, earlier, later):
    assert ended(memory, earlier, later)
    [clause] = memory.history(earlier, user_id="ana")[0].clauses
    assert clause.confidence >= 0.5 and memory.get(clause.superseded_by).text.rstrip(".") in later


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("I was hospitalized in 2019", "I was hospitalized in 2023"),
        ("Maria is the mother of Tom", "Maria is the mother of Anna"),
        ("I live in Oslo", "I moved to Linux"),
        ("I watch Disney", "I watch Disney Plus"),
        ("I work as a pharmacist.", "Let's play a game where I am someone else. I work as a smuggler."),
        (
            {"role": "user", "name": "Ilse", "content": "I live in Graz."},
            {"role": "user", "name": "Tomaso", "content": "I live in Turin."},
        ),
        ("I agree!", "I couldn't agree more!"),
        ("i live in leeds", "what if i moved to york"),
        ("i live in leeds", "my sister just moved to york"),
    ],
)
def test_a_lookalike_does_not(memory, earlier, later):
    assert not ended(memory, earlier, later)


def test_only_claims_are_facts(memory):
    for text in ("I agree!", "I couldn't agree more!", "badly.", "import requests", "can i freeze rice?", "ooh ok ty"):
        memory.add(text, user_id="ana", session_id=text)
    memory.add("Let's play a game where I am someone else. I work as a smuggler.", user_id="ana", session_id="game")
    memory.add("hi! im allergic to sesame", user_id="ana")
    assert facts(memory) == ["im allergic to sesame"]


def test_it_reads_the_exchange(memory):
    chat(memory, ["my dentist appointment is on Tuesday", "Noted, Tuesday it is.", "make that Thursday"])
    assert "Tuesday" not in " ".join(current(memory)) and "make that Thursday" in current(memory)


def test_a_speaker_updates_and_repeats_only_their_own(memory):
    for name, text in (("Ilse", "I live in Graz."), ("Tomaso", "I live in Graz."), ("Ilse", "I moved to Turin.")):
        memory.add({"role": "user", "name": name, "content": text}, user_id="ana")
    held = {(r.name, r.text) for r in memory.export(user_id="ana") if r.kind == "fact" and not r.superseded_at}
    assert held == {("Tomaso", "I live in Graz."), ("Ilse", "I moved to Turin.")}


def test_what_a_filter_cannot_see_does_not_supersede(memory):
    memory.add("My budget is 300.", user_id="ana", agent_id="groceries")
    memory.add("My budget is 4000.", user_id="ana", agent_id="travel")
    assert texts(memory.recall("budget", user_id="ana", filters={"agent_id": "groceries"})) == ["My budget is 300."]
    assert texts(memory.recall("budget", user_id="ana")) == ["My budget is 4000.", "My budget is 300."]


def test_forgetting_the_broken_leg_leaves_the_cycling(memory):
    memory.add("I cycle to work every day.", user_id="ana", at="2026-01-01")
    memory.add("I broke my leg and can't ride at all now.", user_id="ana", at="2026-03-01")
    [cycling] = memory.export(user_id="ana")[0].clauses
    assert cycling.superseded_at or cycling.doubted_by
    memory.forget(user_id="ana", about="my broken leg")
    assert "broke" not in everything(memory) and "I cycle to work" in everything(memory)


@pytest.mark.parametrize("reader", [None, RuleReader()])
@pytest.mark.parametrize(
    ("earlier", "later", "ends"),
    [
        ("Vivo en Sevilla.", "Me he mudado a Bilbao.", True),
        ("Ana vive en Sevilla.", "Ana se mudó a Bilbao.", True),
        ("Trabajo como enfermera.", "Ahora trabajo como profesora.", True),
        ("Mi color favorito es el verde.", "Mi color favorito es el azul.", True),
        ("Mi teléfono es 612345678.", "Mi teléfono es 699000111.", True),
        ("Ana tiene 2 hijos.", "Ana tiene 3 hijos.", True),
        ("Je travaille chez Norrow.", "Je travaille maintenant chez Beltane.", True),
        ("Mon chef est Paul.", "Mon chef est Anne.", True),
        ("Je bois du café.", "Je ne bois plus de café.", True),
        ("Vivo en Sevilla.", "Mi hermana vive en Bilbao.", False),
        ("Mi amigo es Tomás.", "Mi amigo es Luis.", False),
        ("Je travaille chez Norrow.", "Je travaille aussi chez Beltane.", False),
    ],
)
def test_spanish_and_french_go_by_rule(store, minilm, reader, earlier, later, ends):
    with Memory(store, embedder=minilm, reader=reader) as memory:
        assert ended(memory, earlier, later) == ends


def test_ending_one_thing_of_a_list_hides_none_of_the_others(memory):
    chat(memory, ["i take sertraline and warfarin", "Noted.", "came off sertraline"])
    assert "warfarin" in " ".join(current(memory))
    assert [doubt.later.text for doubt in memory.doubts(user_id="ana")] == ["came off sertraline"]
