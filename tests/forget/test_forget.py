import cProfile
import pstats

import pytest
from helpers import current, everything, hashed, on_disk, reply

from olvido import Finding, ForgottenError, InputError, Memory, PlanChangedError
from olvido.lab.bench.speed import lineages


def forget(memory, about, **options):
    return memory.forget(user_id="ana", about=about, match="literal", **options)


@pytest.mark.parametrize(
    "arguments",
    [
        {"user_id": "ana"},
        {"user_id": "ana", "about": " "},
        {"user_id": "ana", "ids": []},
        {"user_id": "ana", "session_id": ""},
        {"user_id": "ana", "everything": "no"},
        {"user_id": "ana", "about": "bees", "everything": True},
        {"everything": True},
        {"all_users": True, "everything": True},
        {"user_id": "ana", "about": "bees", "match": "fuzzy"},
    ],
)
def test_a_missing_selector_never_means_everything(fast, arguments):
    fast.add("I keep bees.", user_id="ana")
    with pytest.raises(InputError):
        fast.forget(**arguments)
    assert current(fast) == ["I keep bees."]


def test_one_clause_goes_and_the_message_stays(fast, store):
    [record] = fast.add("I keep bees. I have epilepsy. I sail.", user_id="ana", metadata={"dx": "epilepsy", "n": 3})
    assert on_disk(store, "epilepsy")
    receipt = forget(fast, "EPILEPSY")
    left = fast.get(record.id)
    assert (left.text, left.redacted, left.metadata) == ("I keep bees. I sail.", True, {"n": 3})
    assert not on_disk(store, "epilepsy")
    assert (receipt.status, receipt.matched) == ("complete", 2)
    assert receipt.places["records"].figures["scanned"]
    assert {name: f.status for name, f in receipt.places.items()}["outside"] == "not_covered"


def test_literal_words_are_whole_words(fast):
    kept = ["Write to bob@example.com.uk today.", "Annabel sings."]
    for text in (*kept, "Write to bob@example.com.", "Anna's cat sleeps."):
        fast.add(text, user_id="ana", infer=False)
    forget(fast, "bob@example.com")
    forget(fast, "anna")
    assert current(fast) == sorted(kept)


def test_each_kind_of_edge(fast):
    [one], [two] = fast.add("Ilka has epilepsy.", user_id="ana"), fast.add("Ilka leads Heron.", user_id="ana")
    summary = fast.derive("She is unwell and busy.", sources=[one.id, two.id], user_id="ana")
    reflection = fast.derive("Be gentle.", sources=[summary], kind="reflection", user_id="ana")
    entity = fast.derive("Ilka", sources=[one.id, two.id], kind="entity", user_id="ana")
    wordy = fast.derive("Ilka: epilepsy, Heron", sources=[one.id, two.id], kind="entity", user_id="ana")
    context = fast.context("Ilka", user_id="ana")
    [answer] = fast.add(reply("Good morning. Epilepsy needs care."), user_id="ana", session_id="b", context=context)
    receipt = fast.forget(user_id="ana", ids=[one.id])
    assert [fast.get(r.id) for r in (one, summary, reflection, wordy)] == [None] * 4
    assert fast.get(entity.id).sources == (two.id,)
    assert fast.get(answer.id).text == "Good morning."
    assert set(receipt.redo) == {summary.id, wordy.id}
    assert receipt.counts["replies_kept"] == 1
    fast.forget(user_id="ana", ids=[two.id], strict=True)
    assert fast.export(user_id="ana") == []


def test_everything_takes_the_user_id_too(fast, store):
    fast.add("I keep bees.", user_id="ana-petrovna", session_id="session-zulu", agent_id="agent-yankee")
    fast.add("I keep hens.", user_id="bo")
    names = ["ana-petrovna", "session-zulu", "agent-yankee", "keep bees"]
    assert on_disk(store, *names) == names
    receipt = fast.forget(user_id="ana-petrovna", everything=True, actor="ana-petrovna")
    assert not on_disk(store, *names)
    assert fast.users() == ["bo"]
    assert fast.receipts(user_id="ana-petrovna") == [receipt]
    assert fast.receipts(user_id="bo") == []


def test_a_plan_changes_nothing_and_runs_only_as_shown(fast):
    fast.add("I keep bees.", user_id="ana")
    plan = forget(fast, "bees", dry_run=True)
    assert [(m.text, m.why) for m in plan.matches] == [("I keep bees.", "contains the words")]
    assert fast.receipts() == []
    fast.add("The bees swarmed.", user_id="ana")
    with pytest.raises(PlanChangedError):
        fast.forget(plan=plan)
    plan = forget(fast, "bees", dry_run=True)
    fast.add("I sail.", user_id="ana")
    assert fast.forget(plan=plan).matched == 2
    assert current(fast) == ["I sail."]


def test_matching_nothing_says_so(fast):
    receipt = forget(fast, "bees")
    assert (receipt.matched, receipt.status) == (0, "complete")
    assert "Nothing matched" in receipt.places["records"].detail


def test_skipping_the_scan_still_erases_and_says_so(fast, store):
    fast.add("I have epilepsy.", user_id="ana")
    assert on_disk(store, "epilepsy")
    assert forget(fast, "epilepsy", scan=False).places["records"].figures == {"scanned": False}
    assert not on_disk(store, "epilepsy")


