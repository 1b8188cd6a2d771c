"""Tables: a text column, and optional user, session, role and date columns."""

import csv
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TextIO, TypeAlias

import regex

from olvido import inputs
from olvido.errors import InputError
from olvido.language.terms import fold
from olvido.memory.files.formats.cells import shown
from olvido.memory.files.formats.dates import day_first, parse_local_date
from olvido.memory.files.formats.rows import ImportOptions, Row, located

Columns: TypeAlias = Mapping[str, tuple[str, ...]]
"""The names that each field may have. One field is `text`, which a table must have."""
Lines: TypeAlias = Callable[[], Iterator[tuple[int, list[str]]]]
"""Gives a table's rows from the start, each with its number."""

_NAMES: Columns = {
    "text": ("text", "content", "message", "memory", "note", "notes", "body", "utterance"),
    "user": ("userid", "user", "username", "patientid", "customerid"),
    "session": ("sessionid", "session", "conversationid", "conversation", "threadid", "thread", "chatid"),
    "role": ("role",),
    "date": ("at", "date", "datetime", "timestamp", "createdat", "created", "time"),
}
_ROLES = {
    "": "user",
    "human": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "ai": "assistant",
    "bot": "assistant",
}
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


def read_table(table: Table, options: ImportOptions) -> Iterator[Row]:
    dates = (cells["date"] for _, cells in table_fields(table)) if "date" in table.columns else ()
    dayfirst = day_first(dates, options.date_order)
    for where, cells in table_fields(table, ids=("user", "session")):
        with located(where):
            role, text = inputs.message(
                {"role": role_named(cells.get("role", "")), "content": cells["text"]}, "the row"
            )
            at, offset = parse_local_date(cells.get("date") if text else None, dayfirst)
        yield Row(where, role, text, cells.get("user") or None, cells.get("session") or None, at, utc_offset=offset)
