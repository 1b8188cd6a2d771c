"""Step 1 of a forget: work out what goes, and take it out of every reader's sight in one transaction."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeAlias

from olvido import inputs
from olvido.errors import PlanChangedError, StoreError
from olvido.forgetting.guard import Guard
from olvido.forgetting.jobs import Blocked, Jobs, job_lock
from olvido.forgetting.quotes import find_quotes
from olvido.forgetting.removal import Removal
from olvido.forgetting.request import Plan, Request
from olvido.forgetting.sealing import seal
from olvido.forgetting.select import Selection, select
from olvido.forgetting.sharing import Borrowed, borrowed
from olvido.forgetting.walk import walk
from olvido.models.chat import ChatModel
from olvido.places import Erasure
from olvido.proof import log
from olvido.proof.receipt import Receipt
from olvido.recall.embedding import Embedding
from olvido.recall.views import View, Views
from olvido.records import Progress, new_id, no_progress
from olvido.store.rows import Job
from olvido.upkeep.meaning import Description, Meant, describe, second_opinion

MAX_REDO_IDS = 1000
Claim: TypeAlias = Callable[[], str]
"""Takes the claim that a batch of jobs shares, the first time, and gives its id."""
_COUNTS = (
    "clauses",
    "messages_erased",
    "messages_redacted",
    "derived_erased",
    "metadata_entries",
    "replies_kept",
    "held",
    "threads",
    "to_rebuild",
)


@dataclass(frozen=True, slots=True, repr=False)
class Order:
    """How a request is to be carried out. `approved` is the digest of the plan that it must still match.

    `blocked` is told the job's id as soon as step 1 is durable.
    """

    scan: bool = True
    actor: str | None = None
    reference: str | None = None
    approved: str | None = None
    quick: bool = False
    progress: Progress = no_progress
    blocked: Callable[[str], object] | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Forgetter:
    views: Views
    embedding: Embedding
    guard: Guard
    jobs: Jobs
    llm: ChatModel | None

    @classmethod
    def for_repairs(cls, views: Views, jobs: Jobs) -> "Forgetter":
        """To erase again, by id, what was erased before. It needs no model, and adds no fingerprints."""
        return cls(views, Embedding(views.store, None), Guard(views.store.keys, False), jobs, None)

    def plan(self, request: Request) -> Plan:
        request, description = self._understood(request)
        with self.views.store.reading():
            removals = self._removals(self._view, request, description)
            erasure = _erasure("", removals, scan=False)
            matches = tuple(match for removal in removals for match in removal.matches())
            near_misses = tuple(match for removal in removals for match in removal.near_misses())
            digest, counts = _digest(removals), _counts(removals)
        places = {place.name: place.preview(erasure) for place in self.jobs.places()}
        return Plan(request, digest, matches, near_misses, counts, places)

    def forget(self, asked: Sequence[tuple[Request, Order]]) -> list[Receipt]:
        """Each is blocked in a transaction of its own. They share the later steps, which go by the first order."""
        understood = [(*self._understood(request), order) for request, order in asked]
        return self.carry_out([partial(self.block, *arguments) for arguments in understood], asked[0][1])

    def carry_out(self, transactions: Sequence[Callable[[Claim], list[Blocked]]], order: Order) -> list[Receipt]:
        store, blocked = self.views.store, list[Blocked]()
        with ExitStack() as claims:

            @cache
            def claim() -> str:
                claims.enter_context(store.claim(job_lock(id := new_id()), wait=True))
                return id

            try:
                for transaction in transactions:
                    blocked += store.retrying(partial(transaction, claim))
                if order.blocked:
                    self.jobs.write_journal()
                    for job, _ in blocked:
                        order.blocked(job.id)
                return self.jobs.run(blocked, quick=order.quick, progress=order.progress)
            except StoreError as error:
                if not blocked:
                    raise
                done = "The records are" if len(blocked) >= len(transactions) else f"{len(blocked)} requests are"
                raise StoreError(f"{error} {done} blocked already; `olvido resume` signs the receipt.") from error

    def block(self, request: Request, description: Description | None, order: Order, claim: Claim) -> list[Blocked]:
        with self.views.writing() as view_of:
            # Claimed before the job can be seen, so that a process which opens the store leaves it to us.
            return [self._block(claim(), request, order, self._removals(view_of, request, description))]

    def _understood(self, request: Request) -> tuple[Request, Description | None]:
        """The slow part of matching by meaning, which is done before any lock is taken."""
        if request.match != "meaning":
            return request, None
        description = describe(self.embedding, request.about, request.user_id)
        self.embedding.check()
        if self.llm and request.confirmed is None:
            confirmed: list[str] = []
            # One user at a time, so that no prompt holds two users' text.
            for user_id in self._users(request):
                with self.views.reading(user_id) as view:
                    near = select(view, request, description, 0).near_misses
                    doubtful = Meant(near_misses=near).doubtful(view)
                confirmed += second_opinion(self.llm, request.about, doubtful)
            request = replace(request, confirmed=tuple(confirmed))
        return request, description

    def _users(self, request: Request) -> list[str]:
        if request.replay is not None:
            return list(request.replay)
        return self.views.store.user_ids() if request.user_id is None else [request.user_id]

    def _view(self, user_id: str) -> View:
        """For a caller that holds a snapshot of the store open."""
        with self.views.reading(user_id) as view:
            return view

    def _removals(
        self, view_of: Callable[[str], View], request: Request, description: Description | None
    ) -> list[Removal]:
        """Those of the users named, and of everyone whom a shard has told what they lose."""
        removals = {}
        for user in self._users(request):
            # With all users, those who lose nothing are left to the cache, which has a cap.
            view = view_of(user) if request.user_id else self._view(user)
            removal = self._removal(view, request, select(view, request, description, inputs.now()), Borrowed())
            if request.user_id or removal.does_something or removal.selection.near_misses:
                removals[user] = replace(removal, view=view_of(user))
        links = self.views.store.artifacts("link")
        while reached := {
            user: theirs
            for user, theirs in borrowed(links, ((r.view.lineage, r.reach.touched) for r in removals.values())).items()
            if user not in removals or removals[user].borrowed != theirs
        }:
            for user, theirs in reached.items():
                own = removals[user].selection if user in removals else Selection()
                removals[user] = self._removal(view_of(user), request, own, theirs)
        return list(removals.values())

    def _removal(self, view: View, request: Request, selection: Selection, theirs: Borrowed) -> Removal:
        bulk = request.selector in ("session_id", "everything", "expired", "superseded", "rewind")
        reach = walk(view, selection, theirs, about=request.about, strict=request.strict, bulk=bulk)
        named = request.user_id in (None, view.user_id)
        if request.selector == "everything" and named and not reach.held:
            reach.artifacts.update(view.lineage.artifacts)
        return Removal(
            view, selection, reach, theirs, find_quotes(view, request, reach, self.views.store.keys, named=named)
        )

    def _block(self, claim: str, request: Request, order: Order, removals: list[Removal]) -> Blocked:
        store, job_id = self.views.store, new_id()
        if order.approved is not None and order.approved != _digest(removals):
            raise PlanChangedError("Memory has changed since that plan was made. Nothing was erased: do a new dry run.")
        removals = [removal for removal in removals if removal.does_something or request.user_id]
        erasure = _erasure(job_id, removals, order.scan and not store.sealed)
        changes = [removal.change(job_id, self.guard, request.selector) for removal in removals]
        redo = [id for removal in removals for id in removal.redo()]
        tags = [store.keys.user_tag(user) for user in erasure.user_ids]
        facts = {
            "job": job_id,
            "users": tags,
            "all_users": request.user_id is None,
            "selector": request.selector,
            "match": request.match,
            "strict": request.strict,
            "matched": sum(removal.matched for removal in removals),
            "counts": _counts(removals)
            | {"redo": len(redo), "fingerprints": sum(len(c.fingerprints) for c in changes)},
            "exports": [copy.id for removal in removals for copy in removal.artifacts("export")],
            # People who ask for their own erasure would otherwise be named by it.
            "actor": "the user" if order.actor in erasure.user_ids else order.actor,
            "reference": order.reference,
        }
        shares = {}
        for tag, removal, change in zip(tags, removals, changes, strict=True):
            shares[tag] = removal.share(change, store.keys)._asdict()
            if change.removed or change.records or change.artifacts:
                removal.view.apply(change)
        store.block([*erasure.ids, *(id for removal in removals for id in removal.quotes.blocked)])
        log.append(store, "block", facts, json.dumps(shares, separators=(",", ":")))
        # A crash cannot lose what no later step needs, so then no copy is kept.
        needed = erasure.scan or erasure.examples or erasure.caches or self.jobs.has_registered
        sealed, key = seal(erasure) if needed else (b"", b"")
        state = {
            "claim": claim,
            "receipt": facts | {"redo": redo[:MAX_REDO_IDS], "follows": None},
            "places": [place.name for place in self.jobs.places()],
            "adapters": list(erasure.examples),
            "done": {},
        }
        job = Job(job_id, state, sealed)
        store.put_job(job, key)
        return job, erasure


def _erasure(job_id: str, removals: Sequence[Removal], scan: bool) -> Erasure:
    return Erasure(
        job_id=job_id,
        user_ids=tuple(removal.view.user_id for removal in removals),
        ids=tuple(id for removal in removals for id in removal.ids()),
        texts=tuple(dict.fromkeys(text for removal in removals for text in removal.texts())),
        vectors=tuple(clause.vector for removal in removals for clause in removal.clauses if scan),
        caches=tuple(cache.id for removal in removals for cache in removal.artifacts("cache")),
        examples={line: pairs for removal in removals for line, pairs in removal.examples().items()},
        scan=scan,
    )


def _counts(removals: Sequence[Removal]) -> dict[str, int]:
    total = sum((removal.counts() for removal in removals), Counter[str]())
    return {name: total[name] for name in _COUNTS}


def _digest(removals: Sequence[Removal]) -> str:
    """Caches are left out: they come and go, and dropping one loses nothing."""
    parts = [
        *(id for removal in removals for id in removal.ids()),
        *(line for removal in removals for line in removal.examples()),
        *(f"{id}:quoted" for removal in removals for id in removal.quotes.texts.values()),
        *(f"{id}:{len(keys)}" for removal in removals for id, keys in removal.reach.metadata.items()),
    ]
    return hashlib.sha256(json.dumps(sorted(parts)).encode()).hexdigest()[:24]
