import itertools
import time
from datetime import timedelta

import pytest
from helpers import current, everything, hashed, on_disk, reply, texts

from olvido import InputError, Memory, ModelError
from olvido.language.clauses import split


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        ("Dr. Okafor paid $3.50, e.g. on 1.2.2026. Fine!", ["Dr. Okafor paid $3.50, e.g. on 1.2.2026.", "Fine!"]),
        ("i live in oslo. i sail", ["i live in oslo.", "i sail"]),
        ("Lio sings, plays chess and lives in Ghent.", ["Lio sings, plays chess", "Lio lives in Ghent."]),
        ("I like tea but my wife prefers coffee.", ["I like tea", "my wife prefers coffee."]),
        ("Tom and Ann like books and plays.", None),
        ("If I move and sell the house, I will tell you.", None),
        ("I buy and sell old cars.", None),
        ("我住在北京。我喜欢茶。", ["我住在北京。", "我喜欢茶。"]),
        ("1. Milk\n2. Eggs", ["1. Milk", "2. Eggs"]),
    ],
)
def test_clauses(text, claims):
    pieces = split(text)
    assert [piece.statement for piece in pieces] == (claims or [text])
    assert "".join(piece.lead + piece.text for piece in pieces) == text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I live in Oslo.", "By the way, I've just moved to Bergen."),
        ("Ana lives in Oslo.", "Ana relocated to Bergen last spring."),
        ("I'm employed by Norrow.", "I started a new job at Beltane."),
        ("I work as a florist.", "I now work as a nurse."),
        ("I am single.", "I got married last week."),
        ("My favourite colour is green.", "My favourite colour is blue."),
        ("My phone number is 555-0100.", "My phone number is now 555-0199."),
        ("The dean of Orlop College is Ida Voss.", "The dean of Orlop College is Per Lund."),
        ("I have two cats.", "I have three cats."),
        ("i live in oslo", "i moved to bergen"),
        ("I am a teacher.", "I am now a nurse."),
        ("My manager is Tom.", "My new manager is Ann."),
        ("The meeting is on Monday.", "The meeting has been moved to Tuesday."),
        ("My email is a@example.com.", "I changed my email to b@example.com."),
        ("I take 10 mg of lisinopril.", "I now take 20 mg of lisinopril."),
        ("I drink coffee every day.", "I don't drink coffee anymore."),
        ("I smoke.", "I quit smoking."),
        ("I work at Norrow.", "I left Norrow."),
        ("I am vegetarian.", "Actually, I'm not vegetarian."),
        ("I use Vim.", "I switched from Vim to Helix."),
        ("Vivo en Sevilla.", "Ahora vivo en Bilbao."),
        ("J'habite à Nantes.", "J'ai déménagé à Lille."),
    ],
)
def test_updates_are_found(fast, old, new):
    fast.add(old, user_id="ana")
    [record] = fast.add(new, user_id="ana")
    assert current(fast) == [new]
    assert texts(fast.history(record, user_id="ana")) == [old, new]


@pytest.mark.parametrize(
    "said",
    [
        ("I like jazz.", "I like sushi."),
        ("I am allergic to penicillin.", "I am allergic to peanuts."),
        ("I live in Oslo.", "My sister lives in Bergen."),
        ("I live in Oslo.", "I used to live in Bergen."),
        ("I live in Oslo.", "I might move to Bergen."),
        ("I live in Oslo.", "Do I live in Bergen?"),
        ("I work at Norrow.", "I also work at Beltane."),
        ("My friend is Tom.", "My friend is Ann."),
        ("My dog is brown.", "My dog is friendly."),
        ("The meeting is on Monday.", "The meeting is at 3pm."),
        ("I take 10 mg of lisinopril.", "I take 20 mg of sertraline."),
        ("I work at Norrow.", "I joined Amnesty as a volunteer."),
        ("I ran 5 km.", "I ran 8 km."),
        ("I have two cats.", "I have three dogs."),
        ("I eat meat.", "I don't eat meat on Fridays."),
        ("I'm trying to sleep.", "I've never tried it."),
        ("I was diagnosed with Lyme.", "I was diagnosed with Crohn's."),
    ],
)
def test_what_can_both_be_true_stays(fast, said):
    for text in said:
        fast.add(text, user_id="ana")
    assert current(fast) == sorted(said)


