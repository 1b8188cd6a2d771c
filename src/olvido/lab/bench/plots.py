"""Pictures for reports. No window is opened and no global state is touched."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from olvido.lab.bench.report import Results


def _saved(figure: Figure, path: Path) -> Path:
    figure.savefig(path, dpi=110)
    return path


def bars(path: Path, title: str, results: Results, metrics: Sequence[str]) -> Path:
    """A group of bars for each arm, of figures between 0 and 1."""
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(metrics)
    for number, metric in enumerate(metrics):
        values = [found.get(metric, np.nan) for found in results.values()]
        axes.bar(np.arange(len(results)) + (number + 0.5) * width - 0.4, values, width, label=metric)
    axes.set_xticks(range(len(results)), list(results), rotation=20, ha="right")
    axes.set(title=title, ylim=(0, 1.05))
    figure.legend(loc="outside right upper", fontsize="small")
    return _saved(figure, path)


def curves(path: Path, title: str, labels: tuple[str, str], lines: Mapping[str, Sequence[Sequence[float]]]) -> Path:
    """A line through the (x, y) points of each arm."""
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, points in lines.items():
        axes.plot([x for x, _ in points], [y for _, y in points], label=name, marker="." if len(points) < 20 else None)
    axes.set(title=title, xlabel=labels[0], ylabel=labels[1])
    figure.legend(loc="outside right upper", fontsize="small")
    return _saved(figure, path)


def heat_maps(path: Path, title: str, labels: tuple[str, str], matrices: Mapping[str, Sequence[Sequence[Any]]]) -> Path:
    """Rows may be of different lengths, and hold None. What they lack is grey."""
    figure = Figure(figsize=(9, 1 + 1.5 * len(matrices)), layout="constrained")
    colours = colormaps["cividis"].with_extremes(bad="0.85")
    for axes, (name, rows) in zip(figure.subplots(len(matrices), squeeze=False)[:, 0], matrices.items(), strict=True):
        width = max(map(len, rows))
        cells = np.array([[*row, *[None] * (width - len(row))] for row in rows], dtype=float)
        axes.imshow(cells, aspect="auto", cmap=colours, vmin=0, vmax=1, interpolation="nearest")
        axes.set_title(name, fontsize="medium")
    figure.suptitle(title)
    figure.supxlabel(labels[0])
    figure.supylabel(labels[1])
    return _saved(figure, path)
