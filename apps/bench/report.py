"""Markdown tables, and the plot."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from contenders import Turns

COLOURS = {"Rondo": "#0b6e4f", "Open MPI": "#4c78a8", "MPICH": "#f2a541", "Intel MPI": "#b279a2", "Gloo": "#888"}


def size_name(size: int) -> str:
    unit, name = next(each for each in ((1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")) if size >= each[0])
    return f"{size / unit:g} {name}"


def figure(value: float) -> str:
    """Three significant digits."""
    return f"{value:.3g}" if value < 999.5 else f"{float(f'{value:.3g}'):,.0f}"


def fastest(libraries: Sequence[Turns]) -> Turns:
    """At each size, the turns of the one with the least median."""
    return {
        size: min((each[size] for each in libraries if size in each), key=statistics.median) for size in libraries[0]
    }


def speed_up(ours: Turns, theirs: Turns) -> Turns:
    """Each of our turns against theirs in the same round."""
    return {size: [b / a for a, b in zip(turns, theirs[size], strict=True)] for size, turns in ours.items()}


def ratio(turns: list[float]) -> str:
    spread = f" ({min(turns):.2f}–{max(turns):.2f})" if len(turns) > 1 else ""
    return f"{statistics.median(turns):.2f}×{spread}"


def markdown(rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def table(title: str, times: dict[str, Turns], ratios: dict[str, Turns]) -> str:
    """A column for each size, with the median of the turns. Ratios also get their range and their geometric mean."""
    sizes = sorted({size for row in (times | ratios).values() for size in row})
    rows = [[title, *map(size_name, sizes), "mean"], ["---"] + ["--:"] * (len(sizes) + 1)]
    for name, row in times.items():
        rows.append([name, *(figure(statistics.median(row[size])) if size in row else "" for size in sizes), ""])
    for name, row in ratios.items():
        mean = statistics.geometric_mean(map(statistics.median, row.values()))
        rows.append([name, *(ratio(row[size]) if size in row else "" for size in sizes), f"**{mean:.2f}×**"])
    return markdown([row if ratios else row[:-1] for row in rows])


@contextmanager
def charts_in(path: Path, rows: int, columns: int, height: float) -> Iterator[list[Any]]:
    """Yields charts that share their vertical axis, and then saves them."""
    import matplotlib

    matplotlib.use("svg")
    from matplotlib import pyplot

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rondo"})
    matplotlib.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    sheet, charts = pyplot.subplots(rows, columns, figsize=(10, height), sharey=True, squeeze=False, layout="tight")
    yield list(charts.flat)
    sheet.savefig(path, bbox_inches="tight", metadata={"Date": None})


def plot(panels: dict[str, dict[str, Turns]], path: Path) -> None:
    """Each library's speed against Rondo's, for each link."""
    with charts_in(path, 1, len(panels), 3.4) as charts:
        for chart, (title, times) in zip(charts, panels.items(), strict=True):
            width = 0.8 / len(times)
            for place, (name, row) in enumerate(times.items()):
                speeds = list(map(statistics.median, speed_up(row, times["Rondo"]).values()))
                chart.bar(
                    [at + place * width for at in range(len(row))], speeds, width, label=name, color=COLOURS[name]
                )
            chart.set_xticks(
                [at + 0.4 - width / 2 for at in range(len(times["Rondo"]))], map(size_name, times["Rondo"])
            )
            chart.set_title(title, pad=22)
            chart.legend(ncols=len(times), loc="lower center", bbox_to_anchor=(0.5, 0.97), frameon=False, fontsize=8)
        charts[0].set_ylabel("speed (Rondo = 1; higher is faster)")


def plot_grid(panels: dict[str, dict[str, Turns]], path: Path) -> None:
    """Each library's time by size, for each network, in two rows."""
    with charts_in(path, 2, len(panels) // 2, 5.6) as charts:
        for chart, (title, times) in zip(charts, panels.items(), strict=True):
            for name, row in times.items():
                milliseconds = [statistics.median(turns) / 1000 for turns in row.values()]
                chart.semilogy(list(map(size_name, row)), milliseconds, ".-", label=name, color=COLOURS[name])
            chart.set_title(f"{title} (emulated)", fontsize=10)
            chart.tick_params(labelsize=7)
        for chart in charts[:: len(panels) // 2]:
            chart.set_ylabel("all-reduce on 4 hosts, ms")
        charts[0].legend(frameon=False, fontsize=8)
