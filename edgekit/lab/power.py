"""Watts and joules, integrated over the times at which the samples were really taken."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgekit.lab.figures import Figures, frames_of, not_measured, seconds_of, spread
from edgekit.lab.recording import Phase, Recording, Trace, Window
from edgekit.runtime.errors import InputError
from edgekit.target import load_target, profile_paths

_ANYWHERE = {"rapl": "the CPU packages and their memory", "nvml": "the first GPU's card", "dcmi": "the card"}
_LEAST_SAMPLES = 2
_HARMLESS_GAP_S = 1.0


def sensor_specs(target: dict[str, Any] | None, sensor: str | None = None) -> list[dict[str, Any]]:
    """The [power] tables to try on a device. A bundle without one may be on any board, or on a PC."""
    own = target and target.get("power") and {**target.get("vendor", {}), **target["power"]}
    if sensor == "none":
        return []
    if own and sensor in (None, own["sensor"]):
        return [own]
    known = [power.model_dump() for name in profile_paths() if (power := load_target(name).power)]
    known += [{"sensor": kind, "covers": covers} for kind, covers in _ANYWHERE.items()]
    if sensor is None:  # an accelerator card's draw says nothing about a model that does not use it
        return [spec for spec in known if spec["sensor"] not in ("nvml", "dcmi")]
    kinds = sorted({spec["sensor"] for spec in known})
    if sensor not in kinds:
        raise InputError(f"Unknown sensor {sensor!r}. Choose one of {', '.join(kinds)}, or none.")
    return [spec for spec in known if spec["sensor"] == sensor]


def joules(times: np.ndarray, watts: np.ndarray, window: Window) -> float:
    """The area under straight lines between the samples, cut at the window's edges."""
    edges = np.concatenate([window[:1], times[(times > window[0]) & (times < window[1])], window[1:]])
    return float(np.trapezoid(np.interp(edges, times, watts), edges))


def summarise(trace: Trace, recording: Recording, period: float) -> Figures:
    """The single stream's figures, with those of the other modes under their names."""
    source = {"sensor": trace.name, "covers": trace.covers, "total": trace.total}
    samples = np.array(sorted(trace.rows)).reshape(-1, 1 + len(trace.rails))
    series = _Series(trace, samples, recording.idle)
    single = series.under_load(recording.of("single"))
    if single is None:
        return source | not_measured("its samples are too few, or leave a gap; try a longer --duration")
    others = {mode: series.under_load(recording.of(mode)) for mode in ("pipelined", "camera")}
    return {
        "origin": "measured",
        **source,
        **single,
        **others,
        "sampling": _sampling(samples[:, 0], period),
        "refresh_s": _refresh(np.array(trace.fast_rows or trace.rows)[:, [0, series.telling_column]]),
        "constant": not np.ptp(
            samples[:, [1 + trace.rails.index(r) for r in trace.total or trace.rails]], 0
        ).any(),
    }


class _Series:
    def __init__(self, trace: Trace, samples: np.ndarray, idle: Window | None) -> None:
        self._times, self._idle = samples[:, 0], [idle] if idle else []
        self._rails = dict(zip(trace.rails, samples[:, 1:].T, strict=True))
        self._total = np.sum([self._rails[rail] for rail in trace.total], axis=0) if trace.total else None
        # Rails refresh at different moments, so the refresh rate is read off the one that draws most.
        self.telling_column = 1 + int(samples[:, 1:].sum(axis=0).argmax())

    def under_load(self, phases: Sequence[Phase]) -> Figures | None:
        windows = [phase.window for phase in phases]
        if self._inside(windows).sum() < _LEAST_SAMPLES or any(map(self._has_gap, windows)):
            return None
        rails = {"rails": {name: self._levels(watts, windows) for name, watts in self._rails.items()}}
        if self._total is None:
            return {"mean_w": None, **rails}
        levels = self._levels(self._total, windows)
        mean, idle, frame_seconds = levels["mean_w"], levels["idle_w"], seconds_of(phases) / frames_of(phases)
        return {
            **levels,
            "mean_w_repeats": spread([self._mean(self._total, [window]) for window in windows]),
            "joules_per_frame": mean * frame_seconds,
            "joules_per_frame_above_idle": None if idle is None else (mean - idle) * frame_seconds,
            "fps_per_watt": 1 / (mean * frame_seconds) if mean > 0 else None,
            **rails,
        }

    def _has_gap(self, window: Window) -> bool:
        """A line drawn across a long silence would pass for a measurement."""
        longest = np.diff([window[0], *self._times[self._inside([window])], window[1]]).max()
        return bool(
            longest > max(_HARMLESS_GAP_S, 5 * np.median(np.diff(self._times)), 0.05 * np.ptp(window))
        )

    def _levels(self, watts: np.ndarray, windows: Sequence[Window]) -> Figures:
        at_rest = watts[self._inside(self._idle)]  # no line is drawn toward the load on either side
        return {
            "idle_w": float(at_rest.mean()) if at_rest.size else None,
            "mean_w": self._mean(watts, windows),
            "peak_w": float(watts[self._inside(windows)].max()),
        }

    def _mean(self, watts: np.ndarray, windows: Sequence[Window]) -> float:
        return sum(joules(self._times, watts, window) for window in windows) / sum(b - a for a, b in windows)

    def _inside(self, windows: Sequence[Window]) -> np.ndarray:
        inside = np.zeros(len(self._times), bool)
        for start, end in windows:
            inside |= (self._times >= start) & (self._times <= end)
        return inside


def _sampling(times: np.ndarray, period: float) -> Figures:
    gaps = np.diff(times)
    return {
        "samples": len(times),
        "asked_period_s": period,
        "mean_period_s": float(gaps.mean()),
        "longest_gap_s": float(gaps.max()),
    }


def _refresh(samples: np.ndarray) -> float | None:
    """The usual time between changes of a reading. Polling and equal readings can only lengthen it."""
    changes = samples[1:, 0][np.diff(samples[:, 1]) != 0]
    return float(np.median(np.diff(changes))) if len(changes) > 2 else None
