"""The first step of a forget: work out what goes, and take it out of every reader's sight in one transaction."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, TypeAlias

from olvido.errors import InputError, NoMatchError, PlanChangedError, StoreError
from olvido.forget.borrowing import Borrowed, borrowed
from olvido.forget.job import Blocked, Jobs, into_escrow, job_lease
from olvido.forget.place import Loss, Visit, WholePlace
from olvido.forget.proposals import asked_in
from olvido.forget.reading import Readers
from olvido.forget.request import Order, Plan, Request
from olvido.forget.select import Selection, select
from olvido.forget.walk import Reach, walk
from olvido.language.identifiers import close_ids
from olvido.lineage.views import View, Views
from olvido.places import Erasure
from olvido.proof import log
from olvido.proof.annex import Portion, write_annex
from olvido.proof.fingerprints import MIXED, RUNS
from olvido.proof.receipt import Receipt, outcome_of
from olvido.reasons import Kept, Outcome, Reason, Selector
from olvido.records import new_id
from olvido.store.rows import Change, Job

MAX_REDO_IDS = 1000
Lease: TypeAlias = Callable[[], str]
"""Takes the lease that a batch of jobs shares, the first time, and gives its id."""
_NO_MATCH = {
    Outcome.NOTHING_FOUND: "Nothing was found, so nothing was erased. Try a dry run with other words.",
    Outcome.NO_SUCH_USER: "There is no such user, so nothing was erased. A dry run names any with a similar id.",
}


class _Part(NamedTuple):
    """One user's part of a forget."""

    view: View
    reach: Reach
    loss: Loss

    @property
    def matters(self) -> bool:
        return bool(self.reach.request.user_id or self.loss.matched or self.loss.change.removed or self.view.damaged)


