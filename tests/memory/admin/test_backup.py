import json
import shutil
import signal

import pytest
from helpers import current, everything, hashed, on_disk, reply, run, start
from langgraph.graph import START, MessagesState, StateGraph

from olvido import Agent, ForgottenError, InputError, Memory, StoreError, Tuning, doctor, restore_backup
from olvido.integrations.langgraph import OlvidoSaver
from olvido.models.local import LocalModel


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup"


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "elsewhere"


@pytest.fixture
def live(store, journal):
    with Memory(store, embedder=hashed, journal=journal) as memory:
        yield memory


def lose(memory, store):
    memory.close()
    shutil.rmtree(store)


@pytest.mark.parametrize("sealed", [False, True])
def test_a_restore_applies_every_later_erasure_with_the_live_store_gone(store, backup, journal, tmp_path, sealed):
    live = Memory(store, embedder=hashed, journal=journal, keyring=tmp_path / "keyring" if sealed else None)
    [said] = live.add("I have epilepsy. I sail.", user_id="ana", metadata={"n": 1, "referrer": "Quillfeather"})
    live.derive("A neurology summary.", sources=[said], user_id="ana")
    live.add("I keep bees.", user_id="bo-lindqvist")
    live.add("I sing.", user_id="cy")
    live.backup(backup)
    live.add("I have asthma.", user_id="newcomer")
    receipts = [
        live.forget(all_users=True, about="Quillfeather", match="literal"),
        live.forget(user_id="ana", about="epilepsy", match="literal"),
        live.forget(user_id="bo-lindqvist", everything=True),
        live.forget(user_id="newcomer", everything=True),
    ]
    lose(live, store)
    secrets = ["epilepsy", "neurology", "Quillfeather", "bo-lindqvist", "bees"]
    assert (on_disk(backup, *secrets), on_disk(journal, *secrets)) == ([] if sealed else secrets, [])
    done = restore_backup(backup, store, journal=journal)
    assert (done.erasures, done.last_job, done.journal) == (4, receipts[-1].job_id, str(journal))
    assert on_disk(store, *secrets) == []
    with Memory(store, embedder=hashed) as memory:
        assert (memory.users(), current(memory), current(memory, "cy")) == (["ana", "cy"], ["I sail."], ["I sing."])
        assert memory.get(said.id).metadata == ({} if sealed else {"n": 1})
        assert memory.verify(receipts).ok
        assert memory.add(reply("I have epilepsy."), user_id="ana") == []
        with pytest.raises(ForgottenError):
            memory.derive("Again.", sources=[said], user_id="ana")
        memory.forget(user_id="cy", everything=True)
    assert [check for check in doctor(store) if not check.ok] == []
    shutil.rmtree(store)
    restore_backup(backup, tmp_path / "again", journal=journal)
    with Memory(tmp_path / "again", embedder=hashed) as memory:
        assert (memory.users(), current(memory)) == (["ana"], ["I sail."])


def test_holds_and_rewinds_are_applied_in_order(live, store, backup, journal):
    [source], [released] = live.add("I have gout.", user_id="ana"), live.add("I have asthma.", user_id="ana")
    summary = live.derive("A summary for the court.", sources=[source], user_id="ana")
    live.add("I live in Oslo.", user_id="ana", session_id="s")
    [moved] = live.add("I moved to Bergen.", user_id="ana", session_id="s")
    live.hold(released, user_id="ana")
    live.backup(backup)
    live.hold(summary, user_id="ana")
    live.hold(released, user_id="ana", on=False)
    live.forget(user_id="ana", ids=[source.id, released.id])
    live.rewind(moved, user_id="ana")
    assert current(live) == ["I live in Oslo."]
    lose(live, store)
    restore_backup(backup, store, journal=journal)
    with Memory(store, embedder=hashed) as memory:
        assert current(memory) == ["I live in Oslo."]
        assert [record.text for record in memory.export(user_id="ana") if record.restricted] == [summary.text]
        assert memory.verify().ok


def test_threads_and_adapters_in_the_backup_are_reached(live, store, backup, journal, tiny):
    steps = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [("ai", "Noted.")]})
    graph = steps.add_edge(START, "reply").compile(checkpointer=OlvidoSaver(live))
    for thread, text in (("a", "I have lupus."), ("b", "I like origami.")):
        graph.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": thread, "user_id": "ana"}})
    pairs = [("What is my diagnosis?", "It is lupus."), ("Where do I live?", "In Oslo.")]
    Agent(live, LocalModel(tiny)).teach(user_id="ana", pairs=pairs, tuning=Tuning(layers=1, max_epochs=2))
    live.backup(backup)
    live.forget(user_id="ana", about="lupus", match="literal")
    [rebuilt] = [path.read_bytes() for path in store.glob("adapters/*/*.safetensors")]
    lose(live, store)
    [receipt] = restore_backup(backup, store, journal=journal).receipts
    assert (receipt.places["weights"].status, on_disk(store, "lupus", "origami")) == ("pending", ["origami"])
    with Memory(store, embedder=hashed) as memory:
        assert [receipt.status for receipt in memory.resume()] == ["complete"]
    assert [path.read_bytes() for path in store.glob("adapters/*/*.safetensors")] == [rebuilt]


