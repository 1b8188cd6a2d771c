"""The folder of an embedded store: its SQLite database, its locks, and the scan of its files."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from olvido.errors import StoreError
from olvido.records import is_id
from olvido.store import schema, traces
from olvido.store.database import Database, create_if_absent, explained, file_lock
from olvido.store.files import names_in, own_folder, private_folder, sync_folder
from olvido.store.rows import Hit, ScanResult
from olvido.store.traces import DATABASE, MIGRATING

BACKUP_MANIFEST = "backup.json"
UNFINISHED = "restoring"
"""An empty file, in the folder for as long as a restore is writing to it."""
PARTS = ("adapters", "jobs", "keys", "locks")
JOB_LEASE = "job-"


class Folder(Database):
    """Follows `olvido.store.backend.Backend`."""

    def __init__(self, path: Path, *, migrating: bool = False) -> None:
        self.path = path.expanduser().absolute()
        file = self.path / DATABASE
        with explained(self.path):
            if (self.path / MIGRATING).is_file() and not migrating:
                raise traces.half_migrated()
            if not traces.has_database(self.path):
                if self.path.exists() and not self.path.is_dir():
                    raise StoreError(f"{self.path} is a file. A store is a folder: give the path of one.")
                if (self.path / BACKUP_MANIFEST).exists():
                    raise StoreError(f"{self.path} is a backup. Make a store of it with `olvido restore`.")
                if (self.path / UNFINISHED).exists():
                    raise StoreError(f"A restore to {self.path} has not finished. Run `olvido restore` again.")
                if traces.is_lost(self.path):
                    raise traces.lost(self.path)
                own_folder(self.path)
                if migrating:
                    (self.path / MIGRATING).touch(mode=0o600)
                    sync_folder(self.path)
                with self.lease(traces.CREATING, wait=True):
                    create_if_absent(file, schema.MIGRATIONS, schema.APPLICATION_ID)
            super().__init__(file, schema.MIGRATIONS, schema.APPLICATION_ID)

    def _steps(self, migrations: Sequence[str], application: int) -> Sequence[str]:
        # It was created with its tables.
        if len(steps := super()._steps(migrations, application)) == len(migrations):
            raise traces.lost(self.path)
        return steps

    def lease(self, name: str, *, wait: bool) -> AbstractContextManager[bool]:
        with explained(self.path):
            return file_lock(private_folder(self.path / "locks") / name, wait=wait)

    def drop_leases(self, named: Callable[[], set[str]]) -> None:
        def spent() -> set[str]:
            ids = {name.removeprefix(JOB_LEASE) for name in names_in(self.path / "locks") if name.startswith(JOB_LEASE)}
            return set(filter(is_id, ids - named())) if ids else set()

        with explained(self.path):
            found = spent()
        if found:
            # A job is leased inside the transaction that stores it, so under the write lock none is early.
            with self.transaction(write=True):
                for id in spent():
                    (self.path / "locks" / (JOB_LEASE + id)).unlink(missing_ok=True)

    def files(self) -> Iterator[Path]:
        """The folder may be shared with the owner's other files, which are left out."""
        inner = (path for part in PARTS for path in (self.path / part).rglob("*"))
        return (path for path in (*self.path.glob(DATABASE + "*"), *inner) if path.is_file())

    def scan(self, patterns: Sequence[bytes], *, ignore_case: bool = False) -> ScanResult:
        script = Path(__file__).with_name("scanner.py")
        with explained(self.path):
            files = list(self.files())
            request = {
                "patterns": [(pattern.lower() if ignore_case else pattern).hex() for pattern in patterns],
                "files": [str(path) for path in files],
                "ignore_case": ignore_case,
            }
            child = subprocess.run(
                [sys.executable, "-P", str(script)], input=json.dumps(request).encode(), capture_output=True
            )
        if child.returncode:
            raise StoreError(f"The scan of {self.path} failed with status {child.returncode}. Is every file readable?")
        reply = json.loads(child.stdout)
        hits = [Hit(pattern, str(files[number].relative_to(self.path))) for pattern, number in reply["hits"]]
        return ScanResult(hits, reply["files"], reply["size"])
