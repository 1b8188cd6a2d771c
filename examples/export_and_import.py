"""Moving a user to another store, with their history: python examples/export_and_import.py"""

import tempfile
from pathlib import Path

from olvido import Memory

with tempfile.TemporaryDirectory() as folder, Memory(Path(folder, "old")) as old, Memory(Path(folder, "new")) as new:
    old.add("I live in Oslo.", user_id="example", at="2025-01-01")
    old.add("I moved to Bergen.", user_id="example", at="2026-01-01")
    old.export_file(Path(folder, "example.jsonl"), user_id="example")

    new.import_file(Path(folder, "example.jsonl"))
    print(new.recall("where do I live?", user_id="example", as_of="2025-06-01")[0].text)  # I live in Oslo.
