"""Speed and temperature figures from a recording."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgekit.lab.recording import END, READY, Phase, Recording, stage_seconds

Figures = dict[str, Any]

NOT_MEASURED = "not measured"


def not_measured(reason: str) -> Figures:
    return {"origin": NOT_MEASURED, "reason": reason}


def seconds_of(phases: Sequence[Phase]) -> float:
    return sum(phase.window[1] - phase.window[0] for phase in phases)


def frames_of(phases: Sequence[Phase]) -> int:
    return sum(len(phase.rows) for phase in phases)


def spread(values: Sequence[float]) -> Figures:
    """Over repeats. One value has no spread."""
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {"values": list(values), "mean": float(np.mean(values)), "std": deviation}


def speed(phases: Sequence[Phase]) -> Figures:
    """All the repeats of one mode. Latency runs from when a frame was there until its prediction is."""
    rows = np.concatenate([phase.rows for phase in phases])
    return {
        "frames": len(rows),
        "seconds": seconds_of(phases),
        "fps": len(rows) / seconds_of(phases),
        "fps_repeats": spread([frames_of([phase]) / seconds_of([phase]) for phase in phases]),
        "latency_ms": _distribution(rows[:, END] - rows[:, READY]),
        "stages_ms": {stage: _distribution(seconds) for stage, seconds in stage_seconds(phases).items()},
    }


def deadlines(phases: Sequence[Phase]) -> Figures:
    """A frame misses its deadline if it is dropped, or is not done when the next one arrives."""
    rate = phases[0].rate
    offered = sum(p.offered or round(np.ptp(p.rows[:, READY]) * rate) + 1 for p in phases)
    rows = np.concatenate([phase.rows for phase in phases])
    late = int(np.sum(rows[:, END] - rows[:, READY] > 1 / rate))
    dropped = offered - len(rows)
    return {"rate": rate, "offered": offered, "dropped": dropped, "late": late, "missed": dropped + late}


def warm_up(phase: Phase) -> Figures:
    return {"frames": len(phase.rows), "seconds": seconds_of([phase]), "steady": phase.steady}


def thermal(recording: Recording) -> Figures:
    series: dict[str, dict[str, list[float]]] = {}
    for _, values in recording.conditions:
        for name, value in values.items():
            quantity, _, source = name.partition("/")
            series.setdefault(quantity, {}).setdefault(source, []).append(value)
    if not series:
        return not_measured("this machine shows no temperature or clock")
    signs = _throttling(series)
    can_tell = any(quantity in series for quantity in ("cooling", "max_mhz", "throttle_events"))
    return {
        "origin": "measured",
        "celsius": {name: {"start": v[0], "max": max(v)} for name, v in series.get("celsius", {}).items()},
        "mhz": {name: {"min": min(v), "max": max(v)} for name, v in series.get("mhz", {}).items()},
        "throttled": bool(signs) if can_tell else None,
        "signs": signs,
    }


def _throttling(series: dict[str, dict[str, list[float]]]) -> list[str]:
    """A low clock alone is no sign, since a governor lowers it whenever there is little to do."""
    signs = [f"{name} was cooling" for name, states in series.get("cooling", {}).items() if max(states) > 0]
    for name, limits in series.get("max_mhz", {}).items():
        if min(limits) < max(limits):
            signs.append(f"the clock limit of {name} moved between {max(limits):g} and {min(limits):g} MHz")
    for name, counts in series.get("throttle_events", {}).items():
        if counts[-1] > counts[0]:
            signs.append(f"the {name} counted {counts[-1] - counts[0]:g} throttling events")
    return signs


def _distribution(seconds: np.ndarray) -> Figures:
    milliseconds = seconds * 1e3
    p50, p90, p99, most = np.percentile(milliseconds, [50, 90, 99, 100]).tolist()
    return {"mean": float(milliseconds.mean()), "p50": p50, "p90": p90, "p99": p99, "max": most}
