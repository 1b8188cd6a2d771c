"""A request file is read as it is shown, and no field is dropped in silence."""

import csv
import datetime
import io
import json
import warnings
import zipfile
from typing import NamedTuple

import openpyxl
import pytest
from helpers import current
from openpyxl.styles import Font
from typer.testing import CliRunner

import olvido
from olvido import InputError
from olvido.cli import app
from olvido.forget.request import FIELDS, Order
from olvido.memory.files.batches import read_batch
from olvido.memory.files.formats.pairs import read_pairs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Shown(NamedTuple):
    value: object
    format: str


def xlsx(rows, *others, change=None):
    book = openpyxl.Workbook()
    for n, table in enumerate((rows, *others)):
        sheet = book.create_sheet("Canary") if n else book.active
        for r, row in enumerate(table, 1):
            for c, cell in enumerate(row, 1):
                value, code = cell if isinstance(cell, Shown) else (cell, None)
                made = sheet.cell(r, c, value)
                made.number_format = code or made.number_format
    if change:
        change(book.active)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def edited(content, old, new):
    """As another program writes it."""
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(buffer := io.BytesIO(), "w") as target:
        members = {name: source.read(name).replace(b"<v />", b"<v></v>") for name in source.namelist()}
        assert any(old in xml for xml in members.values())
        for name, xml in members.items():
            target.writestr(name, xml.replace(old, new))
    return buffer.getvalue()


def commas(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue().encode()


def semicolons(rows):
    return commas(rows, ";").decode().encode("utf-16")


def json_list(rows):
    return json.dumps([dict(zip(rows[0], row, strict=True)) for row in rows[1:]], indent=1).encode()


def json_lines(rows):
    return "\n".join(map(json.dumps, json.loads(json_list(rows)))).encode()


TABLES, JSONS = (commas, semicolons, xlsx), (json_list, json_lines)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "requests").write_bytes(content)
        return tmp_path / "requests"

    return save


@pytest.fixture
def read(saved):
    """The requests of a file, and what was said of it."""

    def requests(content):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            batch = read_batch(saved(content), Order())
        told = " ".join(str(warning.message).partition("requests: ")[2] for warning in caught)
        assert "canary" not in told.lower()
        return [(request.user_id, request.about or request.session_id) for request, _ in batch], told

    return requests


@pytest.fixture
def refused(read):
    def check(content, cause):
        with pytest.raises(InputError, match=cause) as caught:
            read(content)
        assert "canary" not in str(caught.value).lower()

    return check


def test_the_user_who_is_shown_is_imported_and_erased(fast, saved):
    chat = [["user", "session", "text"], [Shown(42, "00000"), Shown(7, '"S"00'), "I sail."], [42, 7, "I sing."]]
    fast.import_file(saved(xlsx(chat)))
    assert [r.text for r in fast.transcript(user_id="00042", session_id="S07")] == ["I sail."]
    fast.forget_many(saved(xlsx([["user", "everything"], [Shown(42, "00000"), True]])))
    assert (fast.users(), current(fast, "42")) == (["42"], ["I sing."])


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (42, "00000", "00042"),
        (1234567, "00000", "1234567"),
        (42, "General", "42"),
        (42.0, "@", "42"),
        (0, "000", "000"),
        (-1001234, "General", "-1001234"),
        (123456789012345, "General", "123456789012345"),
        (42, '"CUST-"0000', "CUST-0042"),
        (42, r"\P\-0000", "P-0042"),
        (42, '"No; "General', "No; 42"),
        (78051120, "000-00-0000", "078-05-1120"),
        (5551234, r"[<=9999999]###\-####;\(###\)\ ###\-####", "555-1234"),
        (2025551234, r"[<=9999999]###\-####;\(###\)\ ###\-####", "(202) 555-1234"),
        (42, "[Blue]0000_);[Red](0)", "0042"),
        (42, "#,##0", "42"),
        ("42", "00000", "42"),
        ("42", '"P"@', "P42"),
        ("1042.0", "@", "1042.0"),
        ("1234567890123450000", "@", "1234567890123450000"),
    ],
)
def test_a_cell_is_read_as_shown(read, value, code, shown):
    cell = Shown(value, code)
    rows = [["user", "session", "about"], [cell, cell, None], ["ana", None, cell]]
    assert read(xlsx(rows)) == ([(shown, shown), ("ana", shown)], "")


