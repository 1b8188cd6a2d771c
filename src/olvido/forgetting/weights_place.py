"""Step 4: adapters that were taught something erased. They have been out of service since step 1."""

from collections.abc import MutableMapping
from dataclasses import asdict
from typing import TYPE_CHECKING, TypeAlias

from olvido.errors import ModelError
from olvido.extras import require
from olvido.places import Erasure, Finding
from olvido.recall.views import Views
from olvido.records import Progress
from olvido.store.rows import Artifact, Change
from olvido.weights.adapters import adapters, install, taught_examples
from olvido.weights.examples import Example
from olvido.weights.settings import Tuning

if TYPE_CHECKING:
    from olvido.models.local import LocalModel

Models: TypeAlias = MutableMapping[str, "LocalModel"]
"""The models that this process has loaded already, by the digest of their weights."""


def weights_lock(views: Views, user_id: str) -> str:
    """The name to claim before building one of this user's adapters."""
    return f"weights-{views.store.keys.user_tag(user_id)}"


class WeightsPlace:
    name = "weights"

    def __init__(self, views: Views, models: Models, *, train: bool, progress: Progress) -> None:
        self._views = views
        self._models = models
        self._train = train
        self._progress = progress

    def preview(self, erasure: Erasure) -> int:
        return len(erasure.examples)

    def erase(self, erasure: Erasure) -> None:
        if not erasure.examples:
            return
        for user_id in erasure.user_ids:
            with self._views.store.claim(weights_lock(self._views, user_id), wait=self._train) as ours:
                for adapter in self._adapters(user_id, erasure) if ours else ():
                    if erasure.job_id in adapter.info["taints"]:
                        self._clean(user_id, adapter, erasure)
        self._views.store.sweep()

    def _adapters(self, user_id: str, erasure: Erasure) -> list[Artifact]:
        with self._views.reading(user_id) as view:
            return [adapter for adapter in adapters(view.lineage) if adapter.info["line"] in erasure.examples]

    def _clean(self, user_id: str, adapter: Artifact, erasure: Erasure) -> None:
        with self._views.reading(user_id) as view:
            retain = sorted(set(taught_examples(view.lineage, adapter.id).values()))
        if not retain:
            with self._views.writing() as view_of:
                view_of(user_id).apply(Change(removed=[adapter.id]))
            return
        if not self._train:
            return
        forget = sorted(set(map(Example._make, erasure.examples[adapter.info["line"]])) - set(retain))
        files, finding = self._build(adapter, forget, retain)
        store = self._views.store
        with self._views.writing() as view_of:
            view = view_of(user_id)
            # Read again: a forget that landed during training has added a taint, which the build inherits.
            latest = view.lineage.artifacts[adapter.id]
            cured = adapter.info["taints"] if finding.status == "rebuilt" else [erasure.job_id]
            outcomes = latest.info["outcomes"] | dict.fromkeys(cured, asdict(finding))
            info = latest.info | {
                "taints": [job for job in latest.info["taints"] if job not in cured],
                "outcomes": {job.id: outcomes[job.id] for job in store.jobs() if job.id in outcomes},
            }
            view.apply(install(store, view.lineage, files, info, view.lineage.sources(adapter.id), latest))

    def _build(
        self, adapter: Artifact, forget: list[Example], retain: list[Example]
    ) -> tuple[dict[str, bytes], Finding]:
        require("models", "Cleaning an adapter")
        from olvido.weights import cleaning

        local, tuning = self._model(adapter), Tuning(**adapter.info["tuning"])
        # With several forgets waiting, each pass of SBU could undo the one before. One rebuild settles them all.
        if adapter.info["mode"] == "sbu" and forget and len(adapter.info["taints"]) == 1:
            folder = self._views.store.adapter_folder(adapter.id)
            return cleaning.suppress(local, tuning, folder, forget, retain, self._progress)
        return cleaning.rebuild(local, tuning, retain, self._progress)

    def _model(self, adapter: Artifact) -> "LocalModel":
        from olvido.models.local import LocalModel

        name, weights = adapter.info["model"], adapter.info["weights"]
        local = self._models.get(weights) or (LocalModel(name) if name else None)
        if local is None or local.weights != weights:
            raise ModelError("The adapter's base model is not at hand. Open an Agent on it, and call resume().")
        return local

    def check(self, erasure: Erasure) -> Finding:
        if not erasure.examples:
            return Finding("erased", "No adapter of this store was taught any of it.", {"adapters": 0})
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
