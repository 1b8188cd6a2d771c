"""An xlsx workbook's sheets, as rows of text."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, time
from functools import partial
from pathlib import Path
from typing import Any

from olvido.errors import InputError
from olvido.memory.files.formats.archives import check_sizes
from olvido.memory.files.formats.tables import Lines

MAX_WORKBOOK = 2**30
"""Unpacked bytes. Its texts are held in RAM."""
MAX_ROWS = 2**20


def is_workbook(opened: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in opened.namelist()


def _text(value: Any) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(unescape(str(value)))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (KeyError, ValueError, TypeError, IndexError, AttributeError, SyntaxError):
        # The library's message may quote a cell.
        raise InputError("it is not a workbook that can be read. Save it again, or as CSV.") from None


def _lines(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    # Some programs declare a size of one cell whatever the sheet holds.
    sheet.reset_dimensions()
    rows = sheet.iter_rows(values_only=True)
    for number in range(1, MAX_ROWS + 2):
        with _explained():
            cells = next(rows, None)
        if cells is None:
            return
        yield number, list(map(_text, cells))
    raise InputError(f"it has more than the limit of {MAX_ROWS:,} rows.")


def sheets(path: Path, opened: zipfile.ZipFile) -> Iterator[Lines]:
    """Those that are not hidden. A formula reads as the value that was last computed for it."""
    import openpyxl

    check_sizes(path, [member for member in opened.infolist() if "/media/" not in member.filename], MAX_WORKBOOK)
    with path.open("rb") as file:
        with _explained():
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            yield from (partial(_lines, sheet) for sheet in book.worksheets if sheet.sheet_state == "visible")
