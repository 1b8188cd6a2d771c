"""`Engine`: the parts of an open store, and the writes and forgets that take several of them."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from olvido import inputs
from olvido.errors import (
    InputError,
    MissingExtraError,
    ModelError,
    OlvidoError,
    OlvidoWarning,
    PlanChangedError,
    StoreError,
)
from olvido.forget import holds
from olvido.forget.block import Forgetter, Lease
from olvido.forget.guard import Guard
from olvido.forget.job import Blocked, Jobs
from olvido.forget.kept_items import list_keepers
from olvido.forget.place import Visit
from olvido.forget.places import Places
from olvido.forget.proposals import asked_in
from olvido.forget.reading import Readers
from olvido.forget.request import Order, Plan, Request
from olvido.forget.runs import NO_RUN, SIZE
from olvido.language.asking import may_ask
from olvido.language.readers.llm import LlmReader
from olvido.language.readers.local.reader import LocalReader
from olvido.language.readers.protocol import Reader
from olvido.lineage.cache import DEFAULT_CACHE_MB, Views
from olvido.lineage.threads import thread_nodes
from olvido.lineage.views import View
from olvido.models.chat import ChatModel
from olvido.proof import fingerprints, log
from olvido.proof.fingerprints import CUTOFF
from olvido.proof.journal import Journal
from olvido.proof.proofs import Prover
from olvido.proof.receipt import Receipt
from olvido.proof.slip import requester
from olvido.reasons import Selector
from olvido.recall.embedders import Embedder
from olvido.recall.embedding import Embedding
from olvido.recall.rerank import Reranker
from olvido.records import Progress, Record, no_progress
from olvido.store.backend import Damaged
from olvido.store.opening import AnyStore
from olvido.store.rows import Change, ClauseRow
from olvido.upkeep.consolidation import consolidate
from olvido.upkeep.writing import Writer
from olvido.weights.adapters import owners
from olvido.weights.builds import Builds

T = TypeVar("T")
ERASE_INFERRED_AFTER = timedelta(days=30)


class Engine:
    """What the agent, the server, the integrations and the admin commands work with. Making one changes nothing.

    Its arguments are those of `Memory`; one that is `repairing` only erases again what was erased before.
    It is for Olvido's own parts, and may change between releases.
    """

    def __init__(
        self,
        store: AnyStore,
        *,
        journal: Journal | None = None,
        embedder: Embedder | str | None = None,
        reader: Reader | None = None,
        llm: ChatModel | None = None,
        guard: bool | None = None,
        superseded: str = "keep",
        erase_inferred_after: timedelta = ERASE_INFERRED_AFTER,
        cache_bytes: int = DEFAULT_CACHE_MB * 2**20,
        train: bool = True,
        progress: Progress = no_progress,
        repairing: bool = False,
        embed_all: bool = False,
    ) -> None:
        self.store, self.llm, self.progress, self._superseded = store, llm, progress, superseded
        self.reader: Reader = reader or LocalReader()
        self.second_reader = LlmReader(llm, self.reader) if llm else None
        self.reranker = Reranker()
        self._embed_all = embed_all
        self.warned: set[str] = set()
        self.views = Views(store, cache_bytes)
        self.guard, self.builds = Guard(store, False if repairing else guard), Builds(self.views)
        self.places = Places(self.builds, self.guard, wait_for_absent=not repairing)
        self._delay = erase_inferred_after // timedelta(microseconds=1)
        self.jobs, self.prover = Jobs(store, self.places, journal, train=train), Prover(store)
        self._use(Embedding(store, embedder))

    def _use(self, embedding: Embedding) -> None:
        self.embedding = embedding
        self.writer = Writer(self.store, embedding, self.guard, self.second_reader is not None, self._embed_all)
        readers = Readers(self.views, embedding, self.guard, self.reader, self.second_reader)
        self.forgetter = Forgetter(self.views, self.jobs, readers)

    def recover(self) -> list[Receipt]:
        """Carry on with what a crash interrupted, short of training, and erase what has expired."""
        signed: list[Receipt] = []
        # If the disk is full the work stays pending, and what it concerns stays out of sight.
        with suppress(StoreError):
            if fingerprints.clean_format_1(self.store):
                self.jobs.write_journal()
            self.store.index_log()
            list_keepers(self.views)
            self.store.purge(wait=False)
            signed += self.jobs.resume(Visit(quick=True))
            signed += self.expire(quick=True)
        return signed

    def close(self) -> None:
        self.views.clear()
        self.store.close()

    def reading(self, user_id: str) -> AbstractContextManager[View]:
        return self.views.reading(user_id)

    def write(self, user_id: str, operation: Callable[[View], T]) -> T:
        """Run an operation on the user's view, all or nothing, and again if its transaction is lost."""

        def attempt() -> tuple[T, bool]:
            with self.views.writing(user_id) as view:
                self.embedding.adopt()
                return operation(view), _supersedes(view)

        result, updated = self.store.retrying(attempt)
        if updated:
            self.after_supersession(user_id)
        return result

    def after_supersession(self, user_id: str) -> None:
        # The update stands whether or not this succeeds; until it does, the adapter is out of service.
        with suppress(OlvidoError):
            self.builds.refresh(user_id, self.progress, load=False)
        if self._superseded == "erase":
            self._erase_superseded(user_id)
        self.places.caches.cut_all(user_id)

    def _erase_superseded(self, user_id: str) -> list[Receipt]:
        """What a key or the caller replaced goes now. What a reader only inferred is given time to be undone."""
        now = inputs.now()
        with self.views.writing(user_id) as view:
            sure, guessed = view.lineage.superseded()
            if waiting := [c._replace(due=max(now, c.until or 0) + self._delay) for c in guessed if c.due is None]:
                view.apply(Change(clauses=waiting))
            times = [(c, c.until) for c in sure] + [(c, c.due) for c in (*guessed, *waiting)]
            record_of = view.lineage.record_of
            going = any(at is not None and at <= now and not record_of(clause).held for clause, at in times)
        asked = Request(user_id, Selector.SUPERSEDED), Order(scan=False, quick=True)
        return self.forgetter.forget([asked]) if going else []

    def forget(self, asked: Sequence[tuple[Request, Order]]) -> list[Receipt]:
        """Carry out the requests, and then make again the summaries that they erased."""
        receipts = self.forgetter.forget(
            [(request, replace(order, progress=self.progress)) for request, order in asked]
        )
        tags = {tag for receipt in receipts if receipt.counts["to_rebuild"] for tag in receipt.entry["users"]}
        if tags and not asked[0][1].quick:
            # The erasure stands whether or not this succeeds; `consolidate` can be called again.
            with suppress(OlvidoError):
                for user in self.store.user_ids():
                    if self.store.keys.user_tag(user) in tags:
                        self.consolidate(user)
        # A receipt cannot name a user, so whoever asked is told beside it.
        return [
            replace(receipt, similar_users=self.forgetter.similar_users(request.user_id))
            if not receipt.matched
            else receipt
            for (request, _), receipt in zip(asked, receipts, strict=True)
        ]

    def notice(self, user_id: str, message: Record, policy: str) -> tuple[Plan | None, Receipt | None]:
        """If a new message asks for something to be forgotten: its plan, or its receipt if the policy is to erase."""
        if policy == "ignore" or not may_ask(message.text):
            return None, None
        try:
            request = asked_in(self.views, self.reader, Request(user_id, Selector.ASKED_IN, (message.id,)))
            # A whole memory or conversation is too much to lose to a misreading.
            if request and policy == "erase" and request.selector is Selector.ABOUT:
                return None, self.forget([(request, Order(actor="the user"))])[0]
            return self.forgetter.plan(request) if request else None, None
        except ModelError as error:
            # The message is stored, and an error would have the caller send it again.
            warnings.warn(f"A message was not read for a request to forget. {error}", OlvidoWarning, stacklevel=1)
            return None, None

    def expire(self, *, quick: bool = False) -> list[Receipt]:
        fingerprints.expire(self.store)
        order = Order(scan=not quick, quick=quick)
        asked = [(Request(user, Selector.EXPIRED), order) for user in self.store.expired_users(inputs.now())]
        return self.forget(asked) if asked else []

    def resume(self, *, routine: bool = False) -> list[Receipt]:
        receipts = [*self.jobs.resume(Visit(routine=routine, progress=self.progress)), *self.expire()]
        for user_id in owners(self.store) if self.jobs.train else ():
            with suppress(MissingExtraError, ModelError, Damaged):
                self.builds.refresh(user_id, self.progress, load=True)
        return receipts

    def rewinding(self, to: str, user_id: str) -> Request:
        """The request that rolls a session back to just before this message."""
        with self.reading(user_id) as view:
            row = view.lineage.records.get(inputs.name(to, "to"))
            if row is None or row.kind != "episode":
                raise InputError("rewind needs the id of one of this user's messages.")
            ids = [other.id for other in view.lineage.session(row.session_id) if other.kind == "episode"]
        return Request(user_id, Selector.REWIND, ids=tuple(ids[ids.index(to) :]))

    def hold(self, user_id: str, ids: Sequence[str], on: bool) -> list[Receipt]:
        def transaction(lease: Lease) -> list[Blocked]:
            with self.forgetter.transaction(user_id):
                with self.views.reading(user_id, salvage=True) as view:
                    restricted = holds.restricted_records(view.lineage)
                    records = {record for id in ids for record in restricted.get(id, ())}
                    # Lifting may erase a record, and the call must still be repeatable.
                    absent = restricted.keys() | (set() if on else self.store.blocked(ids))
                    nodes = self.writer.resolve(view, [id for id in ids if id in view.lineage or id not in absent])
                    records |= {clause.record_id for node in nodes for clause in view.lineage.wording(node)}
                    records |= {node.id for node in thread_nodes(view.lineage) if node.id in nodes}
                fields = {"users": [self.store.keys.user_tag(user_id)], "records": sorted(records)}
                log.append(self.store, "hold" if on else "release", fields)
                return holds.change_hold(self.forgetter, user_id, sorted(records), on, lease)

        receipts = self.forgetter.carry_out([transaction], Order(progress=self.progress))
        self.jobs.write_journal()
        if not on and self._superseded == "erase":
            receipts += self._erase_superseded(user_id)
        return receipts

    def restrict(self, request: Request, order: Order) -> Receipt:
        def unheld(plan: Plan) -> dict[str, list[str]]:
            found = {}
            for user_id in dict.fromkeys(filter(None, [request.user_id, *(match.user_id for match in plan.matches)])):
                with self.reading(user_id) as view:
                    found[user_id] = holds.to_keep(view, plan)
            return {user_id: ids for user_id, ids in found.items() if ids}

        requester(self.store, order.reference, request.user_id)
        if order.approved not in (None, (plan := self.forgetter.plan(request)).digest):
            raise PlanChangedError("Memory has changed since that plan was made. Nothing was done: do a new dry run.")
        for user_id, ids in unheld(plan).items():
            self.hold(user_id, ids, True)
        if unheld(plan := self.forgetter.plan(plan.request)):
            raise PlanChangedError("More was said meanwhile. The holds are set, and nothing else: do a new dry run.")
        return self.forget([(plan.request, replace(order, approved=plan.digest, planned=None))])[0]

    def drop_fingerprints(self, user_id: str, *, runs: bool) -> int:
        with self.views.writing(user_id) as view:
            change = fingerprints.drop(self.store, self.store.keys.user_tag(user_id), runs=runs)
            count = sum(len(view.lineage.fingerprints[period]) for period in change.dropped if period != CUTOFF)
            # A record's run has the messages round it, which may have been erased since.
            change.records += (
                r._replace(origin=r.origin[:SIZE] + NO_RUN) for r in view.lineage.records.values() if runs and r.origin
            )
            if change != Change():
                view.apply(change)
        if self.jobs.write_journal() or not self.store.purge():
            raise StoreError("They are out of use, but the journal or an open read keeps a copy. Run `olvido doctor`.")
        return count

    def consolidate(self, user_id: str) -> dict[str, int]:
        return dict(+consolidate(self.views, self.writer, self.llm, user_id, self.progress))

    def reembed(self, embedder: Embedder | str) -> int:
        """Only what is added while the rest is embedded is embedded under the write lock."""
        embedding, vectors = Embedding(self.store, embedder), dict[str, bytes]()
        writer = replace(self.writer, embedding=embedding)

        def embed(messages: Sequence[tuple[str | None, list[ClauseRow]]]) -> None:
            if new := [(role, parts) for role, parts in messages if any(c.id not in vectors for c in parts)]:
                found = writer.vectors([(role, [clause.statement for clause in parts]) for role, parts in new])
                vectors.update(zip((clause.id for _, parts in new for clause in parts), found, strict=True))
                self.progress("Embedding", len(vectors), None)

        for user_id in self.store.user_ids():
            with self.reading(user_id) as view:
                messages = _stored_messages(view)
            embed(messages)
        done = 0
        with self.views.writing_alone() as view_of:
            self.store.stages.give_up()
            for view in map(view_of, self.store.user_ids()):
                embed(messages := _stored_messages(view))
                if clauses := [clause for _, parts in messages for clause in parts]:
                    view.apply(Change(clauses=[c._replace(vector=vectors[c.id]) for c in clauses], reindex=True))
                    done += len(clauses)
            embedding.adopt(replace=True)
        self._use(embedding)
        self.store.stages.clear()
        self.store.purge(rewrite=True)
        return done


def _stored_messages(view: View) -> list[tuple[str | None, list[ClauseRow]]]:
    """The role and the clauses of each record, restricted ones too."""
    lineage = view.whole().lineage
    return [(row.role, lineage.parts(row.id)) for row in lineage.records.values()]


def _supersedes(view: View) -> bool:
    return any(clause.until is not None for change in view.unsaved for clause in change.clauses)