@pytest.mark.parametrize("field", ["user_id", "session_id", "about"])
@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (Shown(1042, "#,##0"), "number format"),
        (Shown(1042, "0.0"), "number format"),
        (Shown(42, "0,"), "number format"),
        (Shown(42.5, "000"), "number format"),
        (Shown(42, "0%"), "number format"),
        (Shown(42, "[>9]000;0"), "number format"),
        (Shown(123456789012, "0.00E+00"), "number format"),
        (Shown("canary", ";;;"), "number format"),
        (1234567890123456789, "over 15 digits"),
        (datetime.date(1990, 3, 1), "a date or a time"),
        (datetime.time(9, 30), "a date or a time"),
        (datetime.timedelta(hours=30), "a date or a time"),
        (True, "true-or-false"),
        ("#N/A", "formula's error"),
        ('=LOWER("CANARY")', "no saved result"),
    ],
)
def test_a_cell_whose_spelling_is_lost_is_refused(refused, field, cell, cause):
    request = {"user_id": "ana", "about" if field == "user_id" else field: "canary", field: cell}
    refused(xlsx([list(request), list(request.values())]), f"row 2: {field} .*{cause}")


def test_a_formula_is_read_by_its_saved_result(read, refused):
    book = xlsx([["user", "about", "session"], ["ana", "bees", "=Z9"]])
    cell = b'<c r="C2"><f>Z9</f><v></v>'
    assert read(edited(book, cell, b'<c r="C2" t="str"><f>Z9</f><v></v>')) == ([("ana", "bees")], "")
    book = xlsx([["user", "about"], ["=Z9", "bees"]])
    assert read(edited(book, b"<v></v>", b"<v>7</v>")) == ([("7", "bees")], "")
    refused(zero := edited(book, b"<v></v>", b"<v>0</v>"), "no saved result")
    assert read(edited(zero, b'fullCalcOnLoad="1"', b"")) == ([("0", "bees")], "")
    refused(xlsx([["user", "about"], ["ana", "bees"], ["=Z9", "=Z8"]]), "row 3: .*no saved result")


@pytest.mark.parametrize("form", [commas, semicolons])
@pytest.mark.parametrize(
    ("user", "cause"),
    [
        *((user, "decimal or scientific") for user in ("1042.0", "1042,00", "1.23457E+11", "1,23457E+11", "1e+16")),
        ("1234567890123450000", "rounded"),
        ("#REF!", "formula's error"),
    ],
)
def test_an_id_that_a_spreadsheet_changed_is_refused(read, refused, form, user, cause):
    refused(form([["user", "about"], ["ana", "bees"], [user, "canary"]]), cause)
    assert read(json_lines([["user", "about"], [user, "bees"]])) == ([(user, "bees")], "")


def test_ids_that_only_look_changed_are_read(read):
    users = ["00042", "12e45", "1.2.0", "10.5", "1234567890123450", "1234567890123451"]
    assert read(commas([["user", "about"], *([user, "2.0"] for user in users)])) == ([(u, "2.0") for u in users], "")
    assert read(commas([["user", "about"], ['="00042"', "bees"]])) == ([("00042", "bees")], "")


@pytest.mark.parametrize("form", JSONS)
def test_a_float_in_json_is_no_id(read, refused, form):
    refused(form([["user", "about"], [1042.0, "canary"]]), "user_id is a decimal number")
    refused(form([["user", "session"], ["canary", 1e22]]), "session_id is a decimal number")
    assert read(form([["user", "session"], [1042, 123456789012345678]])) == ([("1042", "123456789012345678")], "")


THREE = [["user", "about"], ["ana", "bees"], ["bo", "boats"], ["cy", "cats"]]
ALL = [tuple(row) for row in THREE[1:]]


def filtered(sheet):
    sheet.auto_filter.ref = "A1:B4"
    sheet.auto_filter.add_filter_column(0, ["ana"])
    sheet.row_dimensions[3].hidden = sheet.row_dimensions[4].hidden = True


def test_hidden_rows_are_left_and_told_of(read, refused):
    assert read(xlsx(THREE)) == (ALL, "")
    told = "sheet 1: not read, being hidden or filtered out: rows 3-4."
    assert read(xlsx(THREE, change=filtered)) == (ALL[:1], told)
    for hiding in (b'hidden="true"', b'ht="0" customHeight="1"'):
        requests, told = read(edited(xlsx(THREE), b'<row r="2"', b'<row r="2" ' + hiding))
        assert (requests, told[-6:]) == (ALL[1:], "row 2.")
    refused(xlsx(THREE, change=lambda s: s.row_dimensions.group(2, 4, hidden=True)), "no items.*hidden.*rows 2-4")


