import random
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import apsw
import pytest
from helpers import current, everything, hashed, on_disk, run, start, stored_vector

from olvido import Memory, StoreError
from olvido.store import database, schema


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sql(store, statement):
    connection = apsw.Connection(str(store / "olvido.db"))
    found = connection.execute(statement).fetchall()
    connection.close()
    return found


def test_files_are_private(fast, store):
    fast.add("I keep bees.", user_id="ana")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (store, *store.rglob("*"))}
    assert {"olvido.db-wal", "signing.pem"} <= modes.keys()
    assert set(modes.values()) == {0o600, 0o700}


def test_a_newer_store_is_refused_untouched(store):
    Memory(store).close()
    sql(store, "PRAGMA user_version = 999")
    before = snapshot(store)
    with pytest.raises(StoreError, match="newer Olvido"):
        Memory(store)
    assert snapshot(store) == before


def test_a_migration_is_all_or_nothing(store, monkeypatch):
    with Memory(store, embedder=hashed) as memory:
        memory.add("I keep bees.", user_id="ana")
    steps = schema.MIGRATIONS
    monkeypatch.setattr(schema, "MIGRATIONS", (*steps, "CREATE TABLE later (a); SELECT no_such_column"))
    with pytest.raises(apsw.SQLError):
        Memory(store)
    assert sql(store, "PRAGMA user_version") == [(len(steps),)]
    monkeypatch.setattr(schema, "MIGRATIONS", (*steps, "CREATE TABLE later (a)"))
    with Memory(store, embedder=hashed) as memory:
        assert current(memory) == ["I keep bees."]
    assert sql(store, "PRAGMA user_version") == [(len(steps) + 1,)]


@pytest.mark.parametrize(("file", "cause"), [("olvido.db", "damaged"), ("keys/signing.pem", "keys")])
def test_damage_is_named(store, file, cause):
    Memory(store).close()
    (store / file).write_bytes(b"nonsense" * 1000)
    with pytest.raises(StoreError, match=cause):
        Memory(store)


def test_threads_share_one_memory(fast):
    def work(number):
        for step in range(15):
            [record] = fast.add(f"Note n{number}x{step}.", user_id=f"u{number % 2}", infer=False)
            fast.recall("note", user_id=f"u{number % 2}")
            if step % 5 == 0:
                fast.forget(user_id=record.user_id, ids=[record.id], scan=False)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert [len(fast.export(user_id=user)) for user in ("u0", "u1")] == [24, 24]
    assert fast.verify().ok


def test_processes_create_and_share_one_store(store):
    code = """
    with Memory(sys.argv[1], embedder=hashed) as memory:
        for step in range(20):
            memory.add("I play chess.", user_id="ana")
            [record] = memory.add(f"Note p{sys.argv[2]}x{step}.", user_id="ana", infer=False)
            if step % 4 == 0:
                assert memory.forget(user_id="ana", ids=[record.id], scan=False).status == "complete"
    """
    assert [child.wait(120) for child in [start(code, store, number) for number in range(3)]] == [0, 0, 0]
    with Memory(store, embedder=hashed) as memory:
        assert len(current(memory)) == 46
        [fact] = [record for record in memory.export(user_id="ana") if record.kind == "fact"]
        assert len(fact.sources) == 60
        assert memory.verify().ok


def test_a_forget_elsewhere_reaches_a_warm_index(fast, store):
    fast.add("I keep bees.", user_id="ana")
    assert current(fast) == ["I keep bees."]
    with Memory(store, embedder=hashed) as other:
        other.add("I sail.", user_id="ana")
        assert current(fast) == ["I keep bees.", "I sail."]
        other.forget(user_id="ana", about="bees", match="literal")
    assert current(fast) == ["I sail."]


READER = """
import select
with Memory(sys.argv[1], embedder=hashed) as memory:
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0.01)[0]:
        memory.recall("note", user_id="u0")
"""


