"""Reading a stored message for its facts and for what they end: gather under a lock, judge under none, then write."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from olvido.language import cues
from olvido.language.clauses import is_question
from olvido.language.foreign import foreign_ids
from olvido.language.readers.protocol import DOUBTFUL, SURE, Reader, Statement, Verdict
from olvido.language.terms import canonical
from olvido.lineage.views import View
from olvido.reasons import Cause
from olvido.recall.embedding import Scale
from olvido.recall.profile import could_last
from olvido.store.rows import ENDS, LASTS, READ, REJECTED, SAME, Change, ClauseRow, Link
from olvido.upkeep import facts, supersession

PASSAGE = 280
"""The characters of a message that are read at once."""
LATER = 3
"""How many later facts a message is compared with, if it arrives out of order."""
UNSURE = 0.99 * SURE


class Passage(NamedTuple):
    """Clauses of one message and their candidates. `claims` has the ids of those that passed the first stage."""

    claims: set[str]
    clauses: list[Statement]
    earlier: list[Statement]
    later: list[Statement]


@dataclass(slots=True, repr=False)
class Findings:
    """The clauses that state facts, and the verdicts by the ids of the later clause and of the earlier."""

    claims: list[str] = field(default_factory=list)
    verdicts: dict[tuple[str, str], Verdict] = field(default_factory=dict)
    lasting: dict[str, Link] = field(default_factory=dict)

    def note(self, found: Mapping[str, Mapping[str, Verdict]]) -> None:
        self.verdicts |= {(new, old): verdict for new, each in found.items() for old, verdict in each.items()}


def runs(clauses: Sequence[ClauseRow]) -> Iterator[list[str]]:
    """The ids of each passage's clauses."""
    run, size = list[str](), 0
    for clause in clauses:
        if run and size + len(clause.text) > PASSAGE:
            yield run
            run, size = [], 0
        run.append(clause.id)
        size += len(clause.text)
    if run:
        yield run


def _in_turn(lists: Iterable[Iterable[Statement]]) -> list[Statement]:
    """The best of each, then the next best of each, and so on."""
    return list({one.id: one for one in chain(*zip_longest(*lists)) if one}.values())


def gather(view: View, reader: Reader, ids: Sequence[str], *, english_only: bool) -> Passage | None:
    """All that the reader is shown of one of the `runs`. None if it claims nothing."""
    lineage = view.lineage
    run = [facts.in_exchange(view, one) for one in view.statements(filter(None, map(lineage.clauses.get, ids)))]
    if run and run[0].position > 2:
        # How a message opens says what the rest is: a story, or a text to translate.
        [opening] = view.statements(lineage.parts(run[0].record_id)[:1])
        run[0] = run[0]._replace(before=(opening, *run[0].before[-1:])) if opening.id != run[0].id else run[0]
    if not (claims := list(filter(reader.claims, run))):
        return None
    earlier, later = (
        _in_turn(
            reader.candidates(claim, facts.KnownFacts(view, claim, english_only=english_only, later=later))
            for claim in claims
            if lineage.records[claim.record_id].key is None
        )
        for later in (False, True)
    )
    # The view's memo would keep what is worked out, under no lock, from a clause that is erased meanwhile.
    memo: dict[str, Any] = {}
    shown = (run, earlier, [facts.in_exchange(view, one) for one in later[:LATER]])
    return Passage({claim.id for claim in claims}, *([one._replace(memo=memo) for one in each] for each in shown))


def judge(reader: Reader, passages: Iterable[Passage]) -> Findings:
    findings = Findings()
    for passage in passages:
        found = {id: each for id, each in reader.ends(passage.clauses, passage.earlier).items() if id in passage.claims}
        findings.claims += found
        findings.note(found)
        claims = (one for one in passage.clauses if one.id in passage.claims)
        findings.lasting |= {one.id: link for one in claims if (link := _lasts(reader, one))}
        for later in passage.later if found else ():
            findings.note(reader.ends([later], [clause for clause in passage.clauses if clause.id in found]))
    return findings


def _lasts(reader: Reader, one: Statement) -> Link | None:
    """A clause that stands alone is judged alone, so that its place in the profile depends on no other."""
    if (alone := reader.lasts(one._replace(before=()))) is None:
        return None
    for other in one.before[-1:]:
        answers = other.role == "assistant" and is_question(other.text) and cues.needs_its_question(one.text)
        if cues.has_loose_person(one.text) or (not alone and (answers or cues.points_back(one.text))):
            before = next((each for each in reversed(one.before) if cues.names_a_person(each.text)), other)
            before = other if answers else before
            return Link(before.id, LASTS, round(reader.lasts(one._replace(before=(before,))) or 0.0, 3))
    return Link(one.id, LASTS, round(alone, 3))


