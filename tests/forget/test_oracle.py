"""What the guard keeps gives nothing away after `everything`, ends when it says, and still keeps old files out."""

import hashlib
import itertools
import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from helpers import current, everything, hashed, on_disk, reply
from release import released

from olvido import Memory, Receipt, StoreError, doctor, inputs, restore_backup
from olvido.language.terms import canonical, terms
from olvido.proof import fingerprints

DECOYS = ["I have gout.", "I keep llamas.", "My PIN is 1111."]


def held(stored):
    return [Receipt.from_json(json.dumps(receipt)) for receipt in stored.receipts]


def keyed(secret, *parts):
    return hashlib.blake2b("".join(f"{len(p)}:{p}" for p in parts).encode(), key=secret, digest_size=16).digest()


def attack(store, journal, user, guesses):
    """The guesses that someone confirms who has the store's folder, its journal and the user's id.

    They hash each word, pair, sentence and lone message in every way that Olvido ever has, with every key that they
    find, and look for the result in every byte of every file.
    """
    shutil.copytree(store, loot := store.with_name(f"loot-{len(list(store.parent.iterdir()))}"))
    data = b"".join(file.read_bytes() for folder in (loot, journal) for file in folder.rglob("*") if file.is_file())
    secret, own = (loot / "keys" / "fingerprint.key").read_bytes(), []
    with closing(sqlite3.connect(loot / "olvido.db")) as database:
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'guard_keys'").fetchall():
            own = [key[4:] for (key,) in database.execute("SELECT secret FROM guard_keys")]
    own += [hashlib.sha256(key).digest() for key in own]

    def digests(guess):
        found = sorted(set(terms(guess)))
        pieces = [("mark", *mark) for size in (1, 2) for mark in itertools.combinations(found, size)]
        for kind, *parts in (*pieces, ("clause", canonical(guess))):
            yield keyed(secret, kind, user, *parts)
            yield from (keyed(key, kind, *parts) for key in own)
        row = keyed(secret, "origin", keyed(secret, "row", user, "", "user", "None", guess).hex(), "1")
        for message in (row, keyed(secret, "chat", user, "user", guess)):
            yield from (message, keyed(secret, "run", message.hex()))

    return [guess for guess in guesses if any(d in data or d.hex().encode() in data for d in digests(guess))]


@pytest.mark.parametrize("how", ["added", "imported", "each forgotten first"])
def test_a_dictionary_attack_recovers_nothing_after_everything(fast, store, tmp_path, how):
    journal, facts = tmp_path / "store.journal", list(released.FACTS)
    if how == "imported":
        (tmp_path / "facts.txt").write_text("\n\n".join(facts))
        fast.import_file(tmp_path / "facts.txt", user_id="ana")
    for fact in () if how == "imported" else facts:
        [record] = fast.add(fact, user_id="ana")
        if how == "each forgotten first":
            fast.forget(user_id="ana", ids=[record.id], scan=False)
    if how != "added":
        assert attack(store, journal, "ana", facts + DECOYS[:2]) == facts
    fast.forget(user_id="ana", everything=True)
    assert attack(store, journal, "ana", facts + DECOYS) == []
    assert not any(fast.screen(fact, user_id="ana").withheld for fact in facts)
    assert fast.verify().ok


def test_it_recovers_them_from_the_release_until_that_is_opened(tmp_path):
    old, facts = released.unpack(tmp_path).plain, list(released.FACTS)
    assert len(facts) == 12
    assert attack(old.path, old.journal, released.GONE, facts + DECOYS[:2]) == facts
    with old.open() as memory:
        assert memory.verify(held(old)).ok
        assert not any(memory.screen(fact, user_id=released.GONE).withheld for fact in facts)
    assert attack(old.path, old.journal, released.GONE, facts) == []
    assert all(check.ok for check in doctor(old.path))


@pytest.mark.parametrize("opened_first", [False, True])
def test_a_restore_of_the_release_does_not_put_them_back(tmp_path, opened_first):
    files = released.unpack(tmp_path)
    if opened_first:
        files.plain.open().close()
    shutil.rmtree(files.plain.path)
    restore_backup(files.backup, files.plain.path, journal=files.plain.journal)
    assert attack(files.plain.path, files.plain.journal, released.GONE, released.FACTS) == []
    with files.plain.open() as memory:
        assert memory.verify(held(files.plain)).ok


@pytest.mark.parametrize("kind", ["plain", "sealed"])
def test_what_replaces_the_releases_fingerprints_still_keeps_old_rows_out(tmp_path, kind):
    (file := tmp_path / "old.csv").write_text("text,date\nI have asthma.,2020-01-01\nI sail.,2999-01-01\n")
    with getattr(released.unpack(tmp_path), kind).open() as memory:
        report = memory.import_file(file, user_id=released.GONE)
        assert (report.added, report.skipped) == (1, {"forgotten": 1})
        assert "drop-fingerprints --runs" in report.notices[0]
        memory.drop_fingerprints(user_id=released.GONE, runs=True)
        assert memory.import_file(file, user_id=released.GONE).added == 1