def test_churn_leaves_no_text_token_or_vector(fast, store):
    generator, live, erased = random.Random(7), {}, []
    reader = start(READER, store)
    assert reader.stdout.readline() == "ready\n"
    try:
        for step in range(3000):
            token = f"canary{generator.getrandbits(64):016x}"
            text = " ".join([token] * generator.choice([1, 1, 2, 8, 40]))
            [record] = fast.add(text, user_id=f"u{step % 3}", infer=False, metadata={"m": token * (step % 500)})
            live[record.id] = record.user_id, token, stored_vector(text)[:64]
            if step % 3 == 2:
                id = generator.choice(list(live))
                user, *needles = live.pop(id)
                if step % 600 == 2:
                    assert on_disk(store, *needles) == needles
                assert fast.forget(user_id=user, ids=[id], scan=False).status == "complete"
                erased += needles
        assert reader.poll() is None
        assert len(erased) == 2000
        assert on_disk(store, *erased) == []
        kept = [token for _, token, _ in live.values()][::10]
        assert on_disk(store, *kept) == kept
    finally:
        reader.communicate("\n", timeout=30)


def test_a_reader_that_pins_the_wal_makes_the_receipt_pending(fast, store, monkeypatch):
    monkeypatch.setattr(database, "READER_WAIT", 0.2)
    fast.add("I have epilepsy.", user_id="ana")
    code = """
    import apsw
    connection = apsw.Connection(sys.argv[1] + "/olvido.db")
    print(connection.execute("BEGIN; SELECT count(*) FROM clauses").get, flush=True)
    input()
    """
    reader = start(code, store)
    assert reader.stdout.readline() == "1\n"
    first = fast.forget(user_id="ana", everything=True)
    assert first.places["records"].status == "pending"
    assert "olvido resume" in first.places["records"].detail
    assert current(fast) == []
    assert on_disk(store, "epilepsy")
    reader.communicate("\n", timeout=30)
    [second] = fast.resume()
    assert (second.status, second.entry["follows"]) == ("complete", first.id)
    assert not on_disk(store, "epilepsy")


KILL = """
import importlib, os, signal
module, owner, method, when = sys.argv[2:]
owner = getattr(importlib.import_module("olvido." + module), owner)
original = getattr(owner, method)
def dying(*args, **kwargs):
    if when == "after":
        original(*args, **kwargs)
    os.kill(os.getpid(), signal.SIGKILL)
memory = Memory(sys.argv[1], embedder=hashed)
[target] = memory.add("I have epilepsy.", user_id="ana")
memory.derive("Epilepsy summary.", sources=[target], user_id="ana")
memory.add("I sail.", user_id="ana")
setattr(owner, method, dying)
memory.forget(user_id="ana", ids=[target.id])
"""


@pytest.mark.parametrize(
    ("point", "blocked"),
    [
        ("store.sqlite SqliteStore put_job after", False),
        ("store.sqlite SqliteStore save after", False),
        ("forget.places.records RecordsPlace erase before", True),
        ("forget.places.caches CachesPlace erase before", True),
        ("forget.places.weights WeightsPlace erase before", True),
        ("forget.places.records RecordsPlace check after", True),
        ("store.sqlite SqliteStore drop_job after", True),
        ("store.sqlite SqliteStore sweep before", True),
    ],
)
def test_sigkill_at_each_step(store, point, blocked):
    assert run(KILL, store, *point.split()).returncode == -signal.SIGKILL
    with Memory(store, embedder=hashed) as memory:
        assert current(memory) == (["I sail."] if blocked else ["Epilepsy summary.", "I have epilepsy.", "I sail."])
        assert [receipt.status for receipt in memory.receipts()] == ["complete"] * blocked
        assert (memory.verify().ok, memory.verify().pending) == (True, 0)
        assert bool(on_disk(store, "epilepsy")) != blocked
    assert not list(store.glob("jobs/*"))


FULL = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
memory = Memory(sys.argv[1], embedder=hashed)
resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, resource.RLIM_INFINITY))
try:
    for stored in range(10_000):
        memory.add(f"Note number{stored}.", user_id="ana", infer=False)
except StoreError as error:
    print(stored, error)
try:
    memory.forget(user_id="ana", everything=True)
except StoreError:
    assert len(memory.export(user_id="ana")) == stored
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
memory.add("Room again.", user_id="ana", infer=False)
"""


def test_a_full_disk_is_a_clear_error_and_loses_nothing(store):
    result = run(FULL, store)
    assert result.returncode == 0, result.stderr
    stored, message = result.stdout.split(maxsplit=1)
    assert "full" in message
    with Memory(store, embedder=hashed) as memory:
        assert everything(memory).split("\n") == [*(f"Note number{n}." for n in range(int(stored))), "Room again."]
        assert int(stored) > 0
        assert memory.verify().ok
