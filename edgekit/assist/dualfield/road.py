"""The road context: what the map says of the way ahead, and how hard it is to walk."""

import math
from collections import Counter
from typing import List, NamedTuple, Optional

import cv2
import numpy as np

from edgekit.assist.dualfield.fusion import CELLS_PER_REACH, SensingMap
from edgekit.assist.dualfield.fuzzy import road_difficulty
from edgekit.assist.dualfield.geometry import distances
from edgekit.assist.dualfield.ground import GROUND, OBJECT, Beams
from edgekit.assist.dualfield.kinds import GROUPS, Thing

_FEWEST = 3  # objects, for one type to dominate fully


class Road(NamedTuple):
    difficulty: float  # ψ, in percent
    width: float  # ω, in metres
    turn: float  # θ, in degrees to the right
    crowding: float  # rho, from 0 to 1
    dominance: float  # η, from 0 to 1
    dominant: Optional[str]  # "vertical", "lateral" or "person"


def measure_road(grid: SensingMap, beams: Beams, things: List[Thing], safe_bearing: float) -> Road:
    in_way = [thing for thing in things if thing.kind != "wall"]  # walls bound a road, and do not crowd it
    line = beams.points[beams.labels == GROUND]
    line_length = float(np.minimum(distances(np.diff(line, axis=0)), 0.2).sum())
    taken = sum(thing.width for thing in in_way)
    width, turn, crowding = float(np.ptp(line[:, 1])), safe_bearing, taken / (taken + line_length + 1e-9)
    if grid.far_field:
        width, turn, far_crowding = _far_shape(grid, turn)
        crowding = (crowding + far_crowding) / 2
    groups = Counter(GROUPS.get(thing.kind, "lateral") for thing in in_way).most_common(1)
    dominant, count = groups[0] if groups else (None, 0)
    dominance = count / max(len(in_way), _FEWEST)
    return Road(road_difficulty(width, turn, crowding, dominance), width, turn, crowding, dominance, dominant)


def _far_shape(grid: SensingMap, fallback: float) -> "tuple[float, float, float]":
    """Width, turn and crowding, by the rectangle that has the ground region's moments."""
    cells = grid.cells[: -CELLS_PER_REACH // 2]  # nearer than this, the view is narrower than any road
    moments = cv2.moments((cells == GROUND).view(np.uint8), True)
    area = max(moments["m00"], 1)
    spreads, axes = np.linalg.eigh([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    short, long = np.sqrt(12 * np.maximum(spreads, 0) / area)
    turn = math.degrees(math.atan(-axes[0, 1] / axes[1, 1])) if abs(axes[1, 1]) > 0.5 else fallback
    rectangle = (moments["m10"] / area, moments["m01"] / area), (short, long), turn
    inside = cv2.fillConvexPoly(np.zeros_like(cells), cv2.boxPoints(rectangle).astype(np.int32), (1,)) * cells
    crowding = np.count_nonzero(inside == OBJECT) / max(np.count_nonzero(inside), 1)
    return float(short * grid.cell), turn if long > 1.3 * short else fallback, float(crowding)
