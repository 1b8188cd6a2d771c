"""Tables: a text column, and optional user, session, role, speaker, date and time columns."""

import csv
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TextIO, TypeAlias

import regex

from olvido import inputs
from olvido.errors import InputError
from olvido.language.terms import fold
from olvido.memory.files.formats.cells import shown
from olvido.memory.files.formats.dates import date_order, parse_local_date, with_time
from olvido.memory.files.formats.rows import ImportOptions, Notice, Row, located

Columns: TypeAlias = Mapping[str, tuple[str, ...]]
"""The names that each field may have. One field is `text`, which a table must have."""
Lines: TypeAlias = Callable[[], Iterator[tuple[int, list[str]]]]
"""Gives a table's rows from the start, each with its number."""

_NAMES: Columns = {
    field: tuple(names.split())
    for field, names in {
        "text": "text content message memory note notes body utterance messagetext messagebody messagecontent msg",
        "user": "userid user username patientid customerid clientid memberid",
        "session": "sessionid session conversationid conversation threadid thread chatid ticketid",
        "role": "role sendertype authortype authorrole speakerrole senderrole",
        "speaker": "speaker sender author from speakername sendername authorname who",
        "date": "at date datetime timestamp createdat created sentat sent datesent sentdate senton createdon "
        "createddate createtime messagedate postedat receivedat when ts",
        "time": "time timesent senttime createdtime messagetime timeofday",
    }.items()
}
_ROLES = {
    name: role
    for role, names in {
        "user": "human customer client patient visitor enduser me",
        "assistant": "gpt chatgpt ai bot chatbot model agent support",
        "tool": "functioncall functionresponse observation toolcall toolresponse toolresult ipython",
    }.items()
    for name in names.split()
} | {"": "user"}
NO_HEADER = "no header names a text column. Call it text, or name it with --text-column."
_HEADER_WITHIN = 30


class Table(NamedTuple):
    """`header` is the number of the row that names the `columns`. `above` are earlier rows too full to be titles."""

    lines: Lines
    header: int
    columns: dict[str, int]
    width: int
    above: tuple[int, ...]


def plain_name(name: str) -> str:
    return regex.sub(r"[\W_]", "", fold(name))


def role_named(name: str) -> str:
    return _ROLES.get(plain_name(name), plain_name(name))


def column_names(options: ImportOptions) -> Columns:
    return {**_NAMES, **({"text": (plain_name(options.text_column),)} if options.text_column else {})}


def _candidates(lines: Lines, rows: Iterable[tuple[int, list[str]]], names: Columns) -> Iterator[Table]:
    above: list[int] = []
    for number, row in itertools.islice(rows, _HEADER_WITHIN):
        cells = [plain_name(cell) for cell in row]
        columns = {f: cells.index(name) for f, known in names.items() for name in reversed(known) if name in cells}
        if "text" in columns:
            yield Table(lines, number, columns, len(cells), tuple(above))
        if sum(map(bool, cells)) > 1:
            above.append(number)


def _best(tables: Iterable[Table]) -> Table | None:
    """The header, perhaps under a title, that names a text column and the most other known ones."""
    return max(tables, key=lambda table: (len(table.columns), -table.header, table.width), default=None)


def sheet_table(lines: Lines, names: Columns) -> Table | None:
    # A cell says where it ends, so one past the header is an unnamed column and no accident of quoting.
    return (table := _best(_candidates(lines, lines(), names))) and table._replace(width=2**15)


def csv_table(file: TextIO, names: Columns) -> Table | None:
    file.seek(0)
    sample = file.read(65_536).split("\n")[:_HEADER_WITHIN]
    return _best(
        table._replace(lines=_csv_lines(file, delimiter, table.header))
        for delimiter in ",;\t|"
        for rows in [[(n, next(csv.reader([line], delimiter=delimiter), [])) for n, line in enumerate(sample, 1)]]
        for table in _candidates(lambda: iter(()), rows, names)
    )


