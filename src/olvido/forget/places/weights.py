"""Adapters that were taught something erased. They leave service in the transaction, and are cleaned afterwards."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from olvido.forget.borrowing import relinked
from olvido.forget.place import Loss, Visit, WholePlace
from olvido.forget.walk import Reach
from olvido.places import Erasure, Finding
from olvido.proof import log
from olvido.store.rows import Artifact, Change
from olvido.weights.adapters import KINDS, adapters, install, taught_examples
from olvido.weights.builds import Builds
from olvido.weights.examples import Example
from olvido.weights.settings import Tuning

ATTEMPTS = 3
"""How often a build is begun again because a newer forget has overtaken it."""


class WeightsPlace(WholePlace):
    name = "weights"

    def __init__(self, builds: Builds, visit: Visit) -> None:
        self._builds, self._views = builds, builds.views
        self._train, self._progress = visit.train and not visit.quick, visit.progress

    def block(self, reach: Reach, loss: Loss) -> None:
        lineage, change, links = reach.view.lineage, loss.change, reach.reached("link")
        for adapter in reach.reached(*KINDS):
            taught = taught_examples(lineage, adapter.id)
            loss.examples[adapter.info["line"]] = tuple(taught[node] for node in taught if node in reach.touched)
            taints = [*adapter.info["taints"], loss.job_id]
            change.artifacts.append(adapter._replace(info=adapter.info | {"taints": taints}))
        loss.digest += loss.examples
        loss.ids.update(link.id for link in links)
        for link in links:
            successor = relinked(lineage, link, reach.borrowed.sources, loss.ids)
            change.artifacts += successor.artifacts
            change.edges += successor.edges
        loss.exports += (copy.id for copy in reach.reached("export"))
        change.removed += [
            *(link.id for link in links),
            *(id for id in loss.exports if lineage.sources(id).keys() <= loss.ids),
            # It may hold pairs that are stored nowhere yet, so no edge can say that it is clean.
            *(checkpoint.id for checkpoint in lineage.of_kind("checkpoint")),
        ]

    def preview(self, erasure: Erasure) -> int:
        return len(erasure.examples)

    def needs_escrow(self, erasure: Erasure) -> bool:
        return bool(erasure.examples)

    def erase(self, erasure: Erasure) -> None:
        if not erasure.examples:
            return
        try:
            for user_id in erasure.user_ids:
                with self._builds.lease(user_id, wait=self._train) as ours:
                    for _ in range(ATTEMPTS if ours else 0):
                        for adapter in self._adapters(user_id, erasure):
                            if erasure.job_id in adapter.info["taints"]:
                                self._clean(user_id, adapter.id, erasure)
        finally:
            self._views.store.sweep()

    def _adapters(self, user_id: str, erasure: Erasure) -> list[Artifact]:
        with self._views.reading(user_id) as view:
            return [adapter for adapter in adapters(view.lineage) if adapter.info["line"] in erasure.examples]

    def _clean(self, user_id: str, adapter_id: str, erasure: Erasure) -> None:
        store = self._views.store
        began = log.position(store)
        with self._views.reading(user_id) as view:
            if (adapter := view.lineage.artifacts.get(adapter_id)) is None:
                return
            taught = taught_examples(view.lineage, adapter.id)
        if not taught:
            with self._views.writing(user_id) as view:
                view.apply(Change(removed=[adapter.id]))
            return
        if not self._train:
            return
        retain = sorted(set(taught.values()))
        forget = sorted(set(map(Example._make, erasure.examples[adapter.info["line"]])) - set(retain))
        if suppressed := self._suppress(adapter, forget, retain):
            files, finding = suppressed
        else:
            files, steps = self._builds.build(
                user_id, adapter.info, retain, sources=list(taught), began=began, progress=self._progress
            )
            detail = "The adapter was made again from the base model and the remaining examples alone."
            finding = Finding("rebuilt", detail, {"examples_kept": len(retain), "steps": steps})
        store.retrying(lambda: self._install(user_id, adapter, files, finding, erasure.job_id))

    def _install(self, user_id: str, old: Artifact, files: dict[str, bytes], finding: Finding, job_id: str) -> None:
        store = self._views.store
        with self._views.writing(user_id) as view:
            # A forget that landed during training has added a taint, and the build holds what it erased.
            if view.lineage.artifacts.get(old.id) != old:
                return
            cured = old.info["taints"] if finding.status == "rebuilt" else [job_id]
            outcomes = old.info["outcomes"] | dict.fromkeys(cured, asdict(finding))
            info = old.info | {
                "taints": [job for job in old.info["taints"] if job not in cured],
                "outcomes": {job: outcomes[job] for job in sorted(store.job_ids() & outcomes.keys())},
            }
            view.apply(install(store, view.lineage, files, info, view.lineage.sources(old.id), old))

    def _suppress(
        self, adapter: Artifact, forget: list[Example], retain: list[Example]
    ) -> tuple[dict[str, bytes], Finding] | None:
        # With several forgets waiting, each pass of SBU could undo the one before. One rebuild settles them all.
        if adapter.info["mode"] != "sbu" or not forget or len(adapter.info["taints"]) > 1:
            return None
        local, folder = self._builds.model(adapter.info), self._views.store.adapter_folder(adapter.id)
        from olvido.weights.suppression import suppress

        return suppress(local, Tuning(**adapter.info["tuning"]), folder, forget, retain, self._progress)

    def check(self, erasure: Erasure) -> Finding:
        if not erasure.examples:
            return Finding("untouched", "No adapter of this store was taught any of it.", {"adapters": 0})
        left = [adapter for user_id in erasure.user_ids for adapter in self._adapters(user_id, erasure)]
        counts = {"adapters": len(erasure.examples), "destroyed": len(erasure.examples) - len(left)}
        if any(erasure.job_id in adapter.info["taints"] for adapter in left):
            return Finding("pending", "An adapter is out of service and has yet to be cleaned.", counts)
        if not left:
            return Finding("erased", "Nothing else was taught to the adapter, so it was destroyed.", counts)
        findings = [Finding(**adapter.info["outcomes"][erasure.job_id]) for adapter in left]
        # One status covers them all, so it is the weakest.
        weakest = next((finding for finding in findings if finding.status == "suppressed"), findings[0])
        return Finding(weakest.status, weakest.detail, {**counts, **weakest.figures})

    def remarks(self, summary: Mapping[str, Any], findings: Mapping[str, Finding]) -> dict[str, Finding]:
        detail = (
            "Adapters that had been taught it were exported. Destroy those copies: the log says when each was made."
        )
        return (
            {"exports": Finding("not_covered", detail, {"exports": summary["exports"]})} if summary["exports"] else {}
        )
