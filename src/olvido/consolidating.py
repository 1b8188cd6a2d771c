"""Bringing a user's summaries, reflections and entities in line with their current facts."""

from collections import Counter
from contextlib import suppress

from olvido import inputs
from olvido.errors import ForgottenError, ModelError
from olvido.models.chat import ChatModel
from olvido.recall.views import Views
from olvido.records import Progress, new_id
from olvido.store.rows import Change, Edge, RecordRow
from olvido.upkeep import consolidation, judge
from olvido.upkeep.consolidation import Wanted
from olvido.writing import Entry, Writer


def consolidate(views: Views, writer: Writer, llm: ChatModel | None, user_id: str, progress: Progress) -> Counter[str]:
    """Returns how many of each kind were built. What is already right is left alone."""
    now = inputs.now()
    with views.reading(user_id) as view:
        known = consolidation.existing(view.lineage)
        missing = [item for item in consolidation.wanted(view.lineage, now) if item.identity not in known]
    drafts = {}
    for done, item in enumerate(missing, 1):
        row = RecordRow(new_id(), item.kind, now, session_id=item.session_id, maker=consolidation.MAKER)
        text, sources = _text(item, llm), tuple(clause.id for clause in item.sources)
        # Surviving facts quoted side by side can make up a forgotten pair of terms. Only an LLM's words are screened.
        [drafts[item.identity]] = writer.draft([Entry(row, text, sources, fresh=text == item.text)])
        progress("Consolidating", done, len(missing))
    built: Counter[str] = Counter()
    with views.writing() as view_of:
        writer.embedding.adopt()
        view = view_of(user_id)
        # Worked out again: a draft whose sources were forgotten or superseded meanwhile is no longer wanted.
        known = consolidation.existing(view.lineage)
        for item in consolidation.wanted(view.lineage, now):
            if kept := known.pop(item.identity, None):
                cited = view.lineage.sources(kept.id)
                if edges := [Edge(c.id, kept.id, "supports") for c in item.sources if c.id not in cited]:
                    view.apply(Change(edges=edges))
            elif item.identity in drafts:
                with suppress(ForgottenError):
                    built[item.kind] += writer.admit(view, drafts[item.identity])
        # An outdated one is superseded and not deleted, since replies and callers' records may cite it.
        outdated = [
            clause._replace(until=now, cause="derived") for r in known.values() for clause in view.lineage.parts(r.id)
        ]
        if outdated:
            view.apply(Change(clauses=outdated))
    return built


def _text(item: Wanted, llm: ChatModel | None) -> str:
    if llm and item.kind != "entity":
        with suppress(ModelError):
            return judge.ask(llm, consolidation.INSTRUCTION, [clause.statement for clause in item.sources])
    return item.text
