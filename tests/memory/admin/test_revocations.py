import json
import shutil

import pytest
from helpers import hashed
from typer.testing import CliRunner

from olvido import Memory, StoreError, doctor, restore_backup
from olvido.cli.operations import app
from olvido.server.tokens import Tokens


@pytest.fixture(params=["plain", "sealed"])
def opened(request, store, tmp_path):
    keyring = tmp_path / "keyring" if request.param == "sealed" else None
    return lambda: Memory(store, embedder=hashed, keyring=keyring)


@pytest.fixture
def issued(opened, store, tmp_path):
    """Three tokens, all of which are in a backup and in a snapshot."""
    with opened() as memory:
        tokens = [Tokens(memory.engine.store).create(["read"], user) for user in (None, "ana-berg", None)]
        memory.backup(tmp_path / "backup")
    shutil.copytree(store, tmp_path / "snapshot")
    return tokens


def valid(opened, tokens):
    with opened() as memory:
        assert memory.verify().ok
        return [bool(Tokens(memory.engine.store).find(secret)) for _, secret in tokens]


def revoke(opened, token):
    with opened() as memory:
        Tokens(memory.engine.store).revoke(token[0].id)


def restore(store):
    shutil.rmtree(store)
    return restore_backup(store.parent / "backup", store, journal=store.parent / "store.journal")


def problems(store, **options):
    return {check.name: check.problem for check in doctor(store, **options) if not check.ok}


def test_a_restore_applies_revocations(opened, issued, store):
    revoke(opened, issued[0]), revoke(opened, issued[1])
    assert restore(store).tokens == (issued[2][0].id,)
    assert (valid(opened, issued), problems(store)) == ([False, False, True], {})
    [journal] = store.parent.glob("store.journal/*.jsonl")
    assert [text in journal.read_text() for text in (issued[1][0].id, issued[1][1], "ana-berg")] == [True, False, False]


@pytest.mark.parametrize("forked", [False, True])
def test_the_doctor_applies_them_to_a_snapshot(opened, issued, store, forked):
    revoke(opened, issued[0])
    shutil.rmtree(store)
    (store.parent / "snapshot").rename(store)
    with opened() as memory:
        issued.append(Tokens(memory.engine.store).create(["write"]))
        if forked:
            memory.forget(user_id="ana", everything=True, scan=False)
    assert valid(opened, issued) == [True] * 4
    assert "Tokens revoked since: 1" in problems(store)["journal"]
    assert (problems(store, fix=True), valid(opened, issued)) == ({}, [False, True, True, True])


@pytest.mark.parametrize("later", [False, True])
def test_one_revocation_also_covers_those_that_the_release_never_recorded(opened, store, later, monkeypatch):
    with opened() as memory, monkeypatch.context() as patch:
        patch.setattr("olvido.inputs.now", lambda: 1_700_000_000_000_000)
        issued = [Tokens(held := memory.engine.store).create(["read"]) for _ in range(3)]
        memory.backup(store.parent / "backup")
        with held.writing():
            held.set_setting("tokens", json.dumps(dict(list(json.loads(held.setting("tokens")).items())[1:])))
    if later:
        revoke(opened, issued[1])
    shutil.rmtree(store)
    places = [str(store.parent / "backup"), "--journal", str(store.parent / "store.journal"), "--store", str(store)]
    assert "olvido token list" in CliRunner().invoke(app, ["restore", *places]).output
    assert valid(opened, issued) == [not later, not later, True]


def test_a_revocation_that_misses_the_journal_holds_and_says_so(opened, issued, store):
    (journal := store.parent / "store.journal").rename(store.parent / "away")
    journal.touch()
    with pytest.raises(StoreError, match=r"is revoked.*olvido doctor --fix"):
        revoke(opened, issued[0])
    journal.unlink()
    (store.parent / "away").rename(journal)
    assert (list(problems(store)), problems(store, fix=True)) == (["journal"], {})
    restore(store)
    assert valid(opened, issued) == [False, True, True]
