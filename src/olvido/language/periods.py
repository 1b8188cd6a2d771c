"""The days that a phrase such as "last Tuesday" or "in May" means. It always lies in the past."""

from datetime import date, datetime, timedelta

import regex
from dateutil import parser
from dateutil.relativedelta import relativedelta

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
COUNTS = ("a", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
DAY, _YEAR, _PART = r"\d{1,2}(?:st|nd|rd|th)?", r"(?:,? \d{4})?", "(?:morning|afternoon|evening|night)"
_HOURS = {"morning": (0, 12), "afternoon": (12, 18), "evening": (17, 24), "night": (18, 29)}
PERIOD = (
    rf"(?:earlier )?(?:today|tonight|this {_PART})|(?:the day before )?yesterday(?: {_PART})?|last night"
    rf"|(?:on |last |this )?(?:{'|'.join(WEEKDAYS)})(?: {_PART})?|(?:last|this) (?:week|month|year)"
    rf"|(?:\d{{1,3}}|{'|'.join(COUNTS)}) (?:day|week|month)s? ago"
    rf"|(?:on )?(?:(?:the )?{DAY} (?:of )?{MONTH}{_YEAR}|{MONTH} {DAY}{_YEAR}|\d{{4}}-\d\d-\d\d)"
    rf"|(?:in|last) {MONTH}{_YEAR}"
)


def days_of(phrase: str, today: date) -> tuple[date, date] | None:
    """The first and the last day of a match of `PERIOD`. None if there is no such day, as with 31 June."""
    said = regex.findall(r"[a-z]+|\d+", regex.sub(r"['’]s$|(?<=day|night|week|month|year)s$", "", phrase.lower()))
    unit = next((unit for word in said if (unit := word.removesuffix("s")) in ("week", "month", "year")), "day")
    if "yesterday" in said or said == ["last", "night"]:
        back = 1 + ("before" in said)
    elif weekday := set(said) & set(WEEKDAYS):
        back = (today.weekday() - WEEKDAYS.index(weekday.pop())) % 7 or 7 * ("last" in said)
    elif "ago" in said:
        back = int(said[0]) if said[0].isdigit() else COUNTS.index(said[0]) + 1
    elif unit != "day" or not regex.search(rf"(?i)\d|\b{MONTH}\b", phrase):
        back = "last" in said
    else:
        return _dated(phrase, today, whole_month=said[0] in ("in", "last"))
    return _around(today - relativedelta(**{f"{unit}s": int(back)}), unit)  # type: ignore[arg-type]


def hours_of(phrase: str) -> tuple[int, int]:
    """When it begins on its first day, and ends on its last. A night runs into the next day."""
    return next((hours for part, hours in _HOURS.items() if part in phrase.lower()), (0, 24))


def _dated(phrase: str, today: date, *, whole_month: bool) -> tuple[date, date] | None:
    # Eight years back, there has been a 29 February.
    for year in range(today.year, today.year - 9, -1):
        try:
            day = parser.parse(phrase, default=datetime(year, 1, 1), fuzzy=True).date()
        except (ValueError, OverflowError):
            continue
        if day <= today:
            return _around(day, "month" if whole_month else "day")
    return None


def _around(day: date, unit: str) -> tuple[date, date]:
    starts = {"week": day - timedelta(day.weekday()), "month": day.replace(day=1), "year": date(day.year, 1, 1)}
    first = starts.get(unit, day)
    return first, first + relativedelta(**{f"{unit}s": 1}) - timedelta(1)  # type: ignore[arg-type]
