"""A user's saved threads: the states of each, and the node that stands for it in an export and under a hold.

A node is the state that is `reusable`. While it is `held`, its `restricted` has what each forget took from the thread:
that forget's `job`, and the `contents` as they were. Nothing but an export reads those.
"""

from collections.abc import Iterator
from typing import Any

from olvido import inputs
from olvido.language.nested import ERASED, spoken_in
from olvido.lineage.graph import Lineage
from olvido.records import Record
from olvido.store.rows import Artifact

THREAD = "thread"


def thread_nodes(lineage: Lineage) -> list[Artifact]:
    return [state for state in lineage.of_kind("state") if state.info.get("reusable")]


def states_by_thread(lineage: Lineage) -> dict[str, list[Artifact]]:
    threads: dict[str, list[Artifact]] = {}
    for state in lineage.of_kind("state"):
        threads.setdefault(state.info["thread"], []).append(state)
    return threads


def restricted_in(node: Artifact) -> list[Any]:
    return [content for each in node.info.get("restricted", ()) for content in each["contents"]]


def exported_threads(lineage: Lineage, user_id: str) -> Iterator[tuple[Record, list[Any]]]:
    """Each as a record whose text has a line for each thing said, and with the contents of all its states."""
    threads = states_by_thread(lineage)
    for node in thread_nodes(lineage):
        name, apart = node.info["thread"], restricted_in(node)
        contents = [*apart, *(state.info["content"] for state in threads[name] if state is not node)]
        said = {text: role for role, text in spoken_in(contents) if text != ERASED}
        text = "\n".join(f"{role}: {text}" if role else text for text, role in said.items())
        at, held = inputs.moment(node.info.get("at", 0)), bool(node.info.get("held"))
        yield Record(node.id, text, THREAD, user_id, name, at, held=held, restricted=bool(apart)), contents
