"""Stairs, people and vehicles: present when enough of their cells are near."""

import math
from typing import Dict, NamedTuple

import numpy as np

from edgekit.assist.terrain.survey import PERSON, STAIRS, VEHICLE, Survey

_KINDS = {"stairs": STAIRS, "person": PERSON, "vehicle": VEHICLE}
_ONE_STEP = 0.1


class Instance(NamedTuple):
    bearing: float  # of its nearest part, in degrees to the right
    distance: float
    climb: int = 0  # for stairs: 1 up, -1 down, 0 where depth does not show which


def find_instances(survey: Survey, fewest: float, within: float, feet: float) -> Dict[str, Instance]:
    """`feet` is their height above the surveyed floor, which on stairs is a landing."""
    near = survey.seen & (survey.depth < within)
    standing, found = near & survey.uneven, {}
    for name, kind in _KINDS.items():
        chosen = (survey.kinds == kind) & (near if kind == STAIRS else standing)
        if np.count_nonzero(chosen) >= max(1, fewest):
            cells = np.flatnonzero(chosen)
            cells = cells[:: 1 + len(cells) // 200]
            climb = _climb(survey.heights.take(cells) - feet) if kind == STAIRS else 0
            found[name] = _nearest_part(survey.points(cells, survey.depth), climb)
    return found


def _nearest_part(points: np.ndarray, climb: int) -> Instance:
    """The middle of two people is where nobody stands, so this is one real point's bearing."""
    ranges = np.hypot(points[:, 0], points[:, 1])
    distance = float(np.sort(ranges)[len(ranges) // 20])
    part = points[ranges < distance + 0.3]
    bearings = np.sort(np.arctan2(part[:, 0], part[:, 1]))
    return Instance(math.degrees(bearings[len(bearings) // 2]), distance, climb)


def _climb(heights: np.ndarray) -> int:
    ordered = np.sort(heights)
    low, high = ordered[len(ordered) // 5], ordered[-1 - len(ordered) // 5]
    # With a flight each way in view, the one that can be fallen down is the one to name.
    return -1 if low < -_ONE_STEP else int(high > _ONE_STEP)
