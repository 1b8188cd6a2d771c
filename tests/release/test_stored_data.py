"""What the release stored opens whole, and goes on working. Only the public API is used."""

import hashlib
import json
import os
import shutil
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from helpers import everything, hashed, on_disk, reply, texts
from release import released
from release.released import GONE, IMPORTER, KEEPER, PATIENT, as_json
from typer.testing import CliRunner

from olvido import ForgottenError, InputError, Memory, Receipt, doctor, restore_backup
from olvido.cli import app
from olvido.proof import log
from olvido.server.app import create_app
from olvido.store.opening import open_store


@pytest.fixture
def release(tmp_path, monkeypatch):
    for variable in [name for name in os.environ if name.startswith("OLVIDO_")]:
        monkeypatch.delenv(variable)
    return released.unpack(tmp_path)


@pytest.fixture(params=["plain", "sealed"])
def stored(release, request):
    return getattr(release, request.param)


@pytest.fixture
def opened(stored):
    with stored.open() as memory:
        yield memory


def as_far_as(found, expected):
    """`found`, less the fields that the release did not have."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {name: as_far_as(found[name], expected[name]) for name in expected if name in found}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return list(map(as_far_as, found, expected))
    return found


def assert_has_records(memory, stored):
    assert sorted(memory.users()) == sorted(stored.records)
    found = {user: as_json(r for r in memory.export(user_id=user) if r.kind != "thread") for user in stored.records}
    assert as_far_as(found, stored.records) == stored.records


def adapter_digests(memory, folder):
    memory.export_adapter(folder, user_id=KEEPER)
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in folder.iterdir()}


def problems(store):
    checks = doctor(store)
    assert checks
    return [check.name for check in checks if not check.ok]


def assert_guarded(memory):
    harmless = "You play the oboe."
    assert memory.add(reply(released.RESTATED), user_id=PATIENT) == []
    assert texts(memory.add(reply(harmless), user_id=PATIENT)) == [harmless]
    assert texts(memory.add(reply(released.RESTATED), user_id="someone else")) == [released.RESTATED]


def test_every_record_is_there(opened, stored):
    assert set(stored.records) == {KEEPER, PATIENT, IMPORTER}
    assert_has_records(opened, stored)


def test_recall_and_history_know_the_current_value(opened, stored):
    found = texts(opened.recall(released.NEW_HOME, user_id=KEEPER, k=100))
    assert found[0] == released.NEW_HOME
    assert released.OLD_HOME not in found
    assert texts(opened.recall("home", user_id=KEEPER, as_of="2025-03-05")) == [released.OLD_HOME]
    assert texts(opened.history(stored.ids["new_home"], user_id=KEEPER)) == [released.OLD_HOME, released.NEW_HOME]


def test_the_hold_holds_until_it_is_lifted(opened, stored):
    held = stored.ids["held"]
    assert opened.forget(user_id=KEEPER, ids=[held]).places["holds"].status == "retained"
    assert [record.text for record in opened.export(user_id=released.KEEPER) if record.id == held] == [released.HELD]
    opened.hold(held, user_id=KEEPER, on=False)
    opened.forget(user_id=KEEPER, ids=[held])
    assert opened.get(held) is None


def test_the_summary_goes_with_its_source(opened, stored):
    assert opened.get(stored.ids["summary"]).text == released.SUMMARY
    opened.forget(user_id=KEEPER, ids=[stored.ids["hobby"]])
    assert opened.get(stored.ids["summary"]) is None


def test_the_thread_goes_on_and_a_forget_reaches_it(opened):
    graph = released.graph_on(opened)
    config = {"configurable": {"thread_id": released.THREAD, "user_id": KEEPER}}
    said = [message.content for message in graph.invoke({"messages": [("user", "And hens.")]}, config)["messages"]]
    assert said == [released.THREAD_SAID, "Messages so far: 1.", "And hens.", "Messages so far: 3."]
    opened.forget(user_id=KEEPER, about="bees")
    assert [message.content for message in graph.get_state(config).values["messages"]] == ["[erased]", *said[1:]]


def test_the_langgraph_item_is_there(opened):
    items = released.graph_on(opened).store
    assert items.get(released.NAMESPACE, released.ITEM_KEY).value == released.ITEM
    assert [item.key for item in items.search(released.NAMESPACE)] == [released.ITEM_KEY]


def test_the_adapter_has_the_same_bytes_and_goes_with_what_it_was_taught(opened, stored, tmp_path):
    assert "adapter_model.safetensors" in stored.adapter
    assert adapter_digests(opened, tmp_path / "adapter") == stored.adapter
    [pair] = [record["id"] for record in stored.records[KEEPER] if record["kind"] == "example"]
    receipt = opened.forget(user_id=KEEPER, ids=[pair])
    assert (receipt.status, receipt.places["exports"].status) == ("complete", "not_covered")
    with pytest.raises(InputError):
        opened.export_adapter(tmp_path / "again", user_id=KEEPER)


def test_the_log_verifies_and_keeps_its_receipts(opened, stored):
    receipts = [Receipt.from_json(json.dumps(receipt)) for receipt in stored.receipts]
    assert len(receipts) == 3
    assert as_json(opened.receipts())[:3] == stored.receipts
    assert [receipt.id for receipt in opened.receipts(user_id=PATIENT)] == [receipts[1].id]
    assert opened.public_key == stored.public_key
    assert opened.verify(receipts, public_key=stored.public_key).ok
    assert not opened.verify(Receipt({**receipts[0].entry, "matched": 9}, receipts[0].signature)).ok


def test_its_log_has_proofs_and_its_key_can_be_rotated(opened):
    key, receipts, kept = opened.public_key, opened.receipts(), opened.checkpoint()
    by_outcome = [each for outcome in {r.outcome for r in receipts} for each in opened.receipts(outcome=outcome)]
    assert sorted(by_outcome, key=receipts.index) == opened.receipts(since="2020-01-01") == receipts != []
    new = opened.rotate_key()
    assert all(each.verify(new) and opened.prove(each, since=kept).verify(key, since=kept).ok for each in receipts)


def test_the_token_works_for_its_user_and_scopes(opened, stored):
    client = TestClient(create_app(opened), base_url="http://127.0.0.1")

    def post(route, token=stored.token, **body):
        return client.post(f"/v1/{route}", json=body, headers={"authorization": f"Bearer {token}"})

    assert post("recall", user_id=KEEPER, query=released.NEW_HOME).json()["items"][0]["text"] == released.NEW_HOME
    assert post("add", user_id=KEEPER, messages="I like fog.").is_success
    assert post("recall", user_id=PATIENT, query="oboe").status_code == 403
    assert post("forget", user_id=KEEPER, everything=True).status_code == 403
    assert post("recall", token=stored.token + "x", user_id=KEEPER, query="home").status_code == 401


def test_what_was_forgotten_stays_forgotten(opened, stored):
    ids = stored.ids
    assert opened.get(ids["new_home"]).text == released.NEW_HOME
    assert [opened.get(id) for id in (ids["forgotten"], ids["forgotten_row"], *ids["gone"])] == [None] * 14
    assert opened.export(user_id=GONE) == []
    assert sorted(texts(opened.recall(released.FORGOTTEN, user_id=PATIENT, k=100))) == sorted(released.KEPT)
    with pytest.raises(ForgottenError):
        opened.derive("A note.", sources=[ids["forgotten"]], user_id=PATIENT)


def test_only_the_backup_has_the_bytes_of_what_was_forgotten_after_it(release):
    erased = [released.FORGOTTEN, GONE, *released.FACTS]
    release.plain.open().close()
    assert on_disk(release.backup, *erased) == erased
    assert on_disk(release.plain.path, *erased, released.NEW_HOME) == [released.NEW_HOME]


def test_the_sealed_store_stays_sealed(release):
    for stored in (release.plain, release.sealed):
        with stored.open() as memory:
            memory.add("I like fog.", user_id=KEEPER)
    needles = [released.NEW_HOME, released.THREAD_SAID, "I like fog."]
    assert on_disk(release.plain.path, *needles) == needles
    assert on_disk(release.sealed.path, *needles) == []


def test_the_guard_still_refuses_a_reply_that_restates_it(opened):
    assert_guarded(opened)


def test_importing_the_file_again_revives_nothing(opened, stored, release):
    assert opened.import_file(release.imported, user_id=IMPORTER).added == 0
    assert_has_records(opened, stored)
    assert released.FORGOTTEN_ROW not in everything(opened, IMPORTER)
    assert opened.import_file(release.imported, user_id="someone else").added == len(released.ROWS)
    assert released.FORGOTTEN_ROW in everything(opened, "someone else")


def test_a_new_add_and_forget_work(opened, stored):
    [added] = opened.add("I moved to Lisbon.", user_id=KEEPER)
    assert texts(opened.history(added, user_id=KEEPER)) == [released.OLD_HOME, released.NEW_HOME, added.text]
    assert "oboe" in everything(opened, PATIENT)
    receipt = opened.forget(user_id=PATIENT, about="oboe")
    assert (receipt.status, receipt.matched) == ("complete", 1)
    assert "oboe" not in everything(opened, PATIENT)
    assert opened.verify(receipt, public_key=stored.public_key).ok
    assert any(receipt.job_id in file.read_text() for file in stored.journal.glob("*.jsonl"))
    assert problems(stored.path) == []


def test_the_doctor_is_content(stored):
    assert problems(stored.path) == []


@pytest.mark.parametrize("original", ["kept", "lost"])
def test_a_restore_applies_the_later_erasures(release, tmp_path, original):
    plain, target = release.plain, tmp_path / "restored"
    if original == "lost":
        shutil.rmtree(plain.path)
    restored = restore_backup(release.backup, target, journal=plain.journal)
    assert (restored.erasures, restored.last_job) == (2, plain.receipts[-1]["job"])
    erased = [released.FORGOTTEN, *released.FACTS]
    assert (on_disk(release.backup, *erased), on_disk(target, *erased)) == (erased, [])
    with Memory(target, embedder=hashed, create=False) as memory:
        assert_has_records(memory, plain)
        assert adapter_digests(memory, tmp_path / "adapter") == plain.adapter
        assert memory.verify(Receipt.from_json(release.receipt.read_text())).ok
        assert_guarded(memory)
    assert problems(target) == []


def test_the_export_imports_with_history_holds_and_lineage(release, tmp_path):
    def essence(records):
        fields = "text kind role at session_id agent_id key metadata superseded_at expires_at pinned held".split()
        return sorted(json.dumps([len(record["sources"]), *(record[name] for name in fields)]) for record in records)

    with Memory(tmp_path / "new", embedder=hashed) as memory:
        assert memory.import_file(release.export).users == 3
        for user, records in release.plain.records.items():
            assert essence(as_json(memory.export(user_id=user))) == essence(records)


def test_the_receipt_verifies_alone(release, tmp_path):
    def verdict(receipt):
        arguments = ["verify", "--receipt", str(receipt), "--public-key", str(release.public_key), "--json"]
        return json.loads(CliRunner().invoke(app, arguments).stdout)["ok"]

    receipt = Receipt.from_json(release.receipt.read_text())
    assert (receipt.status, receipt.places["records"].status) == ("complete", "erased")
    assert receipt.verify(release.public_key.read_text())
    assert not receipt.verify(release.sealed.public_key)
    (changed := tmp_path / "changed.json").write_text(release.receipt.read_text().replace("T-1042", "T-1043"))
    assert (verdict(release.receipt), verdict(changed)) == (True, False)


def test_the_pending_forget_finishes_once_its_place_is_registered(release):
    stored, log = release.pending, released.ChatLog()
    [first] = stored.receipts
    assert (first["status"], first["places"][released.PLACE]["status"]) == ("pending", "pending")
    assert problems(stored.path) == ["jobs"]
    with stored.open() as memory:
        assert_has_records(memory, stored)
        assert memory.verify().pending == 1
        memory.register(log)
        [receipt] = memory.resume()
        assert (receipt.status, receipt.job_id, receipt.entry["follows"]) == ("complete", first["job"], first["id"])
        assert receipt.places[released.PLACE].status == "erased"
        [erasure] = log.erasures
        assert erasure.user_ids == (PATIENT,)
        assert released.FORGOTTEN in erasure.texts
        assert stored.ids["forgotten"] in erasure.ids
        assert (memory.verify(receipt).ok, memory.verify().pending) == (True, 0)
        assert on_disk(stored.path, released.FORGOTTEN, *released.KEPT) == list(released.KEPT)
        assert_guarded(memory)
    assert problems(stored.path) == []


def test_an_unpacked_store_uses_the_journal_beside_it(release, tmp_path):
    for stored in (release.plain, release.sealed, release.pending):
        with stored.open() as memory:
            assert memory.backup(tmp_path / f"{stored.path.name}-backup").journal == str(stored.journal)


def test_its_receipts_are_found_by_job_and_by_user_before_and_after_the_log_is_indexed(tmp_path):
    stored = released.unpack(tmp_path).plain
    with closing(open_store(stored.path)) as store:
        for _ in range(2):
            every = list(log.receipts(store, None))
            assert [list(log.receipts(store, None, receipt.job_id)) for receipt in every] == [[each] for each in every]
            assert len(list(log.receipts(store, released.PATIENT))) == 1
            store.index_log()
        assert len(list(store.log_about(every[0].job_id))) == 2 < len(list(store.log()))
