"""Parsers only: files in, rows out, one at a time. The format is told from the content."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from olvido.errors import InputError
from olvido.memory.files.formats import archives, workbooks
from olvido.memory.files.formats.conversations import read_json
from olvido.memory.files.formats.decoding import opened
from olvido.memory.files.formats.json_stream import looks_like_json
from olvido.memory.files.formats.notes import read_notes
from olvido.memory.files.formats.rows import Exported, ImportOptions, Item, Notice, Row, located
from olvido.memory.files.formats.tables import NO_HEADER, column_names, csv_table, read_table, sheet_table

__all__ = ["ImportOptions", "Row", "read"]

_SAMPLE = 65_536


def read(path: Path, options: ImportOptions) -> Iterator[Item]:
    """Errors name the file and the row, and never quote it."""
    if options.format not in (None, "json", "csv", "text"):
        raise InputError("The format must be json, csv or text. Zip files and workbooks need none.")
    if archives.is_zip(path):
        with archives.archive(path) as zipped:
            yield from (_read_workbook if workbooks.is_workbook(zipped) else _read_export)(path, zipped, options)
        return
    with opened(path, options.encoding) as file:
        form = options.format or _detect(path, file, options)
        if not (options.encoding or file.encoding.lower().startswith(("utf", "ascii"))) and _has_accents(file):
            yield Notice(f"Its encoding was guessed to be {file.encoding}. If names look wrong, give --encoding.")
        file.seek(0)
        if form == "json":
            yield from read_json(file)
        elif form == "text":
            yield from read_notes(file)
        elif table := csv_table(file, column_names(options)):
            yield from read_table(table, options)
        else:
            raise InputError(NO_HEADER)


def _has_accents(file: TextIO) -> bool:
    file.seek(0)
    return not all(map(str.isascii, iter(lambda: file.read(_SAMPLE), "")))


def _within(part: str, items: Iterator[Item]) -> Iterator[Item]:
    with located(part):
        for item in items:
            yield item._replace(where=f"{part}: {item.where}") if isinstance(item, Row | Exported) else item


def _read_export(path: Path, zipped: zipfile.ZipFile, options: ImportOptions) -> Iterator[Item]:
    for name, file in archives.conversation_files(path, zipped):
        yield from _within(name, read_json(file))


def _read_workbook(path: Path, zipped: zipfile.ZipFile, options: ImportOptions) -> Iterator[Item]:
    found = False
    for number, lines in enumerate(workbooks.sheets(path, zipped), 1):
        if table := sheet_table(lines, column_names(options)):
            found = True
            yield from _within(f"sheet {number}", read_table(table, options))
        elif any(any(cells) for _, cells in lines()):
            yield Notice(f"Sheet {number} has no text column, and was left out.")
    if not found:
        raise InputError(NO_HEADER)


def _detect(path: Path, file: TextIO, options: ImportOptions) -> str:
    sample, suffix = file.read(_SAMPLE), path.suffix.lower()
    if looks_like_json(sample) or suffix in (".json", ".jsonl", ".ndjson"):
        return "json"
    if suffix in (".csv", ".tsv") or options.text_column:
        return "csv"
    table = None if suffix in (".md", ".markdown") else csv_table(file, column_names(options))
    return "csv" if table and len(table.columns) > 1 else "text"
