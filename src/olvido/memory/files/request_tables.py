"""The requests in one table, as it is shown. Whatever is not read is told of, or refused if it might have mattered."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import dropwhile, groupby, islice
from typing import NamedTuple

from olvido.errors import InputError
from olvido.memory.files import request_names as names
from olvido.memory.files.formats.cells import Cell, check_unrounded, exactly, shown
from olvido.memory.files.formats.layouts import Layout
from olvido.memory.files.formats.rows import located
from olvido.memory.files.formats.tables import Columns, Table, check_width, is_label, letter, plain_name

# A table's one required column is called "text".
COLUMNS: Columns = {"text" if name == "user_id" else name: known for name, known in names.SPELLINGS.items()}
_LISTED = 12


class Read(NamedTuple):
    """Each request with its place in the file, and what was left unread."""

    requests: list[tuple[str, dict[str, object]]]
    notices: list[str]


def _rows(numbers: Sequence[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    listed = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:_LISTED])
    return f"row{'s' * (len(numbers) > 1)} {listed}{' and more' * (len(runs) > _LISTED)}"


class RequestTable:
    """No more than `most` rows are held."""

    def __init__(self, table: Table, layout: Layout, most: int) -> None:
        self._table, self._layout = table, layout
        lines = dropwhile(lambda line: line[0] < table.header, table.lines())
        self._titles = dict(enumerate(title.strip() for title in next(lines)[1]))
        self._fields = {n: field for n, title in self._titles.items() if (field := names.field_named(title))}
        for field in set(self._fields.values()).intersection(names.LABELS):
            # A `ticket` beside a `reference` is just another column.
            self._fields = {n: f for n, f in self._fields.items() if f != field or n == table.columns[field]}
        self._hidden: list[int] = []
        self.rows = dict(islice(self._visible(lines), most))

    def _visible(self, lines: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, dict[int, str]]]:
        """Each row's filled cells. A formula with no result counts as filled."""
        header = {n: plain_name(title) for n, title in self._titles.items() if title}
        for number, cells in lines:
            check_width(self._table, number, cells)
            filled = {n: cell for n, cell in enumerate(cells) if cell.strip()}
            filled |= dict.fromkeys(self._layout.uncomputed.get(number, ()), "")
            if not filled or cells == ["```"] or {n: plain_name(cell) for n, cell in filled.items()} == header:
                continue
            if number in self._layout.hidden_rows:
                self._hidden.append(number)
            else:
                yield number, filled

    def read(self) -> Read:
        unread = self._unread_columns()
        self._check_merges()
        for column, field in self._fields.items():
            cells = [row[column] for row in self.rows.values() if column in row]
            if cells and column in self._layout.hidden_columns:
                raise InputError(f"column {letter(column)} ({field}) is hidden, and has values. Show it or delete it.")
            if field not in names.LABELS:
                check_unrounded(cells, f"column {letter(column)} ({field})")
        requests = []
        for number, row in self.rows.items():
            with located(f"row {number}"):
                requests.append((f"row {number}", self._request(number, row)))
        left = {
            "having no meaning in a request": ", ".join(unread),
            "being hidden or filtered out": self._hidden and _rows(self._hidden),
            "being above the header": self._table.above and _rows(self._table.above),
        }
        return Read(requests, [f"not read, {why}: {what}." for why, what in left.items() if what])

    def _unread_columns(self) -> list[str]:
        values: dict[int, list[str]] = {n: [] for n, title in self._titles.items() if title}
        for row in self.rows.values():
            for column, cell in row.items():
                values.setdefault(column, []).append(cell)
        # One field's name alone may be a value in a file with no header, and then so are the cells beside it.
        surely_header = len(self._table.columns) > 1
        unread = []
        for column in sorted(values.keys() - self._fields.keys()):
            title = self._titles.get(column, "")
            # With nothing under it, it may be a remark that was typed beside the header.
            quote = surely_header and (is_label(title) if values[column] else names.is_vocabulary(title))
            unread.append(f"column {letter(column)}" + f' ("{title}")' * quote)
            if values[column] and not names.field_named(title) and names.looks_like_selector(title, values[column]):
                meant = names.misspelt(title)
                raise InputError(
                    f"{unread[-1]} looks as if it chooses or limits what is erased, but it is no field of a request. "
                    + (f"Name it {meant}" if meant else f"Use only {', '.join(names.ARGUMENTS)}")
                    + ', or, if it is only a note, start its name with "note".'
                )
        return unread

    def _check_merges(self) -> None:
        numbers = list(self.rows)
        for rows, columns in self._layout.merges:
            for column in (column for column in self._fields if column in columns):
                first = bisect_left(numbers, rows.start + (column == columns.start))
                if first < len(numbers) and numbers[first] in rows:
                    raise InputError(
                        f"row {numbers[first]}: {self._fields[column]} is merged with another cell. "
                        "Unmerge them, and fill in each row."
                    )

    def _request(self, number: int, row: dict[int, str]) -> dict[str, object]:
        if "user_id" in (named := {names.field_named(cell) for cell in row.values()} - {None}) and len(named) > 1:
            raise InputError("it is a second header, unlike the first. Put each table in a file of its own.")
        request: dict[str, object] = {}
        for column, field in self._fields.items():
            if column in self._layout.uncomputed.get(number, ()):
                raise InputError(f"{field} is a formula with no saved result. Recalculate the workbook, and save it.")
            if (value := _value(row.get(column, ""), field)) and request.setdefault(field, value) != value:
                both = " and ".join(letter(n) for n, other in self._fields.items() if other == field)
                raise InputError(f"columns {both} each give {field}, and differ. Keep one, with one request a row.")
        return request


def _value(cell: str, field: str) -> str:
    if isinstance(cell, Cell) and cell.struck:
        raise InputError(f"{field} is struck through. Delete the row if it is withdrawn, or else clear the format.")
    if field in names.FLAGS:
        return cell.strip()
    if field not in names.LABELS:
        return exactly(cell, field, is_id=field != "about")
    try:
        return shown(cell, field)
    except InputError:
        # A ticket's spelling erases nobody.
        return cell.strip()
