"""The dual-field map, a grid over the ground, and the safe direction that polar rays find on it."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from edgekit.assist.dualfield import views
from edgekit.assist.dualfield.farfield import FarField, on_fan
from edgekit.assist.dualfield.geometry import bearings
from edgekit.assist.dualfield.ground import GROUND, MISSING, OBJECT, Beams

CELLS_PER_REACH = 40
SHAPE = 144, 121
WALKER = 60, 138  # its column and row
_AHEAD = (WALKER[1] - views.pixel_grid(SHAPE)[1]) / CELLS_PER_REACH  # each cell's, in reaches
_LEFT = (WALKER[0] - views.pixel_grid(SHAPE)[0]) / CELLS_PER_REACH
_ON_FAN = on_fan(*views.in_level(_AHEAD, _LEFT))
_FAR = (
    (_AHEAD >= 1) & (_AHEAD <= 3.3) & (np.abs(_LEFT) <= views.TOP_SHAPE[1] / 2 / views.TOP_PIXELS_PER_REACH)
)
_WATCHED = 1.05, 1.3  # reaches ahead: the rectangle that decides on the fall-back
_FAILED = 0.8

RAYS = np.radians(np.arange(-60, 61, 2))
_STEPS = np.arange(1, 3.3 * CELLS_PER_REACH)  # cells along a ray
_RAY_CELLS = np.ravel_multi_index(
    (
        np.rint(WALKER[1] - np.outer(np.cos(RAYS), _STEPS)).astype(int),
        np.rint(WALKER[0] + np.outer(np.sin(RAYS), _STEPS)).astype(int),
    ),
    SHAPE,
    mode="clip",
)
# The share of a ray's view that another gains. Its flat top leaves room to pass wide of the view's edge.
_BESIDE = np.exp(-np.square((RAYS[:, None] - RAYS) / 0.7))
_WHOLE = 0.85  # of the reach is the whole near field, whatever the sway
_FAR_WORTH = 0.25  # of a metre that only the camera vouches for, beside one that the laser does
_TURN_COST, _CHANGE_COST, _CLOSE_COST = 0.5, 0.6, 3.0


class Way(NamedTuple):
    bearing: float  # degrees to the right
    free: float  # metres that can be walked that way
    ahead: float  # and straight ahead, as far as the laser reaches


class SensingMap:
    """`cells` holds GROUND, OBJECT or MISSING, with the far end in row 0."""

    def __init__(self, beams: Beams, remembered: np.ndarray, gaps: np.ndarray, reach: float) -> None:
        self.reach, self.cell, self.far_field = reach, reach / CELLS_PER_REACH, False
        self.cells = np.zeros(SHAPE, np.uint8)
        self._beams, self._gaps = beams, gaps
        ends = beams.points[beams.labels != MISSING]
        outline = np.concatenate([[WALKER], self._places(ends)]).astype(np.int32)
        cv2.fillPoly(self.cells, [outline], (GROUND,))
        columns, rows = self._places(remembered).T
        inside = (columns >= 0) & (columns < SHAPE[1]) & (rows >= 0) & (rows < SHAPE[0])
        self.cells[rows[inside], columns[inside]] = OBJECT
        self._blind = np.zeros(SHAPE, np.uint8)
        for gap in gaps:
            edges = 4 * reach * np.column_stack([np.cos(gap), -np.sin(gap)])
            cv2.fillConvexPoly(
                self._blind, np.concatenate([[WALKER], self._places(edges)]).astype(np.int32), (1,)
            )
        self.cells[(self._blind > 0) & (self.cells == GROUND)] = MISSING

    def add_far_field(self, far: FarField) -> None:
        """Fill in what lies beyond the laser, unless it reads as object just beyond the ground line."""
        labels = np.where(far.odds > 0, np.uint8(GROUND), np.uint8(OBJECT)) * far.seen
        labels = cv2.remap(labels, _ON_FAN[0], _ON_FAN[1], cv2.INTER_NEAREST) * _FAR
        line = self._places(self._beams.points[self._beams.labels == GROUND])[:, 0]
        columns = np.bincount(line[(line >= 0) & (line < SHAPE[1])], minlength=SHAPE[1]) > 0
        watched = labels[(_AHEAD[:, 0] >= _WATCHED[0]) & (_AHEAD[:, 0] <= _WATCHED[1])][:, columns]
        self.far_field = bool(np.count_nonzero(watched == OBJECT) < _FAILED * np.count_nonzero(watched))
        if self.far_field:
            # Sway may bring the laser's line short of the reach. The strip between is as its two sides are.
            self.cells = np.where((self.cells == MISSING) & (self._blind == 0), labels, self.cells)
            closed = cv2.morphologyEx(
                (self.cells == GROUND).view(np.uint8), cv2.MORPH_CLOSE, np.ones((9, 1), np.uint8)
            )
            self.cells[(closed > 0) & (self.cells == MISSING) & (np.abs(_AHEAD - 0.9) < 0.12)] = GROUND

    def safe_direction(self, half_width: float, last: float) -> Way:
        """The ray along which a walker of that half width gets furthest, with few turns and room to spare."""
        clearance = cv2.distanceTransform((self.cells != OBJECT).view(np.uint8), cv2.DIST_L2, 5) * self.cell
        along, room = _STEPS * self.cell, clearance.take(_RAY_CELLS)
        # One who already stands too close to something may still walk away from it.
        needed = np.clip(clearance[WALKER[::-1]] - self.cell + 0.5 * along, 0.6 * self.cell, half_width)
        known = (self.cells.take(_RAY_CELLS) == GROUND) | (_STEPS < 0.25 * CELLS_PER_REACH)
        passable = np.logical_and.accumulate(known & (room >= needed), axis=1)
        passable[~self._scanned(half_width)] = False
        free = passable.sum(axis=1) * self.cell
        near = np.minimum(free, _WHOLE * self.reach)
        # No view, however long, makes up for something in the way.
        outlook = self._outlook(known, room, half_width) * (free >= _WHOLE * self.reach)
        close = np.exp(-2 * room / half_width) * (passable & (along < _WHOLE * self.reach))
        cost = _TURN_COST * np.abs(RAYS) + _CHANGE_COST * np.abs(RAYS - math.radians(last))
        best = (near + _FAR_WORTH * outlook - _CLOSE_COST * self.cell * close.sum(axis=1) - cost).argmax()
        ahead = min(free[len(RAYS) // 2], self.reach)
        return Way(round(math.degrees(RAYS[best])), float(free[best]), float(ahead))

    def _outlook(self, known: np.ndarray, room: np.ndarray, half_width: float) -> np.ndarray:
        """For each ray, the metres of far ground that it, or a ray near it, looks along.

        A far view needs less room than a step does: most of what borders it is only hidden, not taken.
        """
        if not self.far_field:
            return np.zeros(len(RAYS))
        clear = known & ((room >= 0.6 * half_width) | (_STEPS < CELLS_PER_REACH))
        beyond = np.logical_and.accumulate(clear[:, _STEPS >= 0.5 * CELLS_PER_REACH], axis=1).sum(axis=1)
        metres = np.maximum(beyond - 0.5 * CELLS_PER_REACH, 0) * self.cell
        return np.asarray((metres * _BESIDE).max(axis=1))

    def _scanned(self, half_width: float) -> np.ndarray:
        """The rays that lie within the scan, and a walker's half width from every gap at half the reach."""
        margin, every = math.atan2(half_width, self.reach / 2), bearings(self._beams.aims)
        in_gap = (RAYS[:, None] > self._gaps[:, 0] - margin) & (RAYS[:, None] < self._gaps[:, 1] + margin)
        return np.asarray((every[0] - 0.01 <= RAYS) & (every[-1] + 0.01 >= RAYS) & ~in_gap.any(axis=1))

    def _places(self, points: np.ndarray) -> np.ndarray:
        """[n, 2] columns and rows."""
        return np.asarray(np.rint(WALKER - np.clip(points[:, 1::-1] / self.cell, -1e4, 1e4)), np.intp)
