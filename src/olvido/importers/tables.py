"""CSV and TSV: a text column, and optional user, session, role and date columns."""

import csv
import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TextIO

import regex

from olvido import inputs
from olvido.errors import InputError
from olvido.importers.dates import day_first, parse_date
from olvido.importers.rows import ImportOptions, Row, located

_NAMES: dict[str, tuple[str, ...]] = {
    "text": ("text", "content", "message", "memory", "note", "notes", "body", "utterance"),
    "user": ("userid", "user", "username", "patientid", "customerid"),
    "session": ("sessionid", "session", "conversationid", "conversation", "threadid", "thread", "chatid"),
    "role": ("role",),
    "date": ("at", "date", "datetime", "timestamp", "createdat", "created", "time"),
}
_ROLES = {"": "user", "human": "user", "gpt": "assistant", "ai": "assistant", "bot": "assistant"}
_HEADER_WITHIN = 30


class Header(NamedTuple):
    line: int
    delimiter: str
    width: int
    columns: dict[str, int]


def plain_name(name: str) -> str:
    return regex.sub(r"[\W_]", "", name).casefold()


def column_names(options: ImportOptions) -> dict[str, tuple[str, ...]]:
    return _NAMES | ({"text": (plain_name(options.text_column),)} if options.text_column else {})


def find_header(sample: str, names: Mapping[str, tuple[str, ...]]) -> Header | None:
    """The line, perhaps under a title, that names a text column and the most other known ones."""
    found = []
    for (number, line), delimiter in itertools.product(enumerate(sample.split("\n")[:_HEADER_WITHIN]), ",;\t|"):
        cells = [plain_name(cell) for cell in next(csv.reader([line], delimiter=delimiter), [])]
        columns = {
            field: cells.index(name) for field, known in names.items() for name in reversed(known) if name in cells
        }
        if "text" in columns:
            found.append(Header(number, delimiter, len(cells), columns))
    return max(found, key=lambda header: (len(header.columns), -header.line, header.width), default=None)


def read_table(file: TextIO, options: ImportOptions) -> Iterator[Row]:
    header = find_header(file.read(65_536), column_names(options))
    if header is None:
        raise InputError("no header names a text column. Call it text, or name it with --text-column.")
    dates = (cells["date"] for _, cells in table_lines(file, header) if "date" in cells)
    dayfirst = day_first(dates, options.date_order)
    for where, cells in table_lines(file, header):
        with located(where):
            role = cells.get("role", "").lower()
            role, text = inputs.message({"role": _ROLES.get(role, role), "content": cells["text"]}, "the row")
            at = parse_date(cells.get("date"), dayfirst) if text else None
        yield Row(where, role, text, cells.get("user") or None, cells.get("session") or None, at)


def table_lines(file: TextIO, header: Header) -> Iterator[tuple[str, dict[str, str]]]:
    file.seek(0)
    csv.field_size_limit(max(csv.field_size_limit(), inputs.MAX_TEXT))
    lines = iter(lambda: file.readline(4 * inputs.MAX_TEXT), "")
    reader = csv.reader(
        itertools.islice(lines, header.line, None),
        delimiter=header.delimiter,
        skipinitialspace=True,
        strict=True,
    )
    where = f"row {header.line + 1}"
    try:
        titles = next(reader)
        while True:
            where = f"row {header.line + reader.line_num + 1}"
            if (cells := next(reader, None)) is None:
                return
            if any(cell.strip() for cell in cells[header.width :]):
                raise InputError(f"{where}: it has more cells than the header. Put quotes round text with separators.")
            if any(cell.strip() for cell in cells) and cells != titles and cells != ["```"]:
                cells += [""] * header.width
                yield where, {field: cells[column].strip() for field, column in header.columns.items()}
    except csv.Error:
        problem = f"a quote is left open, or a cell is over {inputs.MAX_TEXT:,} characters"
    raise InputError(f"{where}: {problem}.")