@dataclass(frozen=True, slots=True, repr=False)
class Forgetter:
    views: Views
    jobs: Jobs
    readers: Readers

    def plan(self, request: Request, *, expect_match: bool = False) -> Plan:
        request, places = self._understood(request), self.jobs.places.all(Visit())
        with self.views.store.reading():
            parts = self._parts(self._view, request, places, "")
            outcome, kept = self._outcome(request, parts)
        erasure, losses = _erasure("", parts, places, scan=False), [part.loss for part in parts]
        if outcome in _NO_MATCH and _found_elsewhere(parts, places):
            outcome = Outcome.ERASED
        if expect_match and outcome in _NO_MATCH:
            raise NoMatchError(_NO_MATCH[outcome])
        absent = tuple(self.jobs.places.absent())
        return Plan(
            request,
            _digest(parts),
            tuple(match for loss in losses for match in loss.matches),
            tuple(match for loss in losses for match in loss.near_misses),
            erasure.counts,
            {place.name: count for place in places if (count := place.preview(erasure)) is not None},
            Outcome.PENDING if absent else outcome,
            kept,
            absent,
            self.similar_users(request.user_id) if outcome is Outcome.NO_SUCH_USER else (),
            tuple(sorted((match for loss in losses for match in loss.review), key=lambda match: -(match.score or 0))),
            tuple(self.readers.account(request).get("notes", ())),
        )

    def similar_users(self, user_id: str | None) -> tuple[str, ...]:
        """If there is no such user, those who may have been meant."""
        return (
            ()
            if user_id is None or self._view(user_id).lineage.has_any
            else tuple(close_ids(user_id, self.views.store.user_ids()))
        )

    def _outcome(self, request: Request, parts: Sequence[_Part]) -> tuple[Outcome, dict[str, int]]:
        kept = {why.value: sum(part.loss.kept[why] for part in parts) for why in Kept}
        known = request.user_id is None or parts[0].view.lineage.has_any
        return outcome_of(sum(part.loss.matched for part in parts), kept, known=known), kept

    def forget(self, asked: Sequence[tuple[Request, Order]]) -> list[Receipt]:
        """Each is blocked in a transaction of its own. They share the later steps, which go by the first order."""
        if len(asked) > 1:
            # All are checked first, so that a failure erases nothing. One of them may then take another's matches.
            for number, (request, _) in ((n, pair) for n, pair in enumerate(asked, 1) if pair[1].expect_match):
                try:
                    self.plan(request, expect_match=True)
                except NoMatchError as error:
                    raise NoMatchError(f"request {number}: {error}") from None
            asked = [(request, replace(order, expect_match=False)) for request, order in asked]
        understood = [(self._understood(request), order) for request, order in asked]
        return self.carry_out([partial(self.block, *arguments) for arguments in understood], asked[0][1])

    def carry_out(self, transactions: Sequence[Callable[[Lease], list[Blocked]]], order: Order) -> list[Receipt]:
        store, blocked = self.views.store, list[Blocked]()
        with ExitStack() as leases:

            @cache
            def lease() -> str:
                leases.enter_context(store.lease(job_lease(id := new_id()), wait=True))
                return id

            try:
                for transaction in transactions:
                    blocked += store.retrying(partial(transaction, lease))
                if order.blocked:
                    self.jobs.write_journal()
                    for job, _ in blocked:
                        order.blocked(job.id)
                return self.jobs.run(blocked, Visit(quick=order.quick, progress=order.progress))
            except StoreError as error:
                if not blocked:
                    raise
                done = "The records are" if len(blocked) >= len(transactions) else f"{len(blocked)} requests are"
                raise StoreError(f"{error} {done} blocked already; `olvido resume` signs the receipt.") from error

    def block(self, request: Request, order: Order, lease: Lease) -> list[Blocked]:
        store, job_id, places = self.views.store, new_id(), self.jobs.places.all(Visit())
        with self.views.writing(salvage=True) as view_of:
            parts = self._parts(view_of, request, places, job_id)
            if order.approved not in (None, _digest(parts)) and not self._is_approved(
                order, request, lambda unamended: _digest(self._parts(view_of, unamended, places, job_id))
            ):
                raise PlanChangedError(
                    "Memory has changed since that plan was made. Nothing was erased: do a new dry run."
                )
            outcome, kept = self._outcome(request, parts)
            if order.expect_match and outcome in _NO_MATCH and not _found_elsewhere(parts, places):
                raise NoMatchError(_NO_MATCH[outcome])
            parts = [part for part in parts if part.matters]
            for commit in (commit for part in parts for commit in part.loss.commits):
                commit()
            erasure = _erasure(job_id, parts, places, order.scan and not store.sealed)
            portions = {store.keys.user_tag(part.view.user_id): _portion(part) for part in parts}
            summary = {
                "job": job_id,
                "outcome": outcome,
                "kept": kept,
                "selection": self.readers.account(request) | {"reasons": _reasons(parts)},
                "users": list(portions),
                "all_users": request.user_id is None,
                "selector": request.selector,
                "match": request.match,
                "strict": request.strict,
                "matched": sum(part.loss.matched for part in parts),
                "counts": erasure.counts,
                "exports": [id for part in parts for id in part.loss.exports],
                # People who ask for their own erasure would otherwise be named by it.
                "actor": "the user" if order.actor in erasure.user_ids else order.actor,
                "reference": order.reference,
            }
            for view, _, loss in parts:
                if loss.change != Change():
                    view.apply(loss.change)
            store.block([*erasure.ids, *(id for part in parts for id in part.loss.blocked)])
            log.append(store, "block", summary, write_annex(portions))
            # A crash cannot lose what no later step needs, so then no copy is kept.
            escrow, key = into_escrow(erasure) if any(place.needs_escrow(erasure) for place in places) else (b"", b"")
            redo = [id for part in parts for id in part.loss.redo][:MAX_REDO_IDS]
            ledger = {
                # Leased before the job can be seen, so that a process which opens the store leaves it to us.
                "claim": lease(),
                "receipt": summary | {"redo": redo, "follows": order.follows},
                "signed": False,
                "places": [place.name for place in places if place.lasting],
                "in_ram": [place.name for place in places if not place.lasting],
                "adapters": list(erasure.examples),
                "done": {},
            }
            store.put_job(job := Job(job_id, ledger, escrow), key)
            return [(job, erasure)]

    def _understood(self, request: Request) -> Request:
        """Whatever takes a model, which is done before any lock is taken."""
        if request.selector is Selector.ASKED_IN:
            if (asked := asked_in(self.views, self.readers.first, request)) is None:
                raise InputError(
                    "asked_in needs the id of a message in which this user asks to have something forgotten."
                )
            request = asked
        return self.readers.read(request, self._users(request)) if request.match == "meaning" else request

    def _is_approved(self, order: Order, request: Request, digest_of: Callable[[Request], str]) -> bool:
        """The caller may have approved the plan as it was before they amended it."""
        earlier = order.planned or request
        unamended = replace(request, thorough=earlier.thorough, add=earlier.add, drop=earlier.drop)
        return unamended != request and order.approved == digest_of(unamended)

    def _users(self, request: Request) -> list[str]:
        if request.replay is not None:
            return list(request.replay)
        return self.views.store.user_ids() if request.user_id is None else [request.user_id]

    def _view(self, user_id: str) -> View:
        """For a caller that holds a snapshot of the store open."""
        with self.views.reading(user_id, salvage=True) as view:
            return view

    def _parts(
        self,
        view_of: Callable[[str], View],
        request: Request,
        places: Sequence[WholePlace],
        job_id: str,
    ) -> list[_Part]:
        """Those of the users named, and of everyone whom a shard has told what they lose."""

        def part(view: View, selection: Selection, theirs: Borrowed) -> _Part:
            reach, loss = walk(view, request, selection, theirs), Loss(job_id)
            for place in places:
                place.block(reach, loss)
            return _Part(view, reach, loss)

        parts = {}
        for user in self._users(request):
            # With all users, those who lose nothing are left to the cache, which has a cap.
            view = view_of(user) if request.user_id else self._view(user)
            found = part(view, select(view, request), Borrowed())
            if found.matters or found.loss.near_misses:
                parts[user] = found._replace(view=view_of(user))
        links = self.views.store.artifacts("link")
        while reached := {
            user: theirs
            for user, theirs in borrowed(links, ((p.view.lineage, p.reach.touched) for p in parts.values())).items()
            if user not in parts or parts[user].reach.borrowed != theirs
        }:
            for user, theirs in reached.items():
                parts[user] = part(view_of(user), parts[user].reach.selection if user in parts else Selection(), theirs)
        _check_amendments(request, list(parts.values()))
        return list(parts.values())


