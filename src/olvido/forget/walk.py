"""From the selected clauses to everything that must go with them. Changes nothing."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from olvido.forget.borrowing import Borrowed
from olvido.forget.request import Request
from olvido.forget.select import Selection, metadata_entries
from olvido.language import attribution
from olvido.language.marks import Mark, marks, naming, telling
from olvido.language.terms import terms
from olvido.lineage.views import View
from olvido.reasons import Reason, Selector
from olvido.store.rows import Artifact, ClauseRow

_OPEN_QUESTION = re.compile(r"\W*(wh(at|ich|ere|en|o)s?|how)\b", re.IGNORECASE)


@dataclass(slots=True, repr=False)
class Reach:
    """What one forget reaches in one user's lineage. Valid only until the view changes."""

    view: View
    request: Request
    selection: Selection
    borrowed: Borrowed
    clauses: dict[str, Reason] = field(default_factory=dict)
    records: set[str] = field(default_factory=set)  # those that lose everything
    metadata: dict[str, set[str]] = field(default_factory=dict)  # keys that surviving records lose
    artifacts: set[str] = field(default_factory=set)
    touched: set[str] = field(default_factory=set)  # nodes that lose some or all of their content
    witnesses: set[str] = field(default_factory=set)  # replies that saw any of it
    held: set[str] = field(default_factory=set)  # records under legal hold that it concerns
    claims: list[str] = field(default_factory=list)  # the statements that the guard is to know again
    marks: set[Mark] = field(default_factory=set)  # of the erased claims, and of no surviving one
    telling: set[Mark] = field(default_factory=set)  # the same, wider, for what is known to have seen them
    naming: set[str] = field(default_factory=set)  # the terms of those that are the matter itself, in any sentence
    subjects: set[str] = field(default_factory=set)  # whom the claims were about

    def note_claims(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.naming |= naming(text)
            self.subjects.update(attribution.subjects(text, self.view.user_id))

    def gives_away(self, text: str, mark: Mark) -> bool:
        """Whether a reply with this mark of an erased claim restates it.

        A description takes sentences that say much else. The cake in "my grandma made me a cake" is no secret, and a
        recipe stays. So an everyday word counts only where the reply says it of the person.
        """
        if self.request.selector is not Selector.ABOUT or not self.naming.isdisjoint(mark):
            return True
        return attribution.attributes(text, mark, self.view.user_id, self.subjects.__contains__)

    @property
    def named(self) -> bool:
        """False for a user who is reached only through a shard of someone else's."""
        return self.request.user_id in (None, self.view.user_id)

    def reached(self, *kinds: str) -> list[Artifact]:
        found = map(self.view.lineage.artifacts.__getitem__, sorted(self.artifacts))
        return [artifact for artifact in found if artifact.kind in kinds]


def walk(view: View, request: Request, selection: Selection, borrowed: Borrowed) -> Reach:
    reach = _Walk(Reach(view, request, selection, borrowed)).run()
    if request.selector is Selector.EVERYTHING and reach.named:
        reach.artifacts.update(view.lineage.artifacts)
    return reach


class _Walk:
    """A work list and not recursion, so each edge is followed once and depth costs nothing."""

    def __init__(self, reach: Reach) -> None:
        self.reach, self.view, self.lineage = reach, reach.view, reach.view.lineage
        self.queue: list[str] = []
        self.lost_clauses: Counter[str] = Counter()
        self.lost_support: dict[str, list[str]] = {}
        self.weakened: set[str] = set()

    def run(self) -> Reach:
        selection, about = self.reach.selection, self.reach.request.matter
        for id, why in selection.clauses.items():
            self.erase(self.lineage.clauses[id], why)
        # "Please forget that" goes with the rest, but is no secret, and must stay sayable.
        claims = [self.lineage.clauses[id] for id, why in self.reach.clauses.items() if why is not Reason.ASKS]
        claims = claims or [self.lineage.clauses[id] for id in self.reach.clauses if about]
        # When a whole session or user goes, what the model said is erased but is no secret of theirs.
        if self.reach.request.selector not in (Selector.ABOUT, Selector.IDS):
            claims = [c for c in claims if self.lineage.record_of(c).role in (None, "user")]
        # What restated it went with the forget that the hold stopped. What was said since is no part of that.
        if self.reach.request.selector is Selector.HOLD_LIFTED:
            claims = []
        # A summary or a reply that matched also has words of other, surviving claims.
        claims = [c for c in claims if self.lineage.is_told(c)] or claims
        texts = [*(clause.statement for clause in claims), *sorted(self.reach.borrowed.claims)]
        self.reach.claims += texts
        if self.reach.request.selector is Selector.ABOUT:
            self.reach.naming.update(terms(about))
            self.reach.note_claims(texts)
        # If the request named a claim by its own words, those alone are enough to know it by.
        if about and any(set(terms(about)) <= set(terms(text)) for text in texts):
            texts.append(about)
        self.follow_edges()
        if len(self.reach.clauses) < len(self.lineage.clauses):
            self.reach.telling = unshared(self.reach, telling, texts)
            self.reach.marks = self.reach.telling & {mark for text in texts for mark in marks(text)}
            self.erase_restatements(claims, self.reach.telling)
        else:
            self.reach.marks = {mark for text in texts for mark in marks(text)}
            self.reach.telling = {mark for text in texts for mark in telling(text)} if self.lineage.artifacts else set()
        self.erase_borrowed(self.reach.borrowed)
        self.reach.claims += self.reach.borrowed.texts
        self.reach_reworded()
        self.scrub_metadata(selection.metadata)
        return self.reach

    def is_spared(self, record: str) -> bool:
        """A hold outranks a retention rule. What a request matches under one is reached, and is then restricted."""
        if held := self.lineage.records[record].held:
            self.reach.held.add(record)
        return held and self.reach.request.selector in (Selector.EXPIRED, Selector.SUPERSEDED)

    def erase(self, clause: ClauseRow, why: Reason) -> None:
        record = clause.record_id
        if not self.is_spared(record) and clause.id not in self.reach.clauses:
            self.reach.clauses[clause.id] = why
            self.touch(clause.id)
            self.touch(record)
            self.lost_clauses[record] += 1
            if self.lost_clauses[record] == self.lineage.size(record):
                self.reach.records.add(record)

    def erase_record(self, record: str, why: Reason) -> None:
        if record in self.reach.records:
            return
        if self.lineage.is_stated_fact(record):
            self.reach.records.add(record)
            self.touch(record)
        for clause in self.lineage.parts(record):
            self.erase(clause, why)

    def touch(self, node: str) -> None:
        if node not in self.reach.touched:
            self.reach.touched.add(node)
            self.queue.append(node)

    def reach_artifact(self, id: str) -> None:
        self.reach.artifacts.add(id)
        self.touch(id)

    def follow_edges(self) -> None:
        while self.queue or self.weakened:
            if not self.queue:
                self.review(self.weakened.pop())
                continue
            source = self.queue.pop()
            for target, kind in self.lineage.targets(source).items():
                if target in self.lineage.artifacts:
                    self.reach_artifact(target)
                elif kind == "blends":
                    self.erase_record(target, Reason.BLENDED)
                elif kind == "supports":
                    self.lose_support(source, target)
                elif self.reach.request.strict:
                    self.erase_record(target, Reason.SAW)
                else:
                    self.reach.witnesses.add(target)

    def lose_support(self, source: str, target: str) -> None:
        lost = self.lost_support.setdefault(target, [])
        lost.append(source)
        if len(lost) == len(self.lineage.sources(target)):
            self.erase_record(target, Reason.UNSUPPORTED)
        elif not self.lineage.is_stated_fact(target):
            self.weakened.add(target)

    def review(self, record: str) -> None:
        """A node that keeps a source still goes if it has words that only an erased source gave it."""
        gone: set[str] = set()
        kept: set[str] = set()
        for source in self.lineage.sources(record):
            for clause in self.lineage.wording(source):
                (gone if clause.id in self.reach.clauses else kept).update(terms(clause.statement))
        if any((gone - kept) & set(terms(clause.text)) for clause in self.lineage.parts(record)):
            self.erase_record(record, Reason.REPEATS_SOURCE)

    def erase_restatements(self, claims: list[ClauseRow], wide: set[Mark]) -> None:
        """Replies lose the clauses that restate a claim: on one telling term if they saw it, else on a mark.

        A reply stored without its context has no edges, so one later in the claim's session is taken to
        have seen it. So is a taught pair that cites nothing.
        """
        began: dict[str | None, int] = {}
        for row in map(self.lineage.record_of, claims):
            began[row.session_id] = min(row.at, began.get(row.session_id, row.at))
        framing = self.framing(claims)

        def restates(clause: ClauseRow, mark: Mark) -> bool:
            row = self.lineage.record_of(clause)
            if row.kind == "example":
                return not self.lineage.sources(row.id) and not framing.issuperset(mark)
            if row.kind != "episode" or row.role == "user":
                return False
            saw = row.id in self.reach.witnesses or row.at >= began.get(row.session_id, row.at + 1)
            return (saw or mark in self.reach.marks) and self.reach.gives_away(clause.statement, mark)

        self.erase_holding(wide, restates)

    def framing(self, claims: list[ClauseRow]) -> set[str]:
        """Words that only ask for an erased answer. Another pair may have the "favourite" of "My favourite sport?".

        The question is the secret if it takes a yes or a no, or if a description may have meant it.
        """
        asking, told = set[str](), set(terms(about := self.reach.request.matter or ""))
        for clause in claims:
            question, _, answer = clause.text.partition("\n")
            is_pair = self.lineage.record_of(clause).kind == "example" and _OPEN_QUESTION.match(question)
            if is_pair and set(terms(about)) <= set(terms(answer)):
                asking.update(terms(question))
                told.update(terms(answer))
            else:
                told.update(terms(clause.statement))
        return asking - told

    def erase_borrowed(self, borrowed: Borrowed) -> None:
        """What another user's shard knew goes from the replies that it wrote here, and from nothing of this user's."""
        for link in borrowed.links:
            self.reach_artifact(link)
        self.follow_edges()
        self.reach.marks |= unshared(self.reach, marks, borrowed.texts)
        wide = unshared(self.reach, telling, borrowed.texts)
        self.erase_holding(wide, lambda clause, _: clause.record_id in self.reach.witnesses)

    def reach_reworded(self) -> None:
        """A fact that survives in other words may have been taught in the words that go."""
        for fact in [id for id in self.lost_support if self.lineage.is_stated_fact(id)]:
            wording = self.lineage.wording(fact)
            if {c.statement for c in wording} != {c.statement for c in wording if c.id not in self.reach.clauses}:
                for target in self.lineage.targets(fact).keys() & self.lineage.artifacts.keys():
                    self.reach_artifact(target)
        self.follow_edges()

    def erase_holding(self, wide: set[Mark], restates: Callable[[ClauseRow, Mark], bool]) -> None:
        candidates = [(clause, mark) for mark in sorted(wide) for clause in self.view.index.holding(mark)]
        erased = -1
        # Erasing a reply's clause makes witnesses of the replies that saw that reply.
        while erased != len(self.reach.clauses):
            erased = len(self.reach.clauses)
            for clause, mark in candidates:
                spared = clause.id in self.reach.clauses or clause.id in self.reach.request.drop
                if not spared and restates(clause, mark):
                    self.erase(clause, Reason.RESTATES)
            self.follow_edges()

    def scrub_metadata(self, selected: dict[str, set[str]]) -> None:
        """Besides what was selected, entries go that echo their record's erased clauses, or what their reply saw."""
        seen = {mark[0] for mark in self.reach.telling if len(mark) == 1}
        for record in (selected.keys() | self.lost_clauses.keys() | self.reach.witnesses) - self.reach.records:
            row = self.lineage.records[record]
            lost = erased_terms(self.lineage.parts(record), self.reach)
            lost |= seen if record in self.reach.witnesses else set()
            keys = {key for key, text in metadata_entries(row).items() if lost & set(terms(text))}
            if (keys := keys | selected.get(record, set())) and not self.is_spared(record):
                self.reach.metadata[record] = keys


def erased_terms(clauses: list[ClauseRow], reach: Reach) -> set[str]:
    """The terms that these clauses lose and do not also keep."""
    gone = {term for clause in clauses if clause.id in reach.clauses for term in terms(clause.text)}
    return gone - {term for clause in clauses if clause.id not in reach.clauses for term in terms(clause.statement)}


def unshared(reach: Reach, extract: Callable[[str], set[Mark]], texts: Iterable[str]) -> set[Mark]:
    """Marks of these texts that no statement of the user's will still hold."""
    return {
        mark
        for mark in {mark for text in texts for mark in extract(text)}
        if not any(
            clause.id not in reach.clauses and reach.view.lineage.is_told(clause)
            for clause in reach.view.index.holding(mark)
        )
    }
