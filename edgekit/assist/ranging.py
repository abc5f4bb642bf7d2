"""How far away what a box holds is, by a depth image, a point cloud, or failing those its usual size."""

import math
from typing import Dict, List, Optional, Tuple

import numpy as np

from edgekit.assist.observation import Camera, Observation

_MARGIN = 0.2  # of a box, on each side, is mostly background or ground
_NEAR_SHARE = 0.25  # of the readings lie nearer than the object's depth: a few may be speckles
_FEWEST, _AGREEING = 4, 0.2  # readings, and their share of the box
LEAST_OPEN = 0.15  # the share of a box that must lie outside nearer boxes for those to be left out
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
        readings = _in_points(observation.points, observation.laser, observation.camera, boxes, middles)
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


def _in_points(
    points: np.ndarray, laser: np.ndarray, camera: Camera, boxes: np.ndarray, middles: np.ndarray
) -> List[np.ndarray]:
    projection = (camera.lens() @ laser).astype(np.float32)
    pixels = projection[:, :3] @ points.T + projection[:, 3:]
    pixels[:2] /= np.maximum(pixels[2], 1e-6)
    in_any = np.concatenate([middles[:, :2].min(axis=0), middles[:, 2:].max(axis=0)])
    pixels, readings = pixels.compress(_within(pixels, in_any), axis=1), []
    for middle, nearer in zip(middles, in_front(boxes)):
        inside = pixels.compress(_within(pixels, middle), axis=1)
        open_ = np.ones(inside.shape[1], bool)
        for box in boxes[nearer]:
            open_ &= ~_within(inside, box)
        readings.append(inside[2, open_] if np.count_nonzero(open_) >= LEAST_OPEN * open_.size else inside[2])
    return readings


def _within(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    (left, top, right, bottom), u, v = box.tolist(), pixels[0], pixels[1]
    return np.asarray((u >= left) & (u <= right) & (v >= top) & (v <= bottom))


def in_front(boxes: np.ndarray) -> np.ndarray:
    """[i, j]: box j hides a part of box i. Of two things on the ground, the nearer reaches lower."""
    left, top, right, bottom = boxes.T[:, :, None]
    return np.asarray((left < right.T) & (right > left.T) & (bottom > top.T) & (bottom < bottom.T))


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


def place(camera: Camera, box: np.ndarray, depth: float, size: Optional[Size]) -> Tuple[float, ...]:
    """Metres forward, and to the right for its middle and its two edges."""
    x0, y0, x1, y1 = box.tolist()
    rays = camera.rays([x0, x1], (y0 + y1) / 2) * depth
    (forward, _), (left, right) = rays[:, 0].tolist(), (-rays[:, 1]).tolist()
    # A long object to one side shows its flank, so the box's inner edge is its far end.
    flank = 1 + (max(0.0, size[1] - (right - left)) / depth if size else 0.0)
    edges = left * flank if left > 0 else left, right * flank if right < 0 else right
    return (forward, (left + right) / 2, *edges)


def depth_from_size(camera: Camera, box: np.ndarray, size: Optional[Size]) -> float:
    """An estimate. What is cut off or hidden looks too far away, so the nearer of the two measures counts."""
    height, across = size or _ANY_SIZE
    left, top, right, bottom = box.tolist()
    depth = min(camera.fy * height / (bottom - top), camera.fx * across / (right - left))
    if size and (top <= 0.01 * camera.size[0] or bottom >= 0.99 * camera.size[0]):
        # The frame has cut its height, so it is as near as its narrowest side would put it.
        depth = min(depth, camera.fx * across * _NARROWEST / (right - left))
    return float(depth)
