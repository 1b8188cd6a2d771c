"""Every status and count of plans and receipts, against a model that can be checked by eye.

`Model` shares no code with Olvido. Each clause is one unique word, so finding is exact and only the rules are tested.
For a longer run, set OLVIDO_MODEL_EXAMPLES and OLVIDO_MODEL_SEED.
"""

import itertools
import os
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from unittest import mock

import pytest
from helpers import Hasty, current, hashed, on_disk, reply
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from olvido import Context, Finding, Memory

USERS = st.sampled_from(["ana", "ana", "ana", "bo"])
SESSIONS = st.sampled_from(["s1", "s2"])
PICK = st.integers(0, 99)
# A number is a step of the visit: six places erase, the six are checked, and then the receipt is signed.
CRASHES = st.sampled_from([None] * 14 + ["before the commit", "after the commit", 0, 3, 4, 7, 9, "before signing"])
FINGERPRINTS = ("fingerprints", "word_fingerprints", "fingerprints_dropped")


@dataclass(eq=False)
class Item:
    """A clause, or with no id a metadata entry."""

    id: str | None
    word: str
    text: str
    note: "Note"
    fact: str | None = None
    stale: bool = False
    replaced_by: "Item | None" = None
    guessed: bool = False
    restricted_by: "Job | None" = None

    @property
    def served(self):
        return not self.restricted_by and any(not clause.restricted_by for clause in self.note.clauses)


@dataclass(eq=False)
class Note:
    """A record: a message, a reply or a summary."""

    id: str
    user: str
    kind: str
    session: str | None
    key: str | None
    sources: set
    clauses: list = field(default_factory=list)
    entries: list = field(default_factory=list)
    held: bool = False

    @property
    def served(self):
        return [clause for clause in self.clauses if clause.served]


@dataclass(eq=False)
class Job:
    """What one forget must report, and what it takes."""

    outcome: str
    matched: int
    kept: dict
    counts: dict
    items: set
    notes: set
    number: int = 0
    waits: bool = False
    last: str | None = None  # the id of its latest receipt
    finishes: "Job | None" = None


