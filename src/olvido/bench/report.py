"""The one shape, and the one rendering, of every benchmark's report."""

import os
import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any, TypeAlias

Results: TypeAlias = dict[str, dict[str, float]]


def make_report(name: str, settings: Mapping[str, Any], results: Results) -> dict[str, Any]:
    hardware = {"machine": platform.machine(), "system": platform.system(), "cores": os.cpu_count()}
    rounded = {arm: {metric: round(value, 4) for metric, value in found.items()} for arm, found in results.items()}
    return {
        "benchmark": name,
        "olvido": version("olvido"),
        "settings": dict(settings),
        "hardware": hardware,
        "results": rounded,
    }


def report_lines(report: Mapping[str, Any]) -> Iterator[str]:
    """A Markdown table, with whichever of arms and metrics are fewer across the top."""
    results = report["results"]
    metrics = list(dict.fromkeys(metric for found in results.values() for metric in found))
    table = [["", *metrics], *([arm, *(str(found.get(m, "")) for m in metrics)] for arm, found in results.items())]
    rows = table if len(metrics) <= len(results) else [list(row) for row in zip(*table, strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield f"olvido bench {report['benchmark']}: {report['settings']} on {report['hardware']}\n"
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        yield "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"
