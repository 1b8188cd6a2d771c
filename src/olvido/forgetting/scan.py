"""Steps 2 and 5 for the store: make removed rows unrecoverable, then search every byte for them."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import NamedTuple

import regex

from olvido import inputs
from olvido.errors import InputError
from olvido.places import Erasure, Finding
from olvido.store.protocol import Store
from olvido.store.rows import ScanResult
from olvido.store.scanner import Finder
from olvido.text.rarity import zipf

PIECE = 32
# Anything shorter turns up by chance in the bytes of vectors.
SHORTEST = 6
PINNED = Finding("pending", "An open read in another connection keeps the old pages in the write-ahead log.")
KEYS_DESTROYED = Finding(
    "unreachable",
    "The keys were destroyed, not the bytes. The keyring reports no version of them. Ciphertext may stay in the "
    "database, its write-ahead log, replicas and backups, and cannot be decrypted without them.",
    {"scanned": False, "keys_destroyed": True},
)
_WORD = regex.compile(r"\w{8,}")


def _pieces(data: bytes, size: int = PIECE) -> Iterator[bytes]:
    """SQLite splits a long value across pages, so it is looked for in pieces."""
    if len(data) >= SHORTEST:
        yield from (data[start : start + size] for start in range(0, len(data) - size, size))
        yield data[-size:]


def patterns(texts: Iterable[str], vectors: Iterable[bytes]) -> list[bytes]:
    """Pieces of each text, its rare words singly, and pieces from the start, middle and end of each vector."""
    found: set[bytes] = set()
    for text in texts:
        found.update(_pieces(text.encode()))
        found.update(word.encode()[:PIECE] for word in _WORD.findall(text) if zipf(word.lower()) < 4)
    for vector in vectors:
        pieces = list(_pieces(vector))
        # A sparse vector's runs of zeros are everywhere, and say nothing.
        dense = [piece for piece in pieces if piece.count(0) < len(piece) // 2]
        found.update(dense[:1], dense[len(dense) // 2 :][:1], dense[-1:])
    return sorted(found)


def _wanted(erasure: Erasure) -> list[bytes]:
    return patterns(erasure.texts, erasure.vectors) if erasure.scan else []


def _unaccounted(store: Store, found: set[bytes]) -> set[bytes]:
    """Those that no surviving row holds, whoever it belongs to."""
    listed, left = sorted(found), set(found)
    finder = Finder(listed)
    for value in chain(store.live_values(vectors=False), store.live_values(vectors=True)):
        left.difference_update(listed[number] for number in finder.find(value))
        if not left:
            break
    return left


class _Search(NamedTuple):
    result: ScanResult
    found: set[bytes]
    residue: set[bytes]
    rewritten: bool


class RecordsPlace:
    """The store's own files: records, derived records, and their vectors. A batch shares one purge and one scan."""

    name = "records"

    def __init__(self, store: Store, batch: Sequence[Erasure], *, wait: bool) -> None:
        self._store, self._batch, self._wait = store, batch, wait
        self._purged, self._search = cache(self._purge), cache(self._look)

    def preview(self, erasure: Erasure) -> int:
        return len(erasure.ids)

    def _purge(self) -> bool:
        # Among the strays are the files of training checkpoints, whose rows went in step 1.
        self._store.sweep()
        return not any(e.ids or e.texts for e in self._batch) or self._store.purge(wait=self._wait)

    def erase(self, erasure: Erasure) -> None:
        self._purged()

    def _look(self) -> _Search | None:
        """None if there is residue, and a reader keeps the database from being rewritten."""
        wanted = sorted({pattern for erasure in self._batch for pattern in _wanted(erasure)})
        for rewritten in (False, True):
            if rewritten and not self._store.purge(wait=self._wait, rewrite=True):
                return None
            result = self._store.scan(wanted)
            found = {wanted[hit.pattern] for hit in result.hits}
            if not (residue := found and _unaccounted(self._store, found)):
                break
        return _Search(result, found, residue, rewritten)

    def check(self, erasure: Erasure) -> Finding:
        if not (erasure.ids or erasure.texts):
            return Finding("erased", "Nothing matched that could be erased, so nothing was.", {"scanned": False})
        if self._store.sealed:
            return KEYS_DESTROYED
        if not self._purged():
            return PINNED
        if not (wanted := set(_wanted(erasure))):
            detail = "Deleted and overwritten, and the write-ahead log emptied. No scan confirmed it."
            return Finding("erased", detail, {"scanned": False})
        if (search := self._search()) is None:
            return PINNED
        figures = {
            "scanned": True,
            "files": search.result.files,
            "bytes": search.result.size,
            "patterns": len(wanted),
            "patterns_in_surviving_rows": len((wanted & search.found) - search.residue),
            "residue": len(wanted & search.residue),
            "rewritten": search.rewritten,
        }
        if figures["residue"]:
            return Finding(
                "pending", "Erased bytes are still in the store's files. `olvido scan` shows where.", figures
            )
        return Finding("erased", "A scan of every byte of the store's files found no residue.", figures)


@dataclass(frozen=True, slots=True)
class Scan:
    """The answer to an auditor's search. `hits` counts, for each file, the pieces of the text that it has."""

    hits: dict[str, int]
    pieces: int
    pieces_found: int
    files: int
    bytes: int

    @property
    def found(self) -> bool:
        return bool(self.hits)


def search_files(store: Store, text: str) -> Scan:
    """Look for a text in UTF-8, UTF-16 and JSON escapes, whatever its case."""
    text = inputs.text(text, "The text to scan for", 100_000).strip()
    if len(text.encode()) < 4:
        raise InputError("The text to scan for needs at least 4 bytes. Anything shorter turns up by chance.")
    sentences = [part for part in regex.split(r"(?<=[.!?])\s+|\n", text) if len(part.encode()) >= SHORTEST] or [text]
    pieces = sorted(
        {s[i : i + PIECE] for s in sentences for i in (*range(0, len(s) - PIECE, PIECE), max(0, len(s) - PIECE))}
    )
    forms = [
        (number, encoded)
        for number, piece in enumerate(pieces)
        for cased in {piece, piece.lower(), piece.upper(), piece.title(), piece.capitalize()}
        for encoded in {cased.encode(), cased.encode("utf-16-le"), json.dumps(cased)[1:-1].encode()}
    ]
    result = store.scan([encoded for _, encoded in forms], ignore_case=True)
    found = {(hit.file, forms[hit.pattern][0]) for hit in result.hits}
    hits = Counter(file for file, _ in found)
    return Scan(dict(hits), len(pieces), len({number for _, number in found}), result.files, result.size)
