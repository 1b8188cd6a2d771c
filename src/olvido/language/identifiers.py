"""E-mail addresses, phone numbers, codes and the like, reduced to forms in which their spellings agree."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

import regex

from olvido.language.terms import UNSPACED, fold

_SPELT_OUT = regex.compile(
    r"(?<![\w.+-])([\w.+-]++)\s*(?:[\[(]at[\])]|\sat\s(?=[\w-]+\s*[\[(]?dot\b))"
    r"\s*((?:[\w-]+(?:\.|\s*[\[(]dot[\])]\s*|\sdot\s))+\w+)"
)
_DIGIT_GROUPS = r"(?<![\w.:/#-])\+?\(?\d{1,5}\)?(?:[ .-]{0,1}\(?\d{1,5}\)?){2,7}(?![\w/]|[.:-]\w)"
_CHUNK = regex.compile(rf"(?P<groups>{_DIGIT_GROUPS})|[^\s,;()\[\]<>{UNSPACED}。、]+")
_SHAPE = regex.compile(r"\d|\w[@_/]\w|^@\w|\w\w\.[a-z]{2}")
# Searched from the end. From the start, each dash of a long run would be tried in turn.
_AFTER = regex.compile(r"(?r)(?:'s)?\W*\Z")
_DATE = regex.compile(r"(\d{1,4})([./-])(\d{1,2})\2(\d{1,4})")
_IP = regex.compile(r"\d{1,3}(\.\d{1,3}){3}")


class Identifier(NamedTuple):
    """`forms` are its normal forms. A `weak` one, such as a year or a small number, identifies nothing alone."""

    written: str
    forms: frozenset[str]
    weak: bool

    def is_same(self, other: "Identifier") -> bool:
        if self.forms.isdisjoint(other.forms):
            return False
        # Two numbers that both give a country code must agree on it.
        own, others = ({form for form in found.forms if form[0] == "+"} for found in (self, other))
        return not (own and others) or own == others

    def resembles(self, other: "Identifier") -> bool:
        return any(min(len(a), len(b)) >= 4 and (a in b or b in a) for a in self.forms for b in other.forms)


def identifiers(text: str) -> list[Identifier]:
    folded = _SPELT_OUT.sub(lambda m: m[1] + "@" + regex.sub(r"\s*[\[(]dot[\])]\s*|\sdot\s", ".", m[2]), fold(text))
    found = []
    for chunk in _CHUNK.finditer(folded):
        grouped = chunk["groups"] and sum(map(str.isdigit, chunk[0])) >= 7
        for part in [chunk[0]] if grouped else chunk[0].split():
            written = _AFTER.sub("", regex.sub(r"^(?:mailto|tel):|^[^\w@+/]+", "", part), count=1)
            if _SHAPE.search(written) and not regex.fullmatch(r"[a-z]+/[a-z]+", written):
                found.append(Identifier(written, frozenset(_forms(written)), _is_weak(written)))
    return found


def _is_weak(written: str) -> bool:
    return bool(regex.fullmatch(r"(19|20)\d\d(s|-(19|20)?\d\d)?|\d{1,2}([.:/]\d\d?)?[a-z]{0,3}|[a-z]\d[a-z]?", written))


def _forms(written: str) -> set[str]:
    if regex.search(r".@", written):
        local, _, domain = written.replace('"', "").rpartition("@")
        local = local.split("+")[0]
        return {f"{local.replace('.', '') if domain == 'gmail.com' else local}@{domain}"}
    if _IP.fullmatch(written):
        return {".".join(str(int(part)) for part in written.split("."))}
    if (date := _DATE.fullmatch(written)) and 4 in (len(date[1]), len(date[4])):
        a, b, c = int(date[1]), int(date[3]), int(date[4])
        readings = [(a, b, c)] if a > 999 else [(c, a, b), (c, b, a)]
        if dates := {f"{year}-{month}-{day}" for year, month, day in readings if month <= 12 and day <= 31}:
            return dates
    if regex.search(r"[a-z]\.[a-z]|/[a-z]|^\d+\.\d+$", written):
        return {regex.sub(r"^(\w+://)?(www\.)?", "", written)}
    plain = regex.sub(r"[\W_]", "", written.replace("(0)", ""))
    if not plain.isdigit():
        return {plain}
    number = plain.lstrip("0") or "0"
    if written.startswith(("+", "00")) and len(number) >= 8:
        # The country code has one to three digits, and the national spelling leaves it out.
        return {"+" + number, number, *(number[cut:] for cut in (1, 2, 3) if len(number) - cut >= 7)}
    return {number}


def close_ids(given: str, known: Iterable[str], most: int = 5) -> list[str]:
    """Those that differ from an id only by case, accents, spacing, leading zeros or a slip, closest first."""
    spelt: dict[str, list[str]] = {}
    for id in known:
        spelt.setdefault(_bare_id(id), []).append(id)
    return [id for close in get_close_matches(_bare_id(given), spelt, most, 0.75) for id in spelt[close]][:most]


def _bare_id(id: str) -> str:
    return regex.sub(r"\.0+$|^0+|[\W_]", "", fold(id).strip()) or id
