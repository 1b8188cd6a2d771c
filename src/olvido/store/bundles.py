"""An adapter's files: a folder, or what a sealed store decrypts into RAM, so that they are never on disk in clear."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class SealedFiles:
    name: str
    fetch: Callable[[], dict[str, bytes]] = field(compare=False, repr=False)


Bundle: TypeAlias = Path | SealedFiles


def files_of(bundle: Bundle) -> dict[str, bytes]:
    """By name. It is empty if the files have been destroyed."""
    if isinstance(bundle, SealedFiles):
        return bundle.fetch()
    try:
        return {path.name: path.read_bytes() for path in bundle.iterdir()}
    except FileNotFoundError:
        return {}
