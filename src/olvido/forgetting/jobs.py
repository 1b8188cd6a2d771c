"""Steps 2 to 5 of a forget, as a job that survives crashes. Every step can be repeated."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias, get_args

from olvido.errors import InputError, OlvidoError, StoreError
from olvido.forgetting.builds import Builds
from olvido.forgetting.caches_place import CachesPlace
from olvido.forgetting.scan import RecordsPlace
from olvido.forgetting.sealing import unseal
from olvido.forgetting.weights_place import WeightsPlace
from olvido.places import Erasure, Finding, Place, Status
from olvido.proof import log
from olvido.proof.journal import Journal
from olvido.proof.receipt import Receipt
from olvido.proof.signing import canonical_json
from olvido.recall.views import Views
from olvido.records import Progress, new_id, no_progress
from olvido.store.folder import JOB_CLAIM
from olvido.store.rows import Job

Blocked: TypeAlias = tuple[Job, Erasure]
FINISH = "Finish with `olvido resume`."
OUTSIDE = Finding(
    "not_covered",
    "Backups and copies of the store or its adapters, files that were imported or exported, a hosted model's "
    "or embedder's logs and caches, freed disk blocks, and the memory and swap of processes.",
)
OUTSIDE_SEALED = Finding(
    "not_covered",
    "Backups and copies of the keyring, files that were imported or exported, a hosted model's "
    "or embedder's logs and caches, the keyring's freed disk blocks, and the memory and swap of processes.",
)
NO_JOURNAL = Finding(
    "pending", "The journal cannot be written, so a restore would undo this. `olvido doctor` says why."
)
_RESERVED = ("derived", "exports", "guard", "holds", "job", "journal", "outside", "threads")


class Jobs:
    """With `train` off, adapters wait for another process to rebuild them."""

    def __init__(self, views: Views, journal: Journal | None = None, *, train: bool = True) -> None:
        self._store, self.journal, self.train = views.store, journal, train
        self.caches = CachesPlace()
        self._registered: list[Place] = []
        self.builds = Builds(views)

    def register(self, place: Place) -> None:
        name = getattr(place, "name", None)
        if not isinstance(name, str) or not all(hasattr(place, call) for call in ("preview", "erase", "check")):
            raise InputError("A place needs a name and the methods preview, erase and check.")
        if name in (*_RESERVED, *(known.name for known in self.places())):
            raise InputError(f"There is already a place called {name}. Choose another name.")
        self._registered.append(place)

    @property
    def has_registered(self) -> bool:
        return bool(self._registered)

    def registered(self, name: str) -> Place | None:
        return next((place for place in self._registered if place.name == name), None)

    def places(
        self,
        batch: Sequence[Erasure] = (),
        *,
        quick: bool = False,
        train: bool = True,
        progress: Progress = no_progress,
    ) -> list[Place]:
        """In the order that they are cleaned. Weights come last, so that they train on a clean memory."""
        weights = WeightsPlace(self.builds, train=train and self.train and not quick, progress=progress)
        return [RecordsPlace(self._store, batch, wait=not quick), self.caches, *self._registered, weights]

    def resume(self, *, quick: bool = False, train: bool = True, progress: Progress = no_progress) -> list[Receipt]:
        """Carry on with every job that nobody else is running. `quick` neither waits nor loads a model."""
        receipts = []
        for claim in dict.fromkeys(job.facts["claim"] for job in self._store.jobs()):
            with self._store.claim(job_lock(claim), wait=False) as ours:
                if ours:
                    # Whoever held the claim before may have finished them.
                    batch = [(job, self.erasure(job)) for job in self._store.jobs() if job.facts["claim"] == claim]
                    receipts += self.run(batch, quick=quick, train=train, progress=progress)
        self._store.sweep()
        return receipts

    def erasure(self, job: Job) -> Erasure:
        key = self._store.job_key(job.id) if job.sealed else None
        return unseal(job.id, job.sealed, key) or self._without_key(job)

    def _without_key(self, job: Job) -> Erasure:
        """Nothing is left to scan for or to unlearn, but pages can be purged and adapters rebuilt."""
        users = [
            user for user in self._store.user_ids() if self._store.keys.user_tag(user) in job.facts["receipt"]["users"]
        ]
        examples = dict.fromkeys(job.facts["adapters"], ())
        return Erasure(job.id, tuple(users), (job.id,), (), examples=examples, scan=False)

    def write_journal(self, *, durable: bool = True) -> dict[str, Finding]:
        """Empty, unless a journal that is needed cannot be written."""
        if journal := self.journal and self.journal.current():
            try:
                journal.sync(durable=durable)
            except StoreError:
                if journal.needed:
                    return {"journal": NO_JOURNAL}
        return {}

    def run(self, batch: Sequence[Blocked], *, quick: bool, progress: Progress, train: bool = True) -> list[Receipt]:
        """The caller holds the jobs' claim. A `quick` run that gets a job no further signs nothing for it."""
        if not batch:
            return []
        receipts, unwritten = [], self.write_journal()
        places = self.places([erasure for _, erasure in batch], quick=quick, train=train, progress=progress)
        absent = Finding("pending", "This place is not registered here. Register it, and call resume().")
        for job, erasure in batch:
            done = {name: Finding(**finding) for name, finding in job.facts["done"].items()}
            todo = [place for place in places if place.name in job.facts["places"] and place.name not in done]
            findings = _visit(todo, erasure, progress)
            findings = {name: done.get(name) or findings.get(name, absent) for name in job.facts["places"]} | unwritten
            finished = {name: _as_json(found) for name, found in findings.items() if found.status != "pending"}
            if not (quick and job.facts["receipt"]["follows"] and len(done) == len(finished) < len(findings)):
                receipts.append(self._sign(job._replace(facts=job.facts | {"done": finished}), findings))
        # The receipts are durable in the log, and a restore needs only the blocks.
        with suppress(StoreError):
            self.write_journal(durable=False)
        return receipts

    def _sign(self, job: Job, findings: dict[str, Finding]) -> Receipt:
        facts, pending = job.facts["receipt"], len(job.facts["done"]) < len(findings)
        places = _report(findings, facts, pending and bool(job.sealed), self._store.sealed)
        entry = facts | {
            "id": new_id(),
            "status": "pending" if pending else "complete",
            "places": {name: _as_json(finding) for name, finding in places.items()},
        }

        def sign() -> Receipt:
            with self._store.writing():
                # A claim can be lost with its connection, and then someone else may have finished the job.
                if not self._store.has_job(job.id):
                    return [receipt for receipt in log.receipts(self._store, None) if receipt.job_id == job.id][-1]
                row = log.append(self._store, "receipt", entry)
                if pending:
                    self._store.put_job(job._replace(facts=job.facts | {"receipt": facts | {"follows": entry["id"]}}))
                else:
                    self._store.drop_job(job.id)
            return Receipt(json.loads(row.entry), row.signature)

        if job.sealed and not pending:
            # First, so that no receipt is complete while the job's own copy can still be read.
            self._store.destroy_job_key(job.id)
        return self._store.retrying(sign)


