"""Searches for byte patterns. To search files it is run as a script, in a child process.

Closing any descriptor on a database file drops the whole process's POSIX locks on it, which can corrupt
the database, so the process that has it open must never read it directly. Patterns arrive on standard
input: a command line is visible to other users.
"""

import json
import sys
from collections.abc import Sequence

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

CHUNK = 2**19
"""Small enough to stay in the processor's cache between being read and being searched."""
_MOST_FOR_A_TABLE = 2000


class Finder:
    """Finds which patterns occur."""

    def __init__(self, patterns: Sequence[bytes]) -> None:
        self._longest = max(map(len, patterns))
        table = Implementation.DFA if len(patterns) <= _MOST_FOR_A_TABLE else None
        # Only a search for matches that do not overlap can use SIMD. It finds the places, and the other looks there.
        self._quick = BytesAhoCorasick(patterns, MatchKind.LeftmostFirst, table)
        self._thorough = BytesAhoCorasick(patterns)

    def find(self, data: bytes) -> set[int]:
        places = {data[start : end + self._longest] for _, start, end in self._quick.find_matches_as_indexes(data)}
        search = self._thorough.find_matches_as_indexes
        return {pattern for place in places for pattern, _, _ in search(place, overlapping=True)}


def main() -> None:
    request = json.load(sys.stdin)
    patterns = [bytes.fromhex(pattern) for pattern in request["patterns"]]
    finder, overlap = Finder(patterns), max(map(len, patterns)) - 1
    hits: set[tuple[int, int]] = set()
    files = size = 0
    for number, name in enumerate(request["files"]):
        try:
            file = open(name, "rb", buffering=0)  # noqa: SIM115, PTH123
        except FileNotFoundError:
            continue
        with file:
            carried = b""
            while chunk := file.read(CHUNK):
                size += len(chunk)
                chunk = chunk.lower() if request["ignore_case"] else chunk
                hits.update(
                    (pattern, number) for pattern in finder.find(chunk) | finder.find(carried + chunk[:overlap])
                )
                carried = (carried + chunk[-overlap:])[-overlap:] if overlap else b""
        files += 1
    json.dump({"hits": sorted(hits), "files": files, "size": size}, sys.stdout)


if __name__ == "__main__":
    main()
