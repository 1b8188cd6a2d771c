"""Opening a file as text, in whatever encoding it was saved."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import regex

from olvido.errors import InputError
from olvido.memory.files.formats.archives import MAX_FILE
from olvido.memory.files.formats.rows import located

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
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
    with path.open("rb") as file:
        chunk = file.read(_CHUNK)
        if named := next((name for mark, name in _MARKS if chunk.startswith(mark)), None):
            return named
        if chunk.startswith((b"PK\x03\x04", b"%PDF", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
            raise InputError("it is an archive, an old workbook or a PDF. Unpack it, or save it as xlsx, CSV or text.")
        # One stray NUL, as fixed-width exports leave, does not make a file binary.
        if chunk.count(0) > len(chunk) / 50:
            return _wide(chunk)
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while chunk:
                decoder.decode(chunk)
                chunk = file.read(_CHUNK)
        except UnicodeDecodeError:
            return _legacy(chunk)
    return "utf-8"


def _wide(sample: bytes) -> str:
    """UTF-16 with no byte order mark has zeros on one side of its pairs only."""
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) < len(sample) / 8 or min(even, odd) > max(even, odd) / 20:
        raise InputError("it is binary, not text. Save it as CSV, JSON or text.")
    return "utf-16-be" if even > odd else "utf-16-le"


def _legacy(sample: bytes) -> str:
    import charset_normalizer

    as_utf8 = sample.decode(errors="replace")
    damaged = as_utf8.count("\ufffd")
    if sum(not c.isascii() for c in as_utf8) - damaged > 2 * damaged:
        raise InputError("it is UTF-8 with some damaged bytes. Repair it, or name the encoding with --encoding.")
    # Western text has its accents singly. A statistical guess is poor on short files of that kind.
    if not regex.search(rb"[\x80-\xff]{4}", sample):
        return "cp1252"
    guess = charset_normalizer.from_bytes(sample).best()
    if guess is None:
        raise InputError("its encoding could not be told. Name it with --encoding.")
    return guess.encoding
