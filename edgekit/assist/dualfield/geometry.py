"""Between the picture and the body frame (x ahead, y left, z up), for a camera whose mounting is known."""

import math
from typing import Tuple

import cv2
import numpy as np

from edgekit.assist.observation import Camera


def to_body(camera: Camera, points: np.ndarray) -> np.ndarray:
    return np.asarray(points @ camera.axes() + (0, 0, camera.height))


def to_camera(camera: Camera, points: np.ndarray) -> np.ndarray:
    return np.asarray((points - (0, 0, camera.height)) @ camera.axes().T)


def pixels_of(camera: Camera, points: np.ndarray) -> np.ndarray:
    return camera.project(to_camera(camera, points))


def in_picture(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    return np.asarray(((pixels >= 0) & (pixels <= np.subtract(camera.size[::-1], 1))).all(axis=-1))


def mounted(camera: Camera, down: np.ndarray, height: float) -> Camera:
    """The camera as it stands if `down`, a unit vector of its own frame, points at the ground."""
    return camera._replace(height=float(height), pitch=math.asin(down[2]), roll=math.atan2(down[0], down[1]))


def homography(camera: Camera, plane: np.ndarray) -> np.ndarray:
    """To the picture from a flat view, whose pixel (column, row, 1) lies at `plane` times that."""
    below = plane - np.outer((0, 0, camera.height or 0.0), (0, 0, 1))
    return np.asarray(camera.lens() @ camera.axes() @ below)


def warp(picture: np.ndarray, to_picture: np.ndarray, shape: Tuple[int, int]) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(picture, to_picture, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def bearings(points: np.ndarray) -> np.ndarray:
    """Radians to the right of straight ahead."""
    return np.asarray(np.arctan2(-points[..., 1], points[..., 0]))


def distances(points: np.ndarray) -> np.ndarray:
    """Along the ground."""
    return np.asarray(np.hypot(points[..., 0], points[..., 1]))


def nearest(points: np.ndarray) -> Tuple[float, float]:
    """The bearing in degrees and the distance of the nearest point."""
    point = points[distances(points).argmin()]
    return math.degrees(bearings(point)), float(distances(point))
