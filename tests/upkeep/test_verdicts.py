"""What is done with a reader's verdicts, and when it is asked. The reader here is scripted."""

import json
import sqlite3
import threading
import warnings

import pytest
from helpers import current, everything, hashed, reply, texts
from typer.testing import CliRunner

from olvido import InputError, Memory, ModelError, OlvidoWarning, RuleReader, Verdict, doctor
from olvido.cli import app
from olvido.compat import mem0

CYCLE, LEG, SOLD, BIKE = "I cycle to work.", "I broke my leg.", "I sold the bicycle.", "My commute is by bike."


class Judge(RuleReader):
    """Its verdicts are by the later text and the earlier. `meanwhile` is called as it judges."""

    def __init__(self):
        self.verdicts = {(LEG, CYCLE): Verdict(0.3), (SOLD, CYCLE): Verdict(0.9), (BIKE, CYCLE): Verdict(0, 0.9)}
        self.meanwhile, self.calls = lambda: None, 0

    def candidates(self, new, known):
        return known.nearest(new.vector[None], new.text, 50)

    def ends(self, new, known):
        self.calls += 1
        self.meanwhile()
        return {a.id: {b.id: self.verdicts.get((a.text, b.text), Verdict(0)) for b in known} for a in new}


@pytest.fixture
def judge():
    return Judge()


@pytest.fixture(params=["plain", "sealed"])
def judged(request, store, tmp_path, judge):
    keyring = tmp_path / "keyring" if request.param == "sealed" else None
    with Memory(store, embedder=hashed, reader=judge, keyring=keyring) as memory:
        yield memory


def tell(memory, *said, **where):
    return [memory.add(text, user_id="ana", at=f"2026-0{n}-01", **where)[0] for n, text in enumerate(said, 1)]


def links(memory):
    memory.engine.views.clear()
    with memory.engine.reading("ana") as view:
        return [link for clause in view.whole().lineage.clauses.values() for link in clause.links]


def test_a_sure_verdict_has_its_score_and_statement_and_can_be_undone(judged):
    old, new = tell(judged, CYCLE, SOLD)
    [clause] = judged.get(old.id).clauses
    assert (clause.confidence, clause.superseded_by, current(judged)) == (0.9, new.clauses[0].id, [SOLD])
    judged.restore(old, user_id="ana")
    judged.read(user_id="ana", again=True)
    assert (current(judged), judged.doubts(user_id="ana")) == ([CYCLE, SOLD], [])


def test_a_doubt_keeps_both_together_with_their_dates(judged):
    tell(judged, CYCLE, "I work in a bakery.", LEG)
    assert texts(judged.recall(CYCLE, user_id="ana", k=2)) == [LEG, CYCLE]
    assert texts(judged.recall(LEG, user_id="ana", k=2)) == [LEG, CYCLE]
    assert texts(judged.recall(CYCLE, user_id="ana", k=1, as_of="2026-02-15")) == [CYCLE]
    assert judged.context(CYCLE, user_id="ana", profile=False).text.split("\n") == [
        f"- (Thu 2026-01-01, user, earlier, and may no longer hold) {CYCLE}",
        f"- (Sun 2026-03-01, user) {LEG}",
    ]


@pytest.mark.parametrize(("settle", "left"), [(Memory.confirm, [LEG]), (Memory.reject, [LEG, CYCLE])])
def test_a_doubt_is_settled_for_good(judged, settle, left):
    tell(judged, CYCLE, LEG)
    [doubt] = judged.doubts(user_id="ana")
    assert (doubt.earlier.text, doubt.later.text, doubt.score) == (CYCLE, LEG, 0.3)
    with pytest.raises(InputError, match="not an open doubt"):
        settle(judged, doubt, user_id="bo")
    settle(judged, doubt.id, user_id="ana")
    judged.read(user_id="ana", again=True)
    assert (current(judged), judged.doubts(user_id="ana")) == (left, [])


def test_a_rewording_is_superseded_too(judged):
    tell(judged, CYCLE, BIKE)
    assert current(judged) == [CYCLE, BIKE]
    judged.add(SOLD, user_id="ana")
    assert current(judged) == [SOLD]


@pytest.mark.parametrize("later", [LEG, SOLD])
def test_rolling_back_leaves_no_trace_of_a_verdict(judged, later):
    [old] = tell(judged, CYCLE)
    with judged.transaction(user_id="ana") as branch:
        branch.add(later, user_id="ana")
        assert branch.get(old.id) != old
        branch.abort()
    [new] = judged.add(later, user_id="ana")
    assert links(judged)
    judged.rewind(new, user_id="ana")
    assert (judged.get(old.id), links(judged)) == (old, [])


