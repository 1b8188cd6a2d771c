"""Files of question-answer pairs, for teaching, unlearning and audits."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from olvido import inputs
from olvido.errors import InputError
from olvido.importers.conversations import json_items
from olvido.importers.decoding import opened
from olvido.importers.rows import located
from olvido.importers.tables import find_header, plain_name, table_lines

Columns = Mapping[str, tuple[str, ...]]
_PAIR: Columns = {
    "text": ("question", "prompt", "instruction"),
    "answer": ("answer", "completion", "response", "output"),
    "reworded": ("reworded", "paraphrasedquestion", "paraphrase"),
}


def named_fields(path: Path, columns: Columns) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each item of a JSON, JSON Lines or CSV file, by the keys of `columns`, which must include `text`."""
    count = 0
    with opened(path, None) as file:
        sample = file.read(65_536)
        file.seek(0)
        if sample.lstrip().startswith(("{", "[")):
            items = ((where, _fields(item, columns)) for where, item in json_items(file))
        elif header := find_header(sample, columns):
            items = ((where, dict[str, Any](cells)) for where, cells in table_lines(file, header))
        else:
            raise InputError(f"no header names a {columns['text'][0]} column.")
        for count, (where, fields) in enumerate(items, 1):  # noqa: B007
            yield f"{path}: {where}", fields
        if not count:
            raise InputError("it holds no items.")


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
