"""Long benchmarks as independent parts: one process a core, and each part's result kept so that a run resumes."""

import hashlib
import importlib.util
import json
import multiprocessing
import os
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from olvido.errors import InputError
from olvido.records import Progress

T = TypeVar("T")
MAX_WORKERS = 4
# With glibc's defaults every large tensor is mapped afresh, and its pages are faulted in one by one.
_WORKER_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31), "TOKENIZERS_PARALLELISM": "false"}


@dataclass(frozen=True, slots=True)
class Part:
    """`work(*arguments)` returns JSON values, kept under the `repr` of the arguments.

    A part that takes timings runs `alone`, on every core and with torch's own settings.
    One that `resumes` is also given a file for its own progress, or None. `depends_on` is whatever else its result
    depends on, such as the content of a file.
    """

    work: Callable[..., dict[str, Any]]
    arguments: tuple[Any, ...]
    alone: bool = False
    resumes: bool = False
    depends_on: str = ""


def preset_named(presets: Mapping[str, T], name: str) -> T:
    if name not in presets:
        raise InputError(f"preset must be one of: {', '.join(presets)}.")
    return presets[name]


def data_file(data: Path | None, name: str) -> Path:
    if data is None or not (data / name).is_file():
        raise InputError(f"{name} is missing. Pass --data with a folder that holds it.")
    return data / name


def _timed(part: Part, file: Path | None, threads: int | None = None) -> dict[str, Any]:
    with ExitStack() as settings:
        if not part.alone and importlib.util.find_spec("torch"):
            import torch

            from olvido.lab.products import quick_products

            torch.set_num_threads(threads or torch.get_num_threads())
            settings.enter_context(quick_products())
        began = time.monotonic()
        progress = [file and file.with_suffix(".unfinished")] if part.resumes else []
        return {**part.work(*part.arguments, *progress), "seconds": round(time.monotonic() - began, 1)}


def run_parts(
    parts: Mapping[str, Part], out: Path | None, workers: int | None, progress: Progress
) -> dict[str, dict[str, Any]]:
    """Each part's result, with the `seconds` that it took."""
    found: dict[str, dict[str, Any]] = {}

    def file_of(name: str) -> Path | None:
        settings = hashlib.sha256((repr(parts[name].arguments) + parts[name].depends_on).encode()).hexdigest()[:10]
        return out and out / "parts" / f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)}-{settings}.json"

    def finish(name: str, result: dict[str, Any]) -> None:
        found[name] = result
        if file := file_of(name):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.with_suffix(".partial").write_text(json.dumps(result))
            file.with_suffix(".partial").replace(file)
        progress("Benchmarking", len(found), len(parts))

    found |= {name: json.loads(file.read_text()) for name in parts if (file := file_of(name)) and file.is_file()}
    progress("Benchmarking", len(found), len(parts))
    shared = [name for name, part in parts.items() if not part.alone and name not in found]
    if (workers := min(workers or _default_workers(), len(shared))) > 1:
        for name, value in _WORKER_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        threads = max(1, (os.cpu_count() or 1) // workers)
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            futures = {pool.submit(_timed, parts[name], file_of(name), threads): name for name in shared}
            for future in as_completed(futures):
                if future.exception() is None:
                    finish(futures[future], future.result())
        for future in futures:
            future.result()
    for name in [name for name in parts if name not in found]:
        finish(name, _timed(parts[name], file_of(name)))
    return {name: found[name] for name in parts}


def _default_workers() -> int:
    import torch

    return 1 if torch.cuda.is_available() else min(MAX_WORKERS, os.cpu_count() or 1)
