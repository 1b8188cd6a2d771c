"""Files that only their owner can read, written so that a crash leaves them whole or absent."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def make_durable(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's own cache. Some network file systems have nothing else."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def own_folder(path: Path) -> Path:
    """Make it, with its parents. It becomes private unless the owner has other files in it."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(path.iterdir()):
        path.chmod(0o700)
    return path


def names_in(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))  # noqa: PTH208
    except FileNotFoundError:
        return set()


def write_private(path: Path, data: bytes) -> None:
    partial = path.with_name(path.name + ".partial")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            make_durable(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def write_folder(path: Path, files: Mapping[str, bytes]) -> None:
    private_folder(path.parent)
    for name, content in files.items():
        write_private(private_folder(path) / name, content)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            make_durable(descriptor)
        finally:
            os.close(descriptor)


def shred(path: Path) -> None:
    """Overwrite a small file in place, then remove it."""
    with suppress(FileNotFoundError), path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
        file.flush()
        make_durable(file.fileno())
    path.unlink(missing_ok=True)
