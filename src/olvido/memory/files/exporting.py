"""Writing memory out: JSON Lines that import again whole, and CSV for reading in a spreadsheet."""

import csv
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import regex

from olvido import inputs
from olvido.errors import InputError
from olvido.lineage.cache import Views
from olvido.lineage.threads import THREAD, exported_threads
from olvido.lineage.views import View
from olvido.recall.present import as_record

FORMAT = 1
FORMATS = ("jsonl", "csv")
_CSV_COLUMNS = (
    "user_id",
    "id",
    "kind",
    "role",
    "session_id",
    "agent_id",
    "at",
    "superseded_at",
    "text",
    "metadata",
    "sources",
    "restricted",
    "name",
)
_FORMULA = regex.compile(r"[\t\r\n]|[\s\p{Cf}]*[=+\-@＝＋－＠]")


def _time(microseconds: int | None) -> str | None:
    return None if microseconds is None else inputs.moment(microseconds).isoformat()


def _records(view: View) -> Iterator[dict[str, Any]]:
    lineage = view.lineage
    for row in lineage.records.values():
        yield {
            "olvido": "record",
            "user_id": view.user_id,
            **{name: value for name, value in row._asdict().items() if name not in ("origin", "unextracted")},
            "restriction": [restriction._asdict() for restriction in row.restrictions] or None,
            **{name: bool(getattr(row, name)) for name in ("redacted", "pinned", "held")},
            "at": _time(row.at),
            "expires_at": _time(row.expires_at),
            "metadata": json.loads(row.metadata or "{}"),
            "clauses": [
                {name: value for name, value in c._asdict().items() if name not in ("record_id", "vector", "due")}
                | {"until": _time(c.until), "verdicts": [link._asdict() for link in c.links] or None}
                for c in lineage.parts(row.id)
            ],
            "sources": {id: kind for id, kind in lineage.sources(row.id).items() if id not in lineage.artifacts},
        }
    for thread, contents in exported_threads(lineage, view.user_id):
        shown = thread.to_dict()
        names = ("user_id", "id", "session_id", "at", "held", "restricted", "text")
        yield {"olvido": THREAD, **{name: shown[name] for name in names}, "states": contents}


def as_cell(value: object) -> str:
    """A spreadsheet shows what follows an apostrophe as text, and never runs it."""
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) else text


def _csv_rows(view: View) -> Iterator[list[str]]:
    threads = (record for record, _ in exported_threads(view.lineage, view.user_id))
    for record in (each.to_dict() for each in (*(as_record(view, id) for id in view.lineage.records), *threads)):
        record["metadata"] = json.dumps(record["metadata"], ensure_ascii=False) if record["metadata"] else None
        record["sources"] = " ".join(record["sources"])
        yield [as_cell(record[name]) for name in _CSV_COLUMNS]


def write(views: Views, users: Iterable[str], form: str, file: TextIO) -> int:
    """Each user as they stood at one moment. Returns the number of records."""
    if form not in FORMATS:
        raise InputError(f"The format must be one of: {', '.join(FORMATS)}.")
    # Every cell is quoted, so that none is split where the list separator is a semicolon.
    table, count = csv.writer(file, quoting=csv.QUOTE_ALL), 0
    if form == "csv":
        file.write("\ufeff")
        table.writerow(_CSV_COLUMNS)
    else:
        print(json.dumps({"olvido": "export", "format": FORMAT}), file=file)
    for user_id in users:
        with views.reading(user_id) as view:
            found: list[Any] = list((_csv_rows if form == "csv" else _records)(view.whole()))
        if form == "csv":
            table.writerows(found)
        else:
            file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in found)
        count += len(found)
    if form == "jsonl":
        print(json.dumps({"olvido": "end", "records": count}), file=file)
    return count


def write_file(views: Views, users: Iterable[str], form: str | None, path: Path) -> int:
    with new_file(path) as file:
        return write(views, users, form or ("csv" if path.suffix.lower() == ".csv" else "jsonl"), file)


@contextmanager
def new_file(path: Path) -> Iterator[TextIO]:
    """Only its owner can read it. A failure leaves none."""
    try:
        file = open(path, "x", encoding="utf-8", newline="", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        try:
            with file:
                yield file
        except BaseException:
            path.unlink()
            raise
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Choose a new file.") from None
