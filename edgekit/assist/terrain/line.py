"""The traversable line: where walking ends in each column of the view, and why."""

from typing import Dict, NamedTuple

import cv2
import numpy as np

from edgekit.assist.terrain.survey import OTHER, ROAD, STAIRS, WATER, Survey

CAUSES = ("obstacle", "drop", "water", "person", "vehicle", "unseen")
OBSTACLE, DROP, WET, WALKER, TRAFFIC, UNSEEN = range(6)
REACH = 9.5  # metres: the longest free path that is reported

_CAUSE_OF_KIND = np.array([OBSTACLE, OBSTACLE, OBSTACLE, WET, OBSTACLE, OBSTACLE, WALKER, TRAFFIC])
_HEADROOM = 2.1
_AT_FEET = 0.5
_FAR = np.float32(1000)
_RIM = 0.05  # the share of each side that a stereo camera leaves blank or gets wrong
_TOP_ANGLE, _TOP = 0.12, (0.08, 0.6)  # radians of view, and the metres by which a top recedes in them
_RECENT_S = 0.5
_BLOB, _HOLE, _DRIFT, _LARGE = (np.ones(shape, np.uint8) for shape in ((3, 3), (5, 3), (9, 9), (13, 13)))


class Line(NamedTuple):
    points: np.ndarray  # [n, 2] metres to the right and ahead
    causes: np.ndarray  # [n] indices of CAUSES

    def joined(self, points: np.ndarray, causes: np.ndarray) -> "Line":
        return Line(np.concatenate([self.points, points]), np.concatenate([self.causes, causes]))


BRINK = Line(np.array([[0.0, _AT_FEET]]), np.array([DROP]))  # an edge that is too near to be seen


class Tracer:
    """What the network and depth agree on counts at once. So does anything large.

    Both flicker, so a small hazard that only one of them shows, or a small hole in the depth, counts unless
    the frame before showed none there.
    """

    def __init__(self) -> None:
        self._before: Dict[str, np.ndarray] = {}
        self._time = 0.0

    def trace(self, survey: Survey, stairs: bool, time: float) -> Line:
        """With `stairs`, the flight in view is walkable, and so is the floor at its other end."""
        if not 0 < time - self._time <= _RECENT_S:
            self._before = {}
        self._time, kinds = time, survey.kinds
        solid, named = survey.uneven & (survey.heights < _HEADROOM), kinds > ROAD
        # A ray that passes over a drop meets the plane at its edge, before it meets anything real.
        measured = survey.depth + _FAR * ~survey.seen
        depths = np.minimum(measured, survey.floor)
        if stairs:
            flight = _dilated(_opened(kinds == STAIRS, _BLOB), _DRIFT)
            beyond = np.logical_or.accumulate(flight[::-1], axis=0)[::-1]
            solid &= ~(beyond & (kinds <= STAIRS))
            depths = np.where(named & solid, measured, depths)
            named &= ~beyond
        solid[1:] &= solid[:-1]  # one cell alone is noise
        barred = self._lasting("barred", ((kinds == WATER) | (kinds == OTHER)) & ~survey.uneven)
        hazards = (solid & named) | self._lasting("solid", solid & ~named) | _opened(barred, _BLOB)
        holes = _opened(self._lasting("holes", _trimmed(~survey.seen), drifts=False), _HOLE)
        holes[0] |= survey.flat[0]  # a camera that looks down sees no farther than this

        ahead = depths * survey.forward + _FAR * ~(_trimmed(hazards) | holes)
        rows, columns = ahead.argmin(axis=0), np.arange(ahead.shape[1])
        cells = (rows * len(columns) + columns)[ahead[rows, columns] < REACH]
        causes, raised = _CAUSE_OF_KIND[kinds.take(cells)], solid.take(cells)
        below = raised & (depths.take(cells) < measured.take(cells))
        causes[below & (causes != WET)] = DROP
        causes[~hazards.take(cells)] = UNSEEN
        at_bottom = cells >= ahead.size * (1 - _RIM) - 2 * len(columns)
        cut = (at_bottom & (below | ~raised)) | _tops(survey, solid & hazards).take(cells % len(columns))
        return _reaching_back(Line(survey.points(cells, depths), causes), cut)

    def _lasting(self, name: str, now: np.ndarray, drifts: bool = True) -> np.ndarray:
        before, self._before[name] = self._before.get(name), _dilated(now, _DRIFT) if drifts else now
        return now if before is None else (now & before) | _opened(now, _LARGE)


def road_edge(survey: Survey) -> np.ndarray:
    """Points where the road begins, unless the user is on it already."""
    road = survey.kinds == ROAD
    rows, columns = road.shape
    at_feet = road[-rows // 10 :, 2 * columns // 5 : 3 * columns // 5]
    if not road.any() or 2 * np.count_nonzero(at_feet) > at_feet.size:
        return np.empty((0, 2))
    road = _opened(road, _HOLE)
    cells = (rows - 1 - road[::-1].argmax(axis=0)) * columns + np.arange(columns)
    return survey.points(cells[road.take(cells)][::2], survey.floor)


def _tops(survey: Survey, solid: np.ndarray) -> np.ndarray:
    """The columns at whose foot a solid thing recedes: that is its top, and its front is out of view."""
    foot = max(0, len(solid) - 1 - _rim(len(solid)))
    above = max(0, foot - round(_TOP_ANGLE * survey.grid.camera.fy))
    near, far = (survey.depth[row] * survey.forward[row] for row in (foot, above))
    return np.asarray(solid[foot] & solid[above] & (far - near > _TOP[0]) & (far - near < _TOP[1]))


def _reaching_back(line: Line, cut: np.ndarray) -> Line:
    """Water, a drop or a step that the bottom of the view cuts off may reach to the user's feet."""
    if not cut.any():
        return line
    return line.joined(np.minimum(line.points[cut], (np.inf, _AT_FEET)), line.causes[cut])


def _rim(count: int) -> int:
    return max(1, round(_RIM * count))


def _trimmed(mask: np.ndarray) -> np.ndarray:
    rows, columns = map(_rim, mask.shape)
    mask[-rows:] = mask[:, :columns] = mask[:, -columns:] = False
    return mask


def _opened(mask: np.ndarray, shape: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, shape).view(np.bool_)


def _dilated(mask: np.ndarray, shape: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), shape).view(np.bool_)
