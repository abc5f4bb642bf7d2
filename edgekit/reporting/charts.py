"""The report's charts as plain geometry. A template turns each into SVG."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edgekit.reporting.pareto import Entry, scored_on
from edgekit.reporting.summary import number_text, time_text
from edgekit.standing import Run, Standing

LEFT, RIGHT, TOP, BOTTOM = 64, 620, 14, 232  # the plot's edges within a picture of 640 by 280
_BINS = 40
_MOST_POINTS = 600


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: list[float]
    pixels: tuple[int, int]

    @classmethod
    def covering(cls, label: str, values: Sequence[float], pixels: tuple[int, int]) -> Axis:
        low, high = min(values), max(values)
        rough = (high - low or abs(high) or 1) / 5
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        first = math.floor(low / step)
        return cls(
            label, [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)], pixels
        )

    def __call__(self, value: float) -> float:
        return round(float(np.interp(value, (self.ticks[0], self.ticks[-1]), self.pixels)), 1)


class Dot(NamedTuple):
    x: float
    y: float
    label: str
    filled: bool


@dataclass(frozen=True)
class Series:
    name: str
    line: Sequence[tuple[float, float]] = ()
    bars: Sequence[tuple[float, float, float]] = ()  # from, to, height
    dots: Sequence[Dot] = ()


@dataclass(frozen=True)
class Chart:
    title: str
    description: str  # what a reader who cannot see it should learn
    x: Axis
    y: Axis
    series: list[Series] = field(default_factory=list)


def run_charts(standing: Standing, run: Run) -> list[Chart]:
    """Whatever the run's raw samples, which lie beside its JSON file, can show."""

    def table(kind: str) -> list[dict[str, str]]:
        name = run.path.with_suffix(f".{kind}.csv").relative_to(standing.bundle.folder)
        path = standing.bundle.path(str(name))
        return list(csv.DictReader(path.read_text().splitlines())) if path.is_file() else []

    latencies = [float(row["latency_ms"]) for row in table("frames") if row["phase"] == "single"]
    charts = [histogram(latencies)] if latencies else []
    for kind, title in (("meter", "Power over time, by the meter"), ("power", "Power over time")):
        if rows := table(kind):
            charts.append(power_chart(title, rows))
    return charts


def histogram(latencies: Sequence[float]) -> Chart:
    median, high = np.percentile(latencies, [50, 99]).tolist()
    limit = np.percentile(latencies, 99.5, method="higher")  # one stall would squeeze the rest into one bar
    counts, edges = np.histogram([value for value in latencies if value <= limit], _BINS)
    description = f"{len(latencies)} frames: median {time_text(median)}, 99% within {time_text(high)}."
    if beyond := len(latencies) - counts.sum():
        description += f" The slowest {beyond}, up to {time_text(max(latencies))}, are not drawn."
    bars = [(a, b, count) for (a, b), count in zip(pairwise(edges.tolist()), counts.tolist(), strict=True)]
    x = Axis.covering("Latency (ms)", edges.tolist(), (LEFT, RIGHT))
    y = Axis.covering("Frames", [0, max(5, counts.max())], (BOTTOM, TOP))
    return Chart("Frame latency", description, x, y, [Series("Frames", bars=bars)])


def power_chart(title: str, rows: list[dict[str, str]]) -> Chart:
    columns = [name for name in rows[0] if name.endswith("_w")]
    samples = np.array([[float(row[name]) for name in ("time_s", *columns)] for row in rows])
    means = np.array([part.mean(axis=0) for part in np.array_split(samples, min(len(rows), _MOST_POINTS))])
    series = [
        Series(name.removesuffix("_w"), line=[(time, watts) for time, watts in means[:, [0, index]].tolist()])
        for index, name in enumerate(columns, 1)
    ]
    ranges = ", ".join(
        f"{line.name} {number_text(watts.min())} to {number_text(watts.max())} W"
        for line, watts in zip(series, samples[:, 1:].T, strict=True)
    )
    phases = ", ".join(dict.fromkeys(row["phase"].replace("_", "-") for row in rows if row["phase"]))
    x = Axis.covering("Time (s)", means[:, 0].tolist(), (LEFT, RIGHT))
    y = Axis.covering("Power (W)", [0, means[:, 1:].max()], (BOTTOM, TOP))
    return Chart(title, f"{len(rows)} samples through the phases {phases}: {ranges}.", x, y, series)


def pareto_charts(entries: Sequence[Entry]) -> list[Chart]:
    """A chart for each test set, with a line through each target's best bundles."""
    groups: dict[tuple[str, ...], dict[str, list[Dot]]] = {}
    metrics = {}
    for entry in entries:
        summary = entry.summary
        if (latency := summary.latency) and (quality := summary.quality):
            dot = Dot(latency.value, quality.value, str(entry.number), bool(entry.optimal))
            groups.setdefault(scored_on(summary), {}).setdefault(latency.what, []).append(dot)
            metrics[scored_on(summary)] = quality.what
    return [_pareto_chart(metrics[key], leagues) for key, leagues in groups.items()]


def _pareto_chart(metric: str, leagues: dict[str, list[Dot]]) -> Chart:
    series = [
        Series(name, line=sorted((dot.x, dot.y) for dot in dots if dot.filled), dots=dots)
        for name, dots in leagues.items()
    ]
    dots = [dot for league in leagues.values() for dot in league]
    best = ", ".join(dot.label for dot in dots if dot.filled)
    description = f"Numbers are rows of the table. Filled dots are Pareto-optimal for their target: {best}."
    x = Axis.covering("Latency (ms)", [0, *(dot.x for dot in dots)], (LEFT, RIGHT))
    y = Axis.covering(metric, [dot.y for dot in dots], (BOTTOM, TOP))
    return Chart(f"{metric} against latency", description, x, y, series)
