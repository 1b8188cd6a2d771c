"""Building adapters from what memory holds now, and keeping them in step with supersession."""

import weakref
from collections.abc import Mapping, MutableMapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from olvido import inputs
from olvido.errors import ModelError
from olvido.extras import require
from olvido.lineage.cache import Views
from olvido.proof import log
from olvido.records import Progress
from olvido.store.rows import Artifact, Change
from olvido.weights.adapters import adapter_for, adapters, current_sources, example_at, install, outdated
from olvido.weights.checkpoints import StoredCheckpoint
from olvido.weights.examples import Example
from olvido.weights.settings import Tuning

if TYPE_CHECKING:
    from olvido.models.local import LocalModel


class Builds:
    def __init__(self, views: Views) -> None:
        self.views = views
        self.models: MutableMapping[str, LocalModel] = weakref.WeakValueDictionary()
        """The models that this process has loaded already, by the digest of their weights."""

    def lease(self, user_id: str, *, wait: bool) -> AbstractContextManager[bool]:
        """To be held while building any of this user's adapters."""
        return self.views.store.lease(f"weights-{self.views.store.keys.user_tag(user_id)}", wait=wait)

    def model(self, info: Mapping[str, Any]) -> "LocalModel":
        require("models", "Building an adapter")
        from olvido.models.local import LocalModel

        local = self.models.get(info["weights"]) or (LocalModel(info["model"]) if info["model"] else None)
        if local is None or local.weights != info["weights"]:
            raise ModelError("The adapter's base model is not at hand. Open an Agent on it, and call resume().")
        return local

    def build(
        self,
        user_id: str,
        info: Mapping[str, Any],
        examples: Sequence[Example],
        *,
        sources: Sequence[str],
        began: int,
        progress: Progress,
        start: Artifact | None = None,
    ) -> tuple[dict[str, bytes], int]:
        """The files of a build, and the steps that it took. It goes on from `start`, or else from the base model.

        Edits are never disturbed by others, so theirs is the build before, whatever it held.
        """
        local = self.model(info)
        from olvido.weights import training
        from olvido.weights.editing import stored

        if info["mode"] == "edit":
            with self.views.reading(user_id) as view:
                start = adapter_for(view.lineage, info["weights"], edits=True)
        folder = self.views.store.adapter_folder(start.id) if start else None
        if info["mode"] == "edit":
            return stored.build(local, examples, folder, progress), 0
        recipe = {"weights": info["weights"], "tuning": info["tuning"], "start": start and start.id}
        checkpoint = StoredCheckpoint(self.views, user_id, recipe, examples, sources, began)
        with training.training(local, Tuning(**info["tuning"]), folder) as trainee:
            steps = training.teach(trainee, examples, progress, checkpoint)
            return trainee.files(), steps

    def refresh(self, user_id: str, progress: Progress, *, load: bool) -> int:
        """Build again the adapters that hold a superseded value: if their model is loaded, or with `load`.

        Returns how many. One that is left, or that someone else is building, stays out of service meanwhile.
        """
        if not self._stale(user_id, load):
            return 0
        with self.lease(user_id, wait=False) as ours:
            done = sum(self._refresh(user_id, old, progress) for old in (self._stale(user_id, load) if ours else ()))
        self.views.store.sweep()
        return done

    def _stale(self, user_id: str, load: bool) -> list[Artifact]:
        with self.views.reading(user_id) as view:
            ready = (a for a in adapters(view.lineage) if load or a.info["weights"] in self.models)
            return [a for a in ready if not a.info["taints"] and outdated(view.lineage, a, inputs.now())]

    def _refresh(self, user_id: str, old: Artifact, progress: Progress) -> bool:
        store = self.views.store
        began = log.position(store)
        with self.views.reading(user_id) as view:
            sources = current_sources(view.lineage, old, inputs.now())
            examples = [example_at(view.lineage, source) for source in sources]
        files: dict[str, bytes] = {}
        if sources:
            files, _ = self.build(user_id, old.info, examples, sources=sources, began=began, progress=progress)
        with self.views.writing(user_id) as view:
            lineage = view.lineage
            unchanged = all(source in lineage for source in sources) and lineage.artifacts.get(old.id) == old
            if not unchanged or examples != [example_at(lineage, source) for source in sources]:
                return False
            view.apply(install(store, lineage, files, old.info, sources, old) if sources else Change(removed=[old.id]))
        return True
