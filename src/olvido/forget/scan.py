"""Searching every byte of the store's files, for what a forget erased or for an auditor's text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import regex

from olvido import inputs
from olvido.errors import InputError
from olvido.language.escapes import spellings
from olvido.language.rarity import zipf
from olvido.store.protocol import Store
from olvido.store.rows import ScanResult
from olvido.store.scanner import Finder
from olvido.store.vectors import HEAD, packed, unpacked
from olvido.switching import with_pauses

PIECE = 32
# Anything shorter turns up by chance in the bytes of vectors.
SHORTEST = 6
_LOOKS = 10
_WORD = regex.compile(r"\w{8,}")


def _pieces(data: bytes, size: int = PIECE) -> Iterator[bytes]:
    """SQLite splits a long value across pages, so it is looked for in pieces."""
    if len(data) >= SHORTEST:
        yield from (data[start : start + size] for start in range(0, len(data) - size, size))
        yield data[-size:]


def patterns(texts: Iterable[str], vectors: Iterable[bytes]) -> list[bytes]:
    """Pieces of each text, its rare words singly, and pieces from the start, middle and end of each vector.

    A vector is given as floats, and is looked for both so and packed.
    """
    found: set[bytes] = set()
    for text in texts:
        found.update(_pieces(text.encode()))
        found.update(word.encode()[:PIECE] for word in _WORD.findall(text) if zipf(word.lower()) < 4)
    for vector in (form for plain in with_pauses(vectors) for form in (plain, packed(unpacked(plain))[HEAD:])):
        pieces = list(_pieces(vector))
        # A sparse vector's runs of zeros are everywhere, and say nothing.
        dense = [piece for piece in pieces if piece.count(0) < len(piece) // 2]
        found.update(dense[:1], dense[len(dense) // 2 :][:1], dense[-1:])
    return sorted(found)


def _unaccounted(store: Store, found: set[bytes]) -> set[bytes]:
    """Those that no surviving row holds, whoever it belongs to."""
    listed, left = sorted(found), set(found)
    finder = Finder(listed)
    for value in chain(store.live_values(vectors=False), store.live_values(vectors=True)):
        left.difference_update(listed[number] for number in finder.find(value))
        if not left:
            break
    return left


class Search(NamedTuple):
    result: ScanResult
    found: set[bytes]
    residue: set[bytes]
    rewritten: bool


def search(store: Store, wanted: list[bytes], *, wait: bool) -> Search | None:
    """If there is residue the database is rewritten and searched again. None if a reader prevents that.

    The same words may be another user's, and be erased during the search. So it is repeated while the log moves.
    """

    def look(among: list[bytes]) -> tuple[ScanResult, set[bytes], set[bytes]]:
        result = store.scan(among)
        found = {among[hit.pattern] for hit in result.hits}
        return result, found, found and _unaccounted(store, found)

    (result, found, residue), rewrite = look(wanted), False
    for left in reversed(range(_LOOKS if residue else 0)):
        head = store.log_head()
        if not store.purge(wait=wait, rewrite=rewrite):
            return None
        result, still, after = look(sorted(residue))
        found, residue = found - residue | still, after
        if not residue or rewrite:
            break
        rewrite = left == 1 or store.log_head() == head
    return Search(result, found, residue, rewrite)


@dataclass(frozen=True, slots=True)
class Scan:
    """The answer to an auditor's search. A long text is looked for in pieces, since the database may split it.

    Attributes:
        hits: For each file that has any, how many of the pieces it has.
        pieces: How many pieces were looked for.
        pieces_found: How many of them are in some file.
        files: How many files were searched.
        bytes: Their total size.
    """

    hits: dict[str, int]
    pieces: int
    pieces_found: int
    files: int
    bytes: int

    @property
    def found(self) -> bool:
        """Whether any piece of the text is in any file."""
        return bool(self.hits)


def search_files(store: Store, text: str) -> Scan:
    """Look for a text in UTF-8, UTF-16, and JSON, URL and HTML escapes, whatever its case."""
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
        for encoded in {cased.encode("utf-16-le"), *map(str.encode, spellings(cased))}
    ]
    result = store.scan([encoded for _, encoded in forms], ignore_case=True)
    found = {(hit.file, forms[hit.pattern][0]) for hit in result.hits}
    hits = Counter(file for file, _ in found)
    return Scan(dict(hits), len(pieces), len({number for _, number in found}), result.files, result.size)
