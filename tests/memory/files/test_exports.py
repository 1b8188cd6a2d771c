import csv
import datetime
import io
import json
import zipfile
from dataclasses import replace

import openpyxl
import pytest
from helpers import current, everything, hashed, on_disk, reply, texts

from olvido import InputError, Memory
from olvido.memory.files.formats import json_stream


def node(parent, role=None, text=None, time=None, kind="text", **fields):
    content = {"content_type": kind, "parts": text if isinstance(text, list) else [text]}
    return {
        "parent": parent,
        "message": role and {"author": {"role": role}, "content": content, "create_time": time, **fields},
    }


CHATGPT = {
    "id": "c1",
    "create_time": 1767225600.5,
    "current_node": "h",
    "mapping": {
        "root": node("h"),
        "a": node("root", "system", "hidden canary", metadata={"is_visually_hidden_from_conversation": True}),
        "b": node("a", "user", "profile canary", kind="user_editable_context"),
        "x": node("b", "user", "discarded canary", 1767229999),
        "c": node("b", "user", [{"asset_pointer": "file-1"}, "I take vancorex."], kind="multimodal_text"),
        "d": node("c", "assistant", "search canary", recipient="web"),
        "g": node("d", "assistant", ""),
        "h": node("g", "assistant", "Noted.", 1767225700, recipient="all"),
    },
}


def said(id, parent, sender, text, minute):
    blocks = [{"type": "thinking", "thinking": "canary"}, {"type": "text", "text": text}]
    return {
        "uuid": id,
        "parent_message_uuid": parent,
        "sender": sender,
        "text": "canary",
        "content": blocks,
        "created_at": f"2026-01-01T00:0{minute}:00Z",
    }


CLAUDE = {
    "uuid": "c1",
    "chat_messages": [
        said("a", "0", "human", "I take vancorex.", 1),
        said("c", "a", "assistant", "Noted.", 3),
        said("b", "a", "assistant", "canary", 2),
    ],
}
SHAREGPT = {
    "id": "c1",
    "conversations": [{"from": "human", "value": "I take vancorex."}, {"from": "chatgpt", "value": "Noted."}],
}
MEM0 = [
    {"id": "1", "memory": text, "user_id": "ana", "run_id": "c1", "role": role, "metadata": {"n": 1}}
    for role, text in (("user", "I take vancorex."), ("assistant", "Noted."))
]
BRANCH = {"on another branch": 1}
CHATGPT_SKIPS = BRANCH | {
    "empty": 1,
    "hidden from the conversation": 1,
    "addressed to a tool": 1,
    "custom instructions or saved context": 1,
}


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return buffer.getvalue()


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet()
    for row in (
        ["Export"],
        [],
        ["Date", "Role", "Thread", "Message"],
        [datetime.date(2026, 1, 2), "Human", "c1", "I take vancorex."],
        [],
        [None, "bot", "c1", "Noted."],
    ):
        sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


FILES = {
    "chatgpt": ([CHATGPT], CHATGPT_SKIPS, None),
    "chatgpt wrapped": ({"user": {"id": 1}, "conversations": [CHATGPT]}, CHATGPT_SKIPS, None),
    "chatgpt shards": (
        zipped(**{"x/conversations-000.json": [], "x/conversations-001.json": [CHATGPT], "user.json": {}}),
        CHATGPT_SKIPS,
        None,
    ),
    "claude": (zipped(**{"conversations.json": [CLAUDE]}), BRANCH, "newest"),
    "sharegpt": ([SHAREGPT], {}, None),
    "sharegpt alone": (SHAREGPT, {}, None),
    "mem0": ({"results": MEM0}, {}, None),
    "mem0 list": (MEM0, {}, None),
    "xlsx": (workbook(), {}, "Sheet 1"),
}


def load(memory, tmp_path, content, user_id="ana"):
    (tmp_path / "upload").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return memory.import_file(tmp_path / "upload", user_id=user_id)


@pytest.mark.parametrize("name", FILES)
def test_each_format_is_told_from_its_content_and_can_be_forgotten(fast, tmp_path, store, name):
    content, skipped, notice = FILES[name]
    report = load(fast, tmp_path, content)
    assert (report.added, report.skipped) == (2, skipped)
    assert [notice in text for text in report.notices] == [True] * bool(notice)
    found = [(record.role, record.text) for record in fast.transcript(user_id="ana", session_id="c1")]
    assert found == [("user", "I take vancorex."), ("assistant", "Noted.")]
    assert on_disk(store, "vancorex", "canary") == ["vancorex"]
    fast.forget(user_id="ana", about="vancorex", match="literal")
    assert load(fast, tmp_path, content).added == 0
    assert not on_disk(store, "vancorex")


def test_a_message_with_no_time_takes_its_conversations(fast, tmp_path):
    load(fast, tmp_path, [CHATGPT])
    assert [r.at.isoformat()[:19] for r in fast.transcript(user_id="ana", session_id="c1")] == [
        "2026-01-01T00:00:00",
        "2026-01-01T00:01:40",
    ]


def test_a_mem0_dump_of_exactly_twenty_is_suspect(fast, tmp_path):
    dumps = ([MEM0[0] | {"memory": f"Fact {n}."} for n in range(count)] for count in (19, 20, 21))
    assert [len(load(fast, tmp_path, {"results": dump}, None).notices) for dump in dumps] == [0, 1, 0]
    assert fast.export(user_id="ana")[0].metadata == {"n": 1}


