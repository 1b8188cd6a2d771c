"""Plain text and Markdown: one paragraph a record."""

from collections.abc import Iterator
from typing import TextIO

from olvido.errors import InputError
from olvido.inputs import MAX_TEXT
from olvido.memory.files.formats.rows import Row


def read_notes(file: TextIO) -> Iterator[Row]:
    lines: list[str] = []
    first = size = 0
    for number, line in enumerate(iter(lambda: file.readline(MAX_TEXT + 1), ""), 1):
        if line.strip():
            first, size = (first, size + len(line)) if lines else (number, len(line))
            if size > MAX_TEXT:
                raise InputError(f"line {first}: the paragraph is over {MAX_TEXT:,} characters. Add blank lines.")
            lines.append(line)
        elif lines:
            yield Row(f"line {first}", "user", "".join(lines).strip())
            lines = []
    if lines:
        yield Row(f"line {first}", "user", "".join(lines).strip())
