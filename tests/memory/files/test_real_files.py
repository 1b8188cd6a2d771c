"""Tables and exports as other programs write them."""

import json
from datetime import date, time

import openpyxl
import pytest

from olvido import ImportOptions, InputError


def imported(memory, path, content, encoding="utf-8", **options):
    if content is not None:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding=encoding)
    report = memory.import_file(path, user_id="ana", infer=False, options=ImportOptions(**options))
    return report, memory.export(user_id="ana")


@pytest.mark.parametrize(
    ("header", "cells", "order"),
    [
        ("date,time", "2026-03-01,14:30", None),
        ("Time,Date", "2:30 PM,1 March 2026", None),
        ("date,time", "01.03.2026,14.30", None),
        ("date,time", "46082,0.6041666667", None),
        ("date,time", "20260301,1430", None),
        ("sent_at", "2026-03-01 14:30", None),
        ("time", "2026-03-01T14:30Z", None),
        ("Timestamp", "202603011430", None),
        ("Timestamp", "20260301143000", None),
        ("ts", "1772375400000000", None),
        ("date,time", "26-03-01,14:30", "ymd"),
        ("date,time", "01-03-26,14:30", "dmy"),
    ],
)
def test_when_it_was_said(fast, tmp_path, header, cells, order):
    report, [record] = imported(fast, tmp_path / "a.csv", f"text,{header}\nhello,{cells}", date_order=order)
    assert (record.at.isoformat(), report.notices) == ("2026-03-01T14:30:00+00:00", ())


def test_a_workbooks_date_and_time(fast, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Date", "Time", "Message"], [date(2026, 3, 1), time(14, 30), "hello"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert imported(fast, tmp_path / "a.xlsx", None)[1][0].at.isoformat() == "2026-03-01T14:30:00+00:00"


def test_a_short_year_that_may_come_first_is_not_guessed(fast, tmp_path):
    for cell in ("26-03-01", "25-12-24"):
        with pytest.raises(InputError, match="--date-order ymd"):
            imported(fast, tmp_path / "a.csv", f"text,date\nhello,{cell}")
    assert imported(fast, tmp_path / "a.csv", "text,date\nhello,25-03-26")[1][0].at.date() == date(2026, 3, 25)


@pytest.mark.parametrize("heading", ["speaker", "Sender", "From"])
def test_speakers_and_columns_that_are_not_read(fast, tmp_path, heading):
    rows = f"{heading},text,Channel,kim@example.org,blank\nCustomer,hi,web,x,\nAgent,hello,web,,\nIlse,me too,web,,"
    report, records = imported(fast, tmp_path / "a.csv", rows)
    assert [(r.role, r.name) for r in records] == [("user", None), ("assistant", None), ("user", "Ilse")]
    assert report.notices == ('These columns were not read: C ("Channel"), D.',)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Mieszkam w Łodzi i często jeżdżę do Gdańska.", "cp1250"),
        ("Včera jsem byl u lékaře, protože mě bolí břicho.", "cp1250"),
        ("J'habite à Besançon, près de la forêt.", "cp1252"),
        ("Søren bor på Fanø. El niño está aquí.", "cp1252"),
    ],
)
def test_a_guessed_encoding_is_right_and_is_named(fast, tmp_path, text, encoding):
    report, [record] = imported(fast, tmp_path / "a.csv", f"text;user\n{text};x", encoding)
    assert record.text == text and encoding[2:] in report.notices[0]


def chatgpt(text, **more):
    message = {"author": {"role": "user"}, "content": {"content_type": "text", "parts": [text]}}
    return {"title": "t", "id": text, "mapping": {"a": {"message": message}, "b": None}, "current_node": "a"} | more


def test_odd_conversations_are_counted_and_the_rest_is_imported(fast, tmp_path):
    export = [
        chatgpt("kept"),
        chatgpt("private", is_do_not_remember=True),
        {"title": "no mapping", "create_time": 1},
        chatgpt("null", mapping=None),
        chatgpt("odd", mapping={"a": {"message": {"author": {"role": "critic"}, "content": {"parts": ["x"]}}}}),
        None,
    ]
    report, records = imported(fast, tmp_path / "conversations.json", export)
    assert [record.text for record in records] == ["kept"] and len(report.notices) == 1
    assert report.skipped == {
        "marked not to be remembered": 1,
        "a conversation with no messages": 2,
        "a conversation that cannot be read": 1,
        "empty": 1,
    }


def test_attachments_and_tool_roles(fast, tmp_path):
    attached = [{"file_name": "labs.txt", "extracted_content": "Ferritin is low."}, {"extracted_content": ""}]
    said = [{"uuid": "1", "sender": "human", "text": "see these", "attachments": attached}, None]
    turns = [{"from": role, "value": f"by {role}"} for role in ("human", "function_call", "observation", "gpt")]
    report, records = imported(fast, tmp_path / "a.json", [{"chat_messages": said}, {"conversations": [*turns, None]}])
    assert [record.role for record in records] == ["user", "tool", "user", "tool", "tool", "assistant"]
    assert (records[1].text, report.skipped) == ("Ferritin is low.", {"empty": 2, "an attachment with no text": 1})


def test_rows_that_a_stray_quote_may_have_joined_are_named(fast, tmp_path):
    report, _ = imported(fast, tmp_path / "a.tsv", 'user\ttext\nt1\t"hi she said\nt2\tI have gout\nt3\tbye"')
    assert ["row 2" in notice and "stray quote" in notice for notice in report.notices] == [True]
