"""Files of question-answer pairs, for teaching, unlearning and audits."""

from pathlib import Path
from typing import Any

from olvido import inputs
from olvido.errors import InputError
from olvido.memory.files.formats import archives, workbooks
from olvido.memory.files.formats.decoding import opened
from olvido.memory.files.formats.json_stream import json_items, looks_like_json
from olvido.memory.files.formats.rows import located
from olvido.memory.files.formats.tables import Columns, csv_table, plain_name, sheet_table, table_fields

_PAIR: Columns = {
    "text": ("question", "prompt", "instruction"),
    "answer": ("answer", "completion", "response", "output"),
    "reworded": ("reworded", "paraphrasedquestion", "paraphrase"),
}


def named_fields(path: Path, columns: Columns) -> list[tuple[str, dict[str, Any]]]:
    """Each item of a JSON, JSON Lines, CSV or xlsx file, by the keys of `columns`."""
    items: list[tuple[str, dict[str, Any]]] = []
    if archives.is_zip(path):
        with archives.archive(path) as zipped:
            tables = (sheet_table(lines, columns) for lines in workbooks.sheets(path, zipped))
            items += (item for table in tables if table for item in table_fields(table))
    else:
        with opened(path, None) as file:
            if looks_like_json(file.read(65_536)):
                file.seek(0)
                items += ((where, _fields(item, columns)) for where, item in json_items(file))
            elif table := csv_table(file, columns):
                items += table_fields(table)
    if not items:
        raise InputError(f"{path}: it holds no items, or no header names a {columns['text'][0]} column.")
    return [(f"{path}: {where}", fields) for where, fields in items]


def _fields(item: Any, columns: Columns) -> dict[str, Any]:
    given = {plain_name(name): value for name, value in item.items()} if isinstance(item, dict) else {}
    found = {field: given[name] for field, names in columns.items() for name in reversed(names) if name in given}
    # An answer such as 42 is often saved as a number.
    return {field: str(value) if type(value) in (int, float) else value for field, value in found.items()}


def read_probes(path: Path) -> list[tuple[str, str, str | None]]:
    """Each question, its answer, and the question in other words if the file has that."""
    probes = []
    for where, fields in named_fields(path, _PAIR):
        with located(where):
            question, answer = (
                inputs.text(fields.get("text", ""), "question"),
                inputs.text(fields.get("answer", ""), "answer"),
            )
            reworded = inputs.text(fields["reworded"], "reworded") if fields.get("reworded") else None
        probes.append((question, answer, reworded))
    return probes


def read_pairs(path: Path) -> list[tuple[str, str]]:
    return [(question, answer) for question, answer, _ in read_probes(path)]
