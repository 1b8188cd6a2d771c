"""Summaries, reflections and entities, made from current facts and citing the clauses that they use."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from olvido import inputs
from olvido.errors import ForgottenError, ModelError
from olvido.language.names import names
from olvido.language.rarity import zipf
from olvido.language.terms import canonical, content_words, stem
from olvido.lineage.cache import Views
from olvido.lineage.graph import Lineage
from olvido.lineage.index import vector_of
from olvido.models.chat import ChatModel, ask
from olvido.reasons import Cause
from olvido.records import Progress, new_id
from olvido.store.rows import CONSOLIDATED, Change, ClauseRow, Edge, RecordRow
from olvido.upkeep.writing import Entry, Writer

SUMMARY_FACTS = 5
REFLECTIONS = 20
INSTRUCTION = "Summarise these statements of a user in at most three sentences. Add nothing that they do not say."


@dataclass(frozen=True, slots=True, repr=False)
class Wanted:
    """A derived record that should exist. `text` is its extractive form."""

    kind: str
    text: str
    sources: tuple[ClauseRow, ...]
    session_id: str | None = None

    @property
    def identity(self) -> tuple[str, object]:
        return self.kind, self.text if self.kind == "entity" else frozenset(c.id for c in self.sources)


def identity_of(lineage: Lineage, row: RecordRow) -> tuple[str, object]:
    return row.kind, lineage.parts(row.id)[0].text if row.kind == "entity" else frozenset(lineage.sources(row.id))


def existing(lineage: Lineage) -> dict[tuple[str, object], RecordRow]:
    ours = (row for row in lineage.records.values() if row.maker == CONSOLIDATED)
    return {identity_of(lineage, row): row for row in ours if lineage.parts(row.id)[0].until is None}


def entity_graph(lineage: Lineage) -> dict[str, list[str]]:
    named = {row.id: lineage.parts(row.id)[0].text for row in existing(lineage).values() if row.kind == "entity"}
    graph = {}
    for id, name in named.items():
        facts = (source for source in lineage.sources(id) if lineage.clauses[source].until is None)
        graph[name] = sorted(
            {named[other] for fact in facts for other in lineage.targets(fact) if other in named} - {name}
        )
    return graph


def wanted(lineage: Lineage, now: int) -> list[Wanted]:
    """Depends only on the current facts, so after a forget it is what it would have been without them."""
    stated = [
        clause
        for clause in lineage.clauses.values()
        if clause.until is None and lineage.fact_of(clause.id) and not lineage.has_expired(clause.id, now)
    ]
    found = [*_summaries(lineage, stated), *_reflections(lineage, stated), *_entities(stated)]
    return list({item.identity: item for item in found}.values())


def _central(clauses: list[ClauseRow], count: int) -> tuple[ClauseRow, ...]:
    """The distinct clauses nearest to the mean of all, in the order they were said."""
    distinct = list({canonical(clause.statement): clause for clause in clauses}.values())
    vectors = np.array([vector_of(clause) for clause in distinct])
    return tuple(distinct[i] for i in sorted(np.argsort(-(vectors @ vectors.mean(axis=0)), kind="stable")[:count]))


def _prose(clauses: tuple[ClauseRow, ...]) -> str:
    return " ".join(c.statement if c.statement[-1] in ".!?。" else c.statement + "." for c in clauses)


def _summaries(lineage: Lineage, stated: list[ClauseRow]) -> Iterator[Wanted]:
    sessions = defaultdict(list)
    for clause in stated:
        sessions[lineage.record_of(clause).session_id].append(clause)
    for session, clauses in sessions.items():
        if len(chosen := _central(clauses, SUMMARY_FACTS)) > 1:
            yield Wanted("summary", _prose(chosen), chosen, session)


def _reflections(lineage: Lineage, stated: list[ClauseRow]) -> Iterator[Wanted]:
    """Uncommon words that the user comes back to in several sessions, with what was last said in each."""
    themes: defaultdict[str, dict[str | None, ClauseRow]] = defaultdict(dict)
    for clause in stated:
        for word in content_words(clause.statement):
            if word.isalpha() and zipf(word) < 4.3:
                themes[stem(word)][lineage.record_of(clause).session_id] = clause
    recurring = sorted((t for t in themes if len(themes[t]) > 1), key=lambda term: (-len(themes[term]), term))
    for term in recurring[:REFLECTIONS]:
        latest = list(themes[term].values())[-3:]
        word = next(word for word in content_words(latest[-1].statement) if stem(word) == term)
        yield Wanted("reflection", f"Comes back to {word}: {_prose(_central(latest, 3))}", tuple(latest))


def _entities(stated: list[ClauseRow]) -> Iterator[Wanted]:
    mentions, certain = defaultdict(list), set()
    for clause in stated:
        for name in {name.written: name for name in names(clause.statement) if name.written[0].isupper()}.values():
            mentions[name.written].append(clause)
            if name.certain:
                certain.add(name.written)
    return (Wanted("entity", name, tuple(clauses)) for name, clauses in mentions.items() if name in certain)


def consolidate(views: Views, writer: Writer, llm: ChatModel | None, user_id: str, progress: Progress) -> Counter[str]:
    """Returns how many of each kind were built. What is already right is left alone."""
    now = inputs.now()
    with views.reading(user_id) as view:
        known = existing(view.lineage)
        missing = [item for item in wanted(view.lineage, now) if item.identity not in known]
    drafts = {}
    for done, item in enumerate(missing, 1):
        row = RecordRow(new_id(), item.kind, now, session_id=item.session_id, maker=CONSOLIDATED)
        text, sources = _text(item, llm), tuple(clause.id for clause in item.sources)
        # Surviving facts quoted side by side can make up a forgotten pair of terms. Only an LLM's words are screened.
        [drafts[item.identity]] = writer.draft([Entry(row, text, sources, fresh=text == item.text)])
        progress("Consolidating", done, len(missing))
    built: Counter[str] = Counter()
    with views.writing(user_id) as view:
        writer.embedding.adopt()
        # Worked out again: a draft whose sources were forgotten or superseded meanwhile is no longer wanted.
        known = existing(view.lineage)
        for item in wanted(view.lineage, now):
            if kept := known.pop(item.identity, None):
                cited = view.lineage.sources(kept.id)
                if edges := [Edge(c.id, kept.id, "supports") for c in item.sources if c.id not in cited]:
                    view.apply(Change(edges=edges))
            elif item.identity in drafts:
                with suppress(ForgottenError):
                    built[item.kind] += not writer.admit(view, drafts[item.identity])
        # An outdated one is superseded and not deleted, since replies and callers' records may cite it.
        outdated = [
            clause._replace(until=now, cause=Cause.DERIVED)
            for r in known.values()
            for clause in view.lineage.parts(r.id)
        ]
        if outdated:
            view.apply(Change(clauses=outdated))
    return built


def _text(item: Wanted, llm: ChatModel | None) -> str:
    if llm and item.kind != "entity":
        with suppress(ModelError):
            return ask(llm, INSTRUCTION, [clause.statement for clause in item.sources])
    return item.text
