"""The files of an embedded store other than its database: locks, job keys and adapters."""

import json
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from olvido.errors import StoreError
from olvido.records import is_id
from olvido.store.database import explained
from olvido.store.files import private_folder, shred, sync_folder, write_private
from olvido.store.rows import Hit, ScanResult

DATABASE = "olvido.db"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def claim(self, name: str, *, wait: bool) -> Iterator[bool]:
        with explained(self.path):
            lock = filelock.FileLock(private_folder(self.path / "locks") / name, mode=0o600)
            with suppress(filelock.Timeout):
                lock.acquire(blocking=wait, poll_interval=0.01)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def put_job_key(self, job_id: str, key: bytes) -> None:
        write_private(private_folder(self.path / "jobs") / job_id, key)

    def job_key(self, job_id: str) -> bytes | None:
        with explained(self.path), suppress(FileNotFoundError):
            return (self.path / "jobs" / job_id).read_bytes()
        return None

    def adapter_folder(self, adapter_id: str) -> Path:
        return self.path / "adapters" / adapter_id

    def put_adapter(self, adapter_id: str, files: Mapping[str, bytes]) -> None:
        parent = private_folder(self.path / "adapters")
        for name, content in files.items():
            write_private(private_folder(parent / adapter_id) / name, content)
        sync_folder(parent)

    def strays(self, named: Collection[str]) -> list[Path]:
        """Job keys, job locks and adapter folders whose id is not among `named`."""
        found = [*self.path.glob("jobs/*"), *self.path.glob("adapters/*"), *self.path.glob("locks/job-*")]
        ours = [(path, path.name.removeprefix("job-").removesuffix(".partial")) for path in found]
        # The folder may be shared with the owner's other files, so only names of our making are touched.
        return [path for path, name in ours if name not in named and is_id(name)]

    def destroy(self, paths: Sequence[Path]) -> None:
        for path in paths:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                shred(path)

    def scan(self, patterns: Sequence[bytes], *, ignore_case: bool = False) -> ScanResult:
        inner = (path for part in ("adapters", "jobs", "keys", "locks") for path in (self.path / part).rglob("*"))
        files = [path for path in (*self.path.glob(DATABASE + "*"), *inner) if path.is_file()]
        request = {
            "patterns": [(pattern.lower() if ignore_case else pattern).hex() for pattern in patterns],
            "files": [str(path) for path in files],
            "ignore_case": ignore_case,
        }
        script = Path(__file__).with_name("scanner.py")
        with explained(self.path):
            child = subprocess.run(
                [sys.executable, "-P", str(script)], input=json.dumps(request).encode(), capture_output=True
            )
        if child.returncode:
            raise StoreError(f"The scan of {self.path} failed with status {child.returncode}. Is every file readable?")
        reply = json.loads(child.stdout)
        hits = [Hit(pattern, str(files[number].relative_to(self.path))) for pattern, number in reply["hits"]]
        return ScanResult(hits, reply["files"], reply["size"])
