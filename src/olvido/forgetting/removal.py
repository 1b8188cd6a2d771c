"""One user's share of a forget: what it shows in a plan, and the change that carries it out."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from olvido.forgetting.guard import Guard
from olvido.forgetting.quotes import Quotes
from olvido.forgetting.request import Match
from olvido.forgetting.select import Selection, metadata_entries
from olvido.forgetting.shares import Share
from olvido.forgetting.sharing import Borrowed, relinked
from olvido.forgetting.walk import Reach, erased_terms
from olvido.recall.views import View
from olvido.store.keys import Keys
from olvido.store.rows import Artifact, Change, ClauseRow, Edge, RecordRow
from olvido.text.terms import terms
from olvido.upkeep.clauses import without_clauses
from olvido.upkeep.consolidation import MAKER
from olvido.upkeep.supersession import without
from olvido.weights.adapters import KINDS, taught_examples
from olvido.weights.examples import Example


@dataclass(frozen=True, slots=True, repr=False)
class Removal:
    """Valid only until its view changes."""

    view: View
    selection: Selection
    reach: Reach
    borrowed: Borrowed
    quotes: Quotes

    @property
    def matched(self) -> int:
        return len(self.selection.clauses) + sum(map(len, self.selection.metadata.values())) + self.quotes.matched

    @property
    def clauses(self) -> list[ClauseRow]:
        return [self.view.lineage.clauses[id] for id in self.reach.clauses]

    def artifacts(self, *kinds: str) -> list[Artifact]:
        reached = map(self.view.lineage.artifacts.__getitem__, sorted(self.reach.artifacts))
        return [artifact for artifact in reached if artifact.kind in kinds]

    def ids(self) -> list[str]:
        """Records, clauses and links that cease to exist."""
        return sorted({*self.reach.records, *self.reach.clauses, *(link.id for link in self.artifacts("link"))})

    @property
    def does_something(self) -> bool:
        return bool(self.matched or self.borrowed.links or self.view.lineage.of_kind("checkpoint"))

    def matches(self) -> Iterator[Match]:
        yield from (self._match(id, why) for id, why in self.reach.clauses.items())
        for id, keys in self.reach.metadata.items():
            entries = metadata_entries(self.view.lineage.records[id])
            for key in sorted(keys):
                yield Match(id, id, "metadata", "metadata with erased words", self.view.user_id, entries[key])
        for text, id in self.quotes.texts.items():
            yield Match(id, id, "checkpoint", "quoted in a thread", self.view.user_id, text)

    def near_misses(self) -> Iterator[Match]:
        held = dict.fromkeys(self.selection.clauses, "under legal hold")
        for id, why in (self.selection.near_misses | held).items():
            if id not in self.reach.clauses:
                yield self._match(id, why)

    def _match(self, clause_id: str, why: str) -> Match:
        clause = self.view.lineage.clauses[clause_id]
        kind = self.view.lineage.record_of(clause).kind
        return Match(clause.id, clause.record_id, kind, why, self.view.user_id, clause.statement)

    def texts(self) -> Iterator[str]:
        """All the text that goes."""
        yield from (clause.text for clause in self.clauses)
        yield from self.quotes.texts
        for id in self.reach.records | self.reach.metadata.keys():
            for key, text in metadata_entries(self.view.lineage.records[id]).items():
                if id in self.reach.records or key in self.reach.metadata[id]:
                    yield from text.split("\n")

    def examples(self) -> dict[str, tuple[Example, ...]]:
        """What each adapter was taught and must lose, by the name that its builds share."""
        lineage = self.view.lineage
        return {
            adapter.info["line"]: tuple(
                example
                for source, example in taught_examples(lineage, adapter.id).items()
                if source in self.reach.touched
            )
            for adapter in self.artifacts(*KINDS)
        }

    def counts(self) -> Counter[str]:
        lineage, reach = self.view.lineage, self.reach
        episodes = sum(lineage.records[id].kind == "episode" for id in reach.records)
        return Counter(
            clauses=len(reach.clauses),
            messages_erased=episodes,
            messages_redacted=len(self._redacted()),
            derived_erased=len(reach.records) - episodes,
            metadata_entries=sum(map(len, reach.metadata.values())),
            replies_kept=len(reach.witnesses - reach.records),
            held=len(reach.held),
            threads=len(self.quotes.threads),
            to_rebuild=sum(lineage.records[id].maker == MAKER for id in reach.records),
        )

    def redo(self) -> list[str]:
        """The caller's derived records that go although they have a source left to be made from."""
        lineage, gone = self.view.lineage, {*self.ids()}
        return sorted(
            row.id
            for row in map(lineage.records.__getitem__, self.reach.records)
            if row.kind != "episode" and row.maker is None and lineage.sources(row.id).keys() - gone
            if not any(clause.id in self.selection.clauses for clause in lineage.parts(row.id))
        )

    def share(self, change: Change, keys: Keys) -> Share:
        records = self.view.lineage.records
        return Share(
            clauses=list(self.reach.clauses),
            ids=[id for id in (*self.ids(), *self.quotes.blocked) if id not in self.reach.clauses],
            metadata={
                id: [key in lost for key in metadata_entries(records[id])] for id, lost in self.reach.metadata.items()
            },
            threads=sorted(map(keys.thread_tag, self.quotes.threads)),
            fingerprints=[digest.hex() for digest in change.fingerprints],
        )

    def _redacted(self) -> set[str]:
        return {clause.record_id for clause in self.clauses} - self.reach.records

    def change(self, job_id: str, guard: Guard, selector: str) -> Change:
        """Rows go, caches go, and adapters leave service, all at once.

        What is rolled back never happened: it leaves no fingerprint, and what it superseded holds again.
        """
        rewind = selector == "rewind"
        lineage, gone = self.view.lineage, set(self.ids())
        redacted = self._redacted()
        links = [relinked(lineage, link, self.borrowed.sources, gone) for link in self.artifacts("link")]
        return Change(
            removed=[
                *self.reach.records,
                *self.reach.clauses,
                *self.quotes.removed,
                *(artifact.id for artifact in self.artifacts("cache", "link")),
                *(copy.id for copy in self.artifacts("export") if lineage.sources(copy.id).keys() <= gone),
                # It may hold pairs that are stored nowhere yet, so no edge can say that it is clean.
                *(checkpoint.id for checkpoint in lineage.of_kind("checkpoint")),
            ],
            # A message that lost a clause may have lost the very one that supported a fact or an entity.
            cut=[
                Edge(id, target, kind)
                for id in redacted
                for target, kind in lineage.targets(id).items()
                if kind == "supports" and target not in gone
            ],
            records=[self._scrubbed(lineage.records[id]) for id in sorted(redacted | self.reach.metadata.keys())],
            artifacts=[
                *(a._replace(info=a.info | {"taints": [*a.info["taints"], job_id]}) for a in self.artifacts(*KINDS)),
                *(link for change in links for link in change.artifacts),
                *self.quotes.changed,
            ],
            edges=[edge for change in links for edge in change.edges],
            clauses=without(lineage, set(self.reach.clauses)) if rewind else [],
            fingerprints=[] if rewind else guard.fingerprints(self.view, self.reach),
        )

    def _scrubbed(self, row: RecordRow) -> RecordRow:
        lost_keys = self.reach.metadata.get(row.id, ())
        parts, metadata = self.view.lineage.parts(row.id), {}
        surviving = {clause.statement for clause in parts if clause.id not in self.reach.clauses}
        for key, value in json.loads(row.metadata or "{}").items():
            if key not in lost_keys:
                metadata[key] = value
            # An entry that copies the record's text keeps what the record keeps, unless its name gives something away.
            elif isinstance(value, str) and (rest := without_clauses(value, lambda c: c not in surviving)) not in (
                "",
                value,
            ):
                metadata |= {} if erased_terms(parts, self.reach) & set(terms(key)) else {key: rest}
        return row._replace(
            redacted=True,
            metadata=json.dumps(metadata, ensure_ascii=False) if metadata else None,
            key=None if erased_terms(parts, self.reach) & set(terms(row.key or "")) else row.key,
            # It is a fingerprint of the erased text too; the guard, if it is on, keeps it from here.
            origin=None if any(clause.id in self.reach.clauses for clause in parts) else row.origin,
        )
