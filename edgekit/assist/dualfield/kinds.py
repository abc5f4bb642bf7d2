"""An object's type, from its range profile and its edge profile: the likeliest of seven prototypes."""

import math
from typing import List, NamedTuple

import cv2
import numpy as np

from edgekit.assist.dualfield.descriptors import LOG_STEPS, log_colour
from edgekit.assist.dualfield.geometry import distances, homography, nearest, warp
from edgekit.assist.dualfield.ground import DROP, OBJECT, Beams
from edgekit.assist.dualfield.profiles import separate

# The mean and deviation of five features: the logarithms of width and height in metres, the cosine between
# the profile and the line of walking, how many of its two ends stand free, and whether it is under the ground.
_ANY, _ABOVE = (0.0, 1e3), (0.0, 0.1)
_PROTOTYPES = {
    "pole": ((math.log(0.18), 0.55), (math.log(1.8), 0.8), _ANY, (1.7, 0.7), _ABOVE),
    "block": ((math.log(0.5), 0.55), (math.log(0.6), 0.7), _ANY, (1.5, 0.7), _ABOVE),
    "person": ((math.log(0.48), 0.28), (math.log(1.7), 0.15), _ANY, (2.0, 0.35), _ABOVE),
    "barrier": ((math.log(1.8), 0.5), (math.log(1.0), 0.7), (0.2, 0.45), _ANY, _ABOVE),
    "wall": ((math.log(2.5), 0.9), (math.log(2.0), 0.8), (0.85, 0.4), (0.0, 0.7), _ABOVE),
    "step": ((math.log(2.0), 0.7), (math.log(0.14), 0.4), _ANY, _ANY, _ABOVE),
    "drop": (_ANY, _ANY, _ANY, _ANY, (1.0, 0.1)),
}
KINDS = tuple(_PROTOTYPES)
GROUPS = {"pole": "vertical", "block": "vertical", "person": "person"}  # the rest are "lateral"
_MEANS, _DEVIATIONS = np.array(list(_PROTOTYPES.values())).transpose(2, 0, 1)
_NORMALISER = np.log(np.minimum(_DEVIATIONS, 1)).sum(axis=1)

_MOST = 10  # objects typed in a frame, nearest first
_ROW, _ROWS = 0.05, 52  # the upright patch in which an object's height is sought
_WIDE = 1.2  # metres; the sides of anything wider may be out of view


class Thing(NamedTuple):
    kind: str
    bearing: float  # of its nearest point, in degrees to the right
    distance: float
    width: float
    height: float  # as the picture shows it, and at least the beam's
    points: np.ndarray


def find_profiles(beams: Beams) -> List[np.ndarray]:
    """The beams of each object and drop, nearest first."""
    profiles = []
    for label in (OBJECT, DROP):
        chosen = np.flatnonzero(beams.labels == label)
        profiles += [chosen[profile] for profile in separate(beams.points[chosen])]
    ranges = distances(beams.points)
    return sorted(profiles, key=lambda profile: ranges[profile].min())


def classify(beams: Beams, profiles: List[np.ndarray], image: np.ndarray) -> List[Thing]:
    things = []
    for profile in profiles[:_MOST]:
        points, drop = beams.points[profile], beams.labels[profile[0]] == DROP
        span = points[-1] - points[0]
        width = math.hypot(span[0], span[1]) + 0.02
        height = _ROW if drop else _height(points, width, beams, image)
        free = _stands_free(beams, profile[0], -1) + _stands_free(beams, profile[-1], 1)
        features = np.array([math.log(width), math.log(height), abs(span[0]) / width, free, drop])
        likelihood = -0.5 * np.square((features - _MEANS) / _DEVIATIONS).sum(axis=1) - _NORMALISER
        things.append(
            Thing(KINDS[likelihood.argmax()], *nearest(points), width, 0.0 if drop else height, points)
        )
    return things


def _stands_free(beams: Beams, end: int, side: int) -> int:
    """1 if the beams just past a profile's end reach well beyond it."""
    beside = np.clip(end + side * np.arange(1, 4), 0, len(beams.points) - 1)
    return int(distances(beams.points[beside]).min() > distances(beams.points[end]) + 0.25)


def _height(points: np.ndarray, width: float, beams: Beams, image: np.ndarray) -> float:
    """How far up the object's two sides run as edges; for a wide one, how far its face keeps its colour."""
    hit = float(np.median(points[:, 2]))
    middle = (points[0] + points[-1]) / 2 * (1, 1, 0)
    across = (points[-1] - points[0]) * (1, 1, 0) if len(points) > 1 else np.array([0, -width, 0])
    # Twelve columns, of which the object fills the middle eight, and rows upward from the ground.
    plane = np.column_stack([across / 8, (0, 0, _ROW), middle - across * 5.5 / 8 + (0, 0, _ROW / 2)])
    to_picture = homography(beams.camera, plane)
    patch = log_colour(warp(image, to_picture, (_ROWS, 12))).astype(np.float32) * np.float32([1, 1, 0.5])
    first = min(max(int(hit / _ROW), 0), _ROWS - 1)
    if width < _WIDE:
        left, right = (patch[:, inner] - patch[:, outer] for inner, outer in ((3, 0), (8, 11)))
        sides = [np.abs(cv2.blur(side, (1, 3))).sum(axis=1) for side in (left, right)]
        support = np.minimum(np.minimum(*sides) / (0.15 * LOG_STEPS), 2) - 1
    else:
        face = patch[:, 2:10].mean(axis=1)
        change = np.abs(face - face[max(first - 1, 0)]).sum(axis=1)
        support = 1 - np.minimum(change / (0.3 * LOG_STEPS), 2)
    top = first + int(np.append(0, np.cumsum(support[first:])).argmax())
    return max(top * _ROW, float(points[:, 2].max()), _ROW)