class Model:
    def __init__(self):
        self.notes, self.fingerprinted, self.numbers = [], set(), itertools.count()

    def of(self, user):
        return [note for note in self.notes if note.user == user]

    def clauses(self, user):
        return [clause for note in self.of(user) for clause in note.clauses]

    def entries(self, user):
        return [entry for note in self.of(user) for entry in note.entries]

    def replace(self, old, new, guessed=False):
        if not old.stale:
            old.stale, old.replaced_by, old.guessed = True, new, guessed
            for note in self.notes:
                if note.kind == "summary" and old.note in note.sources:
                    self.replace(note.clauses[0], None)

    def versions(self, user, found, history):
        """With the versions that go too, and those that are only guesses. `history` takes all earlier ones."""
        clauses, found = self.clauses(user), set(found)
        steps = [(c, c.replaced_by, c.guessed) for c in clauses if c.replaced_by in clauses]
        steps += [(new, old, guessed and not history) for old, new, guessed in steps]
        keyed = [c for c in clauses if c.note.key and c.served]
        steps += [(one, other, False) for one in keyed for other in keyed if one.note.key == other.note.key]
        while more := {to for start, to, guessed in steps if start in found and not guessed} - found:
            found |= more
        return found, {to for start, to, _ in steps if start in found} - found

    def job(self, user, selector, found, guesses=(), strict=False, finishes=None):
        """`found` is the clauses and metadata entries that the request names. It changes nothing."""
        notes, chosen = self.of(user), {item for item in found if item.served}
        clauses, following = {item for item in chosen if item.id}, ("summary", "reply" * strict)
        while True:
            touched = {clause.note for clause in clauses}
            made = {c for note in notes if note.kind in following and note.sources & touched for c in note.served}
            if made <= clauses:
                break
            clauses |= made
        emptied = {note for note in touched if set(note.served) <= clauses}
        items = clauses | {item for item in chosen if item.note not in emptied}
        going = [item for item in items if not item.note.held]
        gone = [note for note in emptied if not note.held]

        held = {item.note for item in (*items, *found) if item.note.held}
        everything = (*self.clauses(user), *self.entries(user))
        held |= {item.note for item in everything if finishes and item.restricted_by is finishes}
        words = {item.word for item in chosen} if selector in ("ids", "about") else ()
        staying = [e for e in self.entries(user) if e.served and e not in items and e.note not in emptied]
        kept = {
            "hold": len(held),
            "related": sum(entry.word in words for entry in staying),
            "inferred_version": sum(guess.served and guess not in clauses for guess in guesses),
            "damaged": 0,
            "review": 0,
        }
        spoken = Counter(note.session for note in emptied if note.kind != "summary")
        of_words = selector in ("ids", "about") and bool(clauses)
        of_runs = selector in ("session_id", "everything") and any(count > 1 for count in spoken.values())
        counts = {
            "clauses": sum(bool(item.id) for item in going),
            "messages_erased": sum(note.kind != "summary" for note in gone),
            "messages_redacted": sum(not note.held for note in touched - emptied),
            "derived_erased": sum(note.kind == "summary" for note in gone) + sum(bool(c.fact) for c in clauses),
            "metadata_entries": sum(not item.id for item in going),
            "replies_kept": sum(n.kind == "reply" and bool(n.sources & touched) for n in set(notes) - emptied),
            "held": len(held),
            "to_rebuild": 0,
            "damaged_erased": 0,
            "damaged_kept": 0,
            "redo": sum(
                note.kind == "summary" and bool(note.sources - emptied) and note.clauses[0] not in chosen
                for note in gone
            ),
            "threads": 0,
            "threads_held": 0,
            "fingerprints": of_words or of_runs,
            "word_fingerprints": of_words,
            "fingerprints_dropped": selector == "everything" and user in self.fingerprinted,
        }
        if found:
            outcome = "partly_kept" if any(kept.values()) else "erased"
        else:
            outcome = "nothing_found" if notes else "no_such_user"
        return Job(outcome, len(found), kept, counts, items, emptied, finishes=finishes)

    def commit(self, user, job):
        job.number = next(self.numbers)
        for item in job.items:
            item.fact = None
            if item.note.held:
                item.restricted_by = job
            else:
                (item.note.clauses if item.id else item.note.entries).remove(item)
        self.notes = [note for note in self.notes if note.clauses]
        for note in self.notes:
            note.sources = set() if note in job.notes else note.sources - job.notes
        if job.counts["fingerprints_dropped"]:
            self.fingerprinted.discard(user)
        if job.counts["word_fingerprints"]:
            self.fingerprinted.add(user)

    def lift(self, user, notes):
        """One job for each forget that these holds had stopped, in the order of those."""
        stopped = {}
        for note in notes:
            note.held = False
            for item in (*note.clauses, *note.entries):
                if item.restricted_by:
                    stopped.setdefault(item.restricted_by, set()).add(item)
                item.restricted_by = None
        jobs = []
        for first in sorted(stopped, key=lambda job: job.number):
            jobs.append(self.job(user, "hold_lifted", stopped[first], finishes=first))
            self.commit(user, jobs[-1])
        return jobs


def statuses(job, logs):
    """Each place's. `logs` is that of the application's own, if the job has it."""
    counts = job.counts
    erased = counts["clauses"] or counts["derived_erased"] or counts["metadata_entries"]
    found = {
        "records": "erased" if erased else "retained" if counts["held"] else "untouched",
        "derived": "erased" if counts["derived_erased"] else "untouched",
        "caches": "untouched",
        "weights": "untouched",
        "holds": counts["held"] and "retained",
        "guard": "retained" if counts["fingerprints"] else counts["fingerprints_dropped"] and "erased",
        "logs": "untouched" if logs == "erased" and not erased else logs,
        "job": logs == "pending" and "pending",
        "outside": "not_covered",
    }
    return {name: status for name, status in found.items() if status}


def comparable(counts):
    return {name: bool(count) if name in FINGERPRINTS else count for name, count in counts.items()}


class Crash(BaseException):
    pass


class Logs:
    name, broken = "logs", False

    def __init__(self):
        self.told = ""

    def preview(self, erasure):
        return len(erasure.texts)

    def erase(self, erasure):
        if self.broken:
            raise OSError(erasure.texts)
        self.told += " ".join(erasure.texts)

    def check(self, erasure):
        return Finding("erased", "Looked at each line.")


