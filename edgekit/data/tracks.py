"""Obstacles followed through time, with the time that each one really takes to arrive."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from edgekit.assist.ttc.readings import HORIZON

# What a detector and a range finder add to exact tracks. Every reported figure uses these levels.
EDGE_NOISE = 0.03  # of the box's size, at each edge: a mean IoU of 0.91 with the true box
RANGE_NOISE = (0.02, 0.005)  # metres, and the share of the distance: a box holds other points in each frame
MISSED = 0.05  # the share of detections


@dataclass(frozen=True)
class Track:
    group: str  # what its figures are reported under
    reach: float  # the distance in metres that counts as reached
    times: np.ndarray  # [n] seconds, at which it was seen
    readings: np.ndarray  # [n, 5], with D in metres
    path: np.ndarray  # [m, 2]: times and true distances ahead, in view or not

    def arrivals(self, reach: float | None = None) -> np.ndarray:
        """The seconds from each sighting until it is within reach; NaN where the track ends too soon to tell.

        One that takes longer than the horizon, or never comes, gets infinity.
        """
        times, over = self.path[:, 0], self.path[:, 1] - (reach or self.reach)
        before = np.flatnonzero((over[:-1] > 0) & (over[1:] <= 0))
        crossings = times[before] + np.diff(times)[before] * over[before] / -np.diff(over)[before]
        left = np.append(crossings, np.inf)[np.searchsorted(crossings, self.times)] - self.times
        left[left > HORIZON] = np.inf
        left[np.isinf(left) & (self.times + HORIZON > times[-1])] = np.nan
        return np.where(np.interp(self.times, times, over) <= 0, 0.0, left)

    def as_detected(self, rng: Generator) -> Track:
        kept = rng.random(len(self.times)) >= MISSED
        values = self.readings[kept]
        low, high = EDGE_NOISE * values[:, 2:4] * rng.standard_normal((2, len(values), 2))
        values[:, :2] += (low + high) / 2
        values[:, 2:4] += high - low
        values[:, 4] += rng.normal(0, np.hypot(RANGE_NOISE[0], RANGE_NOISE[1] * values[:, 4]))
        return replace(self, times=self.times[kept], readings=values)
