import io
import json
from datetime import UTC, datetime

import pytest
from helpers import current, on_disk

from olvido import ImportOptions, InputError
from olvido.memory.files.formats.json_stream import json_items

MESSAGES = [{"role": "user", "content": "I live in Málaga."}, {"role": "assistant", "content": "Noted, café later?"}]
TABLE = 'role,text\nuser,I live in Málaga.\nassistant,"Noted, café later?"\n'
FILES = {
    "list.json": json.dumps(MESSAGES, indent=1).encode(),
    "wrapped.json": json.dumps({"messages": MESSAGES}, ensure_ascii=False).encode("utf-16"),
    "conversations.jsonl": "\n\n".join(json.dumps({"messages": [m]}) for m in MESSAGES).encode("utf-8-sig"),
    "misnamed.txt": "\r\n".join(map(json.dumps, MESSAGES)).encode(),
    "plain.csv": TABLE.encode(),
    "windows.csv": TABLE.replace("\n", "\r\n").encode("cp1252"),
    "excel.csv": "Export\n\n Role ;TEXT;\n\nHuman;I live in Málaga.;\n;;\nassistant;Noted, café later?;".encode(
        "utf-8-sig"
    ),
    "unicode.txt": "role\ttext\nuser\tI live in Málaga.\nassistant\tNoted, café later?\n".encode("utf-16"),
}


def load(memory, tmp_path, name, content, user_id="ana", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return memory.import_file(tmp_path / name, user_id=user_id, options=ImportOptions(**options))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("J'habite à Nantes.", "cp1252"),
        ("I moved to Tromsø.", "cp1252"),
        ("I live in Málaga.", "utf-16-le"),
        ("Я живу в Москве и работаю врачом.", "utf-16-be"),
        ("Я живу в Москве и работаю врачом.", "cp1251"),
        ("私は東京に住んでいます。", "cp932"),
    ],
)
def test_an_encoding_is_told_with_no_mark(fast, tmp_path, text, encoding):
    load(fast, tmp_path, "chat.csv", f"role,text\nuser,{text}\n".encode(encoding))
    assert [record.text for record in fast.transcript(user_id="ana")] == [text]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(fast, tmp_path, encoding):
    content = " " * 2**21 + json.dumps(MESSAGES, ensure_ascii=False)
    load(fast, tmp_path, "late.json", content.encode(encoding))
    assert fast.transcript(user_id="ana")[0].text == "I live in Málaga."


@pytest.mark.parametrize("name", FILES)
def test_ordinary_files(fast, tmp_path, name):
    assert load(fast, tmp_path, name, FILES[name]).added == 2
    assert [{"role": r.role, "content": r.text} for r in fast.transcript(user_id="ana")] == MESSAGES
    assert load(fast, tmp_path, name, FILES[name]).skipped == {"already stored": 2}


def test_notes_are_one_paragraph_a_record(fast, tmp_path):
    load(fast, tmp_path, "notes.md", "Yes\n\n\nOne\ntwo\n  \nYes")
    assert [record.text for record in fast.transcript(user_id="ana")] == ["Yes", "One\ntwo", "Yes"]


def test_longmemeval_is_sorted_by_date_and_one_user_a_question(fast, tmp_path):
    question = {
        "question_id": "q1",
        "haystack_dates": ["2023/05/25 (Thu) 20:21", "2023/05/02 (Tue) 08:00"],
        "haystack_session_ids": ["late", "early"],
        "haystack_sessions": [MESSAGES[1:], MESSAGES[:1]],
    }
    load(fast, tmp_path, "lme.json", json.dumps([question]), user_id=None)
    found = [(r.session_id, r.at) for r in fast.export(user_id="q1") if r.kind == "episode"]
    assert found == [
        ("early", datetime(2023, 5, 2, 8, tzinfo=UTC)),
        ("late", datetime(2023, 5, 25, 20, 21, tzinfo=UTC)),
    ]


@pytest.mark.parametrize(
    ("date", "other", "options"),
    [
        ("2026-02-01", "", {}),
        ("2026-02-01", "25/12/2026", {}),
        ("1 Feb 2026", "", {}),
        ("01/02/2026", "25/12/2026", {}),
        ("02/01/2026", "12/25/2026", {}),
        ("01/02/2026", "", {"date_order": "dmy"}),
        ("01.02.2026", "", {}),
        ("46054", "", {}),
        ("1769904000", "", {}),
    ],
)
def test_dates(fast, tmp_path, date, other, options):
    load(fast, tmp_path, "t.csv", f"text,date\nOne.,{date}\nTwo.,{other}\n", **options)
    assert fast.export(user_id="ana")[0].at == datetime(2026, 2, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"role": "user", "content": "canary"}\n{"role": "user", "content": canary}', "line 2: .* JSON"),
        ("b.json", '[{"role": "user", "content": "canary"}, {"content": "canary"}]', "item 2: .* role"),
        ("c.json", '[{"role": "user", "content": "canary"}', "cut short"),
        ("d.json", "[" + '{"a":' * 5000, "nested"),
        ("e.csv", "text,date\ncanary,2026-01-01\ncanary,01/02/2026", "row 3: .*--date-order"),
        ("f.csv", "text,date\ncanary,canary", "row 2: the date"),
        ("g.csv", 'text,role\ncanary,user\n"canary,user\nmore,user', "row 3: a quote"),
        ("h.csv", "text,role\ncanary, too,user", "row 2: .*more cells"),
        ("i.csv", "a,b\ncanary,canary", "--text-column"),
        ("j.txt", "", "no text"),
        ("k.txt", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "binary"),
        ("m.txt", "Señor Núñez, canary\n".encode() + b"\xff\n", "damaged"),
        ("l.txt", "canary " * 200_000, "line 1: .*1,000,000"),
    ],
    ids=lambda value: value[:7] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_names_its_row_and_changes_nothing(fast, tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}") as raised:
        load(fast, tmp_path, name, content)
    assert "canary" not in str(raised.value).removeprefix(str(tmp_path))
    assert fast.users() == []


def test_a_failure_while_storing_leaves_nothing(fast, tmp_path):
    def interrupt(task, done, total):
        if (task, done) == ("Storing", 2):
            raise KeyboardInterrupt

    fast.progress = interrupt
    with pytest.raises(KeyboardInterrupt):
        load(fast, tmp_path, "t.csv", TABLE)
    assert fast.export(user_id="ana") == []


def test_importing_again_does_not_revive_what_was_forgotten(fast, tmp_path, store):
    notes = "I have epilepsy. I sail.\n\nI keep bees."
    load(fast, tmp_path, "notes.txt", notes)
    assert on_disk(store, "epilepsy")
    fast.forget(user_id="ana", about="epilepsy", match="literal")
    assert load(fast, tmp_path, "notes.txt", notes).skipped == {"forgotten": 1, "already stored": 1}
    assert load(fast, tmp_path, "other.csv", "text\nI have epilepsy!").skipped == {"forgotten": 1}
    assert current(fast) == ["I keep bees.", "I sail."]
    assert not on_disk(store, "epilepsy")


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 65_536])
def test_lax_json_is_mended_and_its_strings_are_not(chunk):
    class Trickle(io.StringIO):
        def readline(self, size):
            return super().readline(min(size, chunk))

    text = 'say "NaN", ] \\ ,} // -Infinity \\'
    content = f'[{{"a": {json.dumps(text)}, "b": [NaN, -Infinity, true,\n ],}},\n]'
    content = f"```json\n// made by hand\n{content}\n```" if chunk > 20 else content
    assert [item for _, item in json_items(Trickle(content))] == [{"a": text, "b": [None, None, True]}]
