"""Ending a clause's validity, with that of everything which repeats it, and undoing that."""

from collections.abc import Collection, Iterable, Iterator

from olvido.language.clauses import is_question
from olvido.language.marks import marks, telling
from olvido.language.terms import canonical, terms
from olvido.lineage.graph import Lineage
from olvido.lineage.views import View
from olvido.reasons import Cause
from olvido.store.rows import Change, ClauseRow, RecordRow


def retire(view: View, old: ClauseRow, new: ClauseRow, cause: Cause) -> None:
    """From the time of `new`, neither `old` nor any earlier statement or echo of it is current."""
    lineage = view.lineage
    at = lineage.record_of(new).at
    repeats = canonical(old.statement) == canonical(new.statement)
    fact = None if repeats else lineage.fact_of(old.id)

    def confirms(clause: ClauseRow) -> bool:
        """The reader got there first, as the new message was stored."""
        guess = lineage.clauses.get(clause.successor or "") if clause.cause == Cause.INFERRED else None
        return cause != Cause.INFERRED and guess is not None and guess.record_id == new.record_id

    stale = [
        clause
        for clause in lineage.wording(fact or old.id)
        if lineage.record_of(clause).at <= at and (clause.until is None or clause.until > at or confirms(clause))
        if cause != Cause.INFERRED or (is_open_to_guesses(lineage, clause) and same_scope(lineage, clause, new))
    ]
    _end(view, stale, new, cause)
    if stale and not repeats:
        _end(view, _echoes(view, stale, new), new, Cause.DERIVED)
        _end_derived(view, [clause.id for clause in stale], set(terms(old.statement)), new)


def is_open_to_guesses(lineage: Lineage, clause: ClauseRow) -> bool:
    """A pin, a key and `restore` each say that the caller has taken charge of its validity."""
    row = lineage.record_of(clause)
    return not row.pinned and row.key is None and clause.cause != Cause.RESTORED


def same_scope(lineage: Lineage, one: ClauseRow, other: ClauseRow) -> bool:
    """Whether two things are known to have been said by one person, to one agent."""
    one_agent = lineage.record_of(one).agent_id == lineage.record_of(other).agent_id
    return one_agent and lineage.speaker_of(one) == lineage.speaker_of(other)


def _end(view: View, clauses: Iterable[ClauseRow], new: ClauseRow, cause: Cause) -> None:
    at = view.lineage.record_of(new).at
    if ended := [clause._replace(until=at, successor=new.id, cause=cause) for clause in clauses]:
        view.apply(Change(clauses=ended))


def _nodes_of(lineage: Lineage, clause_id: str) -> Iterator[str]:
    """The ids by which a clause can have been cited."""
    yield clause_id
    yield lineage.clauses[clause_id].record_id
    fact = lineage.fact_of(clause_id)
    if fact and all(clause.until is not None for clause in lineage.wording(fact)):
        yield fact


def _echoes(view: View, stale: list[ClauseRow], new: ClauseRow) -> Iterable[ClauseRow]:
    """The clauses of replies that repeat the stale value."""
    lineage, old = view.lineage, stale[0].statement
    value = set(terms(old)) - set(terms(new.statement)) or set(terms(old))
    saw = {target for clause in stale for node in _nodes_of(lineage, clause.id) for target in lineage.targets(node)}
    sessions = {lineage.record_of(clause).session_id for clause in stale}
    strong, found = marks(old), {}
    for mark in (mark for mark in telling(old) if value.intersection(mark)):
        for clause in list(view.index.holding(mark)):
            row = lineage.record_of(clause)
            is_reply = row.kind == "episode" and row.role != "user" and row.at <= lineage.record_of(new).at
            related = mark in strong or row.id in saw or row.session_id in sessions
            if is_reply and related and clause.until is None and row.id != new.record_id:
                found[clause.id] = clause
    return found.values()


def _end_derived(view: View, queue: list[str], stale_terms: set[str], new: ClauseRow) -> None:
    lineage = view.lineage
    value = stale_terms - set(terms(new.statement))
    while queue:
        for node in _nodes_of(lineage, queue.pop()):
            for target, kind in lineage.targets(node).items():
                current = [c for c in lineage.parts(target) if c.until is None and c.id != new.id]
                if kind == "saw" or not current:
                    continue
                unsupported = all(c.until is not None for s in lineage.sources(target) for c in lineage.wording(s))
                if kind == "blends" or unsupported or any(value.intersection(terms(c.text)) for c in current):
                    _end(view, current, new, Cause.DERIVED)
                    queue += [clause.id for clause in current]


def inherit_staleness(view: View, derived: ClauseRow, sources: Iterable[str]) -> None:
    """A summary that arrives after an update, and has the old value without the new, is stale at once."""
    lineage, said = view.lineage, set(terms(derived.text))
    for source in sources:
        clauses = [lineage.newest_statement(source)] if lineage.is_stated_fact(source) else lineage.wording(source)
        for old in clauses:
            if new := lineage.clauses.get(old.successor or ""):
                before, after = set(terms(old.statement)), set(terms(new.statement))
                if said & (before - after) and not (after - before and after - before <= said):
                    _end(view, [derived], new, Cause.DERIVED)


def open_at(view: View, at: int) -> list[ClauseRow]:
    """The first-hand claims that hold at a time, which is what an update made then can replace."""
    rows = ((clause, view.lineage.record_of(clause)) for clause in view.lineage.clauses.values())
    return [
        clause
        for clause, row in rows
        if row.at <= at and (clause.until is None or clause.until > at) and not is_question(clause.text)
        if row.role == "user" or row.kind in ("fact", "example")
    ]


def order_by_key(view: View, record: RecordRow) -> None:
    """Among a user's records with one key, each holds until the next in event time."""
    lineage = view.lineage
    rivals = lineage.with_key(record.key)
    position = rivals.index(record)
    for older, newer in ((position - 1, position), (position, position + 1)):
        if older >= 0 and newer < len(rivals):
            for clause in lineage.parts(rivals[older].id):
                retire(view, clause, lineage.counterpart(clause, rivals[newer].id), Cause.KEY)


def undo_guesses(view: View, successors: Collection[str], doubted: Iterable[ClauseRow]) -> None:
    """Make current the `doubted` clauses, which one of these was inferred to end, with what went only with them."""
    if freed := {clause.id: clause for clause in doubted}:
        behind = [c for id in successors for c in view.lineage.ended_by(id) if c.id not in freed]
        still_stale = {clause.successor for clause in behind if clause.cause != Cause.DERIVED}
        rows = (*freed.values(), *(clause for clause in behind if clause.successor not in still_stale))
        view.apply(Change(clauses=[c._replace(until=None, successor=None, cause=None, due=None) for c in rows]))


def restore(view: View, node: str) -> int:
    """Make a superseded record current again, with the echoes and summaries that went with it."""
    lineage = view.lineage
    named = [clause for clause in lineage.wording(node) if clause.until is not None]
    successors = {clause.successor for clause in named}
    named_ids = {clause.id for clause in named}
    behind = [c for c in lineage.clauses.values() if c.successor in successors and c.id not in named_ids]
    # What was derived stays stale while another clause that the same update ended does.
    still_stale = {clause.successor for clause in behind if clause.cause != "derived"}
    freed = [c._replace(cause=None) for c in behind if c.successor not in still_stale]
    restored = [*(clause._replace(cause=Cause.RESTORED) for clause in named), *freed]
    if restored:
        view.apply(Change(clauses=[clause._replace(until=None, successor=None, due=None) for clause in restored]))
    return len(named)
