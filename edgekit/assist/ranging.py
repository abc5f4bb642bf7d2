"""How far away what a box holds is, by a depth image or a point cloud."""

import math
from typing import List, Optional, Tuple

import numpy as np

from edgekit.assist.observation import Observation

_MARGIN = 0.2  # of a box, on each side, is mostly background or ground
_NEAR_SHARE = 0.25  # of the readings lie nearer than the object's depth: a few may be speckles
_FEWEST = 4
_ACROSS = 24  # readings taken across a box, at most


def box_depths(observation: Observation, boxes: np.ndarray) -> np.ndarray:
    """Metres along the lens for each box, in the image's pixels. NaN where no sensor has read it."""
    boxes = np.asarray(boxes, np.float64).reshape(-1, 4)
    margins = (boxes[:, 2:] - boxes[:, :2]) * _MARGIN
    middles = np.hstack([boxes[:, :2] + margins, boxes[:, 2:] - margins])
    if len(boxes) and observation.depth is not None:
        readings = _in_depth(observation.depth, observation.camera.size, middles)
    elif len(boxes) and observation.points is not None and observation.laser is not None:
        points = observation.points @ observation.laser[:, :3].T.astype(np.float32)
        points += observation.laser[:, 3].astype(np.float32)
        u, v = np.ascontiguousarray(observation.camera.project(points).T)
        readings = [points[(u >= x0) & (u <= x1) & (v >= y0) & (v <= y1), 2] for x0, y0, x1, y1 in middles]
    else:
        return np.full(len(boxes), np.nan)
    return np.array([_near_side(values) for values in readings])


def _in_depth(depth: np.ndarray, size: Tuple[int, int], boxes: np.ndarray) -> List[np.ndarray]:
    scaled = np.maximum(boxes * np.tile([depth.shape[1] / size[1], depth.shape[0] / size[0]], 2), 0)
    return [
        depth[
            top : bottom + 1 : (bottom - top) // _ACROSS + 1, left : right + 1 : (right - left) // _ACROSS + 1
        ]
        for left, top, right, bottom in scaled.astype(int).tolist()
    ]


def _near_side(values: np.ndarray) -> float:
    values = values[values > 0]
    if len(values) < _FEWEST:
        return math.nan
    rank = int(len(values) * _NEAR_SHARE)
    return float(np.partition(values, rank)[rank])


def facing_surface(
    observation: Observation, width: float, reach: float
) -> Optional[Tuple[np.ndarray, float]]:
    """The box and depth of the nearest thing that stands in a path `width` wide, whatever it is.

    Down a column of the image, the ground comes nearer quickly and a wall does not. This needs no
    mounting, and holds for a camera that looks down by less than 45 degrees.
    """
    if observation.depth is None:
        return None
    camera, step = observation.camera, max(1, observation.depth.shape[0] // 48)
    depth = observation.depth[::step, ::step]
    pixels = step * camera.size[0] / observation.depth.shape[0]  # of the image, between two samples
    columns, rows = np.arange(depth.shape[1]) * pixels, np.arange(depth.shape[0]) * pixels
    below = depth * ((rows - camera.cy) / camera.fy)[:, None]
    upper, lower = depth[:-3], depth[3:]
    standing = (upper > 0) & (lower > 0) & (np.abs(lower - upper) < below[3:] - below[:-3]) & (upper < reach)
    standing &= np.abs(upper * ((columns - camera.cx) / camera.fx)) < width / 2
    areas = np.square(upper[standing] * (pixels / camera.fx))
    order = np.argsort(upper[standing])
    # Speckles cover less than a hand does.
    enough = max(2 * _FEWEST, int(np.searchsorted(np.cumsum(areas[order]), 0.02)))
    if enough >= len(order):
        return None
    nearest = float(upper[standing][order[enough]])
    ys, xs = np.nonzero(standing & (np.abs(upper - nearest) < 0.3))
    return np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 4]) * pixels, nearest
