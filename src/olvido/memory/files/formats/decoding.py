"""Opening a file as text, in whatever encoding it was saved."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TextIO

import regex

from olvido.errors import InputError
from olvido.memory.files.formats.archives import MAX_FILE
from olvido.memory.files.formats.rows import located

_LATIN = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1250")
_CHUNK = 2**20


@contextmanager
def opened(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Every failure to read, here or in the block, becomes an `InputError` that names the file."""
    with located(str(path)):
        if path.exists() and not path.is_file():
            raise InputError("it is not a file.")
        try:
            codecs.lookup(encoding or "utf-8")
        except LookupError:
            raise InputError("that encoding is unknown. Try utf-8, utf-16 or cp1252.") from None
        try:
            if path.stat().st_size > MAX_FILE:
                raise InputError(f"it is over the limit of {MAX_FILE:,} bytes. Split it.")
            with path.open(encoding=encoding or _detect(path)) as file:
                yield file
        except UnicodeError:
            raise InputError("it is not text in one encoding. Name the right one with --encoding.") from None
        except OSError as error:
            raise InputError(f"it cannot be read ({error.strerror}).") from None


def _detect(path: Path) -> str:
    import chardet

    with path.open("rb") as file:
        # A file's first accent may come after megabytes of ASCII, which say nothing of its encoding.
        first = file.read(_CHUNK)
        sample = next((c for c in chain([first], iter(lambda: file.read(_CHUNK), b"")) if not c.isascii()), first)
    if first.startswith((b"PK\x03\x04", b"%PDF", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
        raise InputError("it is an archive, an old workbook or a PDF. Unpack it, or save it as xlsx, CSV or text.")
    # Text in Latin letters has its accents singly, and statistics take a lone "à" for Cyrillic.
    among = None if regex.search(rb"[\x80-\xff]{4}", sample) else _LATIN
    encoding = chardet.detect(sample, max_bytes=_CHUNK, include_encodings=among, prefer_superset=True)["encoding"]
    if encoding is None:
        raise InputError("it is binary, not text. Save it as CSV, JSON or text, or give --encoding.")
    # Any other encoding would garble every name in it, and a forget would then miss them.
    as_utf8 = sample.decode(errors="replace")
    accents = len(as_utf8) - len(as_utf8.encode("ascii", "ignore"))
    if not encoding.lower().startswith("utf") and accents > 3 * as_utf8.count("\ufffd"):
        raise InputError("it is UTF-8 with some damaged bytes. Repair it, or name the encoding with --encoding.")
    return encoding
