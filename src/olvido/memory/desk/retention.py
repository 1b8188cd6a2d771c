"""Retention rules: how long the store keeps records of a kind, an agent or some metadata."""

import base64
import builtins
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from olvido import inputs
from olvido.errors import InputError, StoreError
from olvido.forget.kept import THREAD_KIND
from olvido.forget.request import Order, Request
from olvido.lineage.graph import Lineage
from olvido.lineage.index import NEVER
from olvido.lineage.threads import THREAD, thread_nodes
from olvido.memory.engine import Engine
from olvido.proof import log
from olvido.proof.receipt import Receipt
from olvido.reasons import Selector
from olvido.recall.filters import Candidate, Filter
from olvido.store.rows import CONSOLIDATED, RecordRow

SETTING = "retention"
KINDS = ("episode", "fact", "summary", "reflection", "notes", "entity", "example", THREAD)
MOST_DAYS, MOST_RULES = 36_500, 100
_DAY = 86_400 * 10**6
_BATCH = 200
"""So many users' forgets share a scan."""


@dataclass(frozen=True, slots=True)
class RetentionRule:
    """What is erased once it is old enough. A record must meet all of its conditions.

    Attributes:
        name: What it is called, on the log and in receipts.
        days: How long a record is kept after it was said, and a thread after it was last written to.
        kind: If set, only records of this kind.
        agent_id: If set, only this agent's.
        metadata: Only records whose metadata passes these filters.
    """

    name: str
    days: float
    kind: str | None = None
    agent_id: str | None = field(default=None, repr=False)
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)

    def to_dict(self) -> dict[str, Any]:
        """The rule as JSON values."""
        return asdict(self)


@dataclass(frozen=True, slots=True)
class RetentionPlan:
    """What one rule would erase now.

    Attributes:
        rule: The rule.
        users: How many users would lose something.
        records: How many records and threads are past it.
        following: How many more would go with those, whole or in part: summaries of them, and replies that echo them.
        held: How many more are past it, and stay under a legal hold.
        undated: How many threads it cannot judge, since the first release saved them with no time.
    """

    rule: RetentionRule
    users: int = 0
    records: int = 0
    following: int = 0
    held: int = 0
    undated: int = 0

    def to_dict(self) -> dict[str, Any]:
        """The same as JSON values."""
        return asdict(self)


class _Covered(NamedTuple):
    """A record or a thread that a rule applies to. `ids` are what goes of it, and `until` is None if unknown."""

    row: RecordRow
    ids: list[str]
    until: int | None


def _filter(rule: RetentionRule) -> Filter:
    own = {name: value for name in ("kind", "agent_id") if (value := getattr(rule, name))}
    return Filter({"AND": [own, rule.metadata]})


def _covered(lineage: Lineage, rule: RetentionRule) -> Iterator[_Covered]:
    passes, span = _filter(rule).passes, int(rule.days * _DAY)
    for row in lineage.records.values():
        parts = [clause.id for clause in lineage.parts(row.id)]
        if not passes(Candidate(row)):
            parts = [id for id in parts if lineage.fact_of(id)] if passes(Candidate(row, fact=True)) else []
        if parts:
            yield _Covered(row, parts, row.at + span)
    for node in thread_nodes(lineage):
        used = node.info.get("used") or node.info.get("at")
        row = RecordRow(node.id, THREAD, used or 0, session_id=node.info["thread"], held=bool(node.info.get("held")))
        if passes(Candidate(row)):
            yield _Covered(row, [node.id], used and used + span)


def _request(user_id: str, going: Sequence[_Covered]) -> Request:
    return Request(user_id, Selector.EXPIRED, tuple(id for each in going for id in each.ids))