def settle(view: View, record_id: str, findings: Findings, scale: Scale) -> None:
    """Replace whatever a reader made of this message before. What was forgotten meanwhile is skipped."""
    lineage = view.lineage
    if record_id not in lineage.records:
        return
    own = {clause.id for clause in lineage.parts(record_id)}
    _unread(view, record_id)
    for id in (id for id in findings.claims if id in own):
        facts.state(view, lineage.clauses[id])
    for (new, old), verdict in findings.verdicts.items():
        _act(view, new, old, verdict)
    judged = [
        clause.linked([*(each for each in clause.links if each.kind != LASTS), link])
        for clause in lineage.parts(record_id)
        if (link := findings.lasting.get(clause.id)) and link.earlier in lineage.clauses
        # Most clauses are plainly no lasting fact, and need no verdict to say so.
        if link.score or clause.verdicts or could_last(view, clause, scale)
    ]
    view.apply(Change(records=[lineage.records[record_id]._replace(reading=READ)], clauses=judged))


def _unread(view: View, record_id: str) -> None:
    """Only a message that is read again has anything to undo. What the caller confirmed or rejected stands."""
    lineage, parts = view.lineage, view.lineage.parts(record_id)
    if any(lineage.fact_of(clause.id) for clause in parts):
        ids = {clause.id for clause in parts}
        ended_then = view.index.clauses(np.flatnonzero(view.index.columns["until"] == lineage.records[record_id].at))
        guessed = [clause for clause in ended_then if clause.successor in ids and clause.cause == Cause.INFERRED]
        supersession.undo_guesses(view, ids, guessed)
        if linked := [clause for clause in lineage.parts(record_id) if clause.verdicts]:
            view.apply(Change(clauses=[c.linked(x for x in c.links if x.kind == REJECTED) for c in linked]))


def _act(view: View, new_id: str, old_id: str, verdict: Verdict) -> None:
    lineage = view.lineage
    new, old = lineage.clauses.get(new_id), lineage.clauses.get(old_id)
    if not (new and old) or canonical(new.statement) == canonical(old.statement):
        return
    one_scope = supersession.same_scope(lineage, old, new)
    if verdict.same >= SURE and verdict.ends < SURE and one_scope:
        _link(view, new_id, Link(old_id, SAME, verdict.same))
    elif verdict.ends >= DOUBTFUL and supersession.is_open_to_guesses(lineage, old):
        score = verdict.ends if one_scope else min(verdict.ends, UNSURE)
        for each in [old, *(_rewordings(view, old, new) if score >= SURE else ())]:
            if _link(view, new_id, Link(each.id, ENDS, score)) and score >= SURE:
                supersession.retire(view, lineage.clauses[each.id], lineage.clauses[new_id], Cause.INFERRED)


def _rewordings(view: View, old: ClauseRow, new: ClauseRow) -> list[ClauseRow]:
    """What was said before `new`, and says the same as `old`."""
    lineage = view.lineage
    same = [clause for clause, link in lineage.links_to(old.id) if link.kind == SAME]
    same += filter(None, (lineage.clauses.get(link.earlier) for link in old.links if link.kind == SAME))
    return [c for c in same if c.record_id != new.record_id and lineage.record_of(c).at <= lineage.record_of(new).at]


def _link(view: View, new_id: str, link: Link) -> bool:
    """False if the caller has rejected it."""
    new = view.lineage.clauses[new_id]
    if any(each[:2] == (link.earlier, REJECTED) for each in new.links):
        return False
    others = (each for each in new.links if each.earlier != link.earlier or each.kind == LASTS)
    view.apply(Change(clauses=[new.linked([*others, link._replace(score=float(int(link.score * 1000) / 1000))])]))
    return True


def second_opinion(record_id: str, reader: Reader, passages: Sequence[Passage]) -> Callable[[View], None]:
    """Ask an LLM, under no lock. It undoes nothing, and alone it supersedes nothing that the first reader can read.

    Where the first reader has a doubt, its yes settles that. Any other yes becomes a doubt.
    """
    findings = judge(reader, [passage._replace(later=[]) for passage in passages])
    foreign = {id for passage in passages for id in foreign_ids(passage.clauses)}

    def operation(view: View) -> None:
        lineage = view.lineage
        for clause in filter(None, map(lineage.clauses.get, findings.claims)):
            if clause.id in foreign or lineage.record_of(clause).reading != READ:
                facts.state(view, clause)
        for new, old in (pair for pair in findings.verdicts if lineage.fact_of(pair[0])):
            kinds = {link.kind: link.score for c, link in lineage.links_to(old) if c.record_id == record_id}
            kinds.pop(LASTS, None)
            if kinds.get(ENDS, 0) < SURE and kinds.keys() <= {ENDS}:
                alone = new in foreign or lineage.records[record_id].reading != READ
                _act(view, new, old, Verdict(SURE if ENDS in kinds or alone else UNSURE))
        if row := lineage.records.get(record_id):
            view.apply(Change(records=[row._replace(unextracted=False)]))

    return operation
