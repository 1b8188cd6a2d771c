"""An xlsx workbook's sheets, as rows of text."""

import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from olvido.errors import InputError
from olvido.memory.files.formats.archives import check_sizes
from olvido.memory.files.formats.cells import Cell
from olvido.memory.files.formats.layouts import Layout, read_layout
from olvido.memory.files.formats.tables import Lines

MAX_WORKBOOK = 2**30
"""Unpacked bytes. Its texts are held in RAM."""
MAX_ROWS = 2**20


class Sheet(NamedTuple):
    visible: bool
    lines: Lines
    layout: Callable[[], Layout]


def is_workbook(opened: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in opened.namelist()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (KeyError, ValueError, TypeError, IndexError, AttributeError, SyntaxError, OverflowError):
        # The library's message may quote a cell.
        raise InputError("it is not a workbook that can be read. Save it again, or as CSV.") from None


def _lines(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    # Some programs declare a size of one cell whatever the sheet holds.
    sheet.reset_dimensions()
    rows = sheet.iter_rows()
    for number in range(1, MAX_ROWS + 2):
        with _explained():
            cells = next(rows, None)
        if cells is None:
            return
        yield number, ["" if cell.value is None else Cell(cell) for cell in cells]
    raise InputError(f"it has more than the limit of {MAX_ROWS:,} rows.")


def _layout(sheet: Any, opened: zipfile.ZipFile) -> Layout:
    with _explained(), sheet._get_source() as xml:  # noqa: SLF001 (no public call gives a sheet's XML)
        # A program that computes no formulas asks whoever opens the file to do so.
        return read_layout(xml, bool(re.search(rb'fullCalcOnLoad="(1|true)"', opened.read("xl/workbook.xml"))))


def all_sheets(path: Path, opened: zipfile.ZipFile) -> Iterator[Sheet]:
    """A formula reads as the value that was last computed for it."""
    import openpyxl

    check_sizes(path, [member for member in opened.infolist() if "/media/" not in member.filename], MAX_WORKBOOK)
    with path.open("rb") as file:
        with _explained():
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            for sheet in book.worksheets:
                yield Sheet(sheet.sheet_state == "visible", partial(_lines, sheet), partial(_layout, sheet, opened))


def sheets(path: Path, opened: zipfile.ZipFile) -> Iterator[Lines]:
    """Those that are not hidden."""
    return (sheet.lines for sheet in all_sheets(path, opened) if sheet.visible)
