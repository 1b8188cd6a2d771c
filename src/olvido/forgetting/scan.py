"""Steps 2 and 5 for the store: make removed rows unrecoverable, then search every byte for them."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import regex
from ahocorasick_rs import BytesAhoCorasick

from olvido import inputs
from olvido.errors import InputError
from olvido.places import Erasure, Finding
from olvido.store.protocol import Store
from olvido.store.rows import Hit, ScanResult
from olvido.text.rarity import zipf

PIECE = 32
# Anything shorter turns up by chance in the bytes of vectors.
SHORTEST = 6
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


def _rightly_held(store: Store, wanted: Sequence[bytes], numbers: Collection[int]) -> set[int]:
    """Which of these patterns a surviving row holds, whoever it belongs to."""
    numbered = sorted(numbers)
    automaton = BytesAhoCorasick([wanted[number] for number in numbered])
    held: set[int] = set()
    for value in store.live_values():
        held.update(numbered[i] for i, _, _ in automaton.find_matches_as_indexes(value, overlapping=True))
    return held


def _residue(store: Store, wanted: Sequence[bytes]) -> tuple[ScanResult, list[Hit], int]:
    result = store.scan(wanted)
    held = _rightly_held(store, wanted, {hit.pattern for hit in result.hits}) if result.hits else set()
    return result, [hit for hit in result.hits if hit.pattern not in held], len(held)


class RecordsPlace:
    """The store's own files: records, derived records, and their vectors."""

    name = "records"

    def __init__(self, store: Store, *, wait: bool) -> None:
        self._store = store
        self._wait = wait
        self._purged = False

    def preview(self, erasure: Erasure) -> int:
        return len(erasure.ids)

    def erase(self, erasure: Erasure) -> None:
        self._purged = not (erasure.ids or erasure.texts) or self._store.purge(wait=self._wait)

    def check(self, erasure: Erasure) -> Finding:
        pinned = Finding("pending", "An open read in another connection keeps the old pages in the write-ahead log.")
        if not self._purged:
            return pinned
        if not (erasure.ids or erasure.texts):
            return Finding("erased", "Nothing matched that could be erased, so nothing was.", {"scanned": False})
        wanted = patterns(erasure.texts, erasure.vectors) if erasure.scan else []
        if not wanted:
            detail = "Deleted and overwritten, and the write-ahead log emptied. No scan confirmed it."
            return Finding("erased", detail, {"scanned": False})
        result, residue, held = _residue(self._store, wanted)
        rewritten = bool(residue)
        if residue:
            if not self._store.purge(wait=self._wait, rewrite=True):
                return pinned
            result, residue, held = _residue(self._store, wanted)
        figures = {
            "scanned": True,
            "files": result.files,
            "bytes": result.size,
            "patterns": len(wanted),
            "patterns_in_surviving_rows": held,
            "residue": len(residue),
            "rewritten": rewritten,
        }
        if residue:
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