@pytest.mark.parametrize("goes", [0, 1])
def test_a_score_goes_with_either_of_its_texts(judged, goes):
    records = tell(judged, CYCLE, LEG)
    assert links(judged)
    judged.forget(user_id="ana", ids=[records[goes].id])
    assert (links(judged), current(judged)) == ([], [records[1 - goes].text])


def test_a_pin_is_not_even_doubted(judged):
    judged.add(CYCLE, user_id="ana", pinned=True, at="2025-01-01")
    tell(judged, LEG, SOLD)
    assert (len(current(judged)), links(judged)) == (3, [])


def test_each_scope_has_its_own_current_value(judged):
    judged.add(CYCLE, user_id="ana", session_id="a", metadata={"app": "maps"})
    judged.add(SOLD, user_id="ana", session_id="b")
    assert current(judged) == current(judged, filters={"session_id": ["a", "b"]}) == [SOLD]
    assert current(judged, filters={"session_id": "a"}) == current(judged, filters={"app": "maps"}) == [CYCLE]
    assert judged.recall(CYCLE, user_id="ana", filters={"app": "maps"})[0].superseded_at is None
    theirs = object.__new__(mem0.Memory)
    theirs.olvido, theirs._warned = judged, set()
    found = [theirs.get_all(filters={"user_id": "ana", **scope})["results"] for scope in ({}, {"run_id": "a"})]
    assert [[item["memory"] for item in items] for items in found] == [[SOLD], [CYCLE]]


@pytest.mark.parametrize("other", [{"agent_id": "shop"}, {"messages": {"role": "user", "name": "Bo", "content": SOLD}}])
def test_another_agent_or_a_speaker_who_may_be_another_raises_only_a_doubt(judged, other):
    judged.add(CYCLE, user_id="ana")
    judged.add(**{"messages": SOLD} | other, user_id="ana")
    assert (current(judged), len(judged.doubts(user_id="ana"))) == ([CYCLE, SOLD], 1)


def test_verdicts_and_waiting_messages_survive_an_export(judged, tmp_path, judge):
    tell(judged, CYCLE, LEG)
    (tmp_path / "more.txt").write_text(SOLD)
    judged.import_file(tmp_path / "more.txt", user_id="ana", read_later=True)
    judged.export_file(tmp_path / "ana.jsonl", user_id="ana")
    with Memory(tmp_path / "other", embedder=hashed, reader=judge) as other:
        other.import_file(tmp_path / "ana.jsonl")
        assert [doubt.score for doubt in other.doubts(user_id="ana")] == [0.3]
        assert texts(update.earlier for update in other.read(user_id="ana").superseded) == [CYCLE]


def test_no_lock_is_held_while_it_judges_and_what_went_meanwhile_is_skipped(judged, judge):
    [old] = tell(judged, CYCLE)

    def meanwhile():
        (thread := threading.Thread(target=lambda: judged.forget(user_id="ana", ids=[old.id]), daemon=True)).start()
        thread.join(20)
        assert not thread.is_alive()

    judge.meanwhile = meanwhile
    judged.add(SOLD, user_id="ana")
    assert (current(judged), links(judged)) == ([SOLD], [])


def test_a_message_that_arrives_while_another_is_read_still_ends_it(judged, judge):
    def meanwhile():
        judge.meanwhile = lambda: None
        judged.add(SOLD, user_id="ana")

    judge.meanwhile = meanwhile
    [old] = judged.add(CYCLE, user_id="ana")
    assert old.superseded_at and current(judged) == [SOLD]


def test_the_first_stage_spares_the_reader(judged, judge):
    judged.add(reply("I cycle."), user_id="ana")
    tell(judged, "thanks!", "what is a quasar?")
    assert judge.calls == 0
    tell(judged, CYCLE)
    assert judge.calls == 1


def fail():
    raise ModelError("No model.")


def test_with_no_reader_messages_wait_and_it_warns_once(store, judge):
    with Memory(store, embedder=hashed, reader=judge) as memory:
        judge.meanwhile = fail
        with pytest.warns(OlvidoWarning, match="olvido read") as heard:
            warnings.simplefilter("always")
            tell(memory, CYCLE, SOLD)
        assert (len(heard), current(memory)) == (1, [CYCLE, SOLD])
        assert [check.name for check in doctor(store) if not check.ok] == ["reading"]
        judge.meanwhile = lambda: None
        assert (memory.read(user_id="ana").messages, current(memory)) == (2, [SOLD])
        assert all(check.ok for check in doctor(store))