class Retention:
    """A store's retention rules, as `memory.retention`. The server and `resume` apply them."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._store = engine, engine.store
        self._clear: tuple[Sequence[RetentionRule], dict[str, tuple[int, int]]] = (), {}
        """For these rules, by user tag: a version, and the time until which nothing of it is due."""

    def set(
        self,
        name: str,
        *,
        days: float,
        kind: str | None = None,
        agent_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        dry_run: bool = False,
    ) -> RetentionPlan:
        """Add a rule, or replace the one of this name. It erases nothing yet, and returns what it would erase now.

        Args:
            name: What to call it. It stays on the log, so put nothing personal in it.
            days: How long a record is kept after it was said, and a thread after it was last written to.
            kind: Only `episode` (or `message`), `fact`, `summary`, `reflection`, `notes`, `entity`, `example` or
                `thread`.
            agent_id: Only this agent's records.
            metadata: Only records whose metadata passes these filters, as `recall` takes them.
            dry_run: Do not keep the rule.
        """
        if isinstance(days, bool) or not isinstance(days, int | float) or not 0 < days <= MOST_DAYS:
            raise InputError(f"days must be a number above 0, and at most {MOST_DAYS:,}.")
        kind = kind if kind is None else inputs.choice(kind, "kind", (*KINDS, "message")).replace("message", "episode")
        filters, agent = json.loads(inputs.metadata(metadata) or "{}"), inputs.optional_name(agent_id, "agent_id")
        rule = RetentionRule(inputs.name(name, "A rule's name").strip(), days, kind, agent, filters)
        # A misspelt operator would have the rule match nothing, or under NOT everything.
        _filter(rule).check(iter(()))
        [due] = self._count([rule])
        if not dry_run:
            self._change(rule.name, rule)
        return due

    def remove(self, name: str) -> None:
        """Stop applying a rule.

        Args:
            name: The rule's.
        """
        self._change(inputs.name(name, "name").strip(), None)

    def list(self) -> builtins.list[RetentionRule]:
        """The rules, in the order that they were made."""
        if not (stored := self._store.setting(SETTING)):
            return []
        if (plain := self._store.keys.decrypt(base64.b64decode(stored), SETTING)) is None:
            raise StoreError("The retention rules were changed outside Olvido, so none is applied. Restore a backup.")
        return [RetentionRule(**fields) for fields in json.loads(plain)]

    def plan(self) -> builtins.list[RetentionPlan]:
        """What each rule would erase now. It changes nothing."""
        return self._count(self.list())

    def apply(self) -> builtins.list[Receipt]:
        """Erase what is past a rule, with a receipt for each rule and user. A legal hold outranks a rule."""
        if not (rules := self.list()):
            return []
        if rules != self._clear[0]:
            self._clear = rules, {}
        receipts, users, versions = builtins.list[Receipt](), self._store.user_ids(), self._store.versions()
        for rule in rules:
            for start in range(0, len(users), _BATCH):
                found = [self._asked(rule, user, versions) for user in users[start : start + _BATCH]]
                # A summary that the rule itself names must not be made again.
                for named, forget in ((False, self._engine.forget), (True, self._engine.forgetter.forget)):
                    asked = [request for request, ours in filter(None, found) if ours == named]
                    order = Order(actor=f"retention rule {rule.name}")
                    receipts += forget([(request, order) for request in asked]) if asked else ()
        return receipts

    def _asked(self, rule: RetentionRule, user_id: str, versions: Mapping[str, int]) -> tuple[Request, bool] | None:
        """With whether it names a record that Olvido made itself."""
        tag, now = self._store.keys.user_tag(user_id), inputs.now()
        version, until = self._clear[1].get(key := f"{tag} {rule.name}", (-1, 0))
        if version == versions.get(tag) and now < until:
            return None
        with self._engine.views.reading(user_id, salvage=True) as view:
            times = [(each, each.until) for each in _covered(view.lineage, rule) if each.until and not each.row.held]
            self._clear[1][key] = view.version, min((until for _, until in times), default=NEVER)
        if not (going := [each for each, until in times if until <= now]):
            return None
        return _request(user_id, going), any(each.row.maker == CONSOLIDATED for each in going)

    def _count(self, rules: Sequence[RetentionRule]) -> builtins.list[RetentionPlan]:
        now, totals = inputs.now(), [Counter[str]() for _ in rules]
        for user_id in self._store.user_ids() if rules else ():
            with self._engine.views.reading(user_id, salvage=True) as view:
                covered = [builtins.list(_covered(view.lineage, rule)) for rule in rules]
            for each, total in zip(covered, totals, strict=True):
                past = [one for one in each if one.until and one.until <= now]
                going = [one for one in past if not one.row.held]
                total.update(records=len(going), held=len(past) - len(going), undated=sum(not o.until for o in each))
                if going:
                    matches = self._engine.forgetter.plan(_request(user_id, going)).matches
                    reached = {match.record_id for match in matches if match.kind != THREAD_KIND}
                    total.update(users=1, following=len(reached - {one.row.id for one in going}))
        return [RetentionPlan(rule, **total) for rule, total in zip(rules, totals, strict=True)]

    def _change(self, name: str, rule: RetentionRule | None) -> None:
        with self._store.writing():
            before = {each.name: each for each in self.list()}
            if rule is None and name not in before:
                raise InputError("There is no rule of that name. `olvido retention list` shows them.")
            if len(rules := [asdict(each) for each in (before | {name: rule}).values() if each]) > MOST_RULES:
                raise InputError(f"A store can have {MOST_RULES} rules. Remove one first.")
            # An agent's id or a metadata value could be personal, and the setting goes on the log.
            value = base64.b64encode(self._store.keys.encrypt(json.dumps(rules).encode(), SETTING)).decode()
            log.remember(self._store, "retention", {"rule": name, "days": rule and rule.days}, SETTING, value)
        self._engine.jobs.write_journal()
