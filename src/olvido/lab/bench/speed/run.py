"""The sizes, the arms at each, and the ratios between them."""

import sqlite3
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import astuple, dataclass
from importlib.metadata import PackageNotFoundError, version
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from olvido.lab.bench.parts import Part, preset_named, run_parts
from olvido.lab.bench.report import Report, Results, make_report
from olvido.lab.bench.speed.arms import quiet_environment
from olvido.lab.bench.speed.children import figures_of
from olvido.lab.bench.speed.corpus import DIMENSIONS, Corpus
from olvido.records import Progress

PACKAGES = {"langgraph": "langgraph-checkpoint-sqlite", "chroma": "chromadb", "mem0": "mem0ai"}


@dataclass(frozen=True, slots=True)
class Preset:
    """mem0 runs at `small` only, and Olvido alone at `large` and `crowd`. `large` has users of `main`'s size."""

    small: Corpus
    main: Corpus
    large: Corpus
    crowd: Corpus
    calls: int
    rounds: int


PRESETS = {
    "quick": Preset(Corpus(200, 4), Corpus(1000, 4), Corpus(10_000, 40), Corpus(10_000, 500), 40, 1),
    "cpu": Preset(Corpus(10_000, 20), Corpus(100_000, 20), Corpus(1_000_000, 200), Corpus(1_000_000, 10_000), 500, 3),
}


def _interpreter() -> str | None:
    """One that loads SQLite extensions, as LangGraph's vector index needs, and can import what this one has."""
    if hasattr(sqlite3.Connection, "enable_load_extension"):
        return sys.executable
    system = Path(f"/usr/bin/python3.{sys.version_info.minor}")
    check = [str(system), "-c", "import sqlite3; sqlite3.Connection.enable_load_extension"]
    return str(system) if system.exists() and not subprocess.run(check, capture_output=True).returncode else None


def measure(
    stores: dict[str, Corpus], calls: int, phases: tuple[str, ...], python: str, out: Path | None
) -> dict[str, Any]:
    """For each store, named by its size and its arm. A phase that is named several times gives its medians.

    The stores take turns at each phase, so that a machine whose speed drifts treats them alike.
    """
    found: dict[str, dict[str, list[float]]] = {name: {} for name in stores}
    with tempfile.TemporaryDirectory(prefix="olvido-speed-", dir=out) as scratch:
        environment = quiet_environment(Path(scratch))
        for (turn, phase), (name, corpus) in product(enumerate(phases), stores.items()):
            arm, folder = name.split()[1], Path(scratch) / name
            if phase == "scan" and arm != "olvido":
                continue
            folder.mkdir(exist_ok=True)
            asked = [phase, arm, str(folder), astuple(corpus), calls, turn]
            for metric, value in figures_of(
                [python, "-m", "olvido.lab.bench.speed.phases"], asked, environment
            ).items():
                found[name].setdefault(metric, []).append(value)
    return {"stores": {name: {m: median(values) for m, values in found[name].items()} for name in stores}}


def _ratios(small: Results, main: Results, large: dict[str, float]) -> Results:
    ours = main["olvido"]
    ratios = {f"recall: {arm} / olvido": main[arm]["recall_ms"] / ours["recall_ms"] for arm in main if arm != "olvido"}
    if "mem0" in small:
        ratios["recall: mem0 / olvido, both small"] = small["mem0"]["recall_ms"] / small["olvido"]["recall_ms"]
        ratios["recall: mem0 small / olvido main"] = small["mem0"]["recall_ms"] / ours["recall_ms"]
    for name in ("first_recall_ms", "adds_per_s", "delete_ms") if "langgraph" in main else ():
        ratios[f"{name}: olvido / langgraph"] = ours[name] / main["langgraph"][name]
    ratios |= {f"{name}: large / main": large[name] / ours[name] for name in ("recall_ms", "delete_ms")}
    ratios["scan / read"] = ours["scan_mb_per_s"] / ours["read_mb_per_s"]
    return {name: {"ratio": value} for name, value in ratios.items()}


def installed_peers() -> tuple[str, dict[str, str], list[str]]:
    """The Python to run every arm with, each peer's version, and notes on those that are left out."""
    python, peers = _interpreter(), {}
    for arm, package in PACKAGES.items():
        with suppress(PackageNotFoundError):
            peers[arm] = version(package)
    missing = [arm for arm in PACKAGES if arm not in peers]
    notes = [f"{arm} was left out: it is not installed. Use `make bench-speed`." for arm in missing]
    if python is None and "langgraph" in peers:
        del peers["langgraph"]
        notes.append("langgraph was left out: this Python cannot load SQLite extensions.")
    return python or sys.executable, peers, notes


def run(preset: str, out: Path | None, progress: Progress) -> Report:
    chosen, (python, peers, notes) = preset_named(PRESETS, preset), installed_peers()
    phases = ("load", *["first"] * chosen.rounds * 3, "recall", *["write"] * chosen.rounds, "scan")

    def part(stores: dict[str, Corpus], phases: tuple[str, ...] = phases) -> Part:
        return Part(measure, (stores, chosen.calls, phases, python, out), alone=True)

    main = {f"main {arm}": chosen.main for arm in ("olvido", *peers) if arm != "mem0"}
    parts = {
        "small": part({f"small {arm}": chosen.small for arm in ("olvido", *peers)}),
        "main": part({"large olvido": chosen.large} | main),
        "crowd": part({"crowd olvido": chosen.crowd}),
        "lineage": part({"lineage olvido": chosen.small}, ("lineage",)),
    }
    sizes: dict[str, Results] = {}
    for result in run_parts(parts, out, 1, progress).values():
        for name, figures in result["stores"].items():
            size, arm = name.split()
            sizes.setdefault(size, {})[arm] = figures

    def title(corpus: Corpus) -> str:
        return f"{corpus.records:,} records of {corpus.users:,} users"

    results = {arm: {"records": chosen.main.records, **found} for arm, found in sizes["main"].items()}
    results |= {"mem0": {"records": chosen.small.records, **sizes["small"]["mem0"]}} if "mem0" in peers else {}
    tables = {
        "Ratios": _ratios(sizes["small"], sizes["main"], sizes["large"]["olvido"]),
        f"Small: {title(chosen.small)}": sizes["small"],
        "Olvido alone": {title(chosen.large): sizes["large"]["olvido"], title(chosen.crowd): sizes["crowd"]["olvido"]},
        "One forget, by the shape and size of what it reaches": sizes["lineage"],
    }
    settings = {"preset": preset, "main": title(chosen.main), "dimensions": DIMENSIONS, "calls": chosen.calls}
    return make_report("speed", settings | {"peers": peers}, results, tables=tables, notes=notes)