@pytest.mark.parametrize("asked", [True, False])
def test_an_import_puts_the_reading_off_and_it_can_be_resumed(judged, judge, tmp_path, monkeypatch, asked):
    monkeypatch.setattr("olvido.memory.files.importing.AT_ONCE", 100 if asked else 2)
    (path := tmp_path / "notes.txt").write_text(f"{CYCLE}\n\nI keep bees.\n\n{SOLD}")
    report = judged.import_file(path, user_id="ana", read_later=asked)
    assert (report.unread, judge.calls, len(current(judged))) == (3, 0, 3) and "olvido read" in report.notices[0]
    judge.meanwhile = lambda: judge.calls == 2 and fail()
    with pytest.raises(ModelError):
        judged.read(user_id="ana")
    assert (judged.read(user_id="ana").messages, current(judged)) == (2, ["I keep bees.", SOLD])


def test_reading_again_replaces_guesses_and_a_dry_run_changes_nothing(judged, judge):
    tell(judged, CYCLE, SOLD, "I smoke.", "Two weeks off the cigs.")
    judged.add("I am raw text.", user_id="ana", infer=False)
    judge.verdicts = {("Two weeks off the cigs.", "I smoke."): Verdict(0.8), (SOLD, CYCLE): Verdict(0.4)}
    before, dry = judged.export(user_id="ana"), judged.read(user_id="ana", again=True, dry_run=True)
    assert judged.export(user_id="ana") == before
    assert (dry.messages, texts(dry.restored), dry.superseded[0].earlier.text) == (4, [CYCLE], "I smoke.")
    assert judged.read(user_id="ana", again=True) == dry and len(dry.doubtful) == 1
    assert CYCLE in current(judged) and "I smoke." not in current(judged)


def test_reading_again_never_promotes_what_an_erased_message_ended(judged):
    _, new = tell(judged, CYCLE, SOLD)
    judged.forget(user_id="ana", ids=[new.id])
    judged.read(user_id="ana", again=True)
    assert current(judged) == [] and CYCLE in everything(judged)


def llm_that_ends(chosen):
    def llm(messages):
        known = json.loads(messages[1]["content"])["KNOWN"]
        return json.dumps({"facts": [{"clause": 1, "replaces": [int(n) for n, text in known.items() if chosen(text)]}]})

    return llm


@pytest.mark.parametrize(
    ("llm", "later", "left", "doubts"),
    [
        (llm_that_ends(CYCLE.__eq__), LEG, [LEG], 0),
        (llm_that_ends(CYCLE.__eq__), "I keep bees.", [CYCLE, "I keep bees."], 1),
        (llm_that_ends(lambda text: True), "I keep bees.", [CYCLE, "I keep bees."], 0),
        (lambda messages: '{"facts": []}', SOLD, [SOLD], 0),
    ],
)
def test_an_llm_settles_a_doubt_or_raises_one_and_undoes_nothing(store, judge, llm, later, left, doubts):
    with Memory(store, embedder=hashed, reader=judge, llm=llm) as memory:
        tell(memory, CYCLE, later)
        assert (current(memory, filters={"kind": "fact"}), len(memory.doubts(user_id="ana"))) == (left, doubts)


def test_damaged_verdicts_are_found_and_mended(store, judge):
    with Memory(store, embedder=hashed, reader=judge) as memory:
        tell(memory, CYCLE, LEG)
    with sqlite3.connect(store / "olvido.db") as database:
        database.execute("UPDATE clauses SET verdicts = '[[1' WHERE verdicts IS NOT NULL")
    database.close()
    assert [check.name for check in doctor(store, fix=True) if check.fixed] == ["rows"]
    with Memory(store, embedder=hashed, reader=judge) as memory:
        assert current(memory) == [LEG, CYCLE]


def test_the_commands(store, minilm, judge, tmp_path):
    def olvido(*arguments):
        done = CliRunner().invoke(app, [*arguments, "--store", str(store)], catch_exceptions=False)
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    with Memory(store, embedder=minilm, reader=judge) as memory:
        tell(memory, CYCLE, LEG)
    assert f"later    2026-02-01  {LEG}" in olvido("doubts", "--user", "ana")
    [doubt] = olvido("doubts", "--user", "ana", "--json")
    assert olvido("doubts", "--user", "ana", "--reject", doubt["id"]) == "No doubts.\n"
    (path := tmp_path / "notes.txt").write_text("i live in leeds\n\ni just moved to york")
    assert "olvido read" in olvido("import", str(path), "--user", "bo", "--read-later")
    assert "dry run" in olvido("read", "--dry-run")
    assert olvido("read", "--json")["superseded"][0]["earlier"]["text"] == "i live in leeds"
    assert "[superseded, score" in olvido("history", "leeds", "--user", "bo")
