"""Steps 2 to 5 of a forget, as a job that survives crashes. Every step can be repeated."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, get_args

from olvido.errors import InputError, OlvidoError
from olvido.forgetting.builds import Builds
from olvido.forgetting.caches_place import CachesPlace
from olvido.forgetting.scan import RecordsPlace
from olvido.forgetting.sealing import unseal
from olvido.forgetting.weights_place import WeightsPlace
from olvido.places import Erasure, Finding, Place, Status
from olvido.proof import log
from olvido.proof.receipt import Receipt
from olvido.proof.signing import canonical_json
from olvido.recall.views import Views
from olvido.records import Progress, new_id, no_progress
from olvido.store.rows import Job

FINISH = "Finish with `olvido resume`."
OUTSIDE = Finding(
    "not_covered",
    "Backups and copies of the store or its adapters, files that were imported or exported, a hosted model's "
    "or embedder's logs and caches, freed disk blocks, and the memory and swap of processes.",
)
_RESERVED = ("derived", "exports", "guard", "holds", "job", "outside", "threads")


class Jobs:
    def __init__(self, views: Views) -> None:
        self._store = views.store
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

    def registered(self, name: str) -> Place | None:
        return next((place for place in self._registered if place.name == name), None)

    def places(self, *, quick: bool = False, progress: Progress = no_progress) -> list[Place]:
        """In the order that they are cleaned. Weights come last, so that they train on a clean memory."""
        weights = WeightsPlace(self.builds, train=not quick, progress=progress)
        return [RecordsPlace(self._store, wait=not quick), self.caches, *self._registered, weights]

    def resume(self, *, quick: bool = False, progress: Progress = no_progress) -> list[Receipt]:
        """Carry on with every job that nobody else is running. `quick` neither waits nor loads a model."""
        receipts = []
        for job in self._store.jobs():
            with self._store.claim(job_lock(job.id), wait=False) as ours:
                # Whoever held the claim before may have finished it.
                for latest in (j for j in self._store.jobs() if ours and j.id == job.id):
                    erasure = unseal(job.id, job.sealed, self._store.job_key(job.id)) or self._without_key(job)
                    if receipt := self.run(latest, erasure, quick=quick, progress=progress):
                        receipts.append(receipt)
        self._store.sweep()
        return receipts

    def _without_key(self, job: Job) -> Erasure:
        """Nothing is left to scan for or to unlearn, but pages can be purged and adapters rebuilt."""
        users = [
            user for user in self._store.user_ids() if self._store.keys.user_tag(user) in job.facts["receipt"]["users"]
        ]
        examples = dict.fromkeys(job.facts["adapters"], ())
        return Erasure(job.id, tuple(users), (job.id,), (), examples=examples, scan=False)

    def run(self, job: Job, erasure: Erasure, *, quick: bool, progress: Progress) -> Receipt | None:
        """The caller holds the job's claim. A `quick` run that gets no further signs nothing."""
        done = {name: Finding(**finding) for name, finding in job.facts["done"].items()}
        todo = [
            p
            for p in self.places(quick=quick, progress=progress)
            if p.name in job.facts["places"] and p.name not in done
        ]
        findings = _visit(todo, erasure, progress)
        absent = Finding("pending", "This place is not registered here. Register it, and call resume().")
        findings = {name: done.get(name) or findings.get(name, absent) for name in job.facts["places"]}
        finished = {name: asdict(found) for name, found in findings.items() if found.status != "pending"}
        if quick and job.facts["receipt"]["follows"] and finished.keys() == done.keys():
            return None
        return self._sign(job._replace(facts=job.facts | {"done": finished}), findings)

    def _sign(self, job: Job, findings: dict[str, Finding]) -> Receipt:
        facts, pending = job.facts["receipt"], len(job.facts["done"]) < len(findings)
        places = _report(findings, facts, pending)
        entry = facts | {
            "id": new_id(),
            "status": "pending" if pending else "complete",
            "places": {name: asdict(finding) for name, finding in places.items()},
        }
        with self._store.writing():
            row = log.append(self._store, "receipt", entry)
            if pending:
                self._store.put_job(job._replace(facts=job.facts | {"receipt": facts | {"follows": entry["id"]}}))
            else:
                self._store.drop_job(job.id)
        # With its row gone the job's key is a stray, and this or the next opening destroys it.
        self._store.sweep()
        return Receipt(json.loads(row.entry), row.signature)


def job_lock(job_id: str) -> str:
    return f"job-{job_id}"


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
                findings[place.name] = _signable(place.check(erasure))
        except Exception as error:
            findings[place.name] = _failed(place, error)
    progress("Erasing", 2 * len(places), 2 * len(places))
    return findings


def _signable(finding: Finding) -> Finding:
    canonical_json(asdict(finding))
    if finding.status not in get_args(Status):
        raise ValueError
    return finding


def _failed(place: Place, error: Exception) -> Finding:
    # Only Olvido's own messages are known to quote no user text.
    ours = isinstance(error, OlvidoError) and isinstance(place, RecordsPlace | WeightsPlace)
    return Finding("pending", str(error) if ours else f"It raised {type(error).__name__}.")


def _report(findings: dict[str, Finding], facts: dict[str, Any], pending: bool) -> dict[str, Finding]:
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
    if pending:
        places["job"] = Finding("pending", f"An encrypted copy is kept for the remaining steps. {FINISH}")
    return places | {"outside": OUTSIDE}
