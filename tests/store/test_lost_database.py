"""A database that has gone, or is half made, must never pass for an empty store."""

import os
import shutil
import signal

import apsw
import pytest
from helpers import current, hashed, start

from olvido import InputError, Memory, StoreError, doctor, migrate, restore_backup
from olvido.store import folder, schema
from olvido.store.database import create_if_absent
from olvido.store.tables import Tables


@pytest.fixture(params=["plain", "sealed"])
def keyring(request, tmp_path):
    return tmp_path / "keyring" if request.param == "sealed" else None


@pytest.fixture
def made(store, keyring, tmp_path):
    with Memory(store, embedder=hashed, keyring=keyring) as memory:
        memory.add("I keep bees.", user_id="ana")
        memory.add("I sail.", user_id="bo")
        return memory.backup(tmp_path / "backup")


def recalled(store, keyring=None):
    with Memory(store, embedder=hashed, keyring=keyring) as memory:
        return current(memory) + current(memory, "bo")


def files(store):
    return {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


def without_tables(file):
    file.unlink()
    connection = apsw.Connection(str(file))
    connection.execute("VACUUM")
    connection.close()


def without_rows(file):
    file.unlink()
    create_if_absent(file, schema.MIGRATIONS, schema.APPLICATION_ID)


HARMS = {
    "deleted": os.unlink,
    "emptied": lambda file: file.write_bytes(b""),
    "one byte": lambda file: file.write_bytes(b"\n"),
    "no tables": without_tables,
    "no rows": without_rows,
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_lost_database_is_refused_untouched_and_can_be_restored(store, keyring, made, tmp_path, harm):
    HARMS[harm](store / "olvido.db")
    before = files(store)
    for attempt in (Memory, doctor, lambda *a, **k: Memory(*a, **k, create=False)):
        with pytest.raises(StoreError, match=r"`olvido restore`.*afresh"):
            attempt(store, keyring=keyring)
    assert files(store) == before
    store.rename(tmp_path / "aside")
    restore_backup(tmp_path / "backup", store, journal=made.journal)
    assert recalled(store) == ["I keep bees.", "I sail."]
    HARMS[harm](store / "olvido.db")
    with pytest.raises(StoreError, match="olvido restore"):
        Memory(store, keyring=keyring)


@pytest.mark.parametrize("harm", ["deleted", "emptied"])
def test_a_store_of_the_release_is_known_by_what_it_left(store, keyring, made, harm):
    shutil.rmtree(store / "locks")
    (store / "locks").mkdir()
    (store / "locks" / "setup").touch()
    HARMS[harm](store / "olvido.db")
    with pytest.raises(StoreError, match="olvido restore"):
        Memory(store, keyring=keyring)


def test_an_emptied_original_does_not_make_a_restore_a_copy(store, made, tmp_path):
    HARMS["emptied"](store / "olvido.db")
    assert restore_backup(tmp_path / "backup", tmp_path / "new", journal=made.journal).journal == made.journal
    assert recalled(tmp_path / "new") == ["I keep bees.", "I sail."]


def test_deleting_the_folder_starts_afresh(store, keyring, made):
    assert recalled(store, keyring)
    shutil.rmtree(store)
    assert recalled(store, keyring) == []


def test_the_owners_own_folders_are_no_sign_of_a_store(store):
    for name in ("keys", "locks"):
        (store / name).mkdir(parents=True)
        (store / name / "mine").touch()
    assert recalled(store) == []


@pytest.mark.parametrize(
    "point", [(folder, "create_if_absent"), (type(folder.Path()), "replace"), (Tables, "set_setting")], ids=str
)
def test_a_first_creation_that_stopped_half_way_goes_on(store, keyring, monkeypatch, point):
    def crash(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*point, crash)
        Memory(store, keyring=keyring)
    assert recalled(store, keyring) == []


def test_a_creation_that_the_release_began_goes_on(store, keyring):
    (store / "locks").mkdir(parents=True)
    (store / "locks" / "setup").touch()
    (store / "olvido.db.new").touch()
    assert recalled(store, keyring) == []


def test_processes_create_one_store_at_once(tmp_path, keyring):
    code = """
    while line := sys.stdin.readline().strip():
        with Memory(line, embedder=hashed, keyring=sys.argv[1] or None) as memory:
            memory.add(f"Note p{sys.argv[2]}.", user_id="ana", infer=False)
        print(flush=True)
    """
    children = [start(code, keyring or "", number) for number in range(3)]
    try:
        for store in (tmp_path / str(number) for number in range(5)):
            for child in children:
                print(store, file=child.stdin, flush=True)
            assert [child.stdout.readline() for child in children] == ["\n"] * 3
            assert len(recalled(store)) == 3
    finally:
        for child in children:
            child.communicate("\n", timeout=60)


KILLER = """
import importlib, os, pathlib, signal
for line in sys.stdin:
    source, target, keyring, point = line.rstrip().split("\\t")
    if not (child := os.fork()):
        module, owner, method = point.split()
        owner = getattr(importlib.import_module("olvido." + module), owner)
        setattr(owner, method, lambda *args, original=getattr(owner, method), **options: (
            found := original(*args, **options),
            getattr(args[0], "path", None) == pathlib.Path(source) or os.kill(os.getpid(), signal.SIGKILL),
        )[0])
        migrate(source, target, keyring=keyring)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
POINTS = [
    "store.keyring LocalKeyring __init__",
    "store.sealed SealedStore adopt",
    "store.sealed SealedStore __init__",
    "store.sealed SealedStore save_by_tag",
    "store.sealed SealedStore append_log",
]


@pytest.mark.parametrize("to", ["folder", pytest.param("postgres", marks=pytest.mark.cluster)])
def test_a_killed_migration_is_refused_and_can_be_run_again(store, fast, tmp_path, request, to):
    fast.add("I keep bees.", user_id="ana"), fast.add("I sail.", user_id="bo")
    first = ["store.folder Folder lease", "store.folder Folder __init__"]
    with start(KILLER) as killer:
        for number, point in enumerate([*(first if to == "folder" else ["store.postgres Postgres __init__"]), *POINTS]):
            target = tmp_path / str(number) if to == "folder" else request.getfixturevalue("postgres").new_database()
            print(store, target, ring := tmp_path / "ring", point, sep="\t", file=killer.stdin, flush=True)
            assert int(killer.stdout.readline()) == -signal.SIGKILL
            for options in ({}, {"keyring": ring}, {"create": False}):
                with pytest.raises(StoreError, match=r"`olvido migrate` again.*`olvido restore`.*afresh"):
                    Memory(target, **options)
            assert migrate(store, target, keyring=ring).users == 2
            assert recalled(target) == ["I keep bees.", "I sail."]


def test_a_migration_marks_an_empty_target_and_spares_a_full_one(store, fast, tmp_path):
    def crash(*arguments):
        raise KeyboardInterrupt

    fast.add("I keep bees.", user_id="ana")
    target, ring = tmp_path / "target", tmp_path / "ring"
    assert recalled(target, ring) == []
    with pytest.raises(KeyboardInterrupt):
        migrate(store, target, keyring=ring, progress=crash)
    with pytest.raises(StoreError, match="olvido migrate"):
        Memory(target)
    migrate(store, target, keyring=ring)
    with pytest.raises(InputError, match="already holds"):
        migrate(store, target, keyring=ring)
    assert recalled(target) == ["I keep bees."]
