"""The raw samples of one run, on the board's clock, and their CSV files."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgekit.runtime.board.timing import COLUMNS

STREAM, READY, START, PREPROCESSED, INFERRED, TAIL_DONE, END = range(len(COLUMNS))
STAGES = {"preprocess": START, "inference": PREPROCESSED, "tail": INFERRED, "postprocess": TAIL_DONE}

Window = tuple[float, float]


@dataclass
class Phase:
    mode: str  # warm_up, single, pipelined or camera
    blocks: list[bytes] = field(default_factory=list)
    steady: bool | None = None  # of a warm-up that ended
    rate: float = 0.0  # of a camera
    offered: int = 0  # frames that a camera gave, once the phase has ended
    stages: list[dict[str, float]] = field(default_factory=list)  # an aid's seconds, for each frame
    unknown: list[str] = field(default_factory=list)  # an aid's reason, for each frame it could not tell

    @property
    def rows(self) -> np.ndarray:
        return np.frombuffer(b"".join(self.blocks), "<f8").reshape(-1, len(COLUMNS))

    @property
    def window(self) -> Window:
        rows = self.rows
        start = float(rows[:, READY].min())
        return start, max(float(rows[:, END].max()), start + self.offered / (self.rate or 1))


@dataclass
class Trace:
    """What one power source read: rows of [time, watts of each rail]."""

    name: str
    covers: str
    rails: list[str]
    total: list[str]
    rows: list[list[float]] = field(default_factory=list)
    fast_rows: list[list[float]] = field(default_factory=list)  # polled quickly, to see how often it changes


@dataclass
class Recording:
    phases: list[Phase] = field(default_factory=list)
    idle: Window | None = None
    sensor: Trace | None = None
    meter: Trace | None = None
    conditions: list[tuple[float, dict[str, float]]] = field(default_factory=list)

    def of(self, mode: str) -> list[Phase]:
        return [phase for phase in self.phases if phase.mode == mode and any(phase.blocks)]

    def tables(self) -> dict[str, str]:
        """CSV text by name. Times are seconds since the first frame or power sample."""
        traces = {name: t for name, t in (("power", self.sensor), ("meter", self.meter)) if t and t.rows}
        phases = [phase for phase in self.phases if any(phase.blocks)]
        windows = [(phase.mode, phase.window) for phase in phases] + [("idle", self.idle)] * bool(self.idle)
        zero = min([p.window[0] for p in phases] + [t.rows[0][0] for t in traces.values()], default=0.0)

        def stamp(time: float) -> list[Any]:
            mode = next((mode for mode, window in windows if window and window[0] <= time <= window[1]), "")
            return [f"{time - zero:.6f}", mode]

        tables = {
            name: _csv([f"{rail}_w" for rail in trace.rails], (stamp(t) + _digits(w) for t, *w in trace.rows))
            for name, trace in traces.items()
        }
        if phases:
            headers = ["stream", *(f"{stage}_ms" for stage in stage_seconds(phases)), "latency_ms"]
            tables["frames"] = _csv(headers, _frame_lines(phases, zero))
        if names := sorted({name for _, values in self.conditions for name in values}):
            lines = (
                [*stamp(time), *(values.get(name, "") for name in names)] for time, values in self.conditions
            )
            tables["conditions"] = _csv(names, lines)
        return tables


def stage_seconds(phases: Sequence[Phase]) -> dict[str, np.ndarray]:
    """For each frame of the phases, in the order of their rows."""
    if named := [frame for phase in phases for frame in phase.stages]:
        names = dict.fromkeys(stage for frame in sorted(named, key=len, reverse=True) for stage in frame)
        return {stage: np.array([frame.get(stage, 0.0) for frame in named]) for stage in names}
    rows = np.concatenate([phase.rows for phase in phases])
    return {stage: rows[:, column + 1] - rows[:, column] for stage, column in STAGES.items()}


def _frame_lines(phases: Sequence[Phase], zero: float) -> Iterator[list[Any]]:
    rows = np.concatenate([phase.rows for phase in phases])
    modes = [phase.mode for phase in phases for _ in phase.rows]
    spans = np.column_stack([*stage_seconds(phases).values(), rows[:, END] - rows[:, READY]]) * 1e3
    for index in np.argsort(rows[:, START]).tolist():
        start, stream = rows[index, START] - zero, int(rows[index, STREAM])
        yield [f"{start:.6f}", modes[index], stream, *spans[index].round(4).tolist()]


def _digits(values: Iterable[float]) -> list[str]:
    return [f"{value:.6g}" for value in values]


def _csv(headers: Sequence[str], lines: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    # Rail names come from the board, and a spreadsheet would run one that begins like a formula.
    writer.writerow(["time_s", "phase", *("'" * name.startswith(tuple("=+-@")) + name for name in headers)])
    writer.writerows(lines)
    return text.getvalue()
