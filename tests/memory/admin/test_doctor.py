import shutil

import apsw
import pytest
from helpers import current, hashed, on_disk

from olvido import Memory, doctor


def sql(store, statement):
    connection = apsw.Connection(str(store / "olvido.db"))
    connection.execute(statement).fetchall()
    connection.close()


def faults(store, **options):
    return [check.name for check in doctor(store, **options) if not check.ok]


@pytest.fixture(autouse=True)
def filled(store):
    with Memory(store, embedder=hashed) as memory:
        [said] = memory.add("I keep bees.", user_id="ana", infer=False)
        memory.derive("A beekeeper.", sources=[said], user_id="ana")
        memory.add("I have epilepsy.", user_id="ana", infer=False)
        memory.forget(user_id="ana", about="nothing like it", match="literal")
    assert faults(store) == []


def stray(store):
    (store / "adapters" / ("a" * 32)).mkdir(mode=0o700, parents=True)
    (store / "adapters").chmod(0o700)


@pytest.mark.parametrize(
    ("harm", "found"),
    [
        (lambda store: (store / "keys" / "signing.pem").chmod(0o644), ["permissions"]),
        (stray, ["orphans"]),
        (lambda store: sql(store, "INSERT INTO edges VALUES ((1 << 32) + 99, NULL, 'a', 'b', 'saw')"), ["lineage"]),
        (lambda store: sql(store, "DELETE FROM records WHERE kind = 'episode'"), ["lineage"]),
        (lambda store: next(store.parent.glob("*.journal/*.jsonl")).write_text(""), ["journal"]),
    ],
)
def test_each_fault_is_found_and_mended_without_loss(store, harm, found):
    harm(store)
    assert faults(store) == found
    assert all(check.fix for check in doctor(store) if not check.ok)
    assert [check.name for check in doctor(store, fix=True) if check.fixed] == found
    assert faults(store) == []
    with Memory(store, embedder=hashed) as memory:
        assert current(memory) == ["A beekeeper.", "I have epilepsy.", "I keep bees."]


def test_a_blocked_row_that_is_back_is_erased(store):
    sql(store, "INSERT INTO blocklist SELECT id FROM clauses WHERE text LIKE '%epilepsy%'")
    assert faults(store) == ["blocklist", "log"]
    assert (faults(store, fix=True), on_disk(store, "epilepsy", "bees")) == ([], ["bees"])


def test_a_pending_job_is_finished(store):
    (store / "olvido.db.bak").write_text("I have epilepsy.")
    with Memory(store, embedder=hashed) as memory:
        assert memory.forget(user_id="ana", about="epilepsy", match="literal").status == "pending"
    (store / "olvido.db.bak").unlink()
    assert (faults(store), faults(store, fix=True)) == (["jobs"], [])


def test_a_store_put_back_from_a_snapshot_catches_up_with_its_journal(store, tmp_path):
    shutil.copytree(store, tmp_path / "snapshot")
    with Memory(store, embedder=hashed) as memory:
        memory.forget(user_id="ana", about="epilepsy", match="literal")
    shutil.rmtree(store)
    (tmp_path / "snapshot").rename(store)
    with Memory(store, embedder=hashed) as memory:
        memory.forget(user_id="ana", about="beekeeper", match="literal")
        assert current(memory) == ["I have epilepsy.", "I keep bees."]
        assert (faults(store), faults(store, fix=True)) == (["journal"], [])
        assert (current(memory), on_disk(store, "epilepsy")) == (["I keep bees."], [])


def test_damage_is_reported_and_left_alone(store):
    sql(store, "UPDATE log SET entry = replace(entry, 'literal', 'meaning')")
    assert "log" in faults(store, fix=True)
    content = (store / "olvido.db").read_bytes()
    with Memory(store, embedder=hashed) as memory:
        id = memory.export(user_id="ana")[0].id.encode()
    (store / "olvido.db").write_bytes(content.replace(id, b"0" * len(id), 1))
    assert faults(store, fix=True)[0] == "integrity"
