"""`Memory`: the public face of a store. Each call checks its arguments and hands them on."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Self, TextIO, Unpack, overload

from olvido import inputs
from olvido.errors import InputError
from olvido.forget.places.webhooks import TIMEOUT, Address
from olvido.forget.request import Fields, Order, Plan, read_request, with_fields
from olvido.forget.scan import Scan, search_files
from olvido.language.readers.protocol import Reader
from olvido.lineage.cache import cache_cap
from olvido.lineage.views import View
from olvido.memory.admin.backup import Backup, back_up
from olvido.memory.admin.cluster import Ray, resume_on
from olvido.memory.branch import Branch
from olvido.memory.desk.requests import Requests
from olvido.memory.desk.retention import Retention
from olvido.memory.desk.verbs import Answers
from olvido.memory.engine import ERASE_INFERRED_AFTER, Engine
from olvido.memory.files import exporting, importing
from olvido.memory.files.adapter_export import export_adapter
from olvido.memory.files.batches import read_batch
from olvido.memory.files.formats import ImportOptions
from olvido.memory.reading import ReadReport, read_all
from olvido.memory.verbs import T, source_ids
from olvido.models.chat import ChatModel
from olvido.places import Place
from olvido.proof.journal import journal_of
from olvido.proof.receipt import Receipt
from olvido.recall.embedders import Embedder
from olvido.records import Added, Progress, Record, id_of, no_progress
from olvido.store.opening import Location, open_store
from olvido.upkeep.consolidation import entity_graph


class Memory(Answers):
    """An agent's memory, in a private folder or in PostgreSQL. Threads can share one; each process opens its own.

    Opening it carries on with any interrupted forget, short of training.

    Args:
        store: A folder or a `postgresql://` URL. The default is `OLVIDO_STORE`, and then `olvido-data`.
        embedder: Any callable from a list of strings to a 2-D float array, or `"minilm"`, `"multilingual"` or
            `"sentence-transformers:MODEL"`. The default is the one that filled the store, and else `"minilm"`.
        reader: What judges meaning: see `Reader`. The default is a `LocalReader`.
        llm: A chat model that reads the conversations too when something is forgotten, gives a second opinion on
            updates, and words summaries.
        guard: With False, no fingerprint of erased text is kept or consulted. The store remembers what it was last
            given, and the default is that, or else True.
        superseded: `"keep"` keeps replaced values as history, and `"erase"` erases them.
        erase_inferred_after: With `superseded="erase"`, how long a value is kept if a reader only inferred that
            it was replaced. `restore` can undo the guess meanwhile. What a key or `supersede` replaces goes at once.
        progress: Called with `(task, done, total)` during long work.
        keyring: A folder or a `vault+https://` URL. A new store that has one holds only ciphertext, as one in
            PostgreSQL always does. The default is `OLVIDO_KEYRING`.
        journal: The folder where erasures are recorded for restores. The default is `OLVIDO_JOURNAL`.
        cache_mb: The most RAM for users' indexes. The default is `OLVIDO_CACHE_MB`, and then 512.
        train: With False, a forget leaves adapters out of service, for `olvido resume` to rebuild.
        create: With False, a missing store is an error.
        forget_requests: What `add` does when the user asks for something to be forgotten. `"propose"` gives a plan
            with its result, `"erase"` carries that out, and `"ignore"` does not look.
        embed_all: Embed every clause of a long reply or tool output, and not only its opening. Storing real chat then
            takes about four times as long.

    Attributes:
        resumed: The receipts that opening the store signed.
        forget_requests: As it was given.
        requests: The queue of privacy requests: see `Requests`.
        retention: The retention rules: see `Retention`.
    """

    def __init__(
        self,
        store: Location | None = None,
        *,
        embedder: Embedder | str | None = None,
        reader: Reader | None = None,
        llm: ChatModel | None = None,
        guard: bool | None = None,
        superseded: str = "keep",
        erase_inferred_after: timedelta = ERASE_INFERRED_AFTER,
        progress: Progress = no_progress,
        keyring: Location | None = None,
        journal: Location | None = None,
        cache_mb: float | None = None,
        train: bool = True,
        create: bool = True,
        forget_requests: str = "propose",
        embed_all: bool = False,
    ) -> None:
        if forget_requests not in ("propose", "erase", "ignore"):
            raise InputError('forget_requests must be "propose", "erase" or "ignore".')
        if superseded not in ("keep", "erase"):
            raise InputError('superseded must be "keep" or "erase".')
        if not isinstance(erase_inferred_after, timedelta) or not timedelta() <= erase_inferred_after <= timedelta(
            36500
        ):
            raise InputError("erase_inferred_after must be a timedelta from 0 to 100 years, such as timedelta(days=7).")
        if not (llm is None or callable(llm)):
            raise InputError("llm must be a callable from messages to text, such as OpenAIModel(...).")
        if isinstance(reader, type) or not isinstance(reader, Reader | None):
            raise InputError(
                "reader must have every method of Reader. Pass an instance of a subclass of LocalReader or RuleReader."
            )
        self.forget_requests = forget_requests
        cap, self._whereabouts = cache_cap(cache_mb), (store, keyring)
        with ExitStack() as undo:
            undo.callback((opened := open_store(store, keyring, create=create)).close)
            self.engine = Engine(
                opened,
                journal=journal_of(opened, journal),
                embedder=embedder,
                reader=reader,
                llm=llm,
                guard=None if guard is None else bool(guard),
                superseded=superseded,
                erase_inferred_after=erase_inferred_after,
                cache_bytes=cap,
                train=train,
                progress=progress,
                embed_all=bool(embed_all),
            )
            self.requests, self.retention = Requests(self.engine), Retention(self.engine)
            if embedder is not None:
                self.engine.embedding.check()
            if self.engine.guard.remember():
                self.engine.jobs.write_journal()
            self.resumed = self.engine.recover()
            undo.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the store, and drop what is cached of it. Leaving a `with` block does so too."""
        self.engine.close()

    @property
    def progress(self) -> Progress:
        """What is told of long work. It can be set."""
        return self.engine.progress

    @progress.setter
    def progress(self, progress: Progress) -> None:
        self.engine.progress = progress

    def _user(self, user_id: str | None) -> str:
        return inputs.user(user_id)

    def _owner(self, id: str) -> str | None:
        return self.engine.store.owner(id)

    def _reading(self, user_id: str) -> AbstractContextManager[View]:
        return self.engine.reading(user_id)

    def _write(self, user_id: str, operation: Callable[[View], T]) -> T:
        return self.engine.write(user_id, operation)

    def _notice(self, user_id: str, added: Added, message_id: str) -> None:
        for message in [record for record in added if record.id == message_id]:
            added.proposed, added.receipt = self.engine.notice(user_id, message, self.forget_requests)
        if added.receipt:
            added[:] = filter(None, (self.get(record.id, user_id=user_id) for record in added))

    @overload
    def forget(self, *, dry_run: Literal[True], plan: Plan | None = ..., **fields: Unpack[Fields]) -> Plan: ...

    @overload
    def forget(
        self, *, dry_run: Literal[False] = ..., plan: Plan | None = ..., **fields: Unpack[Fields]
    ) -> Receipt: ...

    @with_fields(lambda name, field: field.kind)
    def forget(self, *, dry_run: bool = False, plan: Plan | None = None, **fields: Unpack[Fields]) -> Receipt | Plan:
        """Erase from records, what was derived from them, caches and weights, and sign a receipt.

        Give `user_id` (or `all_users=True`) and exactly one of `ids`, `session_id`, `about`, `asked_in` and
        `everything`.

        Args:
            dry_run: Erase nothing, and return a `Plan` of what would go.
            plan: What a dry run returned, in place of the user and the selector. If that is no longer exactly
                what would go, `PlanChangedError` is raised. `add`, `drop` and `thorough` can go with it.
        """
        request, order = read_request(fields, plan)
        if dry_run:
            return self.engine.forgetter.plan(request, expect_match=order.expect_match)
        return self.engine.forget([(request, order)])[0]

    def forget_many(
        self, requests: Iterable[Mapping[str, Any]] | str | os.PathLike[str], *, scan: bool = True
    ) -> list[Receipt]:
        """Carry out many requests with one scan, and one rebuild for each adapter. Returns a receipt for each.

        Args:
            requests: The arguments of `forget` for each, or a JSON, JSON Lines, CSV or xlsx file of them.
                If any is malformed, nothing is erased.
            scan: Whether to search the store's bytes afterwards.
        """
        return self.engine.forget(read_batch(requests, Order(scan=bool(scan))))

    def rewind(self, to: str | Record, *, user_id: str) -> Receipt:
        """Roll a session back, as if the rest of it had never happened.

        What those messages superseded is current again, and unlike a forget it leaves no fingerprints.

        Args:
            to: The first message to undo, or its id.
            user_id: Whose memory.
        """
        return self.engine.forget([(self.engine.rewinding(id_of(to), inputs.user(user_id)), Order(scan=False))])[0]

    def expire(self) -> list[Receipt]:
        """Erase what is past its `expires_at`. Opening a store does so too; no read serves it meanwhile."""
        return self.engine.expire()

    def hold(self, records: Iterable[str | Record] | str | Record, *, user_id: str, on: bool = True) -> list[Receipt]:
        """Put whole records under legal hold, where they survive forget and expiry.

        What a forget matches in them is restricted: it is exported, and used for nothing else. Lifting the hold
        erases that, and returns a receipt for each forget that it finishes.

        Args:
            records: One or several records, or their ids.
            user_id: Whose memory.
            on: False lifts the hold.
        """
        return self.engine.hold(inputs.user(user_id), source_ids(records), bool(on))

    def restrict(self, plan: Plan, *, reference: str | None = None) -> Receipt:
        """Take what a plan would erase out of use, and keep it: its messages are held, and then it is carried out.

        Lifting those holds erases it. What Olvido made from it is erased at once.

        Args:
            plan: What `forget(dry_run=True)` returned. `PlanChangedError` is raised if it no longer holds.
            reference: A ticket, as for `forget`.
        """
        request, order = read_request({"reference": reference}, plan)
        return self.engine.restrict(request, order)

    def resume(self, *, ray: str | Ray | None = None) -> list[Receipt]:
        """Carry on with every pending forget, training included. Each signs a receipt linked to its last.

        Adapters that hold a superseded value are built again too, if their model can be loaded here. Then the retention
        rules are applied.

        Args:
            ray: A Ray cluster, or its address, whose workers do the training.
        """
        if ray is None:
            return [*self.engine.resume(), *self.retention.apply()]
        finished = resume_on(Ray(ray) if isinstance(ray, str) else ray, self.engine, *self._whereabouts)
        return [*finished, *self.retention.apply()]

    def register(self, place: Place, *, lasting: bool | None = None) -> None:
        """Have every forget reach a place of your own, and report on it.

        The store remembers its name. A forget by a process that has not registered it stays `pending` until one that
        has calls `resume`.

        Args:
            place: Has a `name`, and the methods `preview`, `erase` and `check`.
            lasting: False for a place in this process's RAM, which only this object's forgets reach or wait for.
                The default is the place's own `lasting` attribute, or else True.
        """
        self.engine.places.register(place, lasting)
        self.engine.jobs.write_journal()

    def register_url(self, name: str, url: str, *, text: bool = False, timeout: float = TIMEOUT) -> str:
        """Have all forgets, in any process, call an address until it confirms. Returns the secret that signs them.

        Registering a name again replaces its address and its secret.

        Args:
            name: The place's name in receipts.
            url: Where to POST.
            text: Send the erased text too, and not only ids.
            timeout: Seconds that one call may take.
        """
        self.engine.places.register_address(name, address := Address.checked(url, text, timeout))
        self.engine.jobs.write_journal()
        return address.secret

    def unregister(self, name: str) -> None:
        """Stop waiting for a place, on the log. `resume` then signs each forget that missed it as `not_covered` there.

        Args:
            name: The place's name.
        """
        self.engine.places.unregister(inputs.name(name, "name"))
        self.engine.jobs.write_journal()

    def places(self) -> list[str]:
        """The names of the registered places that the store remembers."""
        return self.engine.places.lasting()

    def drop_fingerprints(self, *, user_id: str, runs: bool = False) -> int:
        """Destroy the guard's fingerprints of a user's words, on the log. Returns how many went.

        A model can then bring those facts back.

        Args:
            user_id: Whose.
            runs: Also those that recognise imported rows and resent history, which can then bring them back too.
        """
        return self.engine.drop_fingerprints(inputs.user(user_id), runs=bool(runs))

    def scan(self, text: str) -> Scan:
        """Search every byte of the store's files for a text.

        Args:
            text: What to look for, in any letter case. It needs at least 4 bytes.
        """
        return search_files(self.engine.store, text)

    def users(self) -> list[str]:
        """Everyone who has a record."""
        return self.engine.store.user_ids()

    def transaction(self, *, user_id: str) -> Branch:
        """A branch that commits when its `with` block ends, and aborts if the block raises.

        Args:
            user_id: Whose memory.
        """
        return Branch(self.engine, inputs.user(user_id))

    def consolidate(self, *, user_id: str) -> dict[str, int]:
        """Build summaries, reflections and entities, and rebuild outdated ones. Returns how many of each.

        Args:
            user_id: Whose memory.
        """
        return self.engine.consolidate(inputs.user(user_id))

    def entities(self, *, user_id: str) -> dict[str, list[str]]:
        """The entity graph that `consolidate` built: each name, with those that share a current fact with it.

        Args:
            user_id: Whose memory.
        """
        with self._reading(inputs.user(user_id)) as view:
            return entity_graph(view.lineage)

    def read(self, *, user_id: str, again: bool = False, dry_run: bool = False) -> ReadReport:
        """Find the facts and updates in the messages that wait to be read. If it is stopped, call it again to go on.

        Args:
            user_id: Whose memory.
            again: Also read those that were read before, and replace what was inferred from them.
            dry_run: Change nothing, and report what would change.
        """
        return read_all(self.engine, inputs.user(user_id), again=bool(again), dry_run=bool(dry_run))

    def unextracted(self, *, user_id: str) -> list[str]:
        """The ids of the messages that `extract` would read.

        Args:
            user_id: Whose memory.
        """
        with self._reading(inputs.user(user_id)) as view:
            return [row.id for row in view.lineage.records.values() if row.unextracted]

    def extract(self, *, user_id: str) -> int:
        """Have the LLM read the messages that it has not: imported ones, and those it failed on. Returns how many.

        Args:
            user_id: Whose memory.
        """
        if self.engine.second_reader is None:
            raise InputError("extract needs an LLM. Open the store with Memory(..., llm=...).")
        for id in (waiting := self.unextracted(user_id=user_id)):
            self._desk(user_id).extract(id)
        return len(waiting)

    def reembed(self, embedder: Embedder | str) -> int:
        """Change to another embedder, all or nothing. Returns the number of clauses embedded.

        Args:
            embedder: The new one, as `Memory` takes it.
        """
        return self.engine.reembed(embedder)

    def import_file(
        self,
        path: str | os.PathLike[str],
        *,
        user_id: str | None = None,
        infer: bool = True,
        options: ImportOptions | None = None,
        read_later: bool = False,
    ) -> importing.ImportReport:
        """Store a file's messages, all or none. Importing it again adds nothing, nor revives what was forgotten.

        Args:
            path: A chat export, a table, a text or an export of Olvido's own.
            user_id: Whose they are. It overrides the users that the file names.
            infer: Whether to find facts in them, and what they supersede.
            options: Settles what the file leaves open, such as its encoding.
            read_later: Leave the finding of facts and updates to `read`. A large import does so by itself.
        """
        user = inputs.optional_name(user_id, "user_id")
        return importing.import_file(self.engine, Path(path), user, infer, options or ImportOptions(), bool(read_later))

    def export_file(
        self,
        file: str | os.PathLike[str] | TextIO,
        *,
        user_id: str | None = None,
        all_users: bool = False,
        format: str | None = None,
    ) -> int:
        """Write records out, where no forget can reach them. Returns how many.

        Args:
            file: The path of a new file, or a text stream.
            user_id: Whose memory.
            all_users: Everyone's, in place of `user_id`.
            format: `jsonl`, which `import_file` reads back with lineage and history, or `csv`.
                The default is `csv` for a file with that suffix, and else `jsonl`.
        """
        if bool(all_users) == (user_id is not None):
            raise InputError("An export needs either user_id or all_users=True.")
        users = self.users() if all_users else [inputs.user(user_id)]
        if isinstance(file, str | os.PathLike):
            return exporting.write_file(self.engine.views, users, format, Path(file))
        return exporting.write(self.engine.views, users, format or "jsonl", file)

    def export_adapter(self, folder: str | os.PathLike[str], *, user_id: str, adapter_id: str | None = None) -> str:
        """Copy a user's adapter to a PEFT folder. Returns the id by which later receipts list it as `not_covered`.

        Args:
            folder: A new or empty folder.
            user_id: Whose adapter.
            adapter_id: Which one, if the user has several.
        """
        return export_adapter(self.engine.views, inputs.user(user_id), Path(folder), adapter_id)

    def backup(self, folder: str | os.PathLike[str]) -> Backup:
        """Copy an embedded store, as it is at one moment. Readers and writers carry on meanwhile.

        Args:
            folder: A new or empty folder.
        """
        return back_up(self.engine.store, self.engine.jobs.journal, Path(folder))
