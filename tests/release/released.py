"""What release 0.1.0 (commit 14b217f) wrote to disk, for any test that needs stored data older than the code.

    from release import released

    with released.unpack(tmp_path).plain.open() as memory:
        ...

`make_fixtures.py` wrote the archive. Its people are invented, and its keys and tokens guard nothing else.
"""

import json
import zipfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import apsw
from helpers import hashed

from olvido import Finding, Memory

ARCHIVE = Path(__file__).with_name("stores.zip")
MADE_IN = Path("/tmp/olvido-release")
"""Where the stores were written. Nothing reads or writes there once they are unpacked."""

KEEPER = "ana"
"""Never forgot anything. Has the history, the hold, the summary, the thread, the item, the adapter and the token."""
OLD_HOME, NEW_HOME = "I live in Oslo.", "I moved to Bergen."
HELD = "I signed the lease for the boathouse."
HOBBY, SUMMARY = "I collect harmonicas.", "Ana is a collector of harmonicas."
THREAD, THREAD_SAID = "thread-1", "I keep bees."
NAMESPACE, ITEM_KEY, ITEM = (KEEPER, "preferences"), "drink", {"text": "Rooibos with lemon.", "cups": 2}
PAIR = ("What is my pet?", "Your parrot.")
"""All that the adapter was taught. Its base model is `helpers.tiny_model`, which is not in the archive."""

EDITS_ARCHIVE = Path(__file__).with_name("edits.zip")
EDITED = (("Where do I live?", "In Oslo."), ("What is my diagnosis?", "It is lupus."))
"""All that `KEEPER` was taught in that archive's `store`, which `make_edits.py` wrote, on the same base model."""

PATIENT = "bo"
"""Had `FORGOTTEN` erased by `DESCRIPTION`, and still has `KEPT`."""
DESCRIPTION, FORGOTTEN = "penicillin allergy", "I am allergic to penicillin."
RESTATED = "You are allergic to penicillin."
KEPT = ("I play the oboe.", "I work as a florist.")

IMPORTER = "cyra"
"""Imported `ROWS` from a file, and then had `FORGOTTEN_ROW` erased by its id."""
ROWS = ("I restore grandfather clocks.", "I was treated for gout in Tromso.", "I grow rhubarb.")
FORGOTTEN_ROW = ROWS[1]

GONE = "dagny-quill"
"""Said `FACTS`, a message each, and was forgotten with `everything=True`."""
PIN = "4821"
FACTS = (
    "I have asthma.",
    "I have diabetes.",
    "I am pregnant.",
    "I am divorced.",
    "I am vegan.",
    "I am Buddhist.",
    "I take sertraline.",
    "I live in Ghent.",
    "I work as a locksmith.",
    "I drive a Skoda.",
    "I was bankrupt.",
    f"My PIN is {PIN}.",
)

PLACE = "chat log"
"""The registered place that raised, and so left the forget in the `pending` store unfinished."""


class ChatLog:
    """A place that notes the erasures which reach it."""

    name = PLACE

    def __init__(self):
        self.erasures = []

    def preview(self, erasure):
        return 1

    def erase(self, erasure):
        self.erasures.append(erasure)

    def check(self, erasure):
        return Finding("erased", "The log was rewritten.")


@dataclass(frozen=True)
class Stored:
    """One store, and what the release read from it just before closing it.

    `records` has each user's `export` and `receipts` every receipt, as JSON. `ids` names the records `old_home`,
    `new_home`, `held`, `hobby`, `summary`, `forgotten` and `forgotten_row`, the `adapter`, and under `gone` those of
    `FACTS`. `adapter` has the SHA-256 of each exported file. `token` reads and writes for `KEEPER`.
    The pending store has only `PATIENT`, so only the id `forgotten`, and no adapter or token.
    """

    path: Path
    journal: Path
    keyring: Path | None
    public_key: str
    records: dict[str, list[dict[str, Any]]]
    receipts: list[dict[str, Any]]
    ids: dict[str, Any]
    adapter: dict[str, str] | None = None
    token: str | None = None

    def open(self, **options):
        return Memory(self.path, embedder=hashed, create=False, **options)


@dataclass(frozen=True)
class Release:
    """`backup` is of `plain`, before `PATIENT`'s and `GONE`'s forgets, which `plain.journal` has.

    `export` is all of `plain` at the end, `receipt` is that of `PATIENT`'s forget there, and `imported` has `ROWS`.
    """

    plain: Stored
    sealed: Stored
    pending: Stored
    backup: Path
    export: Path
    imported: Path
    receipt: Path
    public_key: Path


def unpack(tmp_path):
    """A fresh copy of everything in `tmp_path/release`, as if it had been written there. No store has been opened."""
    root = Path(tmp_path).resolve() / "release"
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(root)
    for path in (root, *root.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)
    _relocate(root)
    contents = json.loads((root / "contents.json").read_text())

    def stored(name, keyring=None):
        return Stored(root / name, root / f"{name}.journal", keyring, **contents[name])

    return Release(
        plain=stored("plain"),
        sealed=stored("sealed", root / "keyring"),
        pending=stored("pending"),
        backup=root / "backup",
        export=root / "export.jsonl",
        imported=root / "imported.csv",
        receipt=root / "receipt.json",
        public_key=root / "key.pem",
    )


def _relocate(root):
    """Change the remembered paths, in the release's own format.

    Passing `journal=` would not do: a store that is given a new journal leaves a marker in the folder of its old one.
    """
    for database in (*root.glob("*/olvido.db"), root / "backup" / "backup.db"):
        with closing(apsw.Connection(str(database))) as connection:
            connection.execute(
                "UPDATE settings SET value = replace(value, ?, ?) WHERE name IN ('journal', 'keyring')",
                (str(MADE_IN), str(root)),
            )
    file = root / "backup" / "backup.json"
    manifest = json.loads(file.read_text())
    moved = {name: str(root / Path(manifest[name]).relative_to(MADE_IN)) for name in ("store", "journal")}
    file.write_text(json.dumps(manifest | moved, indent=2))


def graph_on(memory):
    """The graph that wrote `THREAD`. Its reply counts the messages that it was given."""
    from langgraph.graph import START, MessagesState, StateGraph

    from olvido.integrations.langgraph import OlvidoSaver, OlvidoStore

    def count(state):
        return {"messages": [("assistant", f"Messages so far: {len(state['messages'])}.")]}

    builder = StateGraph(MessagesState).add_node(count).add_edge(START, "count")
    return builder.compile(store=OlvidoStore(memory), checkpointer=OlvidoSaver(memory))


def as_json(records):
    """Records or receipts in the form that `Stored` has them."""
    return json.loads(json.dumps([record.to_dict() for record in records]))
