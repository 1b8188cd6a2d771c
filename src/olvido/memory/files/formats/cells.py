"""A cell as its sheet shows it. That is what an id is: 42 shown as 00042 is not user 42."""

from collections.abc import Iterable
from datetime import date, time, timedelta
from typing import Any, Self

import regex

from olvido.errors import InputError
from olvido.memory.files.formats.number_formats import show_number, show_text

KEPT_DIGITS = 15
"""A spreadsheet turns every later digit of a number into a zero."""
RETYPE = "Format the column as text, and type the value again."
_OR_JSON = "If it really is spelt so, give it as a string in JSON."
_AS_TEXT = regex.compile(r'="([^"]*)"')
_ERROR = regex.compile(r"#(?:N/A|(?:NULL|DIV/0|VALUE|REF|NUM|SPILL|CALC|ERROR)!|NAME\?|#+)|Err:\d{3}")
_FLOAT = regex.compile(r"-?(?:\d+[.,]0+|\d(?:[.,]\d+[Ee][+-]?|[Ee][+-])\d+)")


class Cell(str):
    """A workbook's cell. As a string it is its value, whatever its format."""

    __slots__ = ("_source",)
    _source: Any

    def __new__(cls, source: Any) -> Self:
        from openpyxl.utils.escape import unescape

        value = source.value
        if isinstance(value, date | time):
            value = value.isoformat()
        elif isinstance(value, float) and value.is_integer():
            value = int(value)
        cell = super().__new__(cls, unescape(str(value)))
        cell._source = source
        return cell

    @property
    def converted(self) -> str | None:
        """What the spreadsheet made of it, if that is neither text nor a number and so has lost its spelling."""
        if isinstance(self._source.value, date | time | timedelta):
            return "a date or a time"
        return {"b": "a true-or-false value", "e": "a formula's error"}.get(self._source.data_type)

    @property
    def fractional(self) -> bool:
        return isinstance(self._source.value, float) and not self._source.value.is_integer()

    @property
    def struck(self) -> bool:
        try:
            return bool(self._source.font.strike)
        except IndexError:
            return False

    def _format(self) -> str | None:
        from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE

        try:
            number = self._source.style_array.numFmtId
            # The library calls a built-in format that it does not know General.
            known = number in BUILTIN_FORMATS or number >= BUILTIN_FORMATS_MAX_SIZE
            return (self._source.number_format or "General") if known else None
        except IndexError:
            return "General"

    def shown(self, what: str) -> str:
        value, code = self._source.value, self._format()
        if self.converted or not self.strip():
            return self.strip()
        if isinstance(value, str):
            found = show_text(self.strip(), code or "General")
        elif not abs(value) < 10**KEPT_DIGITS:
            raise InputError(f"{what} is a number of over {KEPT_DIGITS} digits, which a spreadsheet rounds. {RETYPE}")
        else:
            found = code and show_number(value, code)
        if not found:
            raise InputError(f"{what} has a number format that leaves its spelling in doubt. {RETYPE}")
        return found


def shown(cell: str, what: str) -> str:
    """In a CSV, `="00042"` is how an export keeps a spreadsheet from dropping the zeros."""
    if isinstance(cell, Cell):
        return cell.shown(what)
    return (found[1] if (found := _AS_TEXT.fullmatch(cell.strip())) else cell).strip()


def exactly(cell: str, what: str, *, is_id: bool) -> str:
    """As shown, and refused if a spreadsheet may have changed what was typed. For cells that choose what is erased."""
    text = shown(cell, what)
    if isinstance(cell, Cell):
        if cell.converted:
            raise InputError(f"{what} is {cell.converted}, not text. {RETYPE}")
        if is_id and cell.fractional:
            raise InputError(f"{what} is a number with decimals, whose spelling a spreadsheet does not keep. {RETYPE}")
    elif _ERROR.fullmatch(text):
        raise InputError(f"{what} is a formula's error. Mend the formula, and save the file again.")
    elif text == cell.strip() and (found := _FLOAT.fullmatch(text)) and (is_id or "e" in found[0].lower()):
        raise InputError(
            f"{what} was saved as a decimal or scientific number, which may have changed it. {RETYPE} {_OR_JSON}"
        )
    return text


def check_unrounded(column: Iterable[str], what: str) -> None:
    """One long id may end in zeros by chance. When all of a CSV's do, it has been through a spreadsheet."""
    long = [
        cell.strip() for cell in column if not isinstance(cell, Cell) and regex.fullmatch(r"[1-9]\d+", cell.strip())
    ]
    if (ends := "".join(number[KEPT_DIGITS:] for number in long)) and not ends.strip("0"):
        raise InputError(
            f"{what} has only zeros after digit {KEPT_DIGITS}, as if a spreadsheet had rounded it. {RETYPE} {_OR_JSON}"
        )
