"""The write path. A draft is split and embedded outside any lock, then admitted inside a transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from olvido.errors import ForgottenError, InputError
from olvido.forget.guard import Guard
from olvido.forget.runs import Runs, is_spoken
from olvido.language.clauses import Piece, split
from olvido.lineage.views import View
from olvido.proof.fingerprints import RUNS
from olvido.recall.embedding import Embedding
from olvido.recall.present import as_record
from olvido.records import Added, new_id
from olvido.store.protocol import Store
from olvido.store.rows import NEVER_READ, WAITING, Change, ClauseRow, Edge, EdgeKind, RecordRow
from olvido.upkeep import facts, sampling, supersession

MAX_CLAUSES = 50_000
EDGE_KINDS: dict[str, EdgeKind] = {
    "episode": "saw",
    "fact": "supports",
    "entity": "supports",
    "summary": "blends",
    "reflection": "blends",
    "notes": "blends",
    "example": "blends",
}


@dataclass(frozen=True, slots=True, repr=False)
class Entry:
    """A record to be written. Only what the user is saying right now is `fresh`, and passes the guard."""

    record: RecordRow
    text: str
    sources: tuple[str, ...] = ()
    fresh: bool = False
    infer: bool = False


@dataclass(frozen=True, slots=True, repr=False)
class Draft:
    entry: Entry
    clauses: list[ClauseRow]


def _pieces(entry: Entry) -> list[Piece]:
    """A message is cut into clauses. What was derived stands or falls whole."""
    if entry.record.kind != "episode":
        return [Piece("", entry.text.rstrip())]
    if len(pieces := split(entry.text, MAX_CLAUSES + 1)) > MAX_CLAUSES:
        raise InputError(f"A message has more than {MAX_CLAUSES:,} sentences or lines, which is the limit. Split it.")
    return pieces


@dataclass(frozen=True, slots=True, repr=False)
class Writer:
    store: Store
    embedding: Embedding
    guard: Guard
    has_llm: bool
    embed_all: bool = False

    def draft(self, entries: Sequence[Entry]) -> list[Draft]:
        cut = [_pieces(entry) for entry in entries]
        said = [
            (entry.record.role, [piece.statement for piece in pieces])
            for entry, pieces in zip(entries, cut, strict=True)
        ]
        vectors = iter(self.vectors(said))
        return [
            Draft(
                entry,
                [ClauseRow(new_id(), entry.record.id, n, *piece, next(vectors)) for n, piece in enumerate(pieces)],
            )
            for entry, pieces in zip(entries, cut, strict=True)
        ]

    def vectors(self, messages: Sequence[tuple[str | None, Sequence[str]]]) -> list[bytes]:
        """For the statements of these messages, each given with its role, one after another."""
        wanted = [each for role, said in messages for each in sampling.embedded(None if self.embed_all else role, said)]
        return self.embedding.stored([text for _, said in messages for text in said], wanted)

    def storing(self, entries: Sequence[Entry], *, history: bool = False) -> Callable[[View], Added]:
        """Draft now. The operation returned admits the drafts, and gives the records that were stored.

        A `history` may be a conversation that is being sent again, whose forgotten runs are left out.
        """
        drafts = self.draft(entries)
        spoken = [d for d in drafts if history and is_spoken(d.entry.record.role, d.entry.text)]

        def operation(view: View) -> Added:
            gone = set()
            if len(spoken) > 1 and RUNS in view.lineage.fingerprints and self.guard.enabled:
                said = ((draft.entry.record.role or "", draft.entry.text) for draft in spoken)
                _, whole = Runs.of_chat(self.store.keys, view.user_id, said).forgotten(view.lineage)
                gone = {spoken[n].entry.record.id for n in whole if not spoken[n].entry.fresh}
            added = Added()
            for draft in drafts:
                withheld = len(draft.clauses) if draft.entry.record.id in gone else self.admit(view, draft)
                added.withheld += withheld
            added += (as_record(view, d.entry.record.id) for d in drafts if d.entry.record.id in view.lineage)
            return added

        return operation

    def screened(self, view: View, draft: Draft) -> tuple[RecordRow, list[ClauseRow]]:
        """Its record as it would be stored, and the clauses that pass the guard."""
        entry = draft.entry
        clauses = [c for c in draft.clauses if entry.fresh or not self.guard.blocks(view, c.statement)]
        # Metadata may echo a clause that the guard has just refused.
        row = entry.record._replace(
            metadata=entry.record.metadata if len(clauses) == len(draft.clauses) else None,
            name=entry.record.name if entry.fresh else self.guard.passed_name(view, entry.record.name),
            tail=entry.text[len(entry.text.rstrip()) :],
            redacted=len(clauses) < len(draft.clauses),
        )
        if row.role == "user":
            row = row._replace(reading=WAITING if entry.infer else NEVER_READ, unextracted=self.has_llm and entry.infer)
        return row, clauses

    def admit(self, view: View, draft: Draft) -> int:
        """Apply a draft to a view. Returns how many clauses the guard withheld: if all, nothing is stored.

        A user's message then waits to be read, which `Updates` does outside the transaction.
        """
        sources = self.resolve(view, draft.entry.sources)
        row, clauses = self.screened(view, draft)
        if not clauses:
            return len(draft.clauses)
        kind = EDGE_KINDS[row.kind]
        if kind == "blends":
            # What blends a record cannot outlive its retention limit.
            limits = [view.lineage.record_of(c).expires_at for s in sources for c in view.lineage.wording(s)]
            row = row._replace(expires_at=min(filter(None, [row.expires_at, *limits]), default=None))
        view.apply(Change(records=[row], clauses=clauses, edges=[Edge(s, row.id, kind) for s in sources]))
        if row.kind != "episode":
            supersession.inherit_staleness(view, clauses[0], sources)
        if row.key is not None:
            supersession.order_by_key(view, row)
        return len(draft.clauses) - len(clauses)

    def resolve(self, view: View, sources: Sequence[str]) -> list[str]:
        """The nodes that these ids name. Citing what has been forgotten is refused."""
        lineage = view.lineage
        # A fact founded in a branch may have been founded by someone else before the branch committed.
        found = [id if id in lineage else lineage.fact_of(facts.twin_id(id)) or id for id in sources]
        missing = [id for id in found if id not in lineage]
        tainted = any(lineage.artifacts[id].info.get("taints") for id in found if id in lineage.artifacts)
        if tainted or (missing and (any(map(lineage.is_restricted, missing)) or self.store.blocked(missing))):
            raise ForgottenError("A source of this was forgotten meanwhile, so it was not stored. Make it again.")
        if missing:
            raise InputError(f"{len(missing)} of the sources are not records of this user. Check the ids and user_id.")
        return found