def _check_amendments(request: Request, parts: Sequence[_Part]) -> None:
    going = {match.id for part in parts for match in part.loss.matches} | {id for p in parts for id in p.reach.touched}
    dropped = {id for part in parts for id, why in part.reach.selection.near_misses.items() if why is Reason.DROPPED}
    held = {id for part in parts for id in part.reach.selection.restricted}
    if set(request.add) - going - held or set(request.drop) - dropped:
        raise InputError("An id in add or drop is no clause of this memory. Take them from a new dry run.")
    if going.intersection(request.drop):
        raise InputError("A dropped clause was made from text that goes, so it cannot stay. Drop its source too.")


def _reasons(parts: Sequence[_Part]) -> dict[str, int]:
    return dict(Counter(match.why.name.lower() for part in parts for match in part.loss.matches))


def _erasure(job_id: str, parts: Sequence[_Part], places: Sequence[WholePlace], scan: bool) -> Erasure:
    losses = [part.loss for part in parts]
    return Erasure(
        job_id=job_id,
        user_ids=tuple(part.view.user_id for part in parts),
        ids=tuple(id for loss in losses for id in sorted(loss.ids)),
        texts=tuple(dict.fromkeys(text for loss in losses for text in loss.texts)),
        vectors=tuple(vector for loss in losses for vector in loss.vectors if scan),
        caches=tuple(id for loss in losses for id in loss.caches),
        examples={line: pairs for loss in losses for line, pairs in loss.examples.items()},
        scan=scan,
        redacted=tuple(id for loss in losses for id in loss.redacted),
        counts={name: sum(loss.counts[name] for loss in losses) for place in places for name in place.counted},
    )


def _found_elsewhere(parts: Sequence[_Part], places: Sequence[WholePlace]) -> bool:
    """An application's place may have something of a user's although the store has nothing."""
    erasure = _erasure("", parts, places, scan=False)
    return any(place.preview(erasure) for place in places if place.lasting and not place.built_in)


def _portion(part: _Part) -> Portion:
    clauses, loss = part.reach.clauses, part.loss
    kept: defaultdict[int, list[str]] = defaultdict(list)
    for digest, period in loss.change.fingerprints:
        kept[period].append(digest.hex())
    period = max([*kept, 0])
    return Portion(
        [id for id in clauses if id in loss.ids],
        [id for id in (*sorted(loss.ids), *loss.blocked) if id not in clauses],
        loss.metadata,
        loss.threads,
        kept[MIXED],
        loss.restricted,
        kept[RUNS],
        kept[period] if period else [],
        period,
    )


def _digest(parts: Sequence[_Part]) -> str:
    agreed = sorted(item for part in parts for item in (*part.loss.ids, *part.loss.digest))
    return hashlib.sha256(json.dumps(agreed).encode()).hexdigest()[:24]
