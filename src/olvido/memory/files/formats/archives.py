"""Zip files, which exports and workbooks both are. Nothing is unpacked to disk."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import TextIO

import regex

from olvido.errors import InputError
from olvido.memory.files.formats.rows import located

MAX_FILE = 32 * 2**30
MAX_RATIO = 200
SMALL = 16 * 2**20
"""Up to this unpacked size, any ratio is allowed."""


def is_zip(path: Path) -> bool:
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    except OSError:
        pass
    return False


@contextmanager
def archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Every failure to read, here or in the block, becomes an `InputError` that names the file."""
    with located(str(path)):
        try:
            with zipfile.ZipFile(path) as opened:
                yield opened
        except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeError, NotImplementedError):
            raise InputError("it is a damaged or incomplete zip file. Download it again.") from None
        except OSError as error:
            raise InputError(f"it cannot be read ({error.strerror}).") from None


def check_sizes(path: Path, members: list[zipfile.ZipInfo], limit: int = MAX_FILE) -> None:
    """By the sizes that the archive declares, past which `zipfile` reads nothing."""
    unpacked = sum(member.file_size for member in members)
    packed = min(sum(member.compress_size for member in members), path.stat().st_size)
    if unpacked > limit:
        raise InputError(f"it unpacks to {unpacked:,} bytes, and the limit is {limit:,}. Split it.")
    if unpacked > max(SMALL, MAX_RATIO * packed):
        raise InputError(
            f"it unpacks to more than the limit of {MAX_RATIO} times its size. If it is genuine, unpack it."
        )
    if any(member.flag_bits & 1 for member in members):
        raise InputError("it has a password. Unpack it first.")


def conversation_files(path: Path, opened: zipfile.ZipFile) -> Iterator[tuple[str, TextIO]]:
    """`conversations.json`, or its numbered shards in order."""
    named = (
        m for m in opened.infolist() if regex.fullmatch(r"conversations(-\d+)?\.json", PurePosixPath(m.filename).name)
    )
    members = sorted(named, key=lambda member: (len(member.filename), member.filename))
    if not members:
        raise InputError("it holds no conversations.json. Unpack it, and import the files in it.")
    check_sizes(path, members)
    for member in members:
        with io.TextIOWrapper(opened.open(member), encoding="utf-8-sig") as file:
            yield PurePosixPath(member.filename).name, file
