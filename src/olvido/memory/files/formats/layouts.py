"""What a sheet hides, merges or has not computed. openpyxl tells none of it when it streams a sheet."""

from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

MAX_COLUMNS = 2**14


class Merge(NamedTuple):
    """Rows count from 1 and columns from 0. Only the first cell holds the value that is shown."""

    rows: range
    columns: range


@dataclass(frozen=True, slots=True)
class Layout:
    """`uncomputed` gives, by row, the columns whose formula has no saved result."""

    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    uncomputed: dict[int, set[int]] = field(default_factory=dict)
    merges: list[Merge] = field(default_factory=list)


def _hidden(element: Any, size: str) -> bool:
    return element.get("hidden") in ("1", "true") or float(element.get(size, 1)) == 0


def _uncomputed(cell: Any, placeholders: bool) -> bool:
    if cell.find("{*}f") is None or cell.find("{*}is") is not None:
        return False
    value = cell.findtext("{*}v")
    return value is None or (not value and cell.get("t") != "str") or (placeholders and value == "0")


def read_layout(xml: IO[bytes], placeholders: bool) -> Layout:
    """With `placeholders`, a formula's result of 0 is what a program wrote in place of computing it."""
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
    from openpyxl.xml.functions import iterparse

    layout, row = Layout(), 0
    for _, element in iterparse(xml):
        tag = element.tag.rpartition("}")[2]
        if tag == "col" and _hidden(element, "width"):
            first, last = int(element.get("min")), int(element.get("max", element.get("min")))
            layout.hidden_columns.update(range(max(first, 1) - 1, min(last, MAX_COLUMNS)))
        elif tag == "mergeCell":
            left, top, right, bottom = range_boundaries(element.get("ref"))
            rows = range(top or 1, (bottom or row) + 1)
            layout.merges.append(Merge(rows, range((left or 1) - 1, right or MAX_COLUMNS)))
        elif tag == "row":
            row, column = int(float(element.get("r", row + 1))), -1
            if _hidden(element, "ht"):
                layout.hidden_rows.add(row)
            for cell in element:
                column = coordinate_to_tuple(cell.get("r"))[1] - 1 if cell.get("r") else column + 1
                if _uncomputed(cell, placeholders):
                    layout.uncomputed.setdefault(row, set()).add(column)
            element.clear()
    return layout
