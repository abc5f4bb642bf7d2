"""The way to go: how far a body can walk in each direction, and which of them is best."""

import math
from typing import Any, List, NamedTuple, Optional, Tuple

import numpy as np

from edgekit.assist.terrain.approach import Approach
from edgekit.assist.terrain.line import CAUSES, REACH, TRAFFIC, WALKER, Line

STOP = 1.0  # metres: with less than this free, the user should not step forward

_EVERY = 2.0  # degrees between directions
_HORIZON = 8.0  # a longer path than this is no better
# Metres to keep from each of CAUSES: at the least, and if there is room.
_LEAST = np.array([0.12, 0.15, 0.12, 0.25, 0.3, 0.0], np.float32)
_COMFORT = np.array([0.4, 0.45, 0.35, 0.7, 0.8, 0.0], np.float32)
_OPEN = np.array([0.9, 0.9, 0.5, 1.0, 1.1, 0.0], np.float32)  # a narrow passage is often a dead end
# What a degree of turning, and of changing one's mind, costs in metres of path.
_TURNING, _WAVERING = 0.04, 0.02
_FULL_PACE, _CREEP = 3.0, 0.3  # the free metres that allow full pace, and the slowest pace
_ESCAPE, _ESCAPE_S = 45.0, 4.0  # the turn that is asked for when all is blocked, and for how long
# One who has found no way for a while may creep through a tight place: after, for, and the stop there.
_STUCK_S, _TIGHT_S, _TIGHT_STOP = 6.0, 4.0, 0.65
_TIGHT = np.array([0.02, 0.15, 0.02, 0.05, 0.05, 0.0], np.float32)


class Way(NamedTuple):
    direction: float  # degrees to the right; when all is blocked, the side to turn to
    free: float  # metres along the best direction in view
    ahead: float  # metres straight ahead
    pace: float  # the share of walking speed; 0 is stop
    cause: Optional[str]  # what ends the path straight ahead
    line: np.ndarray  # [n, 2]: each direction, and the metres that are free along it


class Steering:
    def __init__(self, half_view: float, width: float) -> None:
        """`half_view` is in degrees, and `width` is the user's in metres."""
        self._middle = count = max(1, int(0.9 * half_view / _EVERY))
        self._directions = np.arange(-count, count + 1) * _EVERY
        sin, cos = np.sin(np.radians(self._directions)), np.cos(np.radians(self._directions))
        self._across, self._along = (np.array(axis, np.float32).T for axis in ((cos, -sin), (sin, cos)))
        self._half, self._approach = width / 2, Approach()
        self._direction, self._pace, self._escape = 0.0, 1.0, 0.0
        self._walked = self._turning_since = 0.0
        self._tight_until = -math.inf

    def choose(self, line: Line, road: np.ndarray, time: float) -> Way:
        """`road` holds points that may be walked over, but that it is better to keep off."""
        points, middle, tight = line.points.T.astype(np.float32), self._middle, self._is_tight(time)
        stop, least = (_TIGHT_STOP, _TIGHT) if tight else (STOP, _LEAST)
        across, along = np.abs(self._across @ points) - self._half, self._along @ points
        along[along <= 0] = REACH
        free, roomy, wide = (_free(across, along, keep[line.causes]) for keep in (least, _COMFORT, _OPEN))
        best = self._best(free >= stop, [(1.0, free), (0.5, roomy), (0.3, wide)], road)
        self._escape = self._escape_from(points, time) if free[best] < stop else 0.0
        self._direction = self._escape or float(self._directions[best])

        room = float(min(free[middle], free[best]))
        pace = 0.0 if room < stop else min(1.0, max(_CREEP, room / _FULL_PACE))
        in_the_way = across[middle] < least[line.causes]
        movers = np.isin(line.causes, (WALKER, TRAFFIC)) & (across[middle] < _COMFORT[line.causes])
        if self._approach.wait(float(along[middle, movers].min(initial=np.inf)), self._pace, time):
            pace, in_the_way = 0.0, in_the_way | movers
        self._pace = min(pace, _CREEP) if tight and room < 2 * STOP else pace
        causes, distances = line.causes[in_the_way], along[middle, in_the_way]
        ahead = float(distances.min(initial=REACH))
        cause = CAUSES[causes[distances.argmin()]] if ahead < REACH else None
        fan = np.stack([self._directions, free], axis=1)
        return Way(self._direction, float(free[best]), ahead, self._pace, cause, fan)

    def _is_tight(self, time: float) -> bool:
        if self._pace:
            self._walked = time
        elif time - self._walked > _STUCK_S:
            self._tight_until = time + _TIGHT_S
        return time < self._tight_until

    def _best(self, passable: np.ndarray, paths: List[Tuple[float, np.ndarray]], road: np.ndarray) -> int:
        """`paths` holds weights, and the metres in each direction that they reward."""
        if len(road):
            paths = [*paths, (0.6, _free(np.abs(self._across @ road.T), self._along @ road.T, self._half))]
        score = 100.0 * passable - _TURNING * np.abs(self._directions)
        score -= _WAVERING * np.abs(self._directions - self._direction)
        for weight, metres in paths:
            score += weight * np.minimum(metres, _HORIZON)
        return int(score.argmax())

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


def _free(across: np.ndarray, along: np.ndarray, keep: Any) -> np.ndarray:
    """For each direction, how far it is to the first point that would be passed by less than `keep`."""
    return np.asarray(np.where(across < keep, along, REACH).min(axis=1, initial=REACH))
