"""Copying an adapter out of the store. No forget can reach the copy, so the lineage remembers that it exists."""

from pathlib import Path

from olvido import inputs
from olvido.errors import InputError
from olvido.lineage.cache import Views
from olvido.proof import log
from olvido.records import new_id
from olvido.store.bundles import files_of
from olvido.store.files import own_folder, write_private
from olvido.store.rows import Artifact, Change, Edge
from olvido.weights.adapters import adapters, in_service


def export_adapter(views: Views, user_id: str, folder: Path, adapter_id: str | None) -> str:
    """Returns the id under which receipts will list the copy."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another.")
    with views.writing(user_id) as view:
        held = [a for a in adapters(view.lineage) if a.info["mode"] != "edit"]
        found = [a for a in held if (a.id == adapter_id if adapter_id else a.kind == "adapter")]
        if len(found) != 1:
            choices = ", ".join(adapter.id for adapter in held)
            raise InputError(f"Name one of this user's adapters: {choices}." if held else "This user has no adapter.")
        if not in_service(view.lineage, found[0], inputs.now()):
            raise InputError("The adapter holds something forgotten or superseded. Run `olvido resume` first.")
        files = files_of(views.store.adapter_folder(found[0].id))
        copy = Artifact(new_id(), "export", {})
        edges = [Edge(source, copy.id, "saw") for source in view.lineage.sources(found[0].id)]
        view.apply(Change(artifacts=[copy], edges=edges))
        facts = {"users": [views.store.keys.user_tag(user_id)], "adapter": found[0].id, "export": copy.id}
        log.append(views.store, "export", facts)
    # Copied after the commit: a crash may leave a record of no copy, but never a copy with no record.
    try:
        for name, content in files.items():
            write_private(own_folder(folder) / name, content)
    except OSError as error:
        raise InputError(f"The adapter could not be copied to {folder} ({error.strerror}). Try again.") from None
    return copy.id
