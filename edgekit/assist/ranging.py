"""How far away what a box holds is, by a depth image, a point cloud, or failing those its usual size."""

import math
from typing import Dict, List, Optional, Tuple

import numpy as np

from edgekit.assist.observation import Camera, Observation

_MARGIN = 0.2  # of a box, on each side, is mostly background or ground
_NEAR_SHARE = 0.25  # of the readings lie nearer than the object's depth: a few may be speckles
_FEWEST, _AGREEING = 4, 0.2  # readings, and their share of the box
_ACROSS = 24  # readings taken across a box, at most

Size = Tuple[float, float]  # metres: the usual height, and the most that it measures across from any side

_SIZES: Dict[str, Size] = {
    "person": (1.7, 0.9),
    "vehicle": (1.55, 4.6),
    **dict.fromkeys(["bicycle", "bike", "motorcycle", "motorbike", "scooter"], (1.1, 2.0)),
    **dict.fromkeys(["cyclist", "bicyclist", "motorcyclist", "rider"], (1.7, 2.0)),
    **dict.fromkeys(["bus", "train", "tram"], (3.1, 14.0)),
    **dict.fromkeys(["couch", "sofa", "bench", "bed"], (0.85, 2.2)),
    **dict.fromkeys(["table", "dining table", "desk"], (0.8, 2.0)),
    **dict.fromkeys(["chair", "toilet", "trash can", "fire hydrant", "potted plant"], (0.8, 0.8)),
    **dict.fromkeys(["door", "refrigerator"], (1.9, 1.1)),
    **dict.fromkeys(["suitcase", "backpack", "fire extinguisher"], (0.55, 0.6)),
    **dict.fromkeys(["traffic light", "stop sign"], (0.75, 0.8)),
    **dict.fromkeys(["dog", "tv", "tvmonitor"], (0.55, 1.1)),
    **dict.fromkeys(["cat", "bird", "bottle", "laptop", "sports ball"], (0.25, 0.5)),
    "child": (1.2, 0.7),
    "van": (2.0, 5.5),
    "truck": (2.4, 9.0),
}
_ANY_SIZE = 0.8, 0.8
_NARROWEST = 0.6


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


def _near_side(samples: np.ndarray) -> float:
    values = samples[samples > 0]
    if len(values) < _FEWEST:
        return math.nan
    rank = int(len(values) * _NEAR_SHARE)
    depth = float(np.partition(values, rank)[rank])
    # Beyond a sensor's reach, its only readings are speckles, which are few or disagree.
    agreeing = np.count_nonzero(np.abs(values - depth) < 0.25 * depth)
    return depth if agreeing >= max(_FEWEST, _AGREEING * samples.size) else math.nan


def usual_size(name: str, role: Optional[str]) -> Optional[Size]:
    return _SIZES.get(name.lower().replace("_", " ")) or _SIZES.get(role or "")


def depth_from_size(camera: Camera, box: np.ndarray, size: Optional[Size]) -> float:
    """An estimate. What is cut off or hidden looks too far away, so the nearer of the two measures counts."""
    height, across = size or _ANY_SIZE
    left, top, right, bottom = box.tolist()
    depth = min(camera.fy * height / (bottom - top), camera.fx * across / (right - left))
    if size and (top <= 0.01 * camera.size[0] or bottom >= 0.99 * camera.size[0]):
        # The frame has cut its height, so it is as near as its narrowest side would put it.
        depth = min(depth, camera.fx * across * _NARROWEST / (right - left))
    return float(depth)
