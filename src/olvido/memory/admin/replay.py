"""Bring a store that is behind its journal up to it: each later erasure, hold and revocation, in one transaction."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from olvido.forget.block import Forgetter, Lease
from olvido.forget.holds import change_hold
from olvido.forget.job import Blocked
from olvido.forget.request import Order, Request
from olvido.memory.admin import revocations
from olvido.memory.desk import requests
from olvido.memory.engine import Engine
from olvido.proof import fingerprints
from olvido.proof.annex import Portion, read_annex
from olvido.proof.fingerprints import MIXED, RUNS
from olvido.proof.journal import Line
from olvido.proof.receipt import Receipt
from olvido.proof.signing import entry_hash
from olvido.reasons import Selector
from olvido.records import Progress
from olvido.store.opening import AnyStore
from olvido.store.rows import Change

APPLIED = "journal_applied"
"""The setting with the hashes of entries that were applied from a fork, and so are not in this store's log."""


def unseen(store: AnyStore, lines: Sequence[Line]) -> list[Line]:
    """Those that this store has neither made nor applied. A running store logs each before the journal has it."""
    known = {entry_hash(row.entry) for row in store.log()} | set(json.loads(store.setting(APPLIED) or "[]"))
    return [line for line in lines if line.hash not in known]


def erasures(lines: Sequence[Line]) -> list[Line]:
    return [line for line in lines if line.entry["event"] == "block"]


def replay(store: AnyStore, lines: Sequence[Line], progress: Progress) -> list[Receipt]:
    """A receipt for each erasure that found something. Adapters that it reaches stay out of service until `resume`."""
    forgetter = Engine(store, repairing=True).forgetter
    work = _Replay(store, forgetter, {store.keys.user_tag(user): user for user in store.user_ids()})

    def transaction(lease: Lease) -> list[Blocked]:
        with forgetter.views.together():
            work.adopt(lines)
            return [job for line in lines for job in work.apply(line, lease)]

    return forgetter.carry_out([transaction], Order(quick=True, progress=progress))


@dataclass(frozen=True, slots=True, repr=False)
class _Replay:
    store: AnyStore
    forgetter: Forgetter
    users: dict[str, str]

    def adopt(self, lines: Sequence[Line]) -> None:
        """The log takes the latest chain that follows from it, so that receipts issued since still verify."""
        head, by_hash = self.store.log_head(), {line.hash: line for line in lines}
        rooted, last = {head and entry_hash(head.entry)}, None
        for line in lines:
            if line.entry["previous"] in rooted:
                rooted.add(last := line.hash)
        chain = []
        while last in by_hash:
            chain.append(by_hash.pop(last))
            last = chain[-1].entry["previous"]
        for line in reversed(chain):
            self.store.append_log(line.row, line.annex)
        if by_hash:
            self.store.set_setting(APPLIED, json.dumps([*json.loads(self.store.setting(APPLIED) or "[]"), *by_hash]))

    def apply(self, line: Line, lease: Lease) -> Iterator[Blocked]:
        if line.entry["event"] in ("hold", "release") and (user := self.users.get(line.entry["users"][0])):
            yield from change_hold(self.forgetter, user, line.entry["records"], line.entry["event"] == "hold", lease)
        if line.entry["event"] == revocations.EVENT:
            revocations.apply(self.store, line.entry)
        if line.entry["event"] == requests.EVENT:
            requests.replay(self.store, line.entry)
        if line.entry["event"] == "clean":
            self._clean(line)
        for name, value in line.entry.get("settings", {}).items():
            self.store.set_setting(name, value)
        if line.entry["event"] != "block":
            return
        portions = read_annex(line.annex)
        if here := {self.users[tag]: portion for tag, portion in portions.items() if self._finds(tag, portion)}:
            named = None if line.entry["all_users"] else self.users.get(line.entry["users"][0])
            # Another user's portion alone is not "everything" of theirs.
            selector = Selector(line.entry["selector"]) if named in here else Selector.IDS
            request = Request(named if named in here else None, selector, strict=line.entry["strict"], replay=here)
            order = Order(actor="restore", reference=line.entry["job"])
            yield from self.forgetter.block(request, order, lease)
        for tag, portion in portions.items():
            self.store.block([*portion.clauses, *portion.ids])
            kinds = (portion.fingerprints, MIXED), (portion.runs, RUNS), (portion.words, portion.period)
            if kept := [row for digests, period in kinds for row in fingerprints.from_hex(digests, period)]:
                self.store.save_fingerprints(tag, Change(fingerprints=kept))

    def _clean(self, line: Line) -> None:
        [tag], logged = line.entry["users"], next(self.store.log(line.row.sequence - 1), None)
        # An entry from a fork is not in this log, and so cannot vouch for the annexes that it would replace.
        if logged and logged.entry == line.row.entry:
            change = fingerprints.carry_out(self.store, line.entry)
        else:
            change = fingerprints.drop(self.store, tag, runs=line.entry["runs"])
        self.store.save_fingerprints(tag, change)

    def _finds(self, tag: str, portion: Portion) -> bool:
        if tag not in self.users:
            return False
        with self.forgetter.views.reading(self.users[tag], salvage=True) as view:
            named = any(
                id in view.lineage for id in (*portion.clauses, *portion.ids, *portion.metadata, *portion.restricted)
            )
            return named or bool(portion.threads and view.lineage.of_kind("state"))
