"""Histories with requests, each with snippets that must go and must stay. `data/README.md` describes the files."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import regex

from olvido.errors import InputError
from olvido.records import Message, Record

PRESETS = ("development", "held-out", "long")


@dataclass(frozen=True, slots=True)
class Turn:
    message: Message
    session: str
    at: str | None


@dataclass(frozen=True, slots=True)
class Case:
    """A request. With nothing that must `go`, its matter is absent."""

    about: str
    kind: str
    go: tuple[str, ...]
    stay: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class History:
    language: str
    turns: tuple[Turn, ...]
    cases: tuple[Case, ...]


@dataclass(frozen=True, slots=True)
class Labels:
    """The ids of all of a stored history's clauses, and of those that each snippet of a case is in."""

    clauses: frozenset[str]
    go: tuple[frozenset[str], ...]
    stay: tuple[frozenset[str], ...]


def read_histories(preset: str, data: Path) -> list[History]:
    """From `erasure/PRESET`. A folder of public data sets has the development set in `reading/erasure`."""
    if preset not in PRESETS:
        raise InputError(f"The preset must be one of: {', '.join(PRESETS)}.")
    folders = [data / "erasure" / preset, *([data / "reading" / "erasure"] if preset == "development" else [])]
    for folder in folders:
        if files := sorted(folder.glob("*.json")):
            return [_read(file) for file in files]
    raise InputError(f"There are no histories in {' or '.join(map(str, folders))}. Check --data.")


def _read(path: Path) -> History:
    try:
        found = json.loads(path.read_bytes())
        turns = tuple(
            Turn(message, f"session-{number}", session["at"])
            for number, session in enumerate(found["sessions"], 1)
            for message in session["turns"]
        )
        cases = tuple(Case(r["about"], r["kind"], tuple(r["go"]), tuple(r["stay"])) for r in found["requests"])
        snippets = (snippet for case in cases for snippet in (*case.go, *case.stay))
        missing = [s for s in snippets if not (s.strip() and any(s in turn.message["content"] for turn in turns))]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is not a history: JSON with sessions and requests. See data/README.md.") from None
    if not cases:
        raise InputError(f"{path} has no requests. Give it at least one.")
    if missing:
        raise InputError(f"No turn of {path} has the snippet {missing[0]!r}. Quote it exactly.")
    return History(str(found.get("language", "en")), turns, cases)


def clause_ids(records: Iterable[Record]) -> frozenset[str]:
    return frozenset(clause.id for record in records for clause in record.clauses)


def label(case: Case, records: Sequence[Record]) -> Labels:
    def holding(snippet: str) -> frozenset[str]:
        return frozenset(
            clause.id
            for record in records
            for found in regex.finditer(regex.escape(snippet), record.text)
            for clause in record.clauses
            if clause.start < found.end() and found.start() < clause.end
        )

    labels = Labels(clause_ids(records), tuple(map(holding, case.go)), tuple(map(holding, case.stay)))
    # A snippet in no clause would count as gone before anything was erased.
    if not all((*labels.go, *labels.stay)):
        raise InputError(f"A snippet of the request {case.about!r} is in no stored clause. Quote more of its sentence.")
    return labels