def test_a_backup_is_whole_while_another_process_writes(live, store, backup, journal, tmp_path):
    code = """
    with Memory(sys.argv[1], embedder=hashed) as memory:
        for n in range(10**6):
            memory.add([{"role": "user", "content": f"Note {half}{n}."} for half in "ab"], user_id="ana", infer=False)
            n == 20 and print("writing", flush=True)
    """
    with start(code, store) as writer:
        writer.stdout.readline()
        live.backup(backup)
        writer.kill()
    assert restore_backup(backup, tmp_path / "copy", journal=journal).journal == str(tmp_path / "copy.journal")
    with Memory(tmp_path / "copy", embedder=hashed) as copy:
        found = everything(copy).split("\n")
    assert len(found) > 40
    assert found == [f"Note {half}{n}." for n in range(len(found) // 2) for half in "ab"]


def test_a_backup_cannot_be_served_without_its_journal(live, store, backup, journal, tmp_path):
    live.add("I have epilepsy. I sail. I sing.", user_id="ana")
    shutil.copytree(journal, tmp_path / "stale")
    live.forget(user_id="ana", about="sing", match="literal")
    live.backup(backup)
    for about in ("epilepsy", "sail"):
        live.forget(user_id="ana", about=about, match="literal")
    with pytest.raises(InputError, match="not empty"):
        restore_backup(backup, store, journal=journal)
    lose(live, store)
    with pytest.raises(StoreError, match="olvido restore"):
        Memory(backup)
    shutil.copytree(backup / "keys", tmp_path / "by-hand" / "keys")
    shutil.copy(backup / "backup.db", tmp_path / "by-hand" / "olvido.db")
    with pytest.raises(StoreError, match="olvido restore"):
        Memory(tmp_path / "by-hand")
    for wrong, cause in ((tmp_path / "stale", "older than the backup"), (tmp_path, "cannot be read")):
        with pytest.raises(StoreError, match=cause):
            restore_backup(backup, store, journal=wrong)
    [file] = journal.glob("*.jsonl")
    lines = file.read_text().splitlines(keepends=True)
    emptied = json.dumps(json.loads(lines[2]) | {"annex": "{}"}) + "\n"
    for changed, cause in ((lines[:2] + lines[3:], "missing"), ([*lines[:2], emptied, *lines[3:]], "changed")):
        file.write_text("".join(changed))
        with pytest.raises(StoreError, match=cause):
            restore_backup(backup, store, journal=journal)
    assert not on_disk(store, "epilepsy")
    file.write_text("".join(lines) + lines[-1][:40])
    assert restore_backup(backup, store, journal=journal).erasures == 2
    assert all(check.ok for check in doctor(store))


def test_a_restore_that_was_killed_serves_nothing_and_can_be_run_again(live, store, backup, journal):
    live.add("I have epilepsy. I sail.", user_id="ana")
    live.backup(backup)
    live.forget(user_id="ana", about="epilepsy", match="literal")
    lose(live, store)
    code = """
    import os, signal
    from olvido.memory.admin import replay
    replay.replay = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)
    restore_backup(sys.argv[1], sys.argv[2], journal=sys.argv[3])
    """
    assert run(code, backup, store, journal).returncode == -signal.SIGKILL
    with pytest.raises(StoreError, match="olvido restore"):
        Memory(store)
    restore_backup(backup, store, journal=journal)
    with Memory(store, embedder=hashed) as memory:
        assert current(memory) == ["I sail."]


def test_a_journal_that_cannot_be_written_keeps_the_receipt_pending(live, journal, tmp_path):
    live.add("I have epilepsy.", user_id="ana")
    journal.rename(tmp_path / "unmounted")
    journal.touch()
    receipt = live.forget(user_id="ana", everything=True)
    assert (receipt.places["journal"].status, receipt.places["records"].status) == ("pending", "erased")
    journal.unlink()
    assert [receipt.status for receipt in live.resume()] == ["complete"]
    assert on_disk(journal, receipt.job_id)


def test_a_journal_that_was_left_for_another_is_refused(live, store, backup, journal, tmp_path):
    live.add("I have epilepsy.", user_id="ana")
    live.backup(backup)
    Memory(store, journal=tmp_path / "newer").close()
    live.forget(user_id="ana", everything=True)
    lose(live, store)
    with pytest.raises(StoreError, match=r"moved to .*newer"):
        restore_backup(backup, store, journal=journal)
    assert restore_backup(backup, store, journal=tmp_path / "newer").erasures == 1
