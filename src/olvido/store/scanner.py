"""Searches files for byte patterns. Run as a script, in a child process.

Closing any descriptor on a database file drops the whole process's POSIX locks on it, which can corrupt
the database, so the process that has it open must never read it directly. Patterns arrive on standard
input: a command line is visible to other users.
"""

import json
import sys
from pathlib import Path

from ahocorasick_rs import BytesAhoCorasick

CHUNK = 4 * 2**20


def main() -> None:
    request = json.load(sys.stdin)
    patterns = [bytes.fromhex(pattern) for pattern in request["patterns"]]
    automaton = BytesAhoCorasick(patterns)
    overlap = max(map(len, patterns)) - 1
    hits: set[tuple[int, int]] = set()
    files = size = 0
    for number, name in enumerate(request["files"]):
        try:
            file = Path(name).open("rb")  # noqa: SIM115
        except FileNotFoundError:
            continue
        with file:
            carried = b""
            while chunk := file.read(CHUNK):
                size += len(chunk)
                window = carried + (chunk.lower() if request["ignore_case"] else chunk)
                found = automaton.find_matches_as_indexes(window, overlapping=True)
                hits.update((pattern, number) for pattern, _, _ in found)
                carried = window[-overlap:] if overlap else b""
        files += 1
    json.dump({"hits": sorted(hits), "files": files, "size": size}, sys.stdout)


if __name__ == "__main__":
    main()
