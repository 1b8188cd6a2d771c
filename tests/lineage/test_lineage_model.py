"""add, derive, forget and reopen against a model of the lineage that is small enough to check by eye."""

import itertools
import shutil
import tempfile

import pytest
from helpers import current, hashed, on_disk
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule

from olvido import ForgottenError, Memory

USERS = st.sampled_from(["ana", "bo"])
SESSIONS = st.sampled_from(["s1", "s2", "s3"])


@seed(2)
class Lineage(RuleBasedStateMachine):
    known = Bundle("known")

    def __init__(self):
        super().__init__()
        self.folder = tempfile.mkdtemp()
        self.memory = Memory(self.folder + "/store", embedder=hashed)
        self.model, self.erased = {}, []
        self.texts = (f"zq{number:05}canary" for number in itertools.count())

    def teardown(self):
        alive = [node["text"] for node in self.model.values()]
        assert on_disk(self.folder, *self.erased, *alive) == alive
        assert self.memory.verify().ok
        self.memory.close()
        shutil.rmtree(self.folder)

    def remember(self, record, sources=()):
        self.model[record.id] = {**record.to_dict(), "sources": set(sources)}
        return record

    @rule(target=known, user=USERS, session=SESSIONS)
    def add(self, user, session):
        return self.remember(self.memory.add(next(self.texts), user_id=user, session_id=session, infer=False)[0])

    @rule(
        target=known,
        cited=st.lists(known, min_size=1, max_size=3),
        kind=st.sampled_from(["summary", "reflection", "fact", "entity"]),
    )
    def derive(self, cited, kind):
        user = cited[0].user_id
        sources = [record.id for record in cited if record.user_id == user]
        if set(sources) <= self.model.keys():
            return self.remember(
                self.memory.derive(next(self.texts), sources=sources, kind=kind, user_id=user), sources
            )
        with pytest.raises(ForgottenError):
            self.memory.derive(next(self.texts), sources=sources, kind=kind, user_id=user)
        return cited[0]

    def erase(self, wanted):
        gone = {id for id, node in self.model.items() if wanted(node)}
        while gone:
            self.erased += [self.model.pop(id)["text"] for id in gone]
            hit = {id: node for id, node in self.model.items() if node["sources"] & gone}
            for node in hit.values():
                node["sources"] -= gone
            gone = {id for id, node in hit.items() if node["kind"] in ("summary", "reflection") or not node["sources"]}

    @rule(record=known.filter(lambda record: record.kind != "fact"))
    def forget_id(self, record):
        self.memory.forget(user_id=record.user_id, ids=[record.id], scan=False)
        self.erase(lambda node: node["id"] == record.id)

    @rule(record=known)
    def forget_words(self, record):
        self.memory.forget(user_id=record.user_id, about=record.text, match="literal", scan=False)
        self.erase(lambda node: node["id"] == record.id)

    @rule(user=USERS, session=SESSIONS)
    def forget_session(self, user, session):
        self.memory.forget(user_id=user, session_id=session, scan=False)
        self.erase(lambda node: (node["user_id"], node["session_id"]) == (user, session))

    @rule()
    def reopen(self):
        self.memory.close()
        self.memory = Memory(self.folder + "/store", embedder=hashed)

    @invariant()
    def agrees(self):
        for user in ("ana", "bo"):
            expected = {id: (n["text"], n["sources"]) for id, n in self.model.items() if n["user_id"] == user}
            assert {r.id: (r.text, set(r.sources)) for r in self.memory.export(user_id=user)} == expected
            assert current(self.memory, user) == sorted(text for text, _ in expected.values())


Lineage.TestCase.settings = settings(
    max_examples=40, stateful_step_count=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
TestLineage = Lineage.TestCase
