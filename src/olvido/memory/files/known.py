"""Importing a file again adds only what is new, and brings back nothing that was forgotten."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import partial

from olvido.forget.guard import Guard
from olvido.forget.runs import NO_RUN, Runs, own_part, weight
from olvido.lineage.views import View
from olvido.memory.files.formats.rows import Row
from olvido.proof.fingerprints import CUTOFF
from olvido.reasons import Skip
from olvido.store.keys import Keys

Place = tuple[str | None, int]
"""A row's session, and its number among that user's rows of the session."""


@dataclass(slots=True, repr=False)
class _Session:
    runs: Runs
    times: "array[int]" = field(default_factory=partial(array, "q"))


class Digests:
    """A keyed hash of each user's rows, by which an import is known again."""

    def __init__(self, keys: Keys, settings: str) -> None:
        self._empty = hashlib.blake2b(settings.encode(), key=keys.secret, digest_size=16)
        self._of: dict[str, hashlib.blake2b] = {}

    def add(self, user: str, row: Row) -> None:
        self._of.setdefault(user, self._empty.copy()).update(ascii(tuple(row._replace(where=""))).encode())

    def by_user(self) -> dict[str, str]:
        return {user: digest.hexdigest() for user, digest in self._of.items()}


class Known:
    """Which of a file's rows a user's memory has already, or has forgotten. It keeps hashes of them, and no text."""

    def __init__(self, guard: Guard, keys: Keys) -> None:
        self._guard, self._keys = guard if guard.enabled else None, keys
        self._sessions: dict[str, dict[str | None, _Session]] = {}
        self._seen, self._again = set[int](), Counter[bytes]()
        self.cut_off = False

    def note(self, user: str, row: Row) -> None:
        """Each row in turn. Its hash is of its content, and of how often that has come before in the file."""
        content = self._keys.fingerprint("row", user, row.session_id or "", row.role, str(row.at), row.text)
        if (brief := int.from_bytes(content[:11])) in self._seen:
            self._again[content] += 1
        self._seen.add(brief)
        own = self._keys.fingerprint("origin", content.hex(), str(self._again[content] + 1))
        if (session := (sessions := self._sessions.setdefault(user, {})).get(row.session_id)) is None:
            session = sessions[row.session_id] = _Session(Runs(self._keys))
        session.runs.add(own, weight(row.text, row.at))
        session.times.append(row.at or 0)

    def all_noted(self) -> None:
        self._seen, self._again = set(), Counter()

    def origin(self, user: str, place: Place) -> bytes:
        """Raises `LookupError` if no such row was noted."""
        runs = self._sessions[user][place[0]].runs
        # One short row that stands alone can be guessed, but importing it again must not bring it back.
        return runs.hashes[place[1]] + (runs.run_of(place[1], alone=True) if self._guard else NO_RUN)

    def hashes(self, user: str) -> set[bytes]:
        return {own for session in self._sessions[user].values() for own in session.runs.hashes}

    def reasons(self, view: View) -> dict[Place, Skip]:
        """For each of this user's rows that is not to be stored."""
        stored = {own_part(row.origin) for row in (*view.lineage.records.values(), *view.lineage.originals.values())}
        sessions = self._sessions[view.user_id].items()
        there = ((name, n) for name, session in sessions for n, own in enumerate(session.runs.hashes) if own in stored)
        return dict.fromkeys(self._forgotten(view, stored), Skip.FORGOTTEN) | dict.fromkeys(there, Skip.ALREADY_STORED)

    def _forgotten(self, view: View, stored: Container[bytes | None]) -> Iterator[Place]:
        if not (self._guard and view.lineage.fingerprints):
            return
        cutoff = max(map(int.from_bytes, view.lineage.fingerprints.get(CUTOFF, ())), default=None)
        for name, session in self._sessions[view.user_id].items():
            lost, _ = session.runs.forgotten(view.lineage)
            for position, own in enumerate(session.runs.hashes):
                if position in lost or self._guard.knows(view, own):
                    yield name, position
                elif cutoff and session.times[position] <= cutoff and own not in stored:
                    self.cut_off = True
                    yield name, position
