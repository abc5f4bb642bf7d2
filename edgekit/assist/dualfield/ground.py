"""The ground line of a tilted scan, and which returns are ground, object or drop.

A walker sways, so the ground is sought among the planes near the calibrated one. The line that wins also
gives the camera's pitch and roll in this frame.
"""

from math import radians
from typing import NamedTuple, Optional

import cv2
import numpy as np

from edgekit.assist.dualfield.geometry import bearings, distances, mounted, to_body
from edgekit.assist.observation import Camera, Scan

MISSING, GROUND, OBJECT, DROP = range(4)
HALF_VIEW = radians(60)

_MOST_PITCH, _MOST_ROLL = radians(4), radians(7)
# Each row is a candidate: the ground's slope ahead and across, in the calibrated frame.
_SLOPES = np.array(
    [(pitch, roll) for roll in np.linspace(-1, 1, 19) for pitch in np.linspace(-1, 1, 27)], np.float32
) * np.array([_MOST_PITCH, _MOST_ROLL], np.float32)
_SWAY = np.radians([1.0, 2.5])  # the usual deviation of pitch and roll in walking
_POSTURE_S = 5.0  # over which the usual slope follows the wearer's posture
_VOTERS = 96
_FARTHEST = 60.0  # metres; some scanners give their greatest number for no return
_TOLERANCE = 0.04  # metres over or under the ground; more on a noisy scan
_MOST_TOLERANCE = 0.09
_LEAST_GROUND = 0.5  # metres of line
_LEAST_RETURNS = 8


class Beams(NamedTuple):
    """A scan in the body frame, from left to right."""

    camera: Camera  # as it stands in this frame
    found: bool  # whether there is a ground line; without one the camera is as calibrated
    origin: np.ndarray
    aims: np.ndarray  # [n, 3], unit vectors
    points: np.ndarray  # [n, 3]: the return; for a drop or a missing one, where the beam passes ground level
    labels: np.ndarray


class GroundFinder:
    def __init__(self) -> None:
        self._usual = np.zeros(2)
        self._time: Optional[float] = None

    def label(self, scan: Scan, laser: np.ndarray, calibrated: Camera, time: float) -> Beams:
        aims = np.column_stack([np.cos(scan.angles), np.sin(scan.angles)]) @ laser[:, :2].T
        ahead = bearings(aims @ calibrated.axes())
        order = np.argsort(ahead)
        order = order[np.abs(ahead[order]) <= HALF_VIEW + 1e-6]
        aims, ranges = aims[order], scan.ranges[order]
        ranges = np.where(np.isfinite(ranges), ranges, 0)
        returned = (ranges > 0) & (ranges < _FARTHEST)
        in_camera = aims * (ranges * returned)[:, None] + laser[:, 3]

        slope = _fit(to_body(calibrated, in_camera[returned]), self._usual)
        camera = calibrated if slope is None else self._swayed(calibrated, slope, time)
        points, origin, aims = to_body(camera, in_camera), to_body(camera, laser[:, 3]), aims @ camera.axes()
        labels = (_labels_without_ground if slope is None else _labels)(points, returned)
        level = origin + aims * (origin[2] / np.maximum(-aims[:, 2:], 0.01))
        points = np.where(((labels == MISSING) | (labels == DROP))[:, None], level, points)
        return Beams(camera, slope is not None, origin, aims, points, labels)

    def _swayed(self, calibrated: Camera, slope: np.ndarray, time: float) -> Camera:
        if self._time is not None:
            self._usual += (slope - self._usual) * min(abs(time - self._time), 1) / _POSTURE_S
        self._time = time
        down = np.append(slope, -1) / np.sqrt(1 + slope @ slope)
        return mounted(calibrated, calibrated.axes() @ down, -down[2] * (calibrated.height or 0.0))


def _fit(points: np.ndarray, usual: np.ndarray) -> Optional[np.ndarray]:
    """The ground's slope ahead and across, or None if the points hold no ground line."""
    if len(points) < _LEAST_RETURNS:
        return None
    voters = points[:: -(-len(points) // _VOTERS)].astype(np.float32)
    heights = (voters[:, 2] - _SLOPES @ voters[:, :2].T) / np.float32(1.5 * _TOLERANCE)
    # A barrier across the scan is a line too. It needs an unusual sway, and leaves returns from under it.
    prior = 0.1 + np.exp(-0.5 * np.square((_SLOPES - usual) / _SWAY).sum(axis=1))
    votes = np.maximum(1 - heights**2, 0).sum(axis=1) * prior - 0.5 * (heights < -1.5).sum(axis=1)
    slope = _SLOPES[votes.argmax()].astype(float)
    for tolerance in (1.5 * _TOLERANCE, _TOLERANCE, _TOLERANCE):
        on_line = np.abs(points[:, 2] - points[:, :2] @ slope) < tolerance
        flat = points[on_line, :2]
        # A short line says little of the roll, which the ridge then holds near the calibrated one.
        slope = np.linalg.solve(flat.T @ flat + 0.05 * np.eye(2), flat.T @ points[on_line, 2])
    steps = np.abs(np.diff(points[:, 1]))[on_line[1:] & on_line[:-1]]
    # Some returns of any scan lie on some line by chance, but not side by side.
    is_line = (
        len(steps) >= max(_LEAST_RETURNS, len(flat) / 3) and np.minimum(steps, 0.2).sum() >= _LEAST_GROUND
    )
    return np.asarray(slope) if is_line and (np.abs(slope) <= _SLOPES.max(axis=0)).all() else None


def _labels(points: np.ndarray, returned: np.ndarray) -> np.ndarray:
    height = np.where(returned, points[:, 2], 0)
    noise = 1.48 * np.median(np.abs(height[returned & (np.abs(height) < _MOST_TOLERANCE)]))
    # The line is least certain at its far ends, where a small roll lifts it most.
    tolerance = np.clip(3.5 * noise, _TOLERANCE, _MOST_TOLERANCE) + 0.01 * np.abs(points[:, 1])
    smooth = cv2.medianBlur(height.astype(np.float32)[None], 3)[0]
    labels = np.full(len(points), GROUND, np.uint8)
    # A lone return counts only if it stands well clear of the noise, as a thin pole's does.
    labels[(np.minimum(smooth, height) > tolerance) | (height > 3 * tolerance)] = OBJECT
    labels[(np.maximum(smooth, height) < -1.5 * tolerance) | (height < -4 * tolerance)] = DROP
    labels[~returned] = MISSING
    return labels


def _labels_without_ground(points: np.ndarray, returned: np.ndarray) -> np.ndarray:
    """Only what no sway could put on the ground is known: it is an object."""
    standing = returned & (points[:, 2] > 0.5 * _MOST_PITCH * distances(points) + _TOLERANCE)
    return np.where(standing, OBJECT, MISSING).astype(np.uint8)
