"""What is in the way: a detector's boxes, and whatever depth shows in the path that it does not know."""

import math
from typing import Optional, Sequence, Tuple

import numpy as np

from edgekit.assist.observation import Camera, Observation
from edgekit.assist.ranging import box_depths
from edgekit.assist.roles import Roles
from edgekit.assist.tracking import Track
from edgekit.runtime.decode import Detections
from edgekit.runtime.nms import overlaps

UNNAMED = -1  # the class of what only depth shows
SURE, FAINT = 0.6, 0.4  # scores: a sure detection needs no second look, and a faint one needs several

_STEADY, _FAINT_STEADY = (2, 0.09), (4, 0.5)  # detections and seconds, before an object counts
_SAME_DEPTH = 0.7  # metres within which a surface belongs to a detection that it touches
_LEAST_AREA, _FEWEST_SAMPLES = 0.02, 8  # square metres: speckles cover less than a hand does


def obstacles_in(
    observation: Observation, detections: Detections, ignored: Sequence[int], width: float, reach: float
) -> Tuple[Detections, float]:
    """The detections that count, with one `UNNAMED` for anything else in the path; and its depth, or NaN."""
    boxes, scores, labels = (np.asarray(part) for part in detections)
    boxes = boxes.reshape(-1, 4)
    wanted = np.array([label not in ignored for label in labels], bool) & ~_is_part(boxes, scores, labels)
    boxes, scores, labels = boxes[wanted], scores[wanted], labels[wanted]
    surface = facing_surface(observation, width, reach)
    if surface:
        box, depth = surface
        touching = boxes[overlaps(box[None], boxes)[0] > 0]
        if not any(abs(other - depth) < _SAME_DEPTH for other in box_depths(observation, touching)):
            score = FAINT if is_tiny(observation.camera, box) else SURE
            scores, labels = np.array([*scores, score]), np.array([*labels, UNNAMED])
            return Detections(np.vstack([boxes, box]), scores, labels), depth
    return Detections(boxes, scores, labels), math.nan


def is_confirmed(track: Track, sure: float = SURE) -> bool:
    hits, seconds = _STEADY if track.score >= FAINT else _FAINT_STEADY
    return track.score >= sure or (track.hits >= hits and track.last_seen - track.first_seen >= seconds)


def name_of(label: int, roles: Roles) -> str:
    """As it is spoken: without its synonyms."""
    return "obstacle" if label == UNNAMED else roles.name(label).partition(",")[0]


def is_tiny(camera: Camera, box: np.ndarray) -> bool:
    """Whether a speckle of wrong depth could be all that is read in the box."""
    return bool((box[2] - box[0]) * (box[3] - box[1]) <= 0.02 * camera.size[0] * camera.size[1])


def _is_part(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Detectors also find, faintly, pieces of what they have found whole."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    fit = overlaps(boxes, boxes)
    inside = fit / (1 + fit) * (areas[:, None] + areas) > 0.8 * areas[:, None]
    return np.asarray(
        (scores < FAINT) & (inside & (labels[:, None] == labels) & (scores >= SURE)).any(axis=1)
    )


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
    enough = max(_FEWEST_SAMPLES, int(np.searchsorted(np.cumsum(areas[order]), _LEAST_AREA)))
    if enough >= len(order):
        return None
    nearest = float(upper[standing][order[enough]])
    ys, xs = np.nonzero(standing & (np.abs(upper - nearest) < 0.3))
    return np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 4]) * pixels, nearest