def _csv_lines(file: TextIO, delimiter: str, first: int) -> Lines:
    def lines() -> Iterator[tuple[int, list[str]]]:
        file.seek(0)
        csv.field_size_limit(max(csv.field_size_limit(), inputs.MAX_TEXT))
        text = itertools.islice(iter(lambda: file.readline(4 * inputs.MAX_TEXT), ""), first - 1, None)
        reader, number = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True), first
        try:
            for cells in reader:
                yield number, cells
                number = first + reader.line_num
            return
        except csv.Error:
            problem = f"a quote is left open, or a cell is over the limit of {inputs.MAX_TEXT:,} characters"
        raise InputError(f"row {number}: {problem}.")

    return lines


def check_width(table: Table, number: int, cells: list[str]) -> None:
    if any(cell.strip() for cell in cells[table.width :]):
        raise InputError(f"row {number}: it has more cells than the header. Put quotes round text with separators.")


def table_fields(table: Table, ids: tuple[str, ...] = ()) -> Iterator[tuple[str, dict[str, str]]]:
    """The rows under the header, less blank ones and repeats of it. The fields in `ids` are read as they are shown."""
    rows = itertools.dropwhile(lambda row: row[0] < table.header, table.lines())
    _, titles = next(rows)
    for number, cells in rows:
        check_width(table, number, cells)
        if any(cell.strip() for cell in cells) and cells != titles and cells != ["```"]:
            cells += [""] * len(titles)
            where = f"row {number}"
            fields = {field: cells[column].strip() for field, column in table.columns.items()}
            yield where, fields | {f: shown(cells[table.columns[f]], f"{where}: the {f}") for f in ids if f in fields}


def letter(column: int) -> str:
    return (letter(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def is_label(name: str) -> bool:
    """Whether it is shaped like a column's title, and not like a sentence, an address or a number."""
    return bool(regex.fullmatch(r"(?=.{1,32}$)\p{L}+(?:[ _/-]\p{L}+){0,2}(?:[ _.]?\d)?[?:]?", name))


def _unread(table: Table) -> Iterator[Notice]:
    rows = itertools.dropwhile(lambda row: row[0] < table.header, table.lines())
    titles = dict(enumerate(title.strip() for title in next(rows)[1]))
    filled = {column for _, cells in rows for column, cell in enumerate(cells) if cell.strip()}
    unread = ((column, titles.get(column, "")) for column in sorted(filled - set(table.columns.values())))
    if named := [letter(column) + f' ("{title}")' * is_label(title) for column, title in unread]:
        yield Notice(f"These columns were not read: {', '.join(named[:30])}{' and more' * (len(named) > 30)}.")


def _speaking(cells: Mapping[str, str]) -> tuple[str, str | None]:
    """The role and the name. A speaker who is no role is a person, and so a user."""
    speaker = cells.get("speaker", "")
    if role_named(speaker) in inputs.ROLES and (plain_name(speaker) or not speaker):
        return role_named(cells.get("role") or speaker), None
    return role_named(cells.get("role", "")), speaker


def read_table(table: Table, options: ImportOptions) -> Iterator[Row | Notice]:
    def when(cells: Mapping[str, str]) -> str:
        return with_time(cells.get("date", ""), cells.get("time", ""))

    dated = table.columns.keys() & {"date", "time"}
    order = date_order((when(cells) for _, cells in table_fields(table)) if dated else (), options.date_order)
    for where, cells in table_fields(table, ids=("user", "session")):
        with located(where):
            role, name = _speaking(cells)
            role, text = inputs.message({"role": role, "content": cells["text"]}, "the row")
            at, offset = parse_local_date(when(cells) if text else None, order)
        row = Row(where, role, text, cells.get("user") or None, cells.get("session") or None, at)
        yield row._replace(name=name, utc_offset=offset)
        if "\t" in text.partition("\n")[2] and text.count("\t") >= table.width - 1:
            yield Notice(f"{where} has line breaks and tabs in its text. A stray quote may have joined several rows.")
    yield from _unread(table)
