"""An import is stored a little at a time, and is still all or nothing to a reader."""

import signal

import pytest
from helpers import current, hashed, on_disk, run

from olvido import InputError, Memory, doctor
from olvido.memory.files import importing
from olvido.store import stages

NOTES = ["I have epilepsy.", "I keep bees.", "I sail.", "I ski."]


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "BATCH", 1)
    (file := tmp_path / "notes.txt").write_text("\n\n".join(NOTES))
    return file


def halfway(memory, step):
    """`step` is called once, when two rows are stored."""
    steps = [step]
    memory.progress = lambda task, done, total: (task, done) == ("Storing", 2) and steps and steps.pop()()


def interrupt():
    raise KeyboardInterrupt


def rows(memory):
    return memory.engine.store.read("SELECT count(*) FROM clauses")[0][0]


def test_nobody_sees_it_until_it_is_whole_and_everybody_writes_meanwhile(one, other, notes):
    def meanwhile():
        assert (rows(other), other.users(), current(other), current(one)) == (2, [], [], [])
        other.add("I sing.", user_id="ana", infer=False)
        assert (other.users(), current(other), current(one)) == (["ana"], ["I sing."], ["I sing."])

    halfway(one, meanwhile)
    assert one.import_file(notes, user_id="ana", infer=False).added == 4
    assert current(one) == current(other) == sorted([*NOTES, "I sing."])


def test_a_forget_meanwhile_makes_it_start_again_behind_the_guard(one, other, notes):
    other.add("I have epilepsy.", user_id="ana", infer=False)
    receipts = []
    halfway(one, lambda: receipts.append(other.forget(user_id="ana", about="epilepsy", match="literal")))
    report = one.import_file(notes, user_id="ana", infer=False)
    assert (report.added, report.skipped, current(other), rows(one)) == (3, {"forgotten": 1}, NOTES[1:], 3)
    assert (receipts[0].status, receipts[0].places["imports"].figures) == ("complete", {"imports": 1})


@pytest.mark.parametrize("asked", [{"user_id": "ana", "everything": True}, {"all_users": True, "about": "epilepsy"}])
def test_a_forget_reaches_what_an_interrupted_one_left(where, one, notes, asked):
    halfway(one, interrupt)
    with pytest.raises(KeyboardInterrupt):
        one.import_file(notes, user_id="ana", infer=False)
    assert [check.name for check in doctor(where["store"], keyring=where["keyring"]) if not check.ok] == ["imports"]
    assert (rows(one), one.scan("epilepsy").found) == (2, not one.engine.store.sealed)
    assert one.forget(**asked).status == "complete"
    assert (rows(one), one.scan("epilepsy").found, [a.name for a in one.engine.store.accounts()]) == (0, False, [None])
    assert [check for check in doctor(where["store"], keyring=where["keyring"]) if not check.ok] == []


def test_after_a_kill_it_goes_on_where_it_stopped(store, notes):
    code = """
    import os, signal
    from olvido.memory.files import importing
    importing.BATCH = 1
    kill = lambda task, done, total: (task, done) == ("Storing", 3) and os.kill(os.getpid(), signal.SIGKILL)
    Memory(sys.argv[1], embedder=hashed, progress=kill).import_file(sys.argv[2], user_id="ana")
    """
    assert run(code, store, notes).returncode == -signal.SIGKILL
    embedded = []
    with Memory(store, embedder=lambda batch: embedded.extend(batch) or hashed(batch)) as memory:
        assert memory.export(user_id="ana") == []
        report = memory.import_file(notes, user_id="ana")
        assert (report.added, report.unread, set(embedded) & set(NOTES)) == (4, 0, {"I ski."})
        assert [record.text for record in memory.transcript(user_id="ana")] == NOTES
        assert any(record.kind == "fact" for record in memory.export(user_id="ana"))


def test_one_that_is_never_taken_up_again_lapses(store, notes, monkeypatch):
    with Memory(store, embedder=hashed) as memory, pytest.raises(KeyboardInterrupt):
        halfway(memory, interrupt)
        memory.import_file(notes, user_id="ana", infer=False)
    Memory(store, embedder=hashed).close()
    assert on_disk(store, "epilepsy")
    monkeypatch.setattr(stages, "LIFETIME", -1)
    Memory(store, embedder=hashed).close()
    assert not on_disk(store, "epilepsy")


def test_two_files_that_overlap_store_each_row_once(fast, notes, tmp_path):
    halfway(fast, interrupt)
    with pytest.raises(KeyboardInterrupt):
        fast.import_file(notes, user_id="ana", infer=False)
    (shorter := tmp_path / "shorter.txt").write_text(NOTES[0])
    fast.import_file(shorter, user_id="ana", infer=False)
    assert fast.import_file(notes, user_id="ana", infer=False).skipped == {"already stored": 1}
    assert rows(fast) == 4


def test_a_file_that_changes_as_it_is_read_is_refused(fast, notes):
    fast.progress = lambda task, done, total: (task, total) == ("Reading", 1) and notes.write_text("I ride.\n\n" * 4)
    with pytest.raises(InputError, match="changed while it was read"):
        fast.import_file(notes, user_id="ana", infer=False)
    assert (rows(fast), fast.users()) == (0, [])