@seed(int(os.environ.get("OLVIDO_MODEL_SEED", 15)))
class Receipts(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.mkdtemp()
        self.memory = self.open()
        self.model, self.words, self.receipts = Model(), [], []
        self.logs, self.remembered, self.here = Logs(), False, False
        self.unfinished, self.for_logs = [], {}

    def open(self):
        return Memory(self.folder + "/store", embedder=hashed, reader=Hasty())

    def teardown(self):
        try:
            stored = {item.word for note in self.model.notes for item in (*note.clauses, *note.entries)}
            assert on_disk(self.folder, *self.words) == [word for word in self.words if word in stored]
            assert self.memory.receipts() == self.receipts
            verified = self.memory.verify(self.receipts)
            assert (verified.ok, verified.pending) == (True, len(self.unfinished))
        finally:
            self.memory.close()
            shutil.rmtree(self.folder)

    def word(self):
        self.words.append(f"Zq{len(self.words):04}vex")
        return self.words[-1]

    def note(self, record, kind, words, sources=()):
        note = Note(record.id, record.user_id, kind, record.session_id, record.key, set(sources))
        note.clauses = [Item(c.id, word, c.text, note) for c, word in zip(record.clauses, words, strict=True)]
        note.entries = [Item(None, word, name, note) for name, word in record.metadata.items()]
        self.model.notes.append(note)
        return note

    @initialize(place=st.booleans(), held=st.lists(PICK, min_size=1, max_size=3))
    def begin(self, place, held):
        """So that even a short run has something of each kind to forget."""
        for session in ("s1", "s2"):
            self.add("ana", session, 2, [0, None])
            self.move("ana", session)
            self.add_with_key("ana", session)
        self.derive("ana", [0, 1], "summary", "s1")
        self.derive("ana", [0, 2], "reply", "s1")
        self.hold("ana", [3, *held])
        if place:
            self.register(broken=False)

    # Writes.

    @rule(user=USERS, session=SESSIONS, size=st.integers(1, 3), entries=st.lists(st.none() | PICK, max_size=2))
    def add(self, user, session, size, entries):
        """A metadata entry has a word of its own, or one from another message."""
        words = [self.word() for _ in range(size)]
        said = [c.word for c in self.model.clauses(user) if c.note.kind == "message" and c.served]
        values = {self.word() if n is None or not said else said[n % len(said)]: None for n in entries}
        metadata = dict(zip(("tag", "label"), values, strict=False))
        text = " ".join(f"{word}!" for word in words)
        [record] = self.memory.add(text, user_id=user, session_id=session, metadata=metadata, infer=False)
        self.note(record, "message", words)

    @rule(
        user=USERS,
        picks=st.lists(PICK, min_size=1, max_size=3),
        kind=st.sampled_from(["summary", "reply"]),
        session=SESSIONS,
    )
    def derive(self, user, picks, kind, session):
        if notes := [note for note in self.model.of(user) if note.served]:
            sources, word = {notes[n % len(notes)] for n in picks}, self.word()
            ids = tuple(note.id for note in sources)
            if kind == "summary":
                record = self.memory.derive(word, sources=ids, user_id=user)
            else:
                saw = Context(user, "", (), ids)
                [record] = self.memory.add(reply(word), user_id=user, session_id=session, context=saw)
            self.note(record, kind, [word], sources)

    @rule(user=USERS, session=SESSIONS)
    def add_with_key(self, user, session):
        earlier = [clause for clause in self.model.clauses(user) if clause.note.key and clause.served]
        [record] = self.memory.add(word := self.word(), user_id=user, session_id=session, key="plan", infer=False)
        [new] = self.note(record, "message", [word]).clauses
        for old in earlier[-1:]:
            self.model.replace(old, new)

    @rule(user=USERS, session=SESSIONS, pick=PICK)
    def supersede(self, user, session, pick):
        if open_now := [c for c in self.model.clauses(user) if c.note.kind == "message" and c.served and not c.stale]:
            old, word = open_now[pick % len(open_now)], self.word()
            record = self.memory.supersede(old.id, word, user_id=user, session_id=session, infer=False)
            self.model.replace(old, self.note(record, "message", [word]).clauses[0])

    @rule(user=USERS, session=SESSIONS)
    def move(self, user, session):
        homes, word = [clause for clause in self.model.clauses(user) if clause.fact], self.word()
        [record] = self.memory.add(f"I live in {word}.", user_id=user, session_id=session)
        [new] = self.note(record, "message", [word]).clauses
        [new.fact] = [fact.id for _, fact in self.memory.lineage(record, user_id=user).derived]
        for old in homes:
            self.model.replace(old, new, guessed=True)

    # Holds.

    @rule(user=USERS, picks=st.lists(PICK, min_size=1, max_size=4))
    def hold(self, user, picks):
        if notes := self.model.of(user):
            notes = [notes[n % len(notes)] for n in picks]
            assert self.memory.hold([note.id for note in notes], user_id=user) == []
            for note in notes:
                note.held = True

    @precondition(lambda self: any(note.held for note in self.model.notes))
    @rule(pick=PICK, all_of_them=st.booleans(), crash=CRASHES)
    def lift(self, pick, all_of_them, crash):
        held = [note for note in self.model.notes if note.held]
        user = held[pick % len(held)].user
        notes = [note for note in held if note.user == user] if all_of_them else [held[pick % len(held)]]
        stopped = any(item.restricted_by for note in notes for item in (*note.clauses, *note.entries))
        self.carry_out(
            lambda: self.memory.hold([note.id for note in notes], user_id=user, on=False),
            lambda: self.model.lift(user, notes),
            crash if stopped else None,
        )

    # Forgets.

    @rule(
        user=USERS,
        picks=st.lists(PICK, min_size=1, max_size=2),
        whole=st.booleans(),
        strict=st.booleans(),
        crash=CRASHES,
    )
    def forget_ids(self, user, picks, whole, strict, crash):
        if clauses := self.model.clauses(user):
            picked = [clauses[n % len(clauses)] for n in picks]
            ids = [clause.note.id if whole else clause.id for clause in picked]
            found = {c for c in clauses if c.id in ids or c.note.id in ids}
            self.forget(user, {"ids": ids}, found, crash, strict=strict)

    @rule(user=USERS, pick=PICK, crash=CRASHES)
    def forget_fact(self, user, pick, crash):
        if homes := [clause for clause in self.model.clauses(user) if clause.fact]:
            home = homes[pick % len(homes)]
            found, guesses = self.model.versions(user, [home], history=True)
            self.forget(user, {"ids": [home.fact]}, found, crash, guesses)

    @rule(user=USERS, pick=PICK, stored=st.booleans(), again=st.booleans(), crash=CRASHES)
    def forget_word(self, user, pick, stored, again, crash):
        """Unless it is to be `stored`, the word may be someone else's, or gone."""
        words = [item.word for item in (*self.model.entries(user), *self.model.clauses(user)) if stored] or self.words
        word = words[pick % len(words)]
        for _ in range(1 + again):
            found, guesses = self.model.versions(user, [c for c in self.model.clauses(user) if c.word == word], False)
            found |= {entry for entry in self.model.entries(user) if entry.word == word}
            self.forget(user, {"about": word}, found, crash, guesses)

    @rule(pick=PICK, metadata=st.booleans(), again=st.booleans(), crash=CRASHES)
    def forget_held_word(self, pick, metadata, again, crash):
        items = self.model.entries("ana") if metadata else self.model.clauses("ana")
        if words := [item.word for item in items if item.note.held]:
            self.forget_word("ana", self.words.index(words[pick % len(words)]), False, again, crash)

    @rule(user=st.sampled_from(["ana", "bo", "Ana"]), session=st.sampled_from(["s1", "s2", "s3", None]), crash=CRASHES)
    def forget_session_or_everything(self, user, session, crash):
        found = {clause for clause in self.model.clauses(user) if session in (None, clause.note.session)}
        self.forget(user, {"session_id": session} if session else {"everything": True}, found, crash)

    def forget(self, user, asked, found, crash, guesses=(), strict=False):
        job = self.model.job(user, *asked, found, guesses, strict)
        plan = self.memory.forget(user_id=user, match="literal", strict=strict, dry_run=True, **asked)
        absent = self.remembered and not self.here
        assert (plan.outcome, plan.out_of_reach) == (("pending", ("logs",)) if absent else (job.outcome, ()))
        assert (plan.kept, comparable(plan.counts)) == (job.kept, job.counts)
        assert plan.similar_users == (("ana",) if user == "Ana" and self.model.of("ana") else ())
        listed = sorted(match.id for match in plan.matches)
        assert listed == sorted(item.id or item.note.id for item in job.items if not item.note.held)
        self.carry_out(
            lambda: [self.memory.forget(plan=plan, scan=len(self.receipts) % 5 == 4)],
            lambda: self.model.commit(user, job) or [job],
            crash,
        )

    def carry_out(self, in_the_store, in_the_model, crash):
        def progress(task, step, steps):
            if crash == step or (crash == "before signing" and step == steps):
                raise Crash

        engine = self.memory.engine
        patches = {
            "before the commit": mock.patch.object(engine.store, "put_job", side_effect=Crash),
            "after the commit": mock.patch.object(engine.jobs, "run", side_effect=Crash),
        }
        with patches.get(crash, mock.patch.object(engine, "progress", progress)):
            if crash is None:
                receipts = in_the_store()
            else:
                with pytest.raises(Crash):
                    in_the_store()
        jobs = [] if crash == "before the commit" else in_the_model()
        for job in jobs:
            job.waits, job.last = self.remembered or self.here, job.finishes and job.finishes.last
            self.for_logs[job] = [item.word for item in job.items if not item.note.held]
        self.unfinished += jobs
        if crash is None:
            self.expect(receipts, jobs)
        else:
            self.reopen(unsigned=jobs)

    def expect(self, receipts, jobs):
        reached = "erased" if self.here and not self.logs.broken else "pending" if self.remembered else "not_covered"
        assert len(receipts) == len(jobs)
        for receipt, job in zip(receipts, jobs, strict=True):
            logs = job.waits and reached
            headline = ("pending", "pending") if logs == "pending" else (job.outcome, "complete")
            assert (receipt.outcome, receipt.status) == headline
            assert (receipt.matched, receipt.kept, receipt.follows) == (job.matched, job.kept, job.last)
            assert comparable(receipt.counts) == job.counts
            assert len(receipt.redo) == job.counts["redo"]
            assert sum(receipt.selection["reasons"].values()) == job.counts["clauses"] + job.counts["metadata_entries"]
            assert {name: found.status for name, found in receipt.places.items()} == statuses(job, logs)
            assert "zq" not in receipt.to_json().lower()
            assert logs != "erased" or all(word in self.logs.told for word in self.for_logs[job])
            job.last = receipt.id
            if logs != "pending":
                self.unfinished.remove(job)
        self.receipts += receipts

    # Places and processes.

    @rule(broken=st.booleans())
    def register(self, broken):
        if not self.here:
            self.memory.register(self.logs)
        self.logs.broken, self.remembered, self.here = broken, True, True

    @precondition(lambda self: self.remembered)
    @rule()
    def unregister(self):
        self.memory.unregister("logs")
        self.remembered = self.here = False

    @precondition(lambda self: self.unfinished)
    @rule()
    def resume(self):
        self.expect(self.memory.resume(), list(self.unfinished))

    @rule()
    def reopen(self, unsigned=()):
        """Opening signs what a crash left unsigned, and whatever it can finish."""
        self.memory.close()
        self.memory, self.here = self.open(), False
        self.expect(self.memory.resumed, [job for job in self.unfinished if job in unsigned or not self.remembered])

    @invariant()
    def reads_agree(self):
        assert self.memory.places() == ["logs"] * self.remembered
        for user in ("ana", "bo"):
            notes, clauses = self.model.of(user), self.model.clauses(user)
            assert current(self.memory, user) == sorted(c.text for c in clauses if c.served and not c.stale)
            for session in ("s1", "s2"):
                assert [
                    (r.id, [c.text for c in r.clauses], r.metadata)
                    for r in self.memory.transcript(user_id=user, session_id=session)
                ] == [
                    (n.id, [c.text for c in n.served], {e.text: e.word for e in n.entries if e.served})
                    for n in notes
                    if n.session == session and n.served
                ]
            exported = self.memory.export(user_id=user)
            assert [r.id for r in exported if r.kind == "fact"] == [c.fact for c in clauses if c.fact]
            assert [
                (r.id, r.held, r.key, r.metadata, [(c.text, c.restricted, bool(c.superseded_at)) for c in r.clauses])
                for r in exported
                if r.kind != "fact"
            ] == [
                (
                    n.id,
                    n.held,
                    n.key,
                    {e.text: e.word for e in n.entries},
                    [(c.text, not c.served, c.stale) for c in n.clauses],
                )
                for n in notes
            ]


Receipts.TestCase.settings = settings(
    max_examples=int(os.environ.get("OLVIDO_MODEL_EXAMPLES", 20)),
    stateful_step_count=40,
    deadline=None,
    database=None,
    phases=[Phase.generate],  # shrinking would take many minutes
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
TestReceipts = Receipts.TestCase
