"""The later steps of a forget, as a job that survives crashes: erase in each place, check, and sign.

What those steps need is kept in escrow, encrypted under a key of the job's own. Destroying that key ends the last copy
of the erased text.
"""

import base64
import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any, TypeAlias

from olvido.errors import OlvidoError, StoreError
from olvido.forget.place import Visit, WholePlace
from olvido.forget.places import Places
from olvido.places import Erasure, Finding
from olvido.proof import log
from olvido.proof.journal import Journal
from olvido.proof.receipt import Receipt, outcome_of
from olvido.reasons import Outcome
from olvido.records import Progress, new_id
from olvido.store.folder import JOB_LEASE
from olvido.store.keys import decrypted, encrypted
from olvido.store.protocol import Store
from olvido.store.rows import Job

Blocked: TypeAlias = tuple[Job, Erasure]
FINISH = "Finish with `olvido resume`."
OUTSIDE = Finding(
    "not_covered",
    "Backups and copies of the store or its adapters, files that were imported or exported, a hosted model's "
    "or embedder's logs, caches and stored responses, freed disk blocks, and the memory and swap of processes.",
)
OUTSIDE_SEALED = Finding(
    "not_covered",
    "Backups and copies of the keyring, files that were imported or exported, a hosted model's "
    "or embedder's logs, caches and stored responses, the keyring's freed disk blocks, and the memory and swap "
    "of processes.",
)
NO_JOURNAL = Finding(
    "pending", "The journal cannot be written, so a restore would undo this. `olvido doctor` says why."
)
IN_RAM = Finding("unreachable", "This place is in the RAM of the process that began the forget, and ends with it.")


class Jobs:
    """With `train` off, adapters wait for another process to rebuild them."""

    def __init__(self, store: Store, places: Places, journal: Journal | None, *, train: bool) -> None:
        self._store, self.places, self.journal, self.train = store, places, journal, train

    def resume(self, visit: Visit) -> list[Receipt]:
        """Carry on with every job that nobody else is running."""
        receipts = []
        for lease in dict.fromkeys(job.ledger["claim"] for job in self._store.jobs()):
            with self._store.lease(job_lease(lease), wait=False) as ours:
                if ours:
                    # Whoever held the lease before may have finished them.
                    batch = [(job, self.erasure(job)) for job in self._store.jobs() if job.ledger["claim"] == lease]
                    receipts += self.run(batch, visit)
        self._store.sweep()
        return receipts

    def erasure(self, job: Job) -> Erasure:
        summary = job.ledger["receipt"]
        if kept := _from_escrow(job, self._store.job_key(job.id) if job.escrow else None):
            return kept
        # As in a restored copy: nothing is left to scan for or unlearn, but pages can be purged and adapters rebuilt.
        users = tuple(user for user in self._store.user_ids() if self._store.keys.user_tag(user) in summary["users"])
        examples = dict.fromkeys(job.ledger["adapters"], ())
        return Erasure(job.id, users, (job.id,), (), examples=examples, scan=False, counts=summary["counts"])

    def write_journal(self, *, durable: bool = True) -> dict[str, Finding]:
        """Empty, unless a journal that is needed cannot be written."""
        if journal := self.journal and self.journal.current():
            try:
                journal.sync(durable=durable)
            except StoreError:
                if journal.needed:
                    return {"journal": NO_JOURNAL}
        return {}

    def run(self, batch: Sequence[Blocked], visit: Visit) -> list[Receipt]:
        """The caller holds the jobs' lease."""
        if not batch:
            return []
        receipts, unwritten = [], self.write_journal()
        visit = replace(visit, batch=[erasure for _, erasure in batch], train=visit.train and self.train)
        places = self.places.all(visit, {name for job, _ in batch for name in job.ledger["places"]})
        for job, erasure in batch:
            due, done = job.ledger["places"], {name: Finding(**found) for name, found in job.ledger["done"].items()}
            in_ram = job.ledger.get("in_ram", [])
            todo = [p for p in places if (p.built_in or p.name in (*due, *in_ram)) and p.name not in done]
            findings = dict.fromkeys(in_ram, IN_RAM) | done | _visit(todo, erasure, visit.progress) | unwritten
            finished = {name: _as_json(found) for name, found in findings.items() if found.status != "pending"}
            stuck = is_signed(job) and len(done) == len(finished) < len(findings)
            if not (stuck and (visit.quick or visit.routine)):
                receipts.append(self._sign(job._replace(ledger=job.ledger | {"done": finished}), findings, places))
        # The receipts are durable in the log, and a restore needs only the blocks.
        with suppress(StoreError):
            self.write_journal(durable=False)
        return receipts

    def _sign(self, job: Job, findings: dict[str, Finding], places: Sequence[WholePlace]) -> Receipt:
        summary, pending = job.ledger["receipt"], len(job.ledger["done"]) < len(findings)
        lines = {
            name: replace(found, detail=f"{found.detail} {FINISH}") if found.status == "pending" else found
            for name, found in findings.items()
        }
        for place in places:
            lines |= place.remarks(summary, findings)
        if pending and job.escrow:
            lines["job"] = Finding("pending", f"An encrypted copy is kept for the remaining steps. {FINISH}")
        lines["outside"] = OUTSIDE_SEALED if self._store.sealed else OUTSIDE
        outcome = summary.get("outcome") or outcome_of(
            summary["matched"], {"hold": summary["counts"]["held"]}, known=True
        )
        own = {place.name for place in places if place.built_in} | {*job.ledger.get("in_ram", ())}
        # The store may have had nothing, and the application's place something.
        theirs = {found.status for name, found in findings.items() if name not in own}
        if "retained" in theirs:
            outcome = Outcome.PARTLY_KEPT
        elif "erased" in theirs and not summary["matched"]:
            outcome = Outcome.ERASED
        entry = summary | {
            "outcome": Outcome.PENDING if pending else outcome,
            "id": new_id(),
            "status": "pending" if pending else "complete",
            "places": {name: _as_json(finding) for name, finding in lines.items()},
        }

        def sign() -> Receipt:
            with self._store.writing_for():
                self._store.take_turn("log")
                # A lease can be lost with its connection, and then someone else may have finished the job.
                if not self._store.has_job(job.id):
                    return list(log.receipts(self._store, None, job.id))[-1]
                row = log.sign(self._store, "receipt", entry)
                if pending:
                    self._store.put_job(
                        job._replace(
                            ledger=job.ledger | {"receipt": summary | {"follows": entry["id"]}, "signed": True}
                        )
                    )
                else:
                    self._store.drop_job(job.id)
            return Receipt(json.loads(row.entry), row.signature)

        if job.escrow and not pending:
            # First, so that no receipt is complete while the job's own copy can still be read.
            self._store.destroy_job_key(job.id)
        return self._store.retrying(sign)


