"""Tracks as the network's inputs and targets, and the errors of the network and of plain arithmetic."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.random import Generator

from edgekit.assist.ttc import history
from edgekit.assist.ttc.readings import FRAMES, HORIZON, PERIOD
from edgekit.data.tracks import Track

_ALARM = 3.0  # seconds
_SHORTEST_STEP = PERIOD / 1.3
_SETTING_OFF = 0.15
_MOVED = 4.0, 1.0  # metres, sideways and up


@dataclass(frozen=True)
class Samples:
    """One for each sighting from a track's third on, unless the track ends too soon to tell its arrival."""

    fitted: np.ndarray  # [n, 3, 5]: from the curve through the last three seconds
    raw: np.ndarray  # [n, 3, 5]: the last three readings
    span: np.ndarray  # [n] seconds that those cover
    age: np.ndarray  # [n] seconds that the curve's readings cover
    seconds: np.ndarray  # [n] the truth; infinite beyond the horizon
    group: np.ndarray  # [n]

    @staticmethod
    def of(tracks: Iterable[Track]) -> Samples:
        parts = [_samples(track) for track in tracks]
        return Samples(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Samples)))

    @property
    def arriving(self) -> np.ndarray:
        return (self.seconds > 0) & (self.seconds <= HORIZON)

    def errors(self, predicted: np.ndarray) -> dict[str, float]:
        """Mean absolute errors in seconds over what arrives within the horizon, and the false alarms."""
        parts = {"all": self.arriving, "first second": self.arriving & (self.age < 1)}
        parts |= {str(name): self.arriving & (self.group == name) for name in np.unique(self.group)}
        error = np.abs(predicted - self.seconds)
        figures = {name: float(error[part].mean()) for name, part in parts.items() if part.any()}
        if (never := np.isinf(self.seconds)).any():
            figures["false alarms"] = float((predicted[never] < _ALARM).mean())
        return figures


def compare(
    samples: Samples, network: Callable[[np.ndarray], np.ndarray], fit: bool = True
) -> dict[str, dict[str, float]]:
    return {
        "SimpleTTC": samples.errors(network(samples.fitted if fit else samples.raw)),
        "distance over speed, fitted": samples.errors(
            distance_over_speed(samples.fitted, (FRAMES - 1) * PERIOD)
        ),
        "distance over speed, raw": samples.errors(distance_over_speed(samples.raw, samples.span)),
    }


def distance_over_speed(frames: np.ndarray, span: np.ndarray | float) -> np.ndarray:
    speed = (frames[:, 0, 4] - frames[:, -1, 4]) / span
    return np.asarray(np.clip((frames[:, -1, 4] - 1) / np.maximum(speed, 1e-6), 0, HORIZON))


def detected(tracks: Sequence[Track], seed: int = 0) -> Samples:
    """With the noise of a detector, as figures are reported."""
    rng = np.random.default_rng(seed)
    return Samples.of(track.as_detected(rng) for track in tracks)


def varied(tracks: Sequence[Track], rng: Generator, boldly: bool = False) -> Iterator[Track]:
    """Each track at another speed and reach, with fresh noise. Some are mirrored, or found later.

    A network can tell a few hundred tracks apart by their boxes, and learn their fates by heart. `boldly`
    prevents that: the boxes get another size and place, and half of the tracks run backward.
    """
    for track in tracks:
        if boldly:
            track = _disguised(_backward(track) if rng.random() < 0.5 else track, rng)
        start = rng.integers(len(track.times) + 1) if rng.random() < 0.25 else 0
        values = track.readings[start:].copy()
        if rng.random() < 0.5:
            values[:, 0] = 1 - values[:, 0]
        clock = _clock(track.path[:, 0], rng)
        times = np.interp(track.times[start:], track.path[:, 0], clock)
        reach = track.reach * np.exp(rng.uniform(-0.3, 0.45))
        path = np.column_stack([clock, track.path[:, 1]])
        yield Track(track.group, reach, times, values, path).as_detected(rng)


def _backward(track: Track) -> Track:
    return Track(
        track.group, track.reach, -track.times[::-1], track.readings[::-1], track.path[::-1] * (-1, 1)
    )


def _disguised(track: Track, rng: Generator) -> Track:
    values = track.readings.copy()
    values[:, :2] += rng.uniform(-1, 1, 2) * _MOVED / (2 * values[:, 4:])
    values[:, 2:4] *= np.exp(rng.uniform(-0.5, 0.5, 2))
    return replace(track, readings=values, reach=track.reach * np.exp(rng.uniform(0, 0.4)))


def _clock(times: np.ndarray, rng: Generator) -> np.ndarray:
    """The times at another pace. Now and then it is slow until some moment, as when someone sets off."""
    steps = np.diff(times, prepend=times[0]) * np.exp(rng.uniform(-0.25, 0.25))
    if rng.random() < _SETTING_OFF:
        steps[: rng.integers(len(steps))] *= rng.uniform(1.5, 6)
    return np.cumsum(steps)


def _samples(track: Track) -> Samples:
    seconds = track.arrivals()
    back = np.arange(round(history.WINDOW / _SHORTEST_STEP), -1, -1)
    rows = np.arange(len(seconds))[:, None] - back
    ages = np.where(rows >= 0, track.times[:, None] - track.times[np.maximum(rows, 0)], np.inf)
    kept = (ages[:, -FRAMES] <= history.WINDOW) & ~np.isnan(seconds)
    ages, values = ages[kept], track.readings[np.maximum(rows[kept], 0)]
    return Samples(
        history.network_input(history.frames(ages, values), track.reach),
        history.network_input(values[:, -FRAMES:], track.reach),
        ages[:, -FRAMES],
        np.where(ages <= history.WINDOW, ages, 0).max(axis=1),
        seconds[kept],
        np.full(kept.sum(), track.group),
    )
