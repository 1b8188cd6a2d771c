"""Dates as people and spreadsheets write them. An order that the file leaves open is never guessed."""

import warnings
from collections.abc import Iterable
from datetime import datetime, timedelta

import regex
from dateutil import parser

from olvido import inputs
from olvido.errors import InputError

_NUMERIC = regex.compile(r"(?<![\d:./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(?:\d{4}|\d{2})(?![\d./])")
_WEEKDAY = regex.compile(r"\(\p{L}+\)")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def day_first(values: Iterable[str], order: str | None) -> bool | None:
    """Whether days come before months, if the option or any of these dates settles it."""
    if order not in (None, "dmy", "mdy"):
        raise InputError("--date-order must be dmy or mdy.")
    if order:
        return order == "dmy"
    orders, dotted = set(), False
    for found in filter(None, map(_NUMERIC.search, values)):
        if max(int(found[1]), int(found[3])) > 12:
            orders.add(int(found[1]) > 12)
        dotted |= found[2] == "."
    if len(orders) > 1:
        raise InputError("some dates have the day first and some the month. Write them one way.")
    # Nobody writes the month first with dots.
    return orders.pop() if orders else dotted or None


def parse_date(value: object, dayfirst: bool | None = None) -> int | None:
    """Microseconds since 1970. A time with no zone is UTC."""
    return parse_local_date(value, dayfirst)[0]


def parse_local_date(value: object, dayfirst: bool | None = None) -> tuple[int | None, int | None]:
    """The same, and how many seconds its clock is ahead of UTC."""
    if value is None or not (text := str(value).strip()):
        return None, None
    if regex.fullmatch(r"\d{9,13}(\.\d+)?", text):
        return inputs.micros(float(text) / (1000 if float(text) > 1e11 else 1), "the date"), None
    if regex.fullmatch(r"\d{5}([.,]\d+)?", text):
        seconds = round(float(text.replace(",", ".")) * 86_400)
        return inputs.micros(_SPREADSHEET_EPOCH + timedelta(seconds=seconds)), None
    numeric = _NUMERIC.search(text)
    if dayfirst is None:
        dayfirst = day_first([text], None)
    if numeric and dayfirst is None and int(numeric[1]) != int(numeric[3]):
        raise InputError("the date could be day-month or month-day. Say which with --date-order dmy or mdy.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", parser.UnknownTimezoneWarning)
            # Parsed against two defaults, to notice a year, month or day that the text does not give.
            one, other = (
                parser.parse(_WEEKDAY.sub(" ", text[:100]), default=default, dayfirst=bool(numeric and dayfirst))
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
            )
        if one == other:
            return inputs.micros(one, "the date"), inputs.utc_offset(one)
    except (ValueError, OverflowError, parser.UnknownTimezoneWarning):
        pass
    raise InputError("the date cannot be read. Write it like 2026-03-01 or 2026-03-01T09:30+01:00.")
