"""A row that cannot be read is never served, is named by its id, and stops no erasure."""

import base64
import io
import json
import shutil
from contextlib import closing

import pytest
from helpers import current, everything, hashed, on_disk

from olvido import Memory, StoreError, doctor, migrate, restore_backup
from olvido.records import new_id
from olvido.store.opening import open_store
from olvido.store.rows import Artifact, Change, Edge


def flipped(at):
    def flip(value):
        data = bytearray(base64.b64decode(value) if isinstance(value, str) else value)
        data[at] ^= 0x40
        return base64.b64encode(data).decode() if isinstance(value, str) else bytes(data)

    return flip


def in_envelope(harm):
    return lambda info: json.dumps(json.loads(info) | {"sealed": harm(json.loads(info)["sealed"])})


def invalid_byte(value):
    return value.encode()[:-3] + b"\xff" + value.encode()[-2:]


# The row, the column, and what becomes of its value.
PLAIN = {
    "text": ("clause", "text", invalid_byte),
    "lead": ("clause", "lead", lambda _: b"\xc3"),
    "short vector": ("clause", "vector", lambda vector: vector[:-3]),
    "long vector": ("clause", "vector", lambda vector: vector * 2),
    "record of a clause": ("clause", "record_id", invalid_byte),
    "session": ("record", "session_id", invalid_byte),
    "metadata byte": ("record", "metadata", invalid_byte),
    "metadata cut": ("record", "metadata", lambda text: text[:-1]),
    "metadata list": ("record", "metadata", lambda text: f"[{text}]"),
    "state cut": ("state", "info", lambda text: text[:-1]),
    "state byte": ("state", "info", lambda text: text.encode().replace(b"wombat", b"wombat\xff")),
    "state shape": ("state", "info", lambda text: text.replace("content", "contemt")),
    "link cut": ("link", "info", lambda text: text[:-1]),
    "link shape": ("link", "info", lambda text: text.replace("sources", "sourcez")),
}
SEALED = {
    "ciphertext": ("clause", "vector", flipped(40)),
    "key id": ("clause", "vector", flipped(6)),
    "key page": ("clause", "vector", flipped(1)),
    "cut": ("clause", "vector", lambda envelope: envelope[:5]),
    "zeroed": ("clause", "vector", lambda envelope: bytes(len(envelope))),
    "record": ("record", "tail", flipped(30)),
    "base64": ("record", "metadata", lambda text: text[:29] + "é" + text[30:]),
    "state": ("state", "info", in_envelope(flipped(30))),
    "state cut": ("state", "info", lambda text: text[:-1]),
}
TABLES = {"clause": "clauses", "record": "records", "state": "artifacts", "link": "artifacts"}
CASES = [
    *(pytest.param("plain", harm, id=f"plain {name}") for name, harm in PLAIN.items()),
    *(pytest.param("sealed", harm, id=f"sealed {name}") for name, harm in SEALED.items()),
    *(
        pytest.param("postgres", SEALED[name], id=f"postgres {name}", marks=pytest.mark.cluster)
        for name in ("ciphertext", "key id", "state cut")
    ),
]
SECRETS = ["epilep", "Quillfea", "wombat", "ana-berg", "I sail"]


class Bench:
    def __init__(self, kind, tmp_path, request):
        self.store = request.getfixturevalue("postgres").new_database() if kind == "postgres" else tmp_path / "store"
        self.keyring = None if kind == "plain" else tmp_path / "keyring"
        with self.open() as memory:
            fields = {"session_id": "monday", "metadata": {"referrer": "Quillfeather"}, "infer": False}
            [said] = memory.add("I have epilepsy. I sail.", user_id="ana-berg", **fields)
            state = Artifact(new_id(), "state", {"thread": "t", "content": "My wombat sleeps."})
            link = Artifact(new_id(), "link", {"line": "l", "sources": []})
            change = Change(artifacts=[state, link], edges=[Edge(link.id, said.id, "saw")])
            memory.engine.write("ana-berg", lambda view: view.apply(change))
            memory.add("I keep bees. I have gout.", user_id="bo", infer=False)
        self.ids = {"clause": said.clauses[0].id, "record": said.id, "state": state.id, "link": link.id}

    def open(self):
        return Memory(self.store, embedder=hashed, keyring=self.keyring)

    def update(self, table, column, harm, where, value):
        with closing(open_store(self.store, self.keyring)) as store, store.writing():
            [(old,)] = store.database.run(f"SELECT {column} FROM {table} WHERE {where} = ?", value)
            cast = "CAST(? AS TEXT)" if isinstance(old, str) else "?"
            store.database.run(f"UPDATE {table} SET {column} = {cast} WHERE {where} = ?", harm(old), value)

    def harm(self, row, column, harm):
        self.update(TABLES[row], column, harm, "id", self.ids[row])
        return self.ids[row]

    def problems(self, **options):
        return {c.name: c.problem for c in doctor(self.store, keyring=self.keyring, **options) if not c.ok}

    def needles(self):
        """What must go, and where it is: the text, or in a sealed store every key of the user's."""
        if not self.keyring:
            return self.store, *SECRETS
        with closing(open_store(self.store, self.keyring)) as store:
            page = store.keyring.read(f"{store.setting('ring')}/users/{store.keys.user_tag('ana-berg')}/0")
        return self.keyring, *filter(None, json.loads(page.value)["keys"].values())


