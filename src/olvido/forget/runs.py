"""Knowing erased messages again when a file or a chat history brings them back, by what cannot be guessed.

A short message can be guessed, and a hash of it would confirm the guess. So a message is known by its run: itself and
enough of the messages before it to make `RUN` characters. The first few share one run. An exact time counts as enough.

A record's `origin` is a keyed hash of the message, which makes storing it repeatable, and then the hash of its run.
"""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from olvido.lineage.graph import Lineage
from olvido.proof.fingerprints import MIXED, RUNS
from olvido.store.keys import Keys
from olvido.store.rows import OWN_SIZE

RUN = 120
SIZE = OWN_SIZE
NO_RUN = bytes(SIZE)
_HOUR = 3600 * 10**6


def own_part(origin: bytes | None) -> bytes | None:
    return origin and origin[:SIZE]


def of_message(keys: Keys, user_id: str, role: str, text: str) -> bytes:
    return keys.fingerprint("chat", user_id, role, text.strip())


def of_one_row(keys: Keys, origin: bytes) -> bytes:
    """For a message that is erased while the rest of its run may stay."""
    return keys.fingerprint("row of a run", origin.hex())


def weight(text: str, at: int | None = None) -> int:
    return RUN if at is not None and at % _HOUR else len(text)


@dataclass(slots=True, repr=False)
class Runs:
    """One conversation, or one user's rows of a file: the hash of each message, and its `weight`."""

    keys: Keys
    hashes: list[bytes] = field(default_factory=list)
    _starts: "array[int]" = field(default_factory=partial(array, "I"))
    _weights: "array[int]" = field(default_factory=partial(array, "I"))
    _start: int = 0
    _held: int = 0
    _first_full: int | None = None

    @classmethod
    def of_chat(cls, keys: Keys, user_id: str, said: Iterable[tuple[str, str]]) -> "Runs":
        runs = cls(keys)
        for role, text in said:
            runs.add(of_message(keys, user_id, role, text), weight(text.strip()))
        return runs

    def add(self, digest: bytes, size: int) -> None:
        self.hashes.append(digest)
        self._weights.append(size)
        self._held += size
        while self._first_full is not None and self._held - self._weights[self._start] >= RUN:
            self._held -= self._weights[self._start]
            self._start += 1
        if self._first_full is None and self._held >= RUN:
            self._first_full = len(self._starts)
        self._starts.append(self._start)

    def _span(self, position: int) -> range:
        return range(self._starts[position], position + 1)

    def _digest(self, span: range) -> bytes:
        return self.keys.fingerprint("run", b"".join(self.hashes[span.start : span.stop]).hex())

    def run_of(self, position: int, *, alone: bool = False) -> bytes:
        """A short message with no other beside it has none, unless it is to be known `alone`."""
        if self._first_full is None and len(self.hashes) == 1 and not alone:
            return NO_RUN
        last = len(self.hashes) - 1 if self._first_full is None else max(position, self._first_full)
        return self._digest(self._span(last))

    def forgotten(self, lineage: Lineage) -> tuple[set[int], set[int]]:
        """The positions of the messages that have lost anything, and of those among them that went with their run."""
        known, mixed = lineage.fingerprints.get(RUNS, ()), lineage.fingerprints.get(MIXED, ())
        lost, whole = {n for n, digest in enumerate(self.hashes) if digest in mixed}, set[int]()
        for span in map(self._span, range(len(self.hashes))) if known else ():
            if (run := self._digest(span)) in known:
                whole.update(span)
            lost.update(n for n in span if of_one_row(self.keys, self.hashes[n] + run) in known)
        return lost | whole, whole


def is_spoken(role: str | None, text: str) -> bool:
    """Whether a message is part of a chat's runs. A client may change its system prompt, or drop tool output."""
    return role in ("user", "assistant") and bool(text.strip())
