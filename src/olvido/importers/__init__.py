"""Parsers only: files in, rows out, one at a time. The format is told from the content."""

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from olvido.errors import InputError
from olvido.importers.conversations import read_json
from olvido.importers.decoding import opened
from olvido.importers.notes import read_notes
from olvido.importers.rows import ImportOptions, Row
from olvido.importers.tables import column_names, find_header, read_table

__all__ = ["ImportOptions", "Row", "read"]

_SAMPLE = 65_536


def read(path: Path, options: ImportOptions) -> Iterator[Row]:
    """Errors name the file and the row, and never quote it."""
    with opened(path, options.encoding) as file:
        form = options.format or _detect(path, file, options)
        file.seek(0)
        if form == "json":
            yield from read_json(file)
        elif form == "csv":
            yield from read_table(file, options)
        elif form == "text":
            yield from read_notes(file)
        else:
            raise InputError("the format must be json, csv or text.")


def _detect(path: Path, file: TextIO, options: ImportOptions) -> str:
    sample, suffix = file.read(_SAMPLE), path.suffix.lower()
    opening = "".join(sample.split(maxsplit=2)[:2])
    if opening.startswith(('{"', "[{")) or suffix in (".json", ".jsonl", ".ndjson"):
        return "json"
    if suffix in (".csv", ".tsv") or options.text_column:
        return "csv"
    header = None if suffix in (".md", ".markdown") else find_header(sample, column_names(options))
    return "csv" if header and len(header.columns) > 1 else "text"
