"""A message's name and its time's offset: kept, carried through files, and the name erasable."""

import json

import pytest
from helpers import everything, hashed, on_disk

from olvido import Memory, restore_backup

EVENING = "2025-06-09T21:30:00-07:00"


def said(memory, name, text, **options):
    return memory.add({"role": "user", "name": name, "content": text}, user_id="ana", at=EVENING, **options)[0]


def names(memory):
    return [record.name for record in memory.transcript(user_id="ana")]


@pytest.mark.parametrize("sealed", [False, True])
def test_both_are_kept_and_the_name_can_go_alone(store, tmp_path, sealed):
    where = {"embedder": hashed, "keyring": tmp_path / "keyring" if sealed else None}
    with Memory(store, **where) as memory:
        said(memory, "Ilsabeth", "I live in Graz.", metadata={"room": 4})
        said(memory, "Tomaso", "I sail.")
    assert bool(on_disk(store, "Ilsabeth")) != sealed
    with Memory(store, **where) as memory:
        first = memory.transcript(user_id="ana")[0]
        assert (first.name, first.local_at.isoformat(), first.at.day) == ("Ilsabeth", EVENING, 10)
        assert "Ilsabeth" not in repr(first)
        assert memory.forget(user_id="ana", about="ilsabeth", match="literal").outcome == "erased"
    with Memory(store, **where) as memory:
        first = memory.transcript(user_id="ana")[0]
        assert (names(memory), first.text, first.metadata) == ([None, "Tomaso"], "I live in Graz.", {"room": 4})
    assert not on_disk(store, "Ilsabeth")


def test_a_person_is_forgotten_with_what_they_said(memory):
    said(memory, "Ilsabeth", "I live in Graz.")
    said(memory, "Tomaso", "I sail on Sundays.")
    memory.forget(user_id="ana", about="everything about Ilsabeth")
    assert names(memory) == ["Tomaso"] and "Graz" not in everything(memory)


def test_a_hold_restricts_the_name_and_lifting_it_erases_it(fast, store):
    fast.hold(record := said(fast, "Ilsabeth", "I sail."), user_id="ana")
    fast.forget(user_id="ana", about="Ilsabeth", match="literal")
    assert (names(fast), fast.export(user_id="ana")[0].name) == ([None], "Ilsabeth")
    fast.hold(record, user_id="ana", on=False)
    assert not on_disk(store, "Ilsabeth") and "I sail." in everything(fast)


def test_files_carry_both_and_do_not_bring_an_erased_name_back(fast, tmp_path):
    rows = [
        {"role": "user", "name": name, "content": f"I have {n} cats.", "at": EVENING} for n, name in enumerate("AB")
    ]
    (file := tmp_path / "chat.json").write_text(json.dumps([row | {"name": row["name"] + "lsabeth"} for row in rows]))
    fast.import_file(file, user_id="ana", infer=False)
    fast.export_file(export := tmp_path / "export.jsonl", user_id="ana")
    with Memory(tmp_path / "other", embedder=hashed) as other:
        other.import_file(export)
        assert [(r.name, r.utc_offset) for r in other.transcript(user_id="ana")] == [
            ("Alsabeth", -25200),
            ("Blsabeth", -25200),
        ]
    fast.forget(user_id="ana", about="Alsabeth", match="literal")
    said(fast, "Alsabeth", "It is sunny.", from_user=False)
    assert names(fast) == [None, "Blsabeth", None]


def test_a_restore_erases_the_name_again(store, tmp_path):
    with Memory(store, embedder=hashed, journal=tmp_path / "journal") as memory:
        said(memory, "Ilsabeth", "I sail.", metadata={"room": 4})
        memory.backup(tmp_path / "backup")
        memory.forget(user_id="ana", about="Ilsabeth", match="literal")
    restore_backup(tmp_path / "backup", tmp_path / "restored", journal=tmp_path / "journal")
    assert [bool(on_disk(tmp_path / folder, "Ilsabeth")) for folder in ("backup", "restored")] == [True, False]
