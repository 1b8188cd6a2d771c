"""Filters on a record's fields and metadata: values, ranges, lists, and, or and not."""

import json
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cached_property, partial
from typing import Any, TypeAlias

import regex

from olvido import inputs
from olvido.errors import InputError
from olvido.store.rows import RecordRow

FIELDS = ("kind", "role", "session_id", "agent_id", "key", "name")
DEEPEST = 20
_ORDERS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
OPERATORS = ("eq", "ne", *_ORDERS, "in", "nin", "contains", "icontains", "exists")
_LISTS = (list, tuple, set, frozenset)


class Candidate:
    """A record as a filter sees it. A clause that states a fact has the kind `fact` as well as its record's."""

    def __init__(self, row: RecordRow, *, fact: bool = False) -> None:
        self._row, self._fact = row, fact

    @cached_property
    def _metadata(self) -> dict[str, Any]:
        return dict(json.loads(self._row.metadata))  # type: ignore[arg-type]

    def values(self, name: str) -> list[Any]:
        row = self._row
        found = [self._metadata[name]] if row.metadata and name in self._metadata else []
        if name in FIELDS:
            found += [getattr(row, name), *["fact"] * (self._fact and name == "kind")]
        elif name == "at":
            found.append(inputs.moment(row.at, row.utc_offset))
        return found


Test: TypeAlias = Callable[[Candidate], bool]


class Filter:
    """Checked when it is made. Only a mapping with no operator in it has to wait for `check`."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        if not isinstance(given, Mapping):
            raise InputError("filters must be a mapping from field or metadata key to value.")
        self.names: set[str] = set()
        self._as_values: dict[str, Any] = {}
        self.passes = self._all(given, 0)

    def check(self, rows: Iterator[RecordRow]) -> None:
        """Such a mapping is a value to be equal to if some record has a mapping there. If none has, it is a mistake."""
        unmet = dict(self._as_values)
        for candidate in map(Candidate, rows if unmet else ()):
            unmet = {n: key for n, key in unmet.items() if not any(isinstance(v, dict) for v in candidate.values(n))}
        for key in unmet.values():
            raise _unknown(key)

    def _all(self, given: Mapping[str, Any], depth: int) -> Test:
        if depth > DEEPEST:
            raise InputError(f"filters are nested more than {DEEPEST} deep.")
        tests = [test for name, wanted in given.items() for test in self._tests(name, wanted, depth)]
        return tests[0] if len(tests) == 1 else lambda candidate: all(test(candidate) for test in tests)

    def _tests(self, name: str, wanted: Any, depth: int) -> Iterator[Test]:
        joint, listed = _bare(name), list(wanted) if isinstance(wanted, _LISTS) else [wanted]
        if joint in ("and", "or", "not") and all(isinstance(each, Mapping) for each in listed):
            if joint == "or" and isinstance(wanted, Mapping):
                listed = [{key: value} for key, value in wanted.items()]
            parts, join = [self._all(each, depth + 1) for each in listed], all if joint == "and" else any
            yield lambda candidate: join(part(candidate) for part in parts) != (joint == "not")
            return
        joins = str(name).isupper() and isinstance(wanted, _LISTS) and any(isinstance(each, Mapping) for each in listed)
        if joins or name in ("AND", "OR", "NOT") or str(name).startswith("$"):
            raise InputError("filters are joined by AND, OR and NOT, each of which takes a list of filters.")
        self.names.add(name)
        conditions = {"in": [wanted, *listed]}
        if isinstance(wanted, Mapping):
            unknown = [key for key in wanted if _bare(key) not in OPERATORS]
            if unknown and (len(unknown) < len(wanted) or name in (*FIELDS, "at")):
                raise _unknown(unknown[0])
            if unknown or not wanted:
                self._as_values[name] = next(iter(unknown), "")
            else:
                conditions = {_bare(key): value for key, value in wanted.items()}
        elif name == "at":
            conditions = {"in": listed}
        for kind, operand in conditions.items():
            yield partial(_holds, name, _condition(name, kind, operand))


def _holds(name: str, condition: Callable[[list[Any]], bool], candidate: Candidate) -> bool:
    return condition(candidate.values(name))


def _bare(key: object) -> str:
    return str(key).removeprefix("$").lower()


def _unknown(key: object) -> InputError:
    # Anything else may be the user's own words.
    shown = f' "{key}"' if regex.fullmatch(r"\$?[a-z_]{1,12}|[<>=!~]{1,2}", str(key)) else ""
    return InputError(
        f"filters have the unknown operator{shown}. The operators are {', '.join(OPERATORS)}. "
        'To match a mapping as a value, put it under "eq".'
    )


def _condition(name: str, kind: str, operand: Any) -> Callable[[list[Any]], bool]:
    """A test of the values that a record has under one name. A list passes if it does, or any of its items."""
    if kind == "exists":
        return lambda values: any(value is not None for value in values) == bool(operand)
    if kind in ("in", "nin") and not isinstance(operand, _LISTS):
        raise InputError(f'The filter operator "{kind}" takes a list.')
    test: Callable[[Any], bool]
    if kind in _ORDERS:
        if isinstance(operand, bool) or not isinstance(operand, int | float | str | date):
            raise InputError(f'The filter operator "{kind}" takes a number, a text or a time.')
        test = _comparison(name, _ORDERS[kind], operand)
    elif kind in ("contains", "icontains"):
        test = partial(_contains, operand, str.casefold if kind == "icontains" else str)
    else:
        options = list(operand) if kind in ("in", "nin") else [operand]
        tests = [_comparison(name, operator.eq, o) for o in options if name == "at" or isinstance(o, date)]
        test = (lambda value: value in options or any(t(value) for t in tests)) if tests else options.__contains__
    return lambda values: (
        any(test(v) or (isinstance(v, list) and any(map(test, v))) for v in values) != (kind in ("ne", "nin"))
    )


def _contains(part: Any, form: Callable[[str], str], value: Any) -> bool:
    return form(part) in form(value) if isinstance(value, str) and isinstance(part, str) else bool(value == part)


def _comparison(name: str, compare: Callable[[Any, Any], bool], operand: Any) -> Callable[[Any], bool]:
    """Times are compared as times. A day, or a time with no offset, is on the calendar of whoever spoke."""
    time = _time(
        inputs.moment(inputs.micros(operand, "A filter on at")) if name == "at" and not _time(operand) else operand
    )

    def test(value: Any) -> bool:
        if time and isinstance(found := _time(value), date):
            found = found if isinstance(found, datetime) else datetime.combine(found, datetime.min.time())
            if not isinstance(time, datetime):
                return compare(found.date(), time)
            return compare(found.replace(tzinfo=(found.tzinfo or UTC) if time.tzinfo else None), time)
        with suppress(TypeError):
            return bool(compare(value, operand))
        return False

    return test


def _time(value: Any) -> date | None:
    if isinstance(value, str) and value[4:5] == "-":
        with suppress(ValueError):
            return (date if len(value) == 10 else datetime).fromisoformat(value)
    return value if isinstance(value, date) else None