def test_wrapped_conversations_are_read_one_at_a_time(fast, tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_ITEM", 200_000)
    assert load(fast, tmp_path, {"conversations": [CHATGPT | {"title": "x" * 100_000}] * 5}).added == 10
    with pytest.raises(InputError, match="limit of 200,000"):
        load(fast, tmp_path, {"conversations": [CHATGPT | {"title": "x" * 400_000}]})


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (zipped(**{"conversations.json": b" " * 40_000_000}), "limit of 200 times"),
        (zipped(**{"xl/workbook.xml": b" " * 40_000_000}), "limit of 200 times"),
        (zipped(**{"xl/workbook.xml": b"<canary"}), "not a workbook"),
        (zipped(**{"conversations.json": b"[" * 100_000}), "limit of 64"),
        (zipped(**{"conversations.json": [CHATGPT]})[:-30], "damaged"),
        (zipped(**{"photo.png": b""}), "no conversations.json"),
        ([{"mapping": {"a": "canary"}}], "must be an object"),
        ([{"chat_messages": [{"sender": "canary", "text": "canary"}]}], "role"),
    ],
    ids=range(8),
)
def test_a_bad_archive_is_refused_by_name(fast, tmp_path, content, problem):
    with pytest.raises(InputError, match=problem) as raised:
        load(fast, tmp_path, content)
    assert "canary" not in str(raised.value)


@pytest.fixture
def lived(fast, tmp_path):
    fast.add("I live in Oslo.", user_id="ana", at="2025-01-01", session_id="s", metadata={"é": [1]})
    fast.add("I moved to Bergen.", user_id="ana", at="2026-01-01", pinned=True)
    [both] = fast.add("Lio takes vancorex and lives in Ghent.\n", user_id="ana", expires_at="2099-01-01")
    fast.derive("Lio: vancorex, Ghent.", sources=[both], user_id="ana")
    fast.add(reply("Ghent is lovely."), user_id="ana", context=fast.context("Ghent", user_id="ana"))
    fast.add('=HYPERLINK("x");@SUM(1)', user_id="-bo")
    assert fast.export_file(tmp_path / "all.jsonl", all_users=True) == sum(
        len(fast.export(user_id=u)) for u in fast.users()
    )
    return tmp_path / "all.jsonl"


def bare(clause):
    return replace(clause, id="", superseded_by=bool(clause.superseded_by))


def shape(memory, user_id):
    """The records, with each id replaced by its place."""
    records = memory.export(user_id=user_id)
    place = {record.id: number for number, record in enumerate(records)}
    return [
        replace(r, id="", sources=sorted(map(place.get, r.sources)), clauses=list(map(bare, r.clauses)))
        for r in records
    ]


def test_an_export_imports_again_with_lineage_and_history(fast, lived, tmp_path):
    assert fast.import_file(lived).added == 0
    with Memory(tmp_path / "new", embedder=hashed) as new:
        assert new.import_file(lived).users == 2
        assert [shape(new, user) for user in new.users()] == [shape(fast, user) for user in fast.users()]
        assert new.import_file(lived).added == 0
        assert texts(new.history(new.export(user_id="ana")[0], user_id="ana")) == [
            "I live in Oslo.",
            "I moved to Bergen.",
        ]
        assert current(new, as_of="2025-06-01") == ["I live in Oslo."]
        assert on_disk(tmp_path / "new", "vancorex")
        assert new.forget(user_id="ana", about="takes vancorex", match="literal").counts["derived_erased"] == 2
        assert new.import_file(lived).skipped["forgotten"] == 2
        assert not on_disk(tmp_path / "new", "vancorex")


def test_an_old_export_revives_nothing_and_writes_to_no_other_user(fast, lived, store):
    fast.forget(user_id="ana", about="vancorex", match="literal")
    before = fast.export(user_id="ana")
    for user_id in (None, "cy"):
        fast.import_file(lived, user_id=user_id)
    assert fast.export(user_id="ana") == before
    assert "Lio lives in Ghent" in everything(fast, "cy")
    assert not on_disk(store, "vancorex")
    assert fast.verify().ok


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: lines[1:], "first line"),
        (lambda lines: [lines[0], *lines[2:]], "sources are missing"),
        (lambda lines: [*lines[:2], *lines[1:]], "given twice"),
        (lambda lines: [line.replace('"episode"', "[]") for line in lines], "not a record"),
    ],
)
def test_a_damaged_export_is_refused(lived, tmp_path, damage, problem):
    lived.write_text("\n".join(damage(lived.read_text().splitlines())))
    with Memory(tmp_path / "new", embedder=hashed) as new:
        with pytest.raises(InputError, match=problem):
            new.import_file(lived)
        assert new.users() == []


def test_csv_holds_no_formula_and_no_file_is_overwritten(fast, lived, tmp_path):
    fast.export_file(tmp_path / "bo.csv", user_id="-bo")
    row = next(csv.DictReader(io.StringIO((tmp_path / "bo.csv").read_text("utf-8-sig"))))
    assert (row["user_id"], row["text"]) == ("'-bo", '\'=HYPERLINK("x");@SUM(1)')
    assert (tmp_path / "bo.csv").stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="new file"):
        fast.export_file(lived, user_id="ana")
    assert lived.stat().st_size