@pytest.mark.parametrize("key", [None, "city"])
def test_event_time_decides_and_a_value_can_return(fast, key):
    moves = [("2020-01-01", "I live in Oslo."), ("2022-01-01", "I live in Bergen."), ("2024-01-01", "I live in Oslo.")]
    for number, order in enumerate(itertools.permutations(moves)):
        for at, text in order:
            fast.add(text, user_id=f"u{number}", at=at, key=key)
        found = [current(fast, f"u{number}", as_of=f"{year}-06-01") for year in (2019, 2021, 2023, 2025)]
        assert found == [[], *([text] for _, text in moves)]
        assert current(fast, f"u{number}") == ["I live in Oslo."]


def test_the_stale_value_leaks_through_nothing_and_can_be_restored(memory):
    [message] = memory.add("I live in Oslo and play chess.", user_id="ana")
    memory.add(reply("Oslo is lovely. Enjoy."), user_id="ana", context=memory.context("home", user_id="ana"))
    summary = memory.derive("A chess player in Oslo.", sources=[message], user_id="ana")
    memory.derive("Norwegian capital type.", sources=[summary], kind="reflection", user_id="ana")
    before = current(memory)
    memory.supersede("where she lives", "Home is Bergen these days.", user_id="ana")
    memory.derive("Late: she is in Oslo.", sources=[message], user_id="ana")
    assert current(memory) == ["Enjoy.", "Home is Bergen these days.", "I play chess."]
    old, _ = memory.history("where does she live?", user_id="ana")
    assert (old.text, bool(old.superseded_at)) == ("I live in Oslo", True)
    memory.restore(old, user_id="ana")
    assert set(before) < set(current(memory))
    with pytest.raises(InputError, match="not a superseded"):
        memory.restore(old, user_id="ana")


def test_an_update_that_fits_nothing_replaces_nothing(memory):
    memory.add("I keep bees.", user_id="ana")
    memory.supersede("her bank", "She banks with Orlop.", user_id="ana")
    assert current(memory) == ["I keep bees.", "She banks with Orlop."]


def test_a_pinned_fact_yields_only_to_the_caller(memory):
    memory.add("I am allergic to penicillin.", user_id="ana", pinned=True)
    memory.add("I am not allergic to penicillin.", user_id="ana")
    assert len(current(memory)) == 2
    memory.supersede("penicillin allergy", "The test was negative.", user_id="ana")
    assert current(memory) == ["The test was negative."]


def test_erasing_the_current_value_never_promotes_the_stale_one(fast):
    fast.add("I live in Oslo.", user_id="ana", session_id="1")
    fast.add("I live in Bergen.", user_id="ana", session_id="2")
    fast.forget(user_id="ana", session_id="2")
    assert current(fast) == []
    assert "Oslo" in everything(fast)


def test_forgetting_a_fact_takes_its_earlier_values(fast):
    fast.add("I live in Oslo.", user_id="ana")
    fast.add("I live in Bergen.", user_id="ana")
    fast.forget(user_id="ana", ids=[fast.recall("live", user_id="ana")[0].id])
    assert fast.export(user_id="ana") == []


def test_a_policy_can_erase_superseded_values(store):
    with Memory(store, embedder=hashed, superseded="erase", erase_inferred_after=timedelta()) as memory:
        memory.add("I live in Trondheim.", user_id="ana")
        assert on_disk(store, "Trondheim")
        memory.add("I live in Bergen.", user_id="ana")
        assert (current(memory), on_disk(store, "Trondheim")) == (["I live in Bergen."], [])
        assert [receipt.entry["selector"] for receipt in memory.receipts()] == ["superseded"]