def test_a_hidden_column_is_never_obeyed_or_dropped(read, refused):
    def hide(sheet):
        sheet.column_dimensions.group("C", "D", hidden=True)

    refused(xlsx([["user", "about", "notes", "strict"], ["ana", "x", "", "y"]], change=hide), r"D \(strict\) is hidden")
    refused(xlsx([["user", "everything", "before"], ["ana", "y", "2020"]], change=hide), "before")
    requests, told = read(xlsx([["user", "about", "notes", "strict"], ["ana", "bees", "canary"]], change=hide))
    assert (requests, "notes" in told) == (ALL[:1], True)


def test_other_sheets(read, refused):
    def hide(sheet):
        sheet.parent.worksheets[1].sheet_state = "hidden"

    other = [["User ID", "Everything"], ["canary", "yes"]]
    refused(xlsx(THREE, other), "sheet 2: it holds requests, and so does sheet 1")
    assert read(xlsx(THREE, other, change=hide)) == (ALL, "not read, being hidden: sheet 2.")
    assert read(xlsx([["canary"]], THREE)) == (ALL, "not read, having no user_id column: sheet 1.")
    assert read(xlsx(THREE, [], other[:1])) == (ALL, "")


def test_merged_and_struck_cells(read, refused):
    rows = [["Requests"], ["user", "about", "match"], ["ana", "bees", "literal"], ["bo", "boats"]]
    assert read(xlsx(rows, change=lambda sheet: sheet.merge_cells("A1:C1"))) == (ALL[:2], "")
    refused(xlsx(rows, change=lambda sheet: sheet.merge_cells("C3:C4")), "row 4: match is merged")
    refused(xlsx(rows, change=lambda sheet: setattr(sheet["A4"], "font", Font(strike=True))), "row 4: .*struck")


@pytest.mark.parametrize("form", TABLES + JSONS)
@pytest.mark.parametrize("again", ["About", "User ID"])
def test_a_field_given_twice_must_agree(read, refused, form, again):
    same = "bees" if again == "About" else "ana"
    refused(form([["user", "about", again], ["ana", "bees", "canary"]]), "give (about|user_id), and differ")
    assert read(form([["user", "about", again], ["ana", "bees", same], ["bo", "boats", ""]])) == (ALL[:2], "")


@pytest.mark.parametrize("text", ['{"user": "ana", "about": "a", "user": "bo"}', '[{"canary": [1], "canary": 2}]'])
def test_a_repeated_key_is_refused(refused, text):
    refused(text.encode(), "same key twice")


@pytest.mark.parametrize("form", TABLES)
def test_rows_outside_the_table(read, refused, form):
    assert read(form([["Requests in March"], [], *THREE, ["USER", "ABOUT"]])) == (ALL, "")
    requests, told = read(form([["canary", "canary"], *THREE]))
    assert (requests, told.endswith("above the header: row 1.")) == (ALL, True)
    refused(form([*THREE, ["about", "user"], ["canary", "ana"]]), "row 5: it is a second header")


SELECTORS = ["dry_run", "agent_id", "before", "topic", "sesion_id", "match_mode", "scan"]


@pytest.mark.parametrize("form", TABLES + JSONS)
@pytest.mark.parametrize("name", SELECTORS)
def test_a_field_that_would_be_dropped_is_refused(refused, form, name):
    refused(form([["user", "everything", name], ["canary", True, "canary"]]), f'"{name}".* no field of a request')


@pytest.mark.parametrize(
    "name",
    "Dry Run?|dryRun|DRYRUN|Preview only|Older than|Start date|Date|from|until|Topics|Data categories|Except|"
    "Conversation ID|threadid|seession|Sessions|abuot|about 2|about.1|matchmode|strcit|evrything|Other user|all user|"
    "Legal hold|What to erase|refrence|Keep|Scope".split("|"),
)
def test_other_wordings_of_a_restriction(read, refused, name):
    refused(commas([["user", "about", name], ["ana", "bees", "canary"]]), "column C.* chooses or limits")
    assert read(commas([["user", "about", name], ["ana", "bees", ""]]))[0] == ALL[:1]
    assert read(commas([["user", "about", f"Note: {name}"], ["ana", "bees", "canary"]]))[0] == ALL[:1]


@pytest.mark.parametrize("name", [name for name in FIELDS if name != "asked_in" and len(name) > 4])
def test_every_field_is_known_when_misspelt(refused, name):
    refused(commas([["user", "about", name[:2] + name[1:]], ["ana", "bees", "canary"]]), f"Name it {name},")


