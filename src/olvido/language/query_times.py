"""The time that a query asks about: "last month", "in May", "since March", "before I moved"."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

import regex
from dateutil.relativedelta import relativedelta

from olvido.language.periods import COUNTS, DAY, MONTH, PERIOD, WEEKDAYS, days_of

YEARS_BACK = 20
_YEAR = r"(?:19|20)\d\d"
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_FEW = {"an": 1, "one": 1, "couple": 2, "few": 3, "several": 4} | {word: n for n, word in enumerate(COUNTS, 1)}
_COUNT = rf"(?:(?:a |the )?(?P<count>\d{{1,3}}|{'|'.join(_FEW)})(?: of)? )"
_UNIT = r"(?P<unit>day|week|month|year)s?"
_PARTS = {"early": (1, 12), "beginning": (1, 12), "start": (1, 12), "mid": (10, 21), "middle": (10, 21)}
_PARTS |= {"late": (20, 31), "end": (20, 31), "first half": (1, 15), "second half": (16, 31), "last week": (23, 31)}
_PARTS |= {f"{nth} week": (7 * n + 1, 7 * n + 8) for n, nth in enumerate(("first", "second", "third", "fourth"))}
_LEADS = r"(?<=\b(?:in|of|during|over|since|before|after|until|till|between|and|from|to|around|last|this|the|back) )"
_TIME = regex.compile(
    rf"""\b(?:(?P<recent>(?:past|last(?= \S+(?: of)? \w+s\b)) {_COUNT}?{_UNIT})|(?P<ago>{_COUNT}{_UNIT} (?:ago|back))"""
    rf"""|(?P<weekend>(?:last|this|past|over the|at the) weekend(?! of| before))"""
    rf"""|(?P<day>(?:{DAY} (?:of )?{MONTH}|{MONTH} {DAY})(?:,? {_YEAR})?)"""
    rf"""|(?:(?P<part>{"|".join(_PARTS)})(?:end)?(?: of)?[ -]|{_LEADS}|(?=\w+,? {_YEAR}))"""
    rf"""(?<!the )(?P<month>{MONTH})(?! (?:i|we|be|have)\b(?<=may \w+))"""
    rf"""(?:,? (?:of )?(?P<year>{_YEAR})| (?:of )?(?P<whose>last|this) year)?"""
    rf"""|(?:{_LEADS}|(?=\w+ {_YEAR}))(?P<season>{"|".join(_SEASONS)})(?<!to \w+)(?: (?:of )?(?P<year>{_YEAR}))?"""
    rf"""|{_LEADS}(?P<year>{_YEAR})(?!-\d)"""
    rf"""|(?!(?:in|last) {MONTH}|last week of|on \d|on {MONTH})(?P<named>{PERIOD}))\b"""
)
_CUE = regex.compile(rf"\d|day|night|week|month|year|morning|noon|evening|{MONTH}|{'|'.join(_SEASONS)}")
_RELATION = regex.compile(
    r"(?:(?P<near>day|night|week|weekend|month) )?\b(before|until|till|prior to|after|since) (?:the )?$"
)
_EVENT = regex.compile(r"\b(before|until|till|prior to|after|since) ((?:\w+(?:'\w+)? ?){2,7})")
_SHORT_WEEKDAY = regex.compile(r"(?i)\b(last|on) (mon|tue|wed|thu|fri|sat|sun)(?:s|rs?)?\b")
_LATER = ("after", "since")
_SHORTHAND = {"fortnight": "two weeks", "christmas": "25 december", "xmas": "25 december"}
_SHORTHAND |= {"wk": "week", "wks": "weeks", "yr": "year", "yrs": "years", "mths": "months", "yday": "yesterday"}


class Days(NamedTuple):
    """From the first to the last, both included."""

    first: date
    last: date


class Event(NamedTuple):
    """In "before I moved", `words` is "i moved"."""

    words: str
    later: bool


def _weekday(match: regex.Match[str]) -> str:
    return f"{match[1]} {next(day for day in WEEKDAYS if day.startswith(match[2].lower()))}"


def _plain(query: str) -> str:
    query = _SHORT_WEEKDAY.sub(_weekday, query[:500])
    return " ".join(_SHORTHAND.get(word, word) for word in query.lower().replace("?", " ?").split())


def periods_in(query: str, today: date) -> Iterator[Days]:
    """What the query's time may mean, likeliest first. "In May" is the last May, or else the one before, and so on."""
    text = _plain(query)
    found = list(_TIME.finditer(text))[:2] if _CUE.search(text) else []
    for back in range(min(YEARS_BACK, today.year - 2) if found else 0):
        then = today - relativedelta(years=back)
        try:
            days = [each for match in found if (each := _days(match, today, then))]
        except (ValueError, OverflowError):
            return
        if days:
            yield _related(Days(min(d.first for d in days), max(d.last for d in days)), text[: found[0].start()])
        if any(
            match["year"] or match["whose"] or not (match["month"] or match["season"] or match["day"])
            for match in found
        ):
            return


def names_a_time(query: str) -> bool:
    return bool(_CUE.search(text := _plain(query)) and _TIME.search(text))


def event_in(query: str) -> Event | None:
    found = _EVENT.search(_plain(query))
    return Event(found[2].strip(), found[1] in _LATER) if found else None


def _related(days: Days, before: str) -> Days:
    if not (relation := _RELATION.search(before)):
        return days
    reach = timedelta({"day": 1, "night": 1, "month": 31}.get(relation["near"], 7))
    if relation[2] in _LATER:
        return Days(days.first, days.last + reach if relation["near"] else date.max)
    return Days(
        days.first - reach if relation["near"] else date.min, days.first if relation[2] == "before" else days.last
    )


def _days(match: regex.Match[str], today: date, then: date) -> Days | None:
    """A date with no year is the last such one on or before `then`."""
    year = int(match["year"] or 0) or (today.year - (match["whose"] == "last") if match["whose"] else None)
    if match["unit"]:
        count = int(match["count"]) if (match["count"] or "").isdigit() else _FEW.get(match["count"], 1)
        unit = relativedelta(**{f"{match['unit']}s": 1})  # type: ignore[arg-type]
        day = today - unit * count
        # "Two weeks ago" is seldom to the day.
        slack = (today - (today - unit)) // 2 + timedelta(days=match["count"] in ("few", "couple", "several"))
        return Days(day, today) if match["recent"] else Days(day - slack, day + slack)
    if match["weekend"]:
        sunday = today - timedelta(today.weekday() + 1)
        return Days(sunday - timedelta(1), sunday)
    if match["month"]:
        month = days_of(f"in {match['month']}", then)
        first = month[0].replace(year=year or month[0].year) if month else then
        start, end = _PARTS.get(match["part"], (1, 31))
        return Days(first + relativedelta(day=start), first + relativedelta(day=end))
    if match["season"]:
        first = date(year or then.year, _SEASONS[match["season"]], 1)
        first -= relativedelta(years=int(not year and first > then))
        return Days(first, first + relativedelta(months=3, days=-1))
    if year:
        return Days(date(year, 1, 1), date(year, 12, 31))
    dated = regex.search(_YEAR, match[0])
    found = days_of(match[0], date.max.replace(year=int(dated[0])) if dated else then if match["day"] else today)
    return Days(*found) if found else None
