"""The embedded store with a keyring, and migration into one."""

import base64
import shutil
import signal

import pytest
from helpers import current, everything, hashed, on_disk, reply, run, stored_vector

from olvido import Agent, ForgottenError, InputError, Memory, StoreError, Tuning, doctor, migrate
from olvido.models.local import LocalModel
from olvido.store.bundles import files_of
from olvido.store.envelopes import key_name

SECRETS = ["epilepsy", "ana-berg", "session-one", "triage-bot", "ward-nine", stored_vector("I have epilepsy.")[:32]]


@pytest.fixture
def keyring(tmp_path):
    return tmp_path / "keyring"


def fill(memory):
    fields = {"session_id": "session-one", "agent_id": "triage-bot", "metadata": {"ward": "ward-nine"}}
    return memory.add("I have epilepsy. I sail.", user_id="ana-berg", **fields)[0]


def key_of(memory, text):
    """A clause's key, as the keyring writes it."""
    store = memory.engine.store
    with store.reading():
        [account] = store.accounts()
        [id] = [c.id for c in store.load("ana-berg", 0).clauses if c.text == text]
        [name] = [key_name(c.vector) for c in store.rows(account).clauses if c.id == id]
    return base64.b64encode(store._pages.fetch(account.tag, [name])[name])


def test_nothing_is_in_clear(store, keyring, tmp_path):
    with (
        Memory(tmp_path / "plain", embedder=hashed) as plain,
        Memory(store, embedder=hashed, keyring=keyring) as sealed,
    ):
        fill(plain), fill(sealed)
        assert on_disk(tmp_path / "plain", *SECRETS) == SECRETS
        assert on_disk(store, *SECRETS) == on_disk(keyring, *SECRETS) == []


def test_a_forget_destroys_the_key_and_so_reaches_an_older_copy(store, keyring, tmp_path):
    with Memory(store, embedder=hashed, keyring=keyring) as memory:
        said = fill(memory)
        memory.derive("A summary of her health.", sources=[said], user_id="ana-berg")
        keys = [key_of(memory, "I have epilepsy."), key_of(memory, "I sail.")]
    shutil.copytree(store, tmp_path / "copy")
    assert (on_disk(keyring, *keys), on_disk(store, *keys)) == (keys, [])
    with Memory(store, embedder=hashed) as memory:
        finding = memory.forget(user_id="ana-berg", about="epilepsy", match="literal").places["records"]
        assert "keys were destroyed, not the bytes" in finding.detail
        assert on_disk(keyring, *keys) == keys[1:]
    with Memory(tmp_path / "copy", embedder=hashed) as older:
        assert current(older, "ana-berg") == ["I sail."]
        assert older.get(said.id).redacted


def test_the_wrong_keyring_is_named(store, keyring, tmp_path):
    with pytest.raises(InputError, match="outside the store"):
        Memory(store, keyring=store / "ring")
    Memory(store, keyring=keyring).close()
    Memory(tmp_path / "second", keyring=tmp_path / "another").close()
    with pytest.raises(StoreError, match="does not have this store's keys"):
        Memory(store, keyring=tmp_path / "another")
    shutil.copytree(keyring, tmp_path / "stale")
    with Memory(store, embedder=hashed) as memory:
        fill(memory)
    with Memory(store, keyring=tmp_path / "stale") as memory, pytest.raises(StoreError, match="older than"):
        memory.export(user_id="ana-berg")


KILL = """
import importlib, os, signal
module, owner, method = sys.argv[2:]
owner = getattr(importlib.import_module("olvido." + module), owner)
original = getattr(owner, method)
memory = Memory(sys.argv[1], embedder=hashed)
setattr(owner, method, lambda *args: (original(*args), os.kill(os.getpid(), signal.SIGKILL)))
memory.forget(user_id="ana-berg", about="epilepsy", match="literal")
"""


@pytest.mark.parametrize(
    ("point", "blocked"),
    [
        ("store.sealed SealedStore save", False),
        ("forget.job Jobs write_journal", True),
        ("store.key_pages KeyPages _write", None),
        ("store.key_pages KeyPages destroy", True),
        ("store.sealed SealedStore drop_job", True),
    ],
)
def test_a_crash_spares_no_key_and_loses_none(store, keyring, point, blocked):
    with Memory(store, embedder=hashed, keyring=keyring) as memory:
        fill(memory)
        key = key_of(memory, "I have epilepsy.")
    assert run(KILL, store, *point.split()).returncode == -signal.SIGKILL
    with Memory(store, embedder=hashed) as memory:
        gone = "epilepsy" not in everything(memory, "ana-berg")
        assert blocked in (None, gone)
        assert "I sail." in current(memory, "ana-berg")
        assert (bool(on_disk(keyring, key)), len(memory.receipts())) == (not gone, gone)
    assert all(check.ok for check in doctor(store))


@pytest.mark.parametrize("to", ["folder", pytest.param("postgres", marks=pytest.mark.cluster)])
def test_migration_keeps_lineage_blocklist_guard_log_and_adapters(fast, store, keyring, tmp_path, tiny, to, request):
    target = tmp_path / "sealed" if to == "folder" else request.getfixturevalue("postgres").new_database()
    [gone] = fast.add("I have epilepsy.", user_id="ana")
    fast.add("I have gout.", user_id="left")
    receipts = [fast.forget(user_id="ana", ids=[gone.id]), fast.forget(user_id="left", about="gout", match="literal")]
    [bees] = fast.add("I keep bees.", user_id="ana", metadata={"n": 1})
    fast.derive("A beekeeper.", sources=[bees], user_id="ana")
    fast.add("I live in Oslo. I moved to Bergen.", user_id="bo")
    lesson = Agent(fast, LocalModel(tiny)).teach(user_id="bo", tuning=Tuning(layers=1, max_epochs=1))
    assert migrate(store, target, keyring=keyring).users == 2
    with pytest.raises(InputError, match="already holds"):
        migrate(store, target, keyring=keyring)
    with Memory(target, embedder=hashed, keyring=keyring) as moved:
        assert [moved.export(user_id=user) for user in ("ana", "bo")] == [fast.export(user_id=u) for u in ("ana", "bo")]
        assert (moved.receipts(), moved.public_key, moved.verify(receipts).ok) == (receipts, fast.public_key, True)
        assert files_of(moved.engine.store.adapter_folder(lesson.adapter_id)) == files_of(
            store / "adapters" / lesson.adapter_id
        )
        with pytest.raises(ForgottenError):
            moved.derive("Again.", sources=[gone.id], user_id="ana")
        assert moved.add(reply("I have gout."), user_id="left") == []
        moved.forget(user_id="ana", ids=[bees.id])
        assert (current(moved), len(current(fast))) == ([], 2)
