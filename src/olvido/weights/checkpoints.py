"""The state of an unfinished build, kept in the store, where any forget for its user destroys it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from olvido.lineage.cache import Views
from olvido.proof import log
from olvido.records import new_id
from olvido.store.bundles import files_of
from olvido.store.rows import Artifact, Change
from olvido.weights.examples import Example, digest

_FILE = "checkpoint.safetensors"


class StoredCheckpoint:
    """For one build of `examples`, read from `sources` when the log stood at `began`. A user has one at a time."""

    def __init__(
        self,
        views: Views,
        user_id: str,
        recipe: Mapping[str, Any],
        examples: Iterable[Example],
        sources: Sequence[str],
        began: int,
    ) -> None:
        self._views, self._user_id, self._sources, self._began = views, user_id, sources, began
        self._build = views.store.keys.fingerprint("build", json.dumps(recipe, sort_keys=True), digest(examples)).hex()

    def load(self) -> bytes | None:
        with self._views.writing(self._user_id) as view:
            for checkpoint in view.lineage.of_kind("checkpoint"):
                if checkpoint.info["build"] == self._build:
                    return files_of(self._views.store.adapter_folder(checkpoint.id)).get(_FILE)
        return None

    def save(self, state: bytes) -> None:
        store = self._views.store
        with self._views.writing(self._user_id) as view:
            forgotten = log.forgets_since(store, self._began, self._user_id)
            if forgotten or any(source not in view.lineage for source in self._sources):
                return
            new = Artifact(new_id(), "checkpoint", {"build": self._build})
            store.put_adapter(new.id, {_FILE: state})
            view.apply(Change(removed=[old.id for old in view.lineage.of_kind("checkpoint")], artifacts=[new]))
        store.sweep()