ROWS = [f"Note {n}: I bought {n + 2} tins of paint." for n in range(9)]


@pytest.mark.parametrize("count", [1, 2, 9])
@pytest.mark.parametrize("date", ["", "2025-03-01", "2025-03-01T09:31:07"])
@pytest.mark.parametrize("selector", [{"everything": True}, {"session_id": "s"}])
def test_the_same_file_revives_nothing_even_when_it_has_grown(fast, tmp_path, selector, date, count):
    def imported(rows):
        (tmp_path / "f.csv").write_text("session,text,date\n" + "".join(f"s,{row},{date}\n" for row in rows))
        return fast.import_file(tmp_path / "f.csv", user_id="ana", infer=False).added

    assert imported(ROWS[:count]) == count
    assert fast.forget(user_id="ana", scan=False, **selector).counts["word_fingerprints"] == 0
    assert (imported(ROWS[:count]), imported([*ROWS[:count], "I sing."])) == (0, 1)
    assert everything(fast) == "I sing."


@pytest.mark.parametrize("start", [0, 2])
def test_history_that_is_sent_again_is_caught(fast, start):
    history = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(ROWS)][:8]
    for message in history:
        fast.add(message, user_id="ana", infer=False)
    fast.forget(user_id="ana", everything=True)
    added = fast.add([*history[start:], {"role": "user", "content": "Hello again."}], user_id="ana")
    assert (current(fast), added.withheld) == (["Hello again."], 8 - start)


@pytest.mark.parametrize("sealed", [False, True])
def test_word_fingerprints_end_when_the_receipt_says(store, tmp_path, monkeypatch, sealed):
    with Memory(store, embedder=hashed, keyring=tmp_path / "keyring" if sealed else None) as memory:

        def forget_on(day, said):
            monkeypatch.setattr("olvido.inputs.now", lambda: inputs.micros(day))
            [record] = memory.add(said, user_id="ana")
            return memory.forget(user_id="ana", ids=[record.id]).places["guard"]

        def guarded(day):
            monkeypatch.setattr("olvido.inputs.now", lambda: inputs.micros(day))
            memory.expire()
            return [
                said for said in ("You have gout.", "You have lupus.") if not memory.add(reply(said), user_id="ana")
            ]

        first, second = forget_on("2030-01-01", "I have gout."), forget_on("2030-12-01", "I have lupus.")
        assert "can test a guessed word" in first.detail
        assert "2031-01-01" <= first.figures["until"] <= "2031-04-02"
        assert guarded("2030-12-31") == ["You have gout.", "You have lupus."]
        assert guarded(first.figures["until"]) == ["You have lupus."]
        # The annex still has the first one's, but the key has moved past them.
        key = memory.engine.store.guard_key(memory.engine.store.keys.user_tag("ana"))
        assert int.from_bytes(key[:4]) > inputs.micros("2030-01-01") // fingerprints.PERIOD
        assert guarded(second.figures["until"]) == []


def test_they_can_be_dropped_and_a_restore_follows(fast, store, tmp_path):
    for user in ("ana", "bo"):
        fast.add("I have gout. I sail.", user_id=user)
    journal = fast.backup(tmp_path / "backup").journal
    for user in ("ana", "bo"):
        fast.forget(user_id=user, about="gout", match="literal")
    key = fast.engine.store.guard_key(fast.engine.store.keys.user_tag("ana"))
    assert on_disk(store, key)
    assert (fast.drop_fingerprints(user_id="ana") > 0, fast.drop_fingerprints(user_id="ana")) == (True, 0)
    assert not on_disk(store, key)
    fast.close()
    shutil.rmtree(store)
    restore_backup(tmp_path / "backup", store, journal=journal)
    with Memory(store, embedder=hashed) as memory:
        assert [memory.screen("You have gout.", user_id=user).withheld for user in ("ana", "bo")] == [0, 1]
    assert not on_disk(store, key)


def test_an_annex_that_no_entry_replaced_is_refused_by_a_restore(tmp_path):
    files = released.unpack(tmp_path)
    [journal] = files.plain.journal.glob("*.jsonl")
    lines = [json.loads(line) for line in journal.read_text().splitlines()]
    for line in filter(lambda line: line["annex"], lines):
        line["annex"] = re.sub(r'"fingerprints":\[.*?\]', '"fingerprints":[]', line["annex"])
    journal.write_text("".join(json.dumps(line) + "\n" for line in lines))
    with pytest.raises(StoreError, match="was changed"):
        restore_backup(files.backup, tmp_path / "new", journal=files.plain.journal)
