"""Rows that an import has stored and that nobody can read yet.

An import writes in many short transactions. A stage lists the slots that it has filled for one user, and loading leaves
those out. To publish is to delete the stage. One that is given up, as by a forget, has its rows deleted instead.
"""

import json
import time
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from olvido.records import new_id
from olvido.store.rows import Account, Change, Span

if TYPE_CHECKING:
    from olvido.store.tables import Tables

LIFETIME = 7 * 24 * 3600
"""Seconds for which an import that was interrupted can be taken up again."""
_CHUNK = 1000
_COLUMNS = "id, owner, content, spans, counts"


class Stage(NamedTuple):
    """`content` is a keyed hash of all that is to be imported for its user, and None once it is given up."""

    id: str
    owner: int
    content: str | None
    spans: list[Span]
    counts: Counter[str]


class Stages:
    def __init__(self, store: "Tables") -> None:
        self._store, self._run, self._among = store, store.database.run, store.database.in_list

    def _where(self, condition: str, *values: object) -> list[Stage]:
        return [
            Stage(id, owner, content, [(after, last) for after, last in json.loads(spans)], Counter(json.loads(counts)))
            for id, owner, content, spans, counts in self._store.read(
                f"SELECT {_COLUMNS} FROM stages WHERE {condition}", *values
            )
        ]

    def shown(self, account: Account, since: int = 0) -> list[Span]:
        """The user's slots after that version, less those of any stage."""
        (after, last), found = account.slots(since), []
        for start, end in sorted(span for stage in self._where("owner = ?", account.owner) for span in stage.spans):
            if start > after:
                found.append((after, start))
            after = max(after, end)
        return [*found, (after, last)]

    def unseen_owners(self) -> set[int]:
        """Those who have nothing but what is staged."""
        held = "SELECT slot FROM {} WHERE slot > ? AND slot <= ? LIMIT 1"
        return {
            owner
            for (owner,) in self._store.read("SELECT DISTINCT owner FROM stages")
            for spans in [self.shown(Account(owner, ""))]
            if not any(self._store.read(held.format(t), *span) for t in ("records", "artifacts") for span in spans)
        }

    def unfinished(self) -> int:
        """How many users have one."""
        return int(self._store.read("SELECT count(DISTINCT owner) FROM stages")[0][0])

    def open(self, user_id: str, content: str) -> Stage:
        """The one that was left with this content, or a new one. In a transaction that writes for the user."""
        owner = self._store.enrolled(self._store.keys.user_tag(user_id)).owner
        if not (found := self._where("owner = ? AND content = ?", owner, content)):
            self._run("INSERT INTO stages VALUES (?, ?, ?, ?, '[]', '{}')", id := new_id(), owner, content, _now())
            return Stage(id, owner, content, [], Counter())
        return found[0]

    def fill(self, stage: Stage, user_id: str, change: Change, counts: Counter[str]) -> Stage | None:
        """Add new rows, and add to its counts. None if it is no longer as the caller last saw it."""
        if self._where("id = ?", stage.id) != [stage]:
            return None
        spans = list(stage.spans)
        if change != Change():
            after = (stage.owner << 32) + self._store.version(user_id).current
            last = (stage.owner << 32) + self._store.save(user_id, [change]).current
            spans.append((spans.pop()[0] if spans and spans[-1][1] == after else after, last))
        self._put(stage := stage._replace(spans=spans, counts=stage.counts + counts))
        return stage

    def _put(self, stage: Stage) -> None:
        sql = "UPDATE stages SET touched = ?, spans = ?, counts = ? WHERE id = ?"
        self._run(sql, _now(), json.dumps(stage.spans), json.dumps(stage.counts), stage.id)

    def publish(self, stages: Collection[Stage]) -> bool:
        """All, or none if any has changed. Other imports for these users did not know these rows, and are given up."""
        ids = json.dumps([stage.id for stage in stages])
        if sorted(self._where(f"id {self._among}", ids)) != sorted(stages):
            return False
        filled = json.dumps([stage.id for stage in stages if stage.spans])
        owners = f"owner IN (SELECT owner FROM stages WHERE id {self._among})"
        # As after a removal that is not listed, every process loads them again.
        self._run(f"UPDATE users SET version = version + 1, last_removal = version + 1 WHERE {owners}", filled)
        self._run(f"UPDATE stages SET content = NULL WHERE {owners}", filled)
        self._run(f"DELETE FROM stages WHERE id {self._among}", ids)
        return True

    def give_up(self, user_ids: Sequence[str] | None = None) -> int:
        """Those of these users, or all. Returns how many have rows, which the next `clear` deletes."""
        tags = json.dumps(list(map(self._store.keys.user_tag, user_ids or ())))
        whose = "" if user_ids is None else f"WHERE owner IN (SELECT owner FROM users WHERE tag {self._among})"
        found = self._run(f"UPDATE stages SET content = NULL {whose} RETURNING spans", *[tags] * bool(whose))
        return sum(spans != "[]" for (spans,) in found)

    def clear(self) -> bool:
        """Delete those that were given up or left too long, a little at a time. True if there were any."""
        sql = "SELECT id, tag FROM stages JOIN users USING (owner) WHERE content IS NULL OR touched < ?"
        for id, tag in (found := self._store.read(sql, _now() - LIFETIME)):
            while self._store.retrying(partial(self._clear_some, id, tag)):
                # Or this thread would have the write lock again before a waiting one woke.
                time.sleep(0.002)
        return bool(found)

    def _clear_some(self, id: str, tag: str) -> bool:
        with self._store.writing_by_tags([tag]):
            self._run("UPDATE stages SET content = NULL WHERE id = ?", id)
            if not (found := self._where("id = ?", id)) or not (spans := found[0].spans):
                self._run("DELETE FROM stages WHERE id = ?", id)
                return False
            start, last = spans.pop()
            after = max(start, last - _CHUNK)
            self._put(found[0]._replace(spans=[*spans, *[(start, after)] * (after > start)]))
            where = "WHERE slot > ? AND slot <= ?"
            self._run(f"DELETE FROM edges {where}", after, last)
            ids = [
                id for t in ("records", "clauses") for (id,) in self._run(f"SELECT id FROM {t} {where}", after, last)
            ]
            self._store.save_by_tag(tag, None, Change(removed=ids))
            return True


def _now() -> int:
    return int(time.time())
