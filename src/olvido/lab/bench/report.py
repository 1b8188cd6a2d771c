"""The one shape, and the one rendering, of every benchmark's report."""

import json
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

Results: TypeAlias = dict[str, dict[str, float]]
Report: TypeAlias = dict[str, Any]


def _rounded(results: Results) -> Results:
    def figure(value: float) -> float:
        # Significant digits for what is small, since a p-value of 0.0 would be false.
        return float(f"{value:.3g}") if 0 < abs(value) < 0.01 else round(value, 4)

    return {arm: {name: figure(value) for name, value in found.items()} for arm, found in results.items()}


def make_report(
    name: str,
    settings: Mapping[str, Any],
    results: Results,
    *,
    tables: Mapping[str, Results] | None = None,
    notes: Sequence[str] = (),
) -> Report:
    """`tables` are further results, by title."""
    return {
        "benchmark": name,
        "olvido": version("olvido"),
        "settings": dict(settings),
        "hardware": {"machine": platform.machine(), "system": platform.system(), "cores": os.cpu_count()},
        "results": _rounded(results),
        "tables": {title: _rounded(table) for title, table in (tables or {}).items()},
        "notes": list(notes),
    }


def _table_lines(results: Results) -> Iterator[str]:
    """In Markdown, with whichever of arms and metrics are fewer across the top."""
    metrics = list(dict.fromkeys(metric for found in results.values() for metric in found))
    table = [["", *metrics], *([arm, *(str(found.get(m, "")) for m in metrics)] for arm, found in results.items())]
    rows = table if len(metrics) <= len(results) else [list(row) for row in zip(*table, strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in (rows[0], ["-" * max(1, width) for width in widths], *rows[1:]):
        yield "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"


def report_lines(report: Mapping[str, Any]) -> Iterator[str]:
    yield f"olvido bench {report['benchmark']}: {report['settings']} on {report['hardware']}\n"
    yield from _table_lines(report["results"])
    for title, table in report["tables"].items():
        yield f"\n## {title}\n"
        yield from _table_lines(table)
    yield from (f"\n{note}" for note in report["notes"])


def write_report(report: Mapping[str, Any], folder: Path, pictures: Sequence[Path]) -> None:
    """`report.json`, and `report.md`, which shows the pictures."""
    (folder / "report.json").write_text(json.dumps(report, indent=2), encoding="utf-8")
    lines = [*report_lines(report), *(f"\n![{picture.stem}]({picture.name})" for picture in pictures)]
    (folder / "report.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
