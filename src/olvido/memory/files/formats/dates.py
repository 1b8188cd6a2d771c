"""Dates as people and spreadsheets write them. An order that the file leaves open is never guessed."""

import warnings
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Any

import regex
from dateutil import parser

from olvido import inputs
from olvido.errors import InputError

_NUMERIC = regex.compile(r"(?<![\d:./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?![\d./])")
_SHORT_ISO = regex.compile(r"\d\d-(?:0\d|1[0-2])-(?:[0-2]\d|3[01])")
_RUN_TOGETHER = regex.compile(
    r"(?:19[89]|20[0-4])\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:[01]\d|2[0-3])(?:[0-5]\d)?"
)
"""A date and a time with nothing between their parts. As seconds or milliseconds, it would be no date of a chat."""
_WEEKDAY = regex.compile(r"\(\p{L}+\)")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def date_order(values: Iterable[str], order: str | None) -> str | None:
    """The order of day, month and year, if the option or these dates settle it."""
    if order not in (None, "dmy", "mdy", "ymd"):
        raise InputError("--date-order must be dmy, mdy or ymd.")
    if order:
        return order
    orders, dotted, firsts, lasts, year_first = set(), False, set(), set(), True
    for found in filter(None, map(_NUMERIC.search, values)):
        first, second = int(found[1]), int(found[3])
        if first > 31:
            orders.add("ymd")
        elif max(first, second) > 12:
            orders.add("dmy" if first > 12 else "mdy")
        dotted |= found[2] == "."
        year_first &= bool(_SHORT_ISO.fullmatch(found[0])) and first <= date.today().year % 100
        firsts.add(first)
        lasts.add(int(found[4]))
    if len(orders) > 1:
        raise InputError("some dates have the day first and some the month. Write them one way.")
    # 26-03-01 is more likely of 2026 than of 2001, but nothing in it says so.
    if firsts and year_first and min(firsts) > min(lasts):
        raise InputError("the dates could have the year first or last. Say which with --date-order ymd, dmy or mdy.")
    # Nobody writes the month first with dots.
    return orders.pop() if orders else "dmy" if dotted else None


def with_time(day: str, time: str) -> str:
    """A date and a time of day from two columns. A date that has a time of its own keeps it."""
    day = regex.sub(r"[T ]00:00(?::00)?$", "", day)
    if not (day and time) or regex.search(r":\d\d|^\d{9}|^\d{5}[.,]", day):
        return day or time
    if regex.fullmatch(r"\d{5}", day):
        day = (_SPREADSHEET_EPOCH + timedelta(int(day))).date().isoformat()
    if regex.fullmatch(r"0(?:[.,]\d+)?", time):
        time = str(timedelta(seconds=min(86_399, round(float(time.replace(",", ".")) * 86_400))))
    # A workbook may give a time with the day that it counts from.
    time = regex.sub(r"^\d{4}-\d\d-\d\d[T ]", "", time)
    return f"{day} " + regex.sub(r"^(\d{1,2})[.h]?(\d\d)(?=$| ?[ap]m$)", r"\1:\2", time, flags=regex.IGNORECASE)


def parse_date(value: object) -> int | None:
    """Microseconds since 1970. A time with no zone is UTC."""
    return parse_local_date(value)[0]


def parse_local_date(value: object, order: str | None = None) -> tuple[int | None, int | None]:
    """The same, and how many seconds its clock is ahead of UTC."""
    if value is None or not (text := str(value).strip()):
        return None, None
    if _RUN_TOGETHER.fullmatch(text):
        text = f"{text[:8]}T{text[8:]:0<4}"
    if regex.fullmatch(r"\d{16}|\d{19}", text):
        return inputs.micros(int(text[:16]) / 1e6, "the date"), None
    if regex.fullmatch(r"\d{9,13}(\.\d+)?", text):
        return inputs.micros(float(text) / (1000 if float(text) > 1e11 else 1), "the date"), None
    if regex.fullmatch(r"\d{5}([.,]\d+)?", text):
        seconds = round(float(text.replace(",", ".")) * 86_400)
        return inputs.micros(_SPREADSHEET_EPOCH + timedelta(seconds=seconds)), None
    numeric = _NUMERIC.search(text)
    order = (order or date_order([text], None)) if numeric else None
    first: dict[str, Any] = {"dayfirst": order == "dmy", "yearfirst": order == "ymd"}
    if numeric and order is None and int(numeric[1]) != int(numeric[3]):
        raise InputError("the date could be day-month or month-day. Say which with --date-order dmy or mdy.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", parser.UnknownTimezoneWarning)
            # Parsed against two defaults, to notice a year, month or day that the text does not give.
            one, other = (
                parser.parse(_WEEKDAY.sub(" ", text[:100]), None, default=default, **first)
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
            )
        if one == other:
            return inputs.micros(one, "the date"), inputs.utc_offset(one)
    except (ValueError, OverflowError, parser.UnknownTimezoneWarning):
        pass
    raise InputError("the date cannot be read. Write it like 2026-03-01 or 2026-03-01T09:30+01:00.")
