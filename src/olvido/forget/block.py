"""The first step of a forget: work out what goes, and take it out of every reader's sight in one transaction."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeAlias

from olvido.errors import InputError, NoMatchError, PlanChangedError, StoreError
from olvido.forget.job import Blocked, Jobs, into_escrow, job_lease
from olvido.forget.kept_items import keepers_for
from olvido.forget.place import Visit, WholePlace
from olvido.forget.proposals import asked_in
from olvido.forget.reading import Readers
from olvido.forget.request import Order, Plan, Request
from olvido.forget.survey import Part, Surveyor, users_of
from olvido.language.identifiers import close_ids
from olvido.lineage.cache import Views
from olvido.lineage.views import View
from olvido.places import Erasure
from olvido.proof import log
from olvido.proof.annex import Portion, write_annex
from olvido.proof.fingerprints import MIXED, RUNS
from olvido.proof.receipt import Receipt, outcome_of
from olvido.proof.slip import requester
from olvido.reasons import Kept, Outcome, Selector
from olvido.records import new_id
from olvido.store.rows import Change, Job
from olvido.switching import giving_way

MAX_REDO_IDS = 1000
Lease: TypeAlias = Callable[[], str]
"""Takes the lease that a batch of jobs shares, the first time, and gives its id."""
Escrow: TypeAlias = tuple[Erasure, bytes, bytes]
"""What goes, an encrypted copy of that for the later steps, and its key."""
_NO_MATCH = {
    Outcome.NOTHING_FOUND: "Nothing was found, so nothing was erased. Try a dry run with other words.",
    Outcome.NO_SUCH_USER: "There is no such user, so nothing was erased. A dry run names any with a similar id.",
}


@dataclass(frozen=True, slots=True, repr=False)
class Forgetter:
    views: Views
    jobs: Jobs
    readers: Readers

    @giving_way()
    def plan(self, request: Request, *, expect_match: bool = False) -> Plan:
        request, places = self._understood(request), self.jobs.places.all(Visit())
        with self._looking(request) as view_of:
            parts = Surveyor(self.views, places, "").parts(view_of, request)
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
        if user_id is None:
            return ()
        with self.views.reading(user_id, salvage=True) as view:
            known = view.lineage.has_any
        return () if known else tuple(close_ids(user_id, self.views.store.user_ids()))

    def _outcome(self, request: Request, parts: Sequence[Part]) -> tuple[Outcome, dict[str, int]]:
        kept = {why.value: sum(part.loss.kept[why] for part in parts) for why in Kept}
        known = request.user_id is None or parts[0].view.lineage.has_any or len(parts) > 1
        return outcome_of(sum(part.loss.matched for part in parts), kept, known=known), kept

    @giving_way()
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
        understood = [
            (self._understood(request), replace(o, requester=requester(self.views.store, o.reference, request.user_id)))
            for request, o in asked
        ]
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

    @contextmanager
    def transaction(self, user_id: str | None) -> Iterator[bool]:
        """For one user, unless a shard or an item may lead to others. Yields whether it is alone among writers."""
        if user_id is not None:
            with self.views.together(user_id):
                if not (self.views.store.artifacts("link") or self.views.store.keepers.of(user_id)):
                    yield False
                    return
        with self.views.together():
            yield True

    def block(self, request: Request, order: Order, lease: Lease) -> list[Blocked]:
        """What goes is worked out first, and again under the write lock only for a user who has changed meanwhile."""
        surveyor, user_id = Surveyor(self.views, self.jobs.places.all(Visit()), new_id()), request.user_id
        with self._looking(request) as view_of:
            if user_id is None or self.views.store.in_transaction:
                parts, version = [], None
                surveyor.spare(request)
            else:
                parts, version = self._decide(surveyor, view_of, request, order), view_of(user_id).version
            escrow = self._escrow(surveyor, parts, order)
            with self.transaction(user_id) as alone, self._saving(None if alone else user_id) as view_of:
                if alone or len(parts) != 1 or view_of(parts[0].view.user_id).version != version:
                    parts = self._decide(surveyor, view_of, request, order)
                    escrow = self._escrow(surveyor, parts, order)
                parts = [part._replace(view=view_of(part.view.user_id)) for part in parts]
                return [self._commit(surveyor, parts, request, order, lease, escrow)]

    @contextmanager
    def _saving(self, user_id: str | None) -> Iterator[Callable[[str], View]]:
        if user_id is None:
            with self.views.writing_alone(salvage=True) as view_of:
                yield view_of
        else:
            with self.views.writing(user_id, salvage=True) as view:
                yield {user_id: view}.__getitem__

    def _decide(self, surveyor: Surveyor, view_of: Callable[[str], View], request: Request, order: Order) -> list[Part]:
        parts = surveyor.parts(view_of, request)
        if order.approved not in (None, _digest(parts)) and not self._is_approved(
            order, request, lambda unamended: _digest(replace(surveyor, spared={}).parts(view_of, unamended))
        ):
            raise PlanChangedError("Memory has changed since that plan was made. Nothing was erased: do a new dry run.")
        outcome, _ = self._outcome(request, parts)
        if order.expect_match and outcome in _NO_MATCH and not _found_elsewhere(parts, surveyor.places):
            raise NoMatchError(_NO_MATCH[outcome])
        return parts

    def _escrow(self, surveyor: Surveyor, parts: list[Part], order: Order) -> Escrow:
        """A crash cannot lose what no later step needs, so then no copy is kept."""
        places, scan = surveyor.places, order.scan and not self.views.store.sealed
        erasure = _erasure(surveyor.job_id, [part for part in parts if part.matters], places, scan)
        erasure = replace(erasure, reference=order.reference)
        return erasure, *(into_escrow(erasure) if any(place.needs_escrow(erasure) for place in places) else (b"", b""))

    def _commit(
        self, surveyor: Surveyor, parts: list[Part], request: Request, order: Order, lease: Lease, kept_aside: Escrow
    ) -> Blocked:
        store, job_id, places = self.views.store, surveyor.job_id, surveyor.places
        outcome, kept = self._outcome(request, parts)
        parts = [part for part in parts if part.matters]
        for commit in (commit for part in parts for commit in part.loss.commits):
            commit()
        erasure, escrow, key = kept_aside
        further = {name: count for place in places for name, count in place.block_outside(request).items()}
        erasure = replace(erasure, counts={**erasure.counts, **further})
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
            **({"requester": order.requester} if order.requester else {}),
        }
        for view, _, loss in parts:
            if loss.change != Change():
                view.apply(loss.change)
        store.block([*erasure.ids, *(id for part in parts for id in part.loss.blocked)])
        log.append(store, "block", summary, write_annex(portions))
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
        return job, erasure

    def _understood(self, request: Request) -> Request:
        """Whatever takes a model, which is done before any lock is taken."""
        if request.selector is Selector.ASKED_IN:
            if (asked := asked_in(self.views, self.readers.first, request)) is None:
                raise InputError(
                    "asked_in needs the id of a message in which this user asks to have something forgotten."
                )
            request = asked
        if request.match != "meaning":
            return request
        return self.readers.read(request, users_of(self.views.store, request) + keepers_for(self.views.store, request))

    def _is_approved(self, order: Order, request: Request, digest_of: Callable[[Request], str]) -> bool:
        """The caller may have approved the plan as it was before they amended it."""
        earlier = order.planned or request
        unamended = replace(request, thorough=earlier.thorough, add=earlier.add, drop=earlier.drop)
        return unamended != request and order.approved == digest_of(unamended)

    @contextmanager
    def _looking(self, request: Request) -> Iterator[Callable[[str], View]]:
        """Views that stay as they are, with no lock on the store. Only the user who is named waits."""

        @cache
        def view_of(user_id: str) -> View:
            with self.views.reading(user_id, salvage=True) as view:
                return view if user_id == request.user_id else view.copy()

        with nullcontext() if request.user_id is None else self.views.turn(request.user_id):
            yield view_of


def _reasons(parts: Sequence[Part]) -> dict[str, int]:
    return dict(Counter(match.why.name.lower() for part in parts for match in part.loss.matches))


def _erasure(job_id: str, parts: Sequence[Part], places: Sequence[WholePlace], scan: bool) -> Erasure:
    losses = [part.loss for part in parts]
    return Erasure(
        job_id=job_id,
        user_ids=tuple(part.view.user_id for part in parts),
        whole_users=tuple(part.view.user_id for part in parts if _loses_everything(part)),
        ids=tuple(id for loss in losses for id in sorted(loss.ids)),
        texts=tuple(dict.fromkeys(text for loss in losses for text in loss.texts)),
        vectors=tuple(vector for loss in losses for vector in loss.vectors if scan),
        caches=tuple(id for loss in losses for id in loss.caches),
        examples={line: pairs for loss in losses for line, pairs in loss.examples.items()},
        scan=scan,
        redacted=tuple(id for loss in losses for id in loss.redacted),
        counts={name: sum(loss.counts[name] for loss in losses) for place in places for name in place.counted},
    )


def _loses_everything(part: Part) -> bool:
    return part.reach.request.selector is Selector.EVERYTHING and part.reach.named and not part.loss.kept[Kept.HOLD]


def _found_elsewhere(parts: Sequence[Part], places: Sequence[WholePlace]) -> bool:
    """An application's place may have something of a user's although the store has nothing."""
    erasure = _erasure("", parts, places, scan=False)
    return any(place.preview(erasure) for place in places if place.lasting and not place.built_in)


def _portion(part: Part) -> Portion:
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


def _digest(parts: Sequence[Part]) -> str:
    agreed = sorted(item for part in parts for item in (*part.loss.ids, *part.loss.digest))
    return hashlib.sha256(json.dumps(agreed).encode()).hexdigest()[:24]