def job_lock(claim: str) -> str:
    return JOB_CLAIM + claim


def _visit(places: Sequence[Place], erasure: Erasure, progress: Progress) -> dict[str, Finding]:
    """Erase everywhere, then check everywhere. One place's failure does not hold up the others."""
    findings: dict[str, Finding] = {}
    for number, place in enumerate(places):
        progress("Erasing", number, 2 * len(places))
        try:
            place.erase(erasure)
        except Exception as error:
            findings[place.name] = _failed(place, error)
    for number, place in enumerate(places, len(places)):
        progress("Erasing", number, 2 * len(places))
        try:
            if place.name not in findings:
                found = place.check(erasure)
                findings[place.name] = found if isinstance(place, RecordsPlace | CachesPlace) else _signable(found)
        except Exception as error:
            findings[place.name] = _failed(place, error)
    progress("Erasing", 2 * len(places), 2 * len(places))
    return findings


def _as_json(finding: Finding) -> dict[str, Any]:
    return {"status": finding.status, "detail": finding.detail, "figures": dict(finding.figures)}


def _signable(finding: Finding) -> Finding:
    canonical_json(_as_json(finding))
    if finding.status not in get_args(Status):
        raise ValueError
    return finding


def _failed(place: Place, error: Exception) -> Finding:
    # Only Olvido's own messages are known to quote no user text.
    ours = isinstance(error, OlvidoError) and isinstance(place, RecordsPlace | WeightsPlace)
    return Finding("pending", str(error) if ours else f"It raised {type(error).__name__}.")


def _report(findings: dict[str, Finding], facts: dict[str, Any], copy_kept: bool, sealed: bool) -> dict[str, Finding]:
    """The places that were visited, and the ones that a receipt must own up to."""
    counts = facts["counts"]
    places = {
        name: replace(found, detail=f"{found.detail} {FINISH}") if found.status == "pending" else found
        for name, found in findings.items()
    }
    places["derived"] = Finding(
        places["records"].status,
        "Facts, summaries, entities and taught pairs share the files of the records, and their check.",
        {"erased": counts["derived_erased"], "for_the_caller_to_redo": counts["redo"]},
    )
    if counts["fingerprints"]:
        detail = "Keyed fingerprints keep it from being stored again. Whoever has the key can test guesses on them."
        places["guard"] = Finding("retained", detail, {"fingerprints": counts["fingerprints"]})
    if counts["threads"]:
        detail = "Saved threads have lost the clauses that quoted it. They share the records' files and check."
        places["threads"] = Finding(places["records"].status, detail, {"threads": counts["threads"]})
    if facts["exports"]:
        detail = (
            "Adapters that had been taught it were exported. Destroy those copies: the log says when each was made."
        )
        places["exports"] = Finding("not_covered", detail, {"exports": facts["exports"]})
    if counts["held"]:
        places["holds"] = Finding("retained", "Records under legal hold were left whole.", {"records": counts["held"]})
    if copy_kept:
        places["job"] = Finding("pending", f"An encrypted copy is kept for the remaining steps. {FINISH}")
    return places | {"outside": OUTSIDE_SEALED if sealed else OUTSIDE}