def is_signed(job: Job) -> bool:
    """Whether it has had a pending receipt. Format 1 showed that by `follows` alone."""
    return bool(job.ledger.get("signed", job.ledger["receipt"]["follows"]))


def job_lease(id: str) -> str:
    return JOB_LEASE + id


def _visit(places: Sequence[WholePlace], erasure: Erasure, progress: Progress) -> dict[str, Finding]:
    """Erase everywhere, then check everywhere. One place's failure does not hold up the others."""
    findings: dict[str, Finding] = {}
    steps = [*((place.name, place.erase) for place in places), *((place.name, place.check) for place in places)]
    for number, (name, step) in enumerate(steps):
        progress("Erasing", number, len(steps))
        try:
            if name not in findings and (found := step(erasure)):
                findings[name] = found
        except Exception as error:
            # Only Olvido's own messages are known to quote no user text.
            said = str(error) if isinstance(error, OlvidoError) else f"It raised {type(error).__name__}."
            findings[name] = Finding("pending", said)
    progress("Erasing", len(steps), len(steps))
    return findings


def _as_json(finding: Finding) -> dict[str, Any]:
    return {"status": finding.status, "detail": finding.detail, "figures": dict(finding.figures)}


def into_escrow(erasure: Erasure) -> tuple[bytes, bytes]:
    """The ciphertext and its new key."""
    key = secrets.token_bytes(32)
    plain = json.dumps(asdict(erasure), default=lambda vector: base64.b64encode(vector).decode())
    return encrypted(key, plain.encode(), erasure.job_id), key


def _from_escrow(job: Job, key: bytes | None) -> Erasure | None:
    """None if the key is lost."""
    if (plain := decrypted(key, job.escrow, job.id)) is None:
        return None
    fields, lists = json.loads(plain), ("user_ids", "whole_users", "ids", "redacted", "texts", "caches")
    fields |= {name: tuple(fields.get(name, ())) for name in lists}
    fields["vectors"] = tuple(map(base64.b64decode, fields["vectors"]))
    fields["examples"] = {line: tuple(map(tuple, pairs)) for line, pairs in fields["examples"].items()}
    return Erasure(**fields | {"counts": job.ledger["receipt"]["counts"]})