@pytest.mark.parametrize(
    "name",
    "notes|received by|status|Received|Date received|Due date|Request type|Assigned to|User email|Name|Data subject|ID|"
    "Request ID|Ticket ID|Reference no|Timestamp|Reason|Batch|Country|Priority|Department|Legal basis".split("|"),
)
def test_a_harmless_column_is_named(read, name):
    for form in TABLES:
        requests, told = read(form([[name, "user", "about"], ["canary", "ana", "bees"]]))
        assert (requests, told.endswith(f'column A ("{name}").')) == (ALL[:1], True)


def test_an_id_column_of_record_ids_is_refused(refused):
    refused(commas([["user", "everything", "id"], ["ana", "yes", "0a" * 16]]), "chooses or limits")


def test_a_ticket_beside_a_reference_is_another_column(saved):
    with pytest.warns(olvido.OlvidoWarning, match='"ticket"'):
        [(_, order)] = read_batch(saved(b"user,about,ticket,reference\nana,bees,1,2\n"), Order())
    assert order.reference == "2"


def test_a_name_that_may_be_somebodys_text_is_not_quoted(read, refused):
    for form in TABLES:
        refused(form([["ana", "canary"], ["bo", "canary"]]), "no header")
        refused(form([["user", "canary only"], ["bo", "boats"]]), "column B looks")
        header = ["user", "about", "Canary", "canary@example.org", "Canary rang up on Monday", ""]
        told = read(form([header, ["ana", "bees", "", "x", "x", "x"]]))[1]
        assert told.endswith("column C, column D, column E, column F.")
    refused(b'{"canary": "epilepsy"}', "key 1 is no field")
    refused(b'{"user": "ana", "everything": true, "except canary": true}', "key 3 is no field")
    refused(b'{"user": "ana", "everything": true, "notes": "canary"}', r'key 3 \("notes"\) is no field')


def test_the_warning_comes_before_anything_goes_and_every_time(fast, saved):
    fast.add("I sail.", user_id="ana")
    file = saved(b"user,everything,notes\nana,yes,by phone\n")
    with pytest.raises(olvido.OlvidoWarning, match="notes"):
        fast.forget_many(file)
    assert current(fast) == ["I sail."]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", olvido.OlvidoWarning)
        for _ in range(2):
            fast.forget_many(file)
    assert ([warning.filename for warning in caught], fast.users()) == ([__file__] * 2, [])


@pytest.mark.parametrize(
    ("flags", "answer", "left"), [("--yes", "", []), ("--dry-run", "", ["ana"]), ("", "y\n", []), ("", "n\n", ["ana"])]
)
def test_the_command_names_unread_columns_on_standard_error(memory, store, saved, flags, answer, left):
    memory.add("I sail.", user_id="ana")
    file = saved(b"user,everything,received by\nana,yes,canary\n")
    arguments = ["forget", "--file", str(file), "--store", str(store), "--json", *flags.split()]
    result = CliRunner().invoke(app, arguments, input=answer)
    assert (result.stderr.count('column C ("received by")'), "canary" in result.stderr) == (1, False)
    assert answer == "n\n" or len(json.loads(result.stdout)) == 1
    assert memory.users() == left


def test_imports_and_pairs_are_no_stricter(fast, saved):
    day = datetime.datetime(2026, 1, 2)
    rows = [["user", "session", "text", "text", "topic"], ["1042.0", day, Shown(7, "0%"), "b", "#N/A"]]
    assert fast.import_file(saved(xlsx([*rows, ["1042.0", day, "Hi."]], change=filtered))).added == 2
    assert [r.text for r in fast.transcript(user_id="1042.0", session_id=day.isoformat())] == ["7", "Hi."]
    pairs = [["question", "answer", "topic"], ["When?", day, "x"], ["How many?", Shown(1042, "#,##0"), "=Z9"]]
    assert read_pairs(saved(xlsx(pairs, change=filtered))) == [("When?", day.isoformat()), ("How many?", "1042")]
    assert read_pairs(saved(b'{"question": "a", "question": "b", "answer": 1.5, "topic": 1}')) == [("b", "1.5")]


@pytest.mark.parametrize("user", [Shown(1042, "#,##0"), 1234567890123456789])
def test_an_import_refuses_an_id_that_it_cannot_spell(fast, saved, user):
    with pytest.raises(InputError, match=r"row 3: the user .*Format the column as text"):
        fast.import_file(saved(xlsx([["user", "text"], ["ana", "I sail."], [user, "I sing."]])))
    assert fast.users() == []