def test_the_scan_finds_residue_and_the_rewrite_removes_it(fast, store):
    fast.add("I have epilepsy, " + "and so on " * 80, user_id="ana")
    fast.engine.store.database.connection.execute("PRAGMA secure_delete = OFF").fetchall()
    figures = forget(fast, "epilepsy").places["records"].figures
    assert (figures["rewritten"], figures["residue"]) == (True, 0)
    assert not on_disk(store, "epilepsy")


def test_residue_that_cannot_be_removed_is_pending(fast, store):
    fast.add("I have epilepsy.", user_id="ana")
    (store / "olvido.db.bak").write_text("I have epilepsy.")
    assert forget(fast, "epilepsy").places["records"].status == "pending"
    (store / "olvido.db.bak").unlink()
    assert [receipt.status for receipt in fast.resume()] == ["complete"]


@pytest.mark.parametrize("shape", lineages.SHAPES)
def test_the_work_of_a_forget_is_linear_in_its_lineage(fast, shape):
    def calls(size):
        ids, profile = lineages.build(fast, user := f"u{size}", shape, size), cProfile.Profile()
        receipt = profile.runcall(fast.forget, user_id=user, ids=ids, scan=False)
        assert receipt.counts["clauses"] == size + 1
        return pstats.Stats(profile).total_calls

    assert calls(1500) < 5.5 * calls(300)


class TestGuard:
    @pytest.fixture(autouse=True)
    def erased(self, fast):
        [self.other] = fast.add("I sail.", user_id="ana")
        [said] = fast.add("I am allergic to penicillin. My locker code is 73915.", user_id="ana")
        fast.forget(user_id="ana", ids=[said.id])

    @pytest.mark.parametrize("said", ["I am allergic to penicillin", "Mind your PENICILLIN allergy!", "Try 73915."])
    def test_a_model_cannot_store_it_again(self, fast, said):
        assert fast.add(reply(said), user_id="ana") == []
        assert fast.add(reply(f"Hello there. {said}"), user_id="ana")[0].text == "Hello there."
        with pytest.raises(ForgottenError):
            fast.derive(said, sources=[self.other], user_id="ana")
        assert fast.add(reply(said), user_id="bo")[0].text == said

    def test_one_of_its_words_is_not_enough(self, fast):
        assert fast.add(reply("Fleming discovered penicillin."), user_id="ana")

    def test_only_the_newest_user_turn_is_fresh(self, fast):
        history = [{"role": "user", "content": text} for text in ("I am allergic to penicillin.", "Any news?")]
        assert [record.text for record in fast.add(history, user_id="ana")] == ["Any news?"]

    def test_saying_it_afresh_lifts_the_guard_and_asking_does_not(self, fast):
        fast.add("Am I allergic to penicillin?", user_id="ana")
        assert not fast.add(reply("You are allergic to penicillin."), user_id="ana")
        assert fast.add("I am allergic to penicillin.", user_id="ana")
        assert fast.add(reply("You are allergic to penicillin."), user_id="ana")

    def test_a_word_that_was_asked_for_by_name_is_enough(self, fast):
        fast.add("I was diagnosed with lupus.", user_id="ana")
        fast.forget(user_id="ana", about="my lupus", scan=False)
        assert not fast.add(reply("You have lupus."), user_id="ana")

    def test_it_can_be_off(self, store):
        with Memory(store, embedder=hashed, guard=False) as memory:
            assert memory.add(reply("You are allergic to penicillin."), user_id="ana")
            assert "guard" not in forget(memory, "sail").places


class Logs:
    name = "logs"

    def __init__(self, lines, broken=False):
        self.lines, self.broken = lines, broken

    def preview(self, erasure):
        return sum(line in erasure.texts for line in self.lines)

    def erase(self, erasure):
        if self.broken:
            raise RuntimeError(erasure.texts)
        self.lines[:] = [line for line in self.lines if line not in erasure.texts]

    def check(self, erasure):
        return Finding("pending" if self.preview(erasure) else "erased", "Checked the log.")


def test_an_applications_own_place_holds_the_job_open_until_it_is_clean(store):
    lines = ["I have epilepsy.", "I sail."]
    with Memory(store, embedder=hashed) as memory:
        memory.register(Logs(lines, broken=True))
        memory.add(lines[0], user_id="ana")
        assert forget(memory, "epilepsy", dry_run=True).places["logs"] == 1
        first = forget(memory, "epilepsy")
        assert (first.status, first.places["logs"].status) == ("pending", "pending")
        assert "epilepsy" not in first.to_json() + everything(memory)
    assert list((store / "jobs").iterdir())
    assert not on_disk(store, "epilepsy")
    with Memory(store, embedder=hashed) as memory:
        assert memory.receipts() == [first]
        memory.register(Logs(lines))
        [second] = memory.resume()
    assert (second.status, second.entry["follows"], second.job_id) == ("complete", first.id, first.job_id)
    assert lines == ["I sail."]
    assert not list((store / "jobs").iterdir())


def test_a_plan_for_all_users_shows_near_misses_and_the_receipt_names_only_those_reached(fast):
    fast.add("Mara Lind called.", user_id="ana")
    fast.add("Lind and Mara called.", user_id="bo")
    plan = fast.forget(all_users=True, about="Mara Lind", match="literal", dry_run=True)
    assert [[match.user_id for match in found] for found in (plan.matches, plan.near_misses)] == [["ana"], ["bo"]]
    receipt = fast.forget(plan=plan)
    assert (fast.receipts(user_id="ana"), fast.receipts(user_id="bo")) == ([receipt], [])
