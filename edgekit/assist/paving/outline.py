"""From a class's pixels to a few straight edges on the ground.

A polygon has a dozen corners where a mask has thousands of pixels, and for so few, plain floats beat NumPy.
"""

import math
from typing import Any, List, NamedTuple, Optional, Sequence, Tuple

import cv2
import numpy as np

from edgekit.assist.observation import Camera

Point = Tuple[float, float]
Polygon = List[Point]  # columns and rows

RANGE = 12.0  # metres; beyond it, one row of pixels covers too much ground

_SMALLEST = 0.002  # of the view
_MOST_PIECES, _MOST_CORNERS = 4, 16
_PITCHES = math.radians(-15), math.radians(80)


class Edge(NamedTuple):
    """In metres to the right and ahead. Walking from `start` to `end`, the shape is on the left."""

    start: Point
    end: Point
    border: str  # "near", "far" or "side" where the view ends and the shape may not; else empty


def polygons(mask: np.ndarray, classes: Sequence[int]) -> List[Polygon]:
    """The outlines of the classes' largest pieces, largest first."""
    if not classes:
        return []
    chosen = mask == classes[0]
    for other in classes[1:]:
        chosen |= mask == other
    if np.count_nonzero(chosen) < _SMALLEST * mask.size:
        return []
    chosen[1:-1] |= chosen[:-2] & chosen[2:]  # over the joints between tiles
    contours = cv2.findContours(chosen.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    pieces = sorted(((cv2.contourArea(contour), contour) for contour in contours), key=lambda pair: -pair[0])
    if pieces[0][0] < _SMALLEST * mask.size:
        return []
    kept = [piece for piece in pieces[:_MOST_PIECES] if piece[0] > _SMALLEST * mask.size / 8]
    return [_simplified(contour, max(1.0, 0.035 * math.sqrt(area))) for area, contour in kept]


def _simplified(contour: Any, tolerance: float) -> Polygon:
    """A ragged outline is smoothed until it has few corners."""
    corners = cv2.approxPolyDP(contour, tolerance, True).reshape(-1, 2)
    return corners.tolist() if len(corners) <= _MOST_CORNERS else _simplified(contour, 1.5 * tolerance)


def pitch_of(polygon: Polygon, camera: Camera) -> Optional[float]:
    """The camera's pitch, if the shape shows two long sides: being parallel, they meet on the horizon."""
    least = 0.1 * camera.size[0]
    sides = [(a, b) for a, b in _pairs(polygon) if abs(a[1] - b[1]) > least and not _border(a, b, camera)]
    lefts, rights = [(a, b) for a, b in sides if a[1] < b[1]], [(b, a) for a, b in sides if a[1] > b[1]]
    # The two that run abreast for the most rows, since a short side's slope is mostly noise.
    pairs = [(min(a[1][1], b[1][1]), max(a[0][1], b[0][1]), a, b) for a in lefts for b in rights]
    if not pairs:
        return None
    foot, top, left, right = max(pairs, key=lambda pair: pair[0] - pair[1])
    if foot - top < least:
        return None
    # A contour runs through its outermost pixels' centres, so the shape is one pixel wider.
    far, near = (_column(*right, v) - _column(*left, v) + 1 for v in (top, foot))
    # Sides that meet may be a corner of a patch. A path that tapers so comes from under the feet.
    entered = max(row for _, row in polygon) >= camera.size[0] - 3
    if not (0 if entered else 0.25 * near) < far < 0.85 * near:
        return None
    horizon = top - far * (foot - top) / (near - far)
    highest = min(row for _, row in polygon)  # ground lies below the horizon
    pitch = math.atan((camera.cy - min(horizon, highest)) / camera.fy)
    return pitch if _PITCHES[0] < pitch < _PITCHES[1] and horizon < highest + least else None


class Floor:
    """Flat ground under a camera whose height and pitch are set."""

    def __init__(self, camera: Camera) -> None:
        self.camera, self._axes, self._height = camera, camera.axes().T.tolist(), camera.height or 0.0

    def edges(self, polygon: Polygon) -> List[Edge]:
        """The part of the polygon that lies within RANGE."""
        least, starts = self._height / RANGE, []
        corners = [(pixel, self._ray(pixel)) for pixel in polygon]
        for (a, one), (b, two) in zip(corners, corners[1:] + corners[:1]):
            border, inside = _border(a, b, self.camera), one[2] >= least
            if inside:
                starts.append((self._point(one), border))
            if inside != (two[2] >= least):
                share = (least - one[2]) / (two[2] - one[2])
                cut = self._point([p + share * (q - p) for p, q in zip(one, two)])
                starts.append((cut, "far" if inside else border))
        return [
            Edge(start, end, border) for (start, border), (end, _) in zip(starts, starts[1:] + starts[:1])
        ]

    def pixel(self, point: Point) -> np.ndarray:
        """The column and row of a point on the ground."""
        body = np.array([point[1], -point[0], -self._height])
        return np.asarray(self.camera.project((self.camera.axes() @ body)[None])[0])

    def _ray(self, pixel: Point) -> Tuple[float, float, float]:
        """To the right, ahead and down."""
        x, y = (pixel[0] - self.camera.cx) / self.camera.fx, (pixel[1] - self.camera.cy) / self.camera.fy
        ahead, left, up = [a * x + b * y + c for a, b, c in self._axes]
        return -left, ahead, -up

    def _point(self, ray: Sequence[float]) -> Point:
        return ray[0] * self._height / ray[2], ray[1] * self._height / ray[2]


def _pairs(polygon: Polygon) -> List[Tuple[Point, Point]]:
    return list(zip(polygon, polygon[1:] + polygon[:1]))


def _column(a: Point, b: Point, row: float) -> float:
    return a[0] + (b[0] - a[0]) * (row - a[1]) / (b[1] - a[1])


def _border(a: Point, b: Point, camera: Camera) -> str:
    rows, columns = camera.size
    if a[1] >= rows - 3 <= b[1]:
        return "near"
    if a[1] <= 2 >= b[1]:
        return "far"
    return "side" if a[0] <= 2 >= b[0] or a[0] >= columns - 3 <= b[0] else ""
