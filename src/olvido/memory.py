"""`Memory`: the facade over a store."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, Self, TextIO, overload

from olvido import inputs
from olvido.branch import Branch
from olvido.consolidating import consolidate
from olvido.errors import InputError, MissingExtraError, ModelError, OlvidoError, StoreError
from olvido.forgetting.batches import read_batch
from olvido.forgetting.forgetter import Forgetter, Order
from olvido.forgetting.guard import Guard
from olvido.forgetting.jobs import Jobs
from olvido.forgetting.request import Plan, Request, read_request
from olvido.forgetting.scan import Scan, search_files
from olvido.importers import ImportOptions
from olvido.models.chat import ChatModel
from olvido.operations.backup import Backup, back_up
from olvido.operations.cluster import Ray, rebuild_on
from olvido.places import Place
from olvido.proof import log
from olvido.proof.journal import journal_of
from olvido.proof.log import Verification
from olvido.proof.receipt import Receipt
from olvido.recall.embedders import Embedder
from olvido.recall.embedding import Embedding
from olvido.recall.views import View, Views, cache_cap
from olvido.records import Progress, Record, id_of, no_progress
from olvido.store.opening import Location, open_store
from olvido.store.rows import Change
from olvido.transfer import exporting
from olvido.transfer.adapter_export import export_adapter
from olvido.transfer.importing import ImportReport, import_file
from olvido.upkeep.consolidation import entity_graph
from olvido.verbs import T, Verbs, source_ids
from olvido.weights.adapters import owners
from olvido.writing import Writer


class Memory(Verbs):
    """An agent's memory, in a private folder or in PostgreSQL. Threads can share one; each process opens its own.

    `store` defaults to `OLVIDO_STORE`, then to `olvido-data`. `embedder` is any callable from a list of
    strings to a 2-D float array, or the name of a built-in one. `llm` is a chat model that helps to
    find updates and to match descriptions. `superseded="erase"` keeps no history. With `guard=False` no
    fingerprint of erased text is kept or consulted. `progress` is told of long work. Opening carries on with
    any interrupted forget, short of training.

    A new store with a `keyring` (`OLVIDO_KEYRING`) holds only ciphertext, as one in PostgreSQL always does.
    `journal` (`OLVIDO_JOURNAL`) is the folder where erasures are recorded for restores. `cache_mb`
    (`OLVIDO_CACHE_MB`) caps the users' indexes in RAM. With `train=False` a forget leaves adapters out of
    service, for `olvido resume` to rebuild. With `create=False` a missing store is an error.
    """

    def __init__(
        self,
        store: Location | None = None,
        *,
        embedder: Embedder | str | None = None,
        llm: ChatModel | None = None,
        guard: bool = True,
        superseded: str = "keep",
        progress: Progress = no_progress,
        keyring: Location | None = None,
        journal: Location | None = None,
        cache_mb: float | None = None,
        train: bool = True,
        create: bool = True,
    ) -> None:
        if superseded not in ("keep", "erase"):
            raise InputError('superseded must be "keep" or "erase".')
        if not (llm is None or callable(llm)):
            raise InputError("llm must be a callable from messages to text, such as OpenAIModel(...).")
        self.progress, self._llm, self._erases_superseded = progress, llm, superseded == "erase"
        cap, self._whereabouts = cache_cap(cache_mb), (store, keyring)
        self._store = open_store(store, keyring, create=create)
        try:
            self._views = Views(self._store, cap)
            self._jobs = Jobs(self._views, journal_of(self._store, journal), train=train)
            self._use(Embedding(self._store, embedder), Guard(self._store.keys, guard))
            if embedder is not None:
                self._writer.embedding.check()
            self.resumed: list[Receipt] = []
            """The receipts that opening the store signed."""
            # If the disk is full the work stays pending, and what it concerns stays out of sight.
            with suppress(StoreError):
                self._store.purge(wait=False)
                self.resumed += self._jobs.resume(quick=True)
                self.resumed += self._expire(quick=True)
        except BaseException:
            self._store.close()
            raise

    def _use(self, embedding: Embedding, guard: Guard) -> None:
        self._writer = Writer(self._store, embedding, guard, self._llm)
        self._forgetter = Forgetter(self._views, embedding, guard, self._jobs, self._llm)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        self._views.clear()
        self._store.close()

    def _user(self, user_id: str | None) -> str:
        if user_id is None:
            raise InputError("user_id is needed: every memory belongs to a user.")
        return inputs.name(user_id, "user_id")

    def _owner(self, id: str) -> str | None:
        return self._store.owner(id)

    def _reading(self, user_id: str) -> AbstractContextManager[View]:
        return self._views.reading(user_id)

    def _write(self, user_id: str, operation: Callable[[View], T]) -> T:
        def attempt() -> tuple[T, bool]:
            with self._views.writing() as view_of:
                self._writer.embedding.adopt()
                return operation(view := view_of(user_id)), _supersedes(view)

        result, updated = self._store.retrying(attempt)
        if updated:
            self._after_supersession(user_id)
        return result

    @contextmanager
    def _writing(self) -> Iterator[Callable[[str], View]]:
        """As `_write`, for several users. It cannot be run again if the transaction is lost."""
        opened: dict[str, View] = {}
        with self._views.writing() as view_of:
            self._writer.embedding.adopt()
            yield lambda user_id: opened.setdefault(user_id, view_of(user_id))
            updated = [user_id for user_id, view in opened.items() if _supersedes(view)]
        for user_id in updated:
            self._after_supersession(user_id)

    def _after_supersession(self, user_id: str) -> None:
        # The update stands whether or not this succeeds; until it does, the adapter is out of service.
        with suppress(OlvidoError):
            self._jobs.builds.refresh(user_id, self.progress, load=False)
        if self._erases_superseded:
            self._forget(Request(user_id, "superseded"), Order(scan=False, quick=True))
        self._jobs.caches.cut_all(user_id)

    def _forget(self, request: Request, order: Order) -> Receipt:
        return self._forget_all([(request, order)])[0]

    def _forget_all(self, asked: Sequence[tuple[Request, Order]]) -> list[Receipt]:
        receipts = self._forgetter.forget(asked)
        tags = {tag for receipt in receipts if receipt.counts["to_rebuild"] for tag in receipt.entry["users"]}
        if tags and not asked[0][1].quick:
            # The erasure stands whether or not this succeeds; `consolidate` can be called again.
            with suppress(OlvidoError):
                for user in self.users():
                    if self._store.keys.user_tag(user) in tags:
                        self.consolidate(user_id=user)
        return receipts

    def _expire(self, *, quick: bool) -> list[Receipt]:
        order = Order(scan=not quick, quick=quick, progress=self.progress)
        asked = [(Request(user, "expired"), order) for user in self._store.expired_users(inputs.now())]
        return self._forget_all(asked) if asked else []

    def expire(self) -> list[Receipt]:
        """Erase what is past its `expires_at`. Opening a store does so too; no read serves it meanwhile."""
        return self._expire(quick=False)

    def hold(self, records: Iterable[str | Record] | str | Record, *, user_id: str, on: bool = True) -> None:
        """Put whole records under legal hold, where they survive forget and expiry, or release them."""
        ids = source_ids(records)

        def operation(view: View) -> None:
            nodes = self._writer.resolve(view, ids)
            rows = {c.record_id: view.lineage.record_of(c) for node in nodes for c in view.lineage.wording(node)}
            view.apply(Change(records=[row._replace(held=bool(on)) for row in rows.values()]))
            facts = {"users": [self._store.keys.user_tag(user_id)], "records": sorted(rows)}
            log.append(self._store, "hold" if on else "release", facts)

        self._write(self._user(user_id), operation)
        self._jobs.write_journal()

    def consolidate(self, *, user_id: str) -> dict[str, int]:
        """Build summaries, reflections and entities, and rebuild outdated ones. Returns how many of each."""
        return dict(+consolidate(self._views, self._writer, self._llm, self._user(user_id), self.progress))

    def entities(self, *, user_id: str) -> dict[str, list[str]]:
        """The entity graph that `consolidate` built: each name, with those that share a current fact with it."""
        with self._reading(self._user(user_id)) as view:
            return entity_graph(view.lineage)

    def unextracted(self, *, user_id: str) -> list[str]:
        """The ids of the messages that `extract` would read."""
        with self._reading(self._user(user_id)) as view:
            return [row.id for row in view.lineage.records.values() if row.unextracted]

    def extract(self, *, user_id: str) -> int:
        """Have the LLM read the messages that it has not: imported ones, and those it failed on. Returns how many."""
        if self._llm is None:
            raise InputError("extract needs an LLM. Open the store with Memory(..., llm=...).")
        waiting = self.unextracted(user_id=user_id)
        self._extract(user_id, waiting)
        return len(waiting)

    def users(self) -> list[str]:
        """Everyone who has a record."""
        return self._store.user_ids()

    def transaction(self, *, user_id: str) -> Branch:
        """A branch that commits when its `with` block ends, and aborts if the block raises."""
        return Branch(self._views, self._writer, self._user(user_id), self._write)

    def rewind(self, to: str | Record, *, user_id: str) -> Receipt:
        """Roll a session back to just before this message, as if the rest had never happened.

        What those messages superseded is current again, and unlike a forget it leaves no fingerprints.
        """
        return self._forget(self._rewinding(to, user_id), Order(scan=False, progress=self.progress))

    def _rewinding(self, to: str | Record, user_id: str) -> Request:
        id = inputs.name(id_of(to), "to")
        with self._reading(self._user(user_id)) as view:
            row = view.lineage.records.get(id)
            if row is None or row.kind != "episode":
                raise InputError("rewind needs the id of one of this user's messages.")
            ids = [other.id for other in view.lineage.session(row.session_id) if other.kind == "episode"]
        return Request(user_id, "rewind", ids=tuple(ids[ids.index(id) :]))

    def import_file(
        self,
        path: str | os.PathLike[str],
        *,
        user_id: str | None = None,
        infer: bool = True,
        options: ImportOptions | None = None,
    ) -> ImportReport:
        """Store a file's messages, all or none. Importing it again adds nothing, nor revives what was forgotten."""
        user = inputs.optional_name(user_id, "user_id")
        return import_file(
            self._views, self._writing, self._writer, Path(path), user, infer, options or ImportOptions(), self.progress
        )

    def export_file(
        self,
        file: str | os.PathLike[str] | TextIO,
        *,
        user_id: str | None = None,
        all_users: bool = False,
        format: str | None = None,
    ) -> int:
        """Write one user or all to a new file or a stream, which no forget can reach. Returns the number of records.

        `format` is `jsonl`, which `import_file` reads back with lineage and history, or `csv`.
        """
        if bool(all_users) == (user_id is not None):
            raise InputError("An export needs either user_id or all_users=True.")
        users = self.users() if all_users else [self._user(user_id)]
        if isinstance(file, str | os.PathLike):
            return exporting.write_file(self._views, users, format, Path(file))
        return exporting.write(self._views, users, format or "jsonl", file)

    @overload
    def forget(
        self,
        *,
        dry_run: Literal[True],
        user_id: str | None = ...,
        all_users: bool = ...,
        ids: Iterable[str] | None = ...,
        session_id: str | None = ...,
        about: str | None = ...,
        everything: bool = ...,
        match: str = ...,
        strict: bool = ...,
    ) -> Plan: ...

    @overload
    def forget(
        self,
        *,
        dry_run: Literal[False] = ...,
        user_id: str | None = ...,
        all_users: bool = ...,
        ids: Iterable[str] | None = ...,
        session_id: str | None = ...,
        about: str | None = ...,
        everything: bool = ...,
        match: str = ...,
        strict: bool = ...,
        plan: Plan | None = ...,
        scan: bool = ...,
        actor: str | None = ...,
        reference: str | None = ...,
    ) -> Receipt: ...

    def forget(
        self,
        *,
        dry_run: bool = False,
        user_id: str | None = None,
        all_users: bool = False,
        ids: Iterable[str] | None = None,
        session_id: str | None = None,
        about: str | None = None,
        everything: bool = False,
        match: str = "meaning",
        strict: bool = False,
        plan: Plan | None = None,
        scan: bool = True,
        actor: str | None = None,
        reference: str | None = None,
    ) -> Receipt | Plan:
        """Erase from records, what was derived from them, caches and weights, and sign a receipt.

        Give `user_id` (or `all_users=True`) and exactly one of `ids`, `session_id`, `about` and
        `everything`; or give the `plan` that `dry_run=True` returned. `strict` also erases replies that
        merely saw the target. `scan=False` skips the byte scan. `actor` and `reference` enter the receipt.
        """
        if plan is None:
            request = read_request(
                user_id=user_id,
                all_users=all_users,
                ids=ids,
                session_id=session_id,
                about=about,
                everything=everything,
                match=match,
                strict=strict,
            )
        elif not isinstance(plan, Plan) or user_id not in (None, plan.request.user_id):
            raise InputError("plan must be what forget(dry_run=True) returned, for the same user.")
        elif all_users or everything or strict or (ids, session_id, about) != (None, None, None):
            raise InputError("A plan already says what goes. Pass it without a selector.")
        else:
            request = plan.request
        if dry_run:
            return self._forgetter.plan(request)
        order = Order(
            scan=bool(scan),
            actor=inputs.optional_name(actor, "actor"),
            reference=inputs.optional_name(reference, "reference"),
            approved=plan.digest if plan else None,
            progress=self.progress,
        )
        return self._forget(request, order)

    def forget_many(
        self, requests: Iterable[Mapping[str, Any]] | str | os.PathLike[str], *, scan: bool = True
    ) -> list[Receipt]:
        """Carry out many requests with one scan, and one rebuild for each adapter. Returns a receipt for each.

        Give the arguments of `forget` for each, or a JSON, JSON Lines, CSV or xlsx file of them. If any is
        malformed, nothing is erased.
        """
        return self._forget_all(read_batch(requests, Order(scan=bool(scan), progress=self.progress)))

    def backup(self, folder: str | os.PathLike[str]) -> Backup:
        """Copy an embedded store, as it is at one moment, to a new folder. Readers and writers carry on meanwhile."""
        return back_up(self._store, self._jobs.journal, Path(folder))

    def resume(self, *, ray: str | Ray | None = None) -> list[Receipt]:
        """Carry on with every pending forget, training included. Each signs a receipt linked to its last.

        Adapters that hold a superseded value are built again too, if their model can be loaded here.
        With `ray`, the address of a Ray cluster, its workers do the training.
        """
        if ray is not None:
            expired = self._expire(quick=True)
            rebuild_on(Ray(ray) if isinstance(ray, str) else ray, self._store, *self._whereabouts)
            return [*expired, *self._jobs.resume(train=False, progress=self.progress)]
        receipts = [*self._jobs.resume(progress=self.progress), *self.expire()]
        for user_id in owners(self._store) if self._jobs.train else ():
            with suppress(MissingExtraError, ModelError):
                self._jobs.builds.refresh(user_id, self.progress, load=True)
        return receipts

    def export_adapter(self, folder: str | os.PathLike[str], *, user_id: str, adapter_id: str | None = None) -> str:
        """Copy a user's adapter to a PEFT folder. Returns the id by which later receipts list it as `not_covered`."""
        return export_adapter(self._views, self._user(user_id), Path(folder), adapter_id)

    def register(self, place: Place) -> None:
        """Have every forget by this object reach a place of your own, and report on it."""
        self._jobs.register(place)

    @property
    def public_key(self) -> str:
        """The key that verifies this store's receipts, as PEM."""
        return self._store.keys.public_key

    def receipts(self, *, user_id: str | None = None) -> list[Receipt]:
        return list(log.receipts(self._store, inputs.optional_name(user_id, "user_id")))

    def verify(self, receipt: Receipt | Sequence[Receipt] = (), *, public_key: str | None = None) -> Verification:
        """Check the audit log. A receipt kept elsewhere also shows whether the log was cut off before it."""
        held = [receipt] if isinstance(receipt, Receipt) else list(receipt)
        if not all(isinstance(item, Receipt) for item in held):
            raise InputError("verify takes receipts. Read one with Receipt.from_json.")
        return log.verify(self._store, held, self.public_key if public_key is None else public_key)

    def scan(self, text: str) -> Scan:
        """Search every byte of the store's files for a text."""
        return search_files(self._store, text)

    def reembed(self, embedder: Embedder | str) -> int:
        """Change to another embedder, all or nothing. Returns the number of clauses embedded."""
        embedding, done = Embedding(self._store, embedder), 0
        with self._views.writing() as view_of:
            for view in map(view_of, self.users()):
                if clauses := list(view.lineage.clauses.values()):
                    vectors = embedding([clause.statement for clause in clauses])
                    fresh = [c._replace(vector=v.tobytes()) for c, v in zip(clauses, vectors, strict=True)]
                    view.apply(Change(clauses=fresh, reindex=True))
                    done += len(clauses)
                    self.progress("Embedding", done, None)
            embedding.adopt(replace=True)
        self._use(embedding, self._writer.guard)
        self._store.purge()
        return done


def _supersedes(view: View) -> bool:
    return any(clause.until is not None for change in view.unsaved for clause in change.clauses)
