"""The way to go: how far a body can walk in each direction, and which of them is best."""

import math
from typing import NamedTuple, Optional

import numpy as np

from edgekit.assist.terrain.line import CAUSES, REACH, Line

STOP = 1.0  # metres: with less than this free, the user should not step forward

_ESCAPE, _ESCAPE_S = 45.0, 4.0  # the turn that is asked for when all is blocked, and for how long
_EVERY = 2.0  # degrees between directions
_HORIZON = 5.0  # a longer path than this is no better
# Metres to keep from each of CAUSES: at the least, and if there is room.
_LEAST = np.array([0.12, 0.15, 0.12, 0.25, 0.3, 0.0], np.float32)
_COMFORT = np.array([0.4, 0.45, 0.35, 0.7, 0.8, 0.0], np.float32)
# What a degree of turning, and of changing one's mind, costs in metres of path.
_TURNING, _WAVERING = 0.03, 0.015


class Way(NamedTuple):
    direction: float  # degrees to the right
    free: float  # metres that way
    ahead: float  # metres straight ahead
    cause: Optional[str]  # what ends the path straight ahead
    blocked: bool  # no direction in view is open, and `direction` is the side to turn to
    line: np.ndarray  # [n, 2]: each direction, and the metres that are free along it


class Steering:
    def __init__(self, half_view: float, width: float) -> None:
        """`half_view` is in degrees, and `width` is the user's in metres."""
        count = max(1, int(0.9 * half_view / _EVERY))
        self._directions = np.arange(-count, count + 1) * _EVERY
        sin, cos = np.sin(np.radians(self._directions)), np.cos(np.radians(self._directions))
        self._across, self._along = (np.array(axis, np.float32).T for axis in ((cos, -sin), (sin, cos)))
        self._half, self._last, self._escape = width / 2, 0.0, 0.0
        self._turning_since = 0.0

    def choose(self, line: Line, road: np.ndarray, time: float) -> Way:
        """`road` holds points that may be walked over, but that it is better to keep off."""
        points = line.points.T.astype(np.float32)
        across, along = np.abs(self._across @ points) - self._half, self._along @ points
        along[along <= 0] = REACH
        stops = np.where(across < _LEAST[line.causes], along, REACH)
        free = stops.min(axis=1, initial=REACH)
        roomy = np.where(across < _COMFORT[line.causes], along, REACH).min(axis=1, initial=_HORIZON)
        score = np.minimum(free, _HORIZON) + 0.5 * roomy - 100 * (free < STOP)
        if len(road):
            onto = np.abs(self._across @ road.T) < self._half
            score += 0.4 * np.where(onto, self._along @ road.T, REACH).min(axis=1, initial=_HORIZON)
        score -= _TURNING * np.abs(self._directions) + _WAVERING * np.abs(self._directions - self._last)

        best, middle = int(score.argmax()), len(free) // 2
        cause = CAUSES[line.causes[stops[middle].argmin()]] if free[middle] < REACH else None
        blocked = bool(free[best] < STOP)
        self._escape = self._escape_from(points, time) if blocked else 0.0
        self._last = self._escape or float(self._directions[best])
        fan = np.stack([self._directions, free], axis=1)
        return Way(self._last, float(free[best]), float(free[middle]), cause, blocked, fan)

    def _escape_from(self, points: np.ndarray, time: float) -> float:
        """Away from the side where things are nearest. The side is kept until it has had its chance."""
        if not self._escape:
            self._turning_since = time
            crowding = float((points[0] / (0.1 + (points * points).sum(axis=0)) ** 2).sum())
            return math.copysign(_ESCAPE, -crowding)
        if time - self._turning_since > _ESCAPE_S:
            self._turning_since = time
            return -self._escape
        return self._escape