@pytest.fixture
def bench(kind, tmp_path, request):
    return Bench(kind, tmp_path, request)


@pytest.mark.parametrize(("kind", "harm"), CASES)
def test_it_is_not_served_and_stops_no_erasure(bench, harm):
    folder, *needles = bench.needles()
    id = bench.harm(*harm)
    assert on_disk(folder, *needles) == needles
    with bench.open() as memory:
        for use in (memory.export, memory.transcript, lambda **user: memory.add("I knit.", **user)):
            with pytest.raises(StoreError, match=f"{id}.*olvido doctor --fix") as refusal:
                use(user_id="ana-berg")
            assert not any(secret in repr((refusal.value, refusal.value.__context__)) for secret in SECRETS)
        receipt = memory.forget(all_users=True, about="gout", match="literal", scan=False)
        assert (receipt.places["damaged"].status, current(memory, "bo")) == ("not_covered", ["I keep bees."])
        plan = memory.forget(user_id="ana-berg", everything=True, dry_run=True)
        receipt = memory.forget(user_id="ana-berg", everything=True, scan=harm == PLAIN["text"])
        assert (receipt.status, receipt.places["damaged"].status != "not_covered") == ("complete", True)
        assert (plan.counts, memory.users(), memory.export(user_id="ana-berg")) == (receipt.counts, ["bo"], [])
        assert "damaged" not in memory.forget(all_users=True, about="gout", match="literal").places
    assert (on_disk(folder, *needles), bench.problems()) == ([], {})


@pytest.mark.parametrize(("kind", "harm"), CASES)
def test_the_doctor_names_it_and_keeps_all_that_can_be_read(bench, harm):
    assert bench.problems() == {}
    folder, *needles = bench.needles()
    id = bench.harm(*harm)
    found = bench.problems()
    assert id in found["rows"]
    assert not any(secret in str(found) for secret in SECRETS)
    assert bench.problems(fix=True) == {}
    with bench.open() as memory:
        assert "I sail." in current(memory, "ana-berg")
        unreadable = harm in [SEALED[name] for name in ("ciphertext", "cut", "zeroed")]
        assert ("I have epilep" in everything(memory, "ana-berg")) != unreadable
        assert memory.get(bench.ids["record"]).redacted or not (unreadable or harm == PLAIN["text"])
        if harm[1] == "metadata" and not bench.keyring:
            assert "Quillfea" in str(memory.get(id).metadata)
        memory.forget(user_id="ana-berg", everything=True, scan=False)
    assert on_disk(folder, *needles) == []


@pytest.mark.parametrize(
    ("kind", "harm"), [("plain", PLAIN["text"]), ("sealed", SEALED["key id"]), ("sealed", SEALED["state cut"])]
)
def test_damage_under_a_warm_cache_spares_nothing(bench, harm):
    folder, *needles = bench.needles()
    with bench.open() as memory:
        assert len(current(memory, "ana-berg")) == 2
        bench.harm(*harm)
        assert on_disk(folder, *needles) == needles
        memory.forget(user_id="ana-berg", everything=True, scan=False)
    assert on_disk(folder, *needles) == []


@pytest.mark.parametrize("kind", ["plain", "sealed"])
@pytest.mark.parametrize("row", ["clause", "record"])
def test_a_row_whose_own_id_is_damaged_is_erased(bench, row):
    folder, *needles = bench.needles()
    bench.harm(row, "id", invalid_byte)
    assert on_disk(folder, *needles) == needles
    with bench.open() as memory:
        memory.forget(user_id="ana-berg", everything=True, scan=False)
    assert (on_disk(folder, *needles), bench.problems()) == ([], {})


