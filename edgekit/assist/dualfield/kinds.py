"""An object's type, from its range profile and its edge profile: the likeliest of seven prototypes."""

import math
from typing import List, NamedTuple, Tuple

import cv2
import numpy as np

from edgekit.assist.dualfield.descriptors import LOG_STEPS, log_colour
from edgekit.assist.dualfield.geometry import distances, homography, in_picture, nearest, pixels_of, warp
from edgekit.assist.dualfield.ground import DROP, OBJECT, Beams
from edgekit.assist.dualfield.profiles import separate

# The mean and deviation of five features: the logarithms of width and height in metres, the cosine between
# the profile and the line of walking, how many of its ends stand free, and whether it is under the ground.
_ANY, _ABOVE = (0.0, 1e3), (0.0, 0.1)
_PROTOTYPES = {
    "pole": ((math.log(0.2), 0.5), (math.log(1.6), 0.8), _ANY, (1.7, 0.7), _ABOVE),
    "block": ((math.log(0.65), 0.45), (math.log(0.6), 0.7), _ANY, (1.5, 0.7), _ABOVE),
    "person": ((math.log(0.48), 0.28), (math.log(1.7), 0.15), _ANY, (2.0, 0.35), _ABOVE),
    "barrier": ((math.log(1.8), 0.4), (math.log(1.0), 0.7), (0.2, 0.45), _ANY, _ABOVE),
    "wall": ((math.log(2.5), 0.9), (math.log(2.0), 0.8), (0.85, 0.4), (0.0, 0.7), _ABOVE),
    "step": ((math.log(2.5), 0.6), (math.log(0.14), 0.4), _ANY, _ANY, _ABOVE),
    "drop": (_ANY, _ANY, _ANY, _ANY, (1.0, 0.1)),
}
KINDS = tuple(_PROTOTYPES)
GROUPS = {"pole": "vertical", "block": "vertical", "person": "person"}  # the rest are "lateral"
_MEANS, _DEVIATIONS = np.array(list(_PROTOTYPES.values())).transpose(2, 0, 1)
_NORMALISERS = np.log(np.minimum(_DEVIATIONS, 1))

_DOUBT = np.array([kind == "person" for kind in KINDS])  # with its top unseen, a bin is no person

_MOST = 10  # objects typed in a frame, nearest first
_ROW, _ROWS = 0.05, 52  # the upright patch in which an object's height is sought
_UPWARD = np.outer(np.arange(_ROWS) * _ROW, (0, 0, 1))
_CHANNELS = np.array([1, 1, 0.5], np.float32)  # brightness counts for less than tint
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
    return [_thing(beams, profile, image) for profile in profiles[:_MOST]]


def _thing(beams: Beams, profile: np.ndarray, image: np.ndarray) -> Thing:
    points, drop = beams.points[profile], beams.labels[profile[0]] == DROP
    span = points[-1] - points[0]
    width = math.hypot(span[0], span[1]) + 0.02
    height, top_seen = (_ROW, True) if drop else _height(points, width, beams, image)
    free = _stands_free(beams, profile[0], -1) + _stands_free(beams, profile[-1], 1)
    features = np.array([math.log(width), math.log(height), abs(span[0]) / width, free, drop])
    errors = (features - _MEANS) / _DEVIATIONS
    costs = 0.5 * errors**2 + _NORMALISERS
    if not top_seen:  # the height is then a lower bound
        costs[:, 1] = 0.5 * np.maximum(errors[:, 1], 0) ** 2 + _DOUBT
    return Thing(KINDS[costs.sum(axis=1).argmin()], *nearest(points), width, 0.0 if drop else height, points)


def _stands_free(beams: Beams, end: int, side: int) -> int:
    """1 if the beams just past a profile's end reach well beyond it."""
    ranges = distances(beams.points.take(end + side * np.arange(4), axis=0, mode="clip"))
    return int(ranges[1:].min() > ranges[0] + 0.25)


def _height(points: np.ndarray, width: float, beams: Beams, image: np.ndarray) -> Tuple[float, bool]:
    """The object's height, and whether its top is in the picture.

    It is how far up its two sides run as edges; for a wide object, how far its face keeps its colour.
    """
    hit = max(float(points[:, 2].max()), _ROW)
    shown = points[in_picture(beams.camera, pixels_of(beams.camera, points))]
    if len(shown) < (len(points) if width < _WIDE else 4):
        return hit, False
    middle, across = (shown[0] + shown[-1]) / 2 * (1, 1, 0), (shown[-1] - shown[0]) * (1, 1, 0)
    if width < _WIDE:  # its outline is square to the line of sight, whichever way its face is turned
        right = np.array([middle[1], -middle[0], 0]) / distances(middle)
        across = right * (abs(across @ right) + 0.03)
    # The object fills the middle 16 of 24 columns, and rows go upward from the ground.
    plane = np.column_stack([across / 16, (0, 0, _ROW), middle - across * 11.5 / 16 + (0, 0, _ROW / 2)])
    patch = log_colour(warp(image, homography(beams.camera, plane), (_ROWS, 24))) * _CHANNELS
    if width < _WIDE:
        support = _side_edges(patch)
    else:
        face = patch[:, 4:20].mean(axis=1)
        own = face[: int(shown[:, 2].mean() / _ROW) + 1].mean(axis=0)
        support = 1 - np.minimum(np.abs(face - own).sum(axis=1) / (0.3 * LOG_STEPS), 2)
    in_view = in_picture(beams.camera, pixels_of(beams.camera, middle + _UPWARD))
    first = min(int(hit / _ROW), _ROWS - 1)
    top = first + int(np.concatenate([[0], np.cumsum((support * in_view)[first:])]).argmax())
    return max(top * _ROW, hit), bool(in_view[min(top + 1, _ROWS - 1)])


def _side_edges(patch: np.ndarray) -> np.ndarray:
    """For each row, above 0 if an upright edge runs through it at both of the object's sides.

    A missing edge outweighs a present one, so that clutter behind the object does not add to its height.
    """
    edges = np.abs(cv2.blur(patch[:, 2:] - patch[:, :-2], (1, 3))).sum(axis=2)
    left, right = edges[:, 1:6].max(axis=1), edges[:, -6:-1].max(axis=1)
    return np.asarray(np.minimum(np.minimum(left, right) / (0.25 * LOG_STEPS) - 1, 0.3))
