"""Importing a file again adds only what is new, and brings back nothing that was forgotten."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from olvido.forget.guard import Guard
from olvido.forget.runs import NO_RUN, Runs, own_part, weight
from olvido.lineage.views import View
from olvido.memory.files.formats.rows import Row
from olvido.proof.fingerprints import CUTOFF
from olvido.reasons import Skip
from olvido.store.keys import Keys


class Known:
    """Which of a file's rows a user's memory has already, or has forgotten."""

    def __init__(self, guard: Guard, keys: Keys, rows: Iterable[tuple[str, Row, bytes]]) -> None:
        self._guard = guard if guard.enabled else None
        self._runs: defaultdict[str, dict[str | None, Runs]] = defaultdict(dict)
        self._times: dict[bytes, int | None] = {}
        self._reasons: dict[str, dict[bytes | None, Skip]] = {}
        for user, row, own in rows if self._guard else ():
            self._runs[user].setdefault(row.session_id, Runs(keys)).add(own, weight(row.text, row.at))
            self._times[own] = row.at
        # One short row that stands alone can be guessed, but importing it again must not bring it back.
        every = (runs for sessions in self._runs.values() for runs in sessions.values())
        self._run_of = {own: runs.run_of(n, alone=True) for runs in every for n, own in enumerate(runs.hashes)}
        self.cut_off = False

    def origin(self, own: bytes) -> bytes:
        return own + self._run_of.get(own, NO_RUN)

    def look_again(self) -> None:
        self._reasons.clear()

    def reason(self, view: View, origin: bytes | None) -> Skip | None:
        if view.user_id not in self._reasons:
            rows = (*view.lineage.records.values(), *view.lineage.originals.values())
            stored = {own_part(row.origin): Skip.ALREADY_STORED for row in rows}
            self._reasons[view.user_id] = dict.fromkeys(self._forgotten(view, stored), Skip.FORGOTTEN) | stored
        return self._reasons[view.user_id].get(own_part(origin))

    def _forgotten(self, view: View, stored: Container[bytes | None]) -> Iterator[bytes | None]:
        cutoff = max(map(int.from_bytes, view.lineage.fingerprints.get(CUTOFF, ())), default=None)
        for runs in self._runs[view.user_id].values():
            lost, _ = runs.forgotten(view.lineage)
            for position, own in enumerate(runs.hashes):
                if position in lost or (self._guard and self._guard.knows(view, own)):
                    yield own
                elif cutoff and (self._times[own] or 0) <= cutoff and own not in stored:
                    self.cut_off = True
                    yield own
