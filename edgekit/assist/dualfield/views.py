"""The level view, which takes the sway out of a frame, and the top view that a fixed table makes of it.

Both are scaled by the `reach`, the distance at which the laser meets the ground, so one table serves every
rig. In the level view a column is a bearing, and a row is a nearness: reach / distance of the ground in it.
"""

from typing import NamedTuple, Tuple

import cv2
import numpy as np

from edgekit.assist.dualfield.geometry import homography, warp
from edgekit.assist.observation import Camera

LEVEL_SHAPE = 256, 512
HORIZON = 35.5  # its row
ROWS_PER_NEARNESS = 88.0  # the laser's line lies that far under the horizon
COLUMNS_PER_SLOPE = 292.0
MIDDLE = (LEVEL_SHAPE[1] - 1) / 2

TOP_SHAPE = 370, 210  # ahead, with the far end in row 0, and across
TOP_PIXELS_PER_REACH = 120.0
NEAREST = 0.41  # reaches, in the last row
FARTHEST = NEAREST + (TOP_SHAPE[0] - 1) / TOP_PIXELS_PER_REACH


class Level(NamedTuple):
    image: np.ndarray
    seen: np.ndarray  # uint8: 1 where the camera's picture covers it


def level_view(image: np.ndarray, camera: Camera, reach: float) -> Level:
    while camera.fx > 2.2 * COLUMNS_PER_SLOPE:  # a finer picture would alias
        image = cv2.pyrDown(image)
        camera = camera.resized(image.shape[:2])
    # The view is an upright plane one metre ahead.
    drop = (camera.height or 0.0) / reach / ROWS_PER_NEARNESS
    plane = [[0, 0, 1], [-1 / COLUMNS_PER_SLOPE, 0, MIDDLE / COLUMNS_PER_SLOPE], [0, -drop, HORIZON * drop]]
    to_picture = homography(camera, np.add(plane, np.outer((0, 0, camera.height or 0.0), (0, 0, 1))))
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    seen = cv2.warpPerspective(np.ones(image.shape[:2], np.uint8), to_picture, LEVEL_SHAPE[::-1], flags=flags)
    return Level(warp(image, to_picture, LEVEL_SHAPE), seen)


def in_level(ahead: np.ndarray, left: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """The column and row of ground that lies so many reaches ahead and to the left."""
    ahead = np.maximum(ahead, 1e-3)
    return MIDDLE - left / ahead * COLUMNS_PER_SLOPE, HORIZON + ROWS_PER_NEARNESS / ahead


def in_top(ahead: np.ndarray, left: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    return (TOP_SHAPE[1] - 1) / 2 - left * TOP_PIXELS_PER_REACH, (FARTHEST - ahead) * TOP_PIXELS_PER_REACH


def under_top(columns: np.ndarray, rows: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """How many reaches ahead and to the left pixels of the top view lie."""
    return FARTHEST - rows / TOP_PIXELS_PER_REACH, ((TOP_SHAPE[1] - 1) / 2 - columns) / TOP_PIXELS_PER_REACH


def under_level(columns: np.ndarray, rows: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    ahead = ROWS_PER_NEARNESS / np.maximum(rows - HORIZON, 1e-3)
    return ahead, (MIDDLE - columns) / COLUMNS_PER_SLOPE * ahead


def pixel_grid(shape: Tuple[int, int]) -> Tuple[np.ndarray, np.ndarray]:
    rows, columns = np.indices(shape, np.float32)
    return columns, rows


_TOP_TABLE = cv2.convertMaps(*in_level(*under_top(*pixel_grid(TOP_SHAPE))), cv2.CV_16SC2)


def top_view(level: np.ndarray) -> np.ndarray:
    """The level view, seen from above. It is 0 outside that view."""
    return cv2.remap(level, _TOP_TABLE[0], _TOP_TABLE[1], cv2.INTER_LINEAR)


def top_labels(labels: np.ndarray) -> np.ndarray:
    """The same for labels, which must not be blended."""
    return cv2.remap(labels, _TOP_TABLE[0], _TOP_TABLE[1], cv2.INTER_NEAREST)