@pytest.mark.parametrize(("kind", "harm"), [("plain", invalid_byte), ("plain", str.upper), ("sealed", flipped(30))])
def test_a_user_whose_id_is_damaged_is_owned_up_to_and_can_be_erased(bench, harm, tmp_path):
    folder, *needles = bench.needles()
    bench.update("users", "name", harm, "owner", 1)
    assert "user's id" in bench.problems(fix=True)["users"]
    with pytest.raises(StoreError, match="olvido doctor"):
        migrate(bench.store, tmp_path / "new", keyring=tmp_path / "ring")
    with bench.open() as memory:
        receipt = memory.forget(all_users=True, about="gout", match="literal", scan=False)
        assert (receipt.places["damaged"].figures["users_unsearched"], len(current(memory, "bo"))) == (1, 1)
        assert len(current(memory, "ana-berg")) == 2
        memory.forget(user_id="ana-berg", everything=True, scan=False)
    assert (on_disk(folder, *needles), bench.problems()) == ([], {})


@pytest.mark.parametrize(("kind", "harm"), [("plain", PLAIN["text"]), ("sealed", SEALED["ciphertext"])])
def test_it_is_neither_copied_out_nor_freed_from_a_hold_nor_revived(bench, harm, tmp_path):
    with bench.open() as memory:
        memory.hold(bench.ids["record"], user_id="ana-berg")
    id = bench.harm(*harm)
    with pytest.raises(StoreError, match=id):
        migrate(bench.store, tmp_path / "new", keyring=tmp_path / "ring")
    with bench.open() as memory:
        with pytest.raises(StoreError, match=id):
            memory.export_file(io.StringIO(), user_id="ana-berg", format="jsonl")
        made = memory.backup(tmp_path / "backup")
        assert memory.forget(user_id="ana-berg", everything=True, scan=False).counts["held"] == 1
        assert bench.problems(fix=True) == {}
        [last] = memory.hold(bench.ids["record"], user_id="ana-berg", on=False)
        assert (last.outcome, memory.users()) == ("erased", ["bo"])
    shutil.rmtree(bench.store)
    restore_backup(tmp_path / "backup", bench.store, journal=made.journal)
    with bench.open() as memory:
        assert (memory.users(), on_disk(bench.store, "epilep")) == (["bo"], [])


@pytest.mark.parametrize("kind", ["sealed"])
def test_a_stale_keyring_is_not_taken_for_damage(bench, tmp_path):
    shutil.copytree(bench.keyring, stale := tmp_path / "stale")
    with bench.open() as memory:
        memory.add("I knit.", user_id="ana-berg")
    assert "older than" in {c.name: c.problem for c in doctor(bench.store, keyring=stale, fix=True)}["rows"]
    with Memory(bench.store, embedder=hashed, keyring=stale) as memory, pytest.raises(StoreError, match="older than"):
        memory.forget(user_id="ana-berg", everything=True)
    with bench.open() as memory:
        assert "I knit." in current(memory, "ana-berg")


@pytest.mark.parametrize("kind", ["plain"])
def test_a_damaged_log_entry_stops_no_erasure(bench):
    with bench.open() as memory:
        memory.forget(user_id="bo", everything=True, scan=False)
    bench.update("log", "entry", invalid_byte, "sequence", 2)
    with bench.open() as memory:
        memory.forget(user_id="ana-berg", everything=True, scan=False)
        assert (memory.users(), memory.verify().ok) == ([], False)


@pytest.mark.parametrize("kind", ["plain", "sealed"])
@pytest.mark.parametrize("by", ["everything", "about", "doctor"])
def test_an_adapter_that_cannot_be_read_goes_with_its_files(bench, by):
    folder, *others = bench.needles()
    info = {"line": "l", "mode": "exact", "weights": "w", "taints": [], "outcomes": {}}
    with bench.open() as memory, memory.engine.views.writing_alone() as view_of:
        memory.engine.store.put_adapter(id := new_id(), {"weights": b"learnt-by-heart"})
        edge = Edge(bench.ids["clause"], id, "saw")
        view_of("ana-berg").apply(Change(artifacts=[Artifact(id, "adapter", info)], edges=[edge]))
    needles = list(set(bench.needles()[1:]) - set(others)) or ["learnt-by-heart"]
    bench.update("artifacts", "info", lambda text: text[1:], "id", id)
    with bench.open() as memory:
        assert (memory.resume(), on_disk(folder, *needles)) == ([], needles)
        if by == "doctor":
            assert bench.problems(fix=True) == {}
        else:
            request = {"about": "epilepsy", "match": "literal"} if by == "about" else {"everything": True}
            assert memory.forget(user_id="ana-berg", scan=False, **request).counts["damaged_erased"] == 1
        assert ("I sail." in current(memory, "ana-berg")) == (by != "everything")
    assert on_disk(folder, *needles) == []