def test_expiry_and_legal_hold(fast, store, monkeypatch):
    limit = time.time() + 3600
    [brief], [held] = (fast.add(text, user_id="ana", expires_at=limit) for text in ("I have asthma.", "I owe 900."))
    fast.derive("Wheezy.", sources=[brief], user_id="ana")
    fast.hold(held, user_id="ana")
    assert (len(current(fast)), fast.expire()) == (3, [])
    monkeypatch.setattr("olvido.inputs.now", lambda: int((limit + 1) * 1e6))
    assert (current(fast), fast.get(brief.id)) == (["I owe 900."], None)
    assert on_disk(store, "asthma")
    with Memory(store, embedder=hashed) as reopened:
        assert [receipt.entry["selector"] for receipt in reopened.resumed] == ["expired"]
    assert not on_disk(store, "asthma", "Wheezy")
    receipt = fast.forget(user_id="ana", everything=True)
    assert (receipt.places["holds"].status, current(fast), everything(fast)) == ("retained", [], "I owe 900.")
    fast.hold(held, user_id="ana", on=False)
    assert fast.users() == []


def test_consolidation_is_repeatable_and_follows_updates(memory):
    memory.add("I live in Oslo. I play chess with Maeve.", user_id="ana", session_id="1")
    memory.add("Maeve taught me a chess opening.", user_id="ana", session_id="2")
    assert memory.consolidate(user_id="ana") == {"summary": 1, "reflection": 1, "entity": 2}
    assert memory.consolidate(user_id="ana") == {}
    [maeve] = memory.recall("Maeve", user_id="ana", k=1, filters={"kind": "entity"})
    assert len(maeve.sources) == 2
    memory.add("Maeve knows Teo.", user_id="ana", session_id="3")
    memory.consolidate(user_id="ana")
    assert memory.entities(user_id="ana") == {"Oslo": [], "Maeve": ["Teo"], "Teo": ["Maeve"]}
    memory.add("I moved to Bergen.", user_id="ana", session_id="1")
    assert "Oslo" not in " ".join(current(memory))
    memory.consolidate(user_id="ana")
    assert current(memory, filters={"kind": "summary"}) == ["I play chess with Maeve. I moved to Bergen."]


@pytest.mark.parametrize("failure", [RuntimeError("x"), "Sure!", '{"facts": [{"clause": 9}]}', '{"facts": [3]}'])
def test_an_llms_failures_lose_nothing(store, minilm, failure):
    script = ['{"facts": [{"clause": 1}]}', failure, failure, '```json\n{"facts": [{"clause": 1, "replaces": [1]}]}```']

    def llm(messages):
        if isinstance(step := script.pop(0), Exception):
            raise step
        return step

    with Memory(store, embedder=minilm, llm=llm) as memory:
        memory.add("Ich fahre jeden Tag mit dem Rad zur Arbeit.", user_id="ana")
        [update] = memory.add("Inzwischen nehme ich nur noch den Bus zur Arbeit.", user_id="ana")
        assert (len(current(memory)), memory.unextracted(user_id="ana")) == (2, [update.id])
        with pytest.raises(ModelError):
            memory.extract(user_id="ana")
        assert memory.extract(user_id="ana") == 1
        assert (current(memory), memory.unextracted(user_id="ana")) == ([update.text], [])


def test_the_erasing_policy_holds_for_an_import_too(store, tmp_path):
    (tmp_path / "notes.txt").write_text("I live in Bergen.")
    with Memory(store, embedder=hashed, superseded="erase", erase_inferred_after=timedelta()) as memory:
        memory.add("I live in Trondheim.", user_id="ana")
        assert on_disk(store, "Trondheim")
        memory.import_file(tmp_path / "notes.txt", user_id="ana")
        assert (current(memory), on_disk(store, "Trondheim")) == (["I live in Bergen."], [])
