"""The coarse grid on which a frame is judged, and the removal of depth speckles."""

import math

import cv2
import numpy as np

from edgekit.assist.observation import Camera

PAPER_PIXELS = 320 * 240  # thresholds in pixels are for a frame of this size

_CELLS = 160 * 120
# Sixteenths of a pixel of disparity at 1 m, for the paper's camera: 70 mm between lenses of 300 pixels.
_DISPARITY = 16 * 0.07 * 300
_NEAREST = 0.05


class Grid:
    def __init__(self, camera: Camera) -> None:
        self.source = camera
        scale = min(1.0, math.sqrt(_CELLS / (camera.size[0] * camera.size[1])))
        rows, columns = (max(1, round(count * scale)) for count in camera.size)
        self.shape = rows, columns
        self.camera = small = camera.resized(self.shape)
        v, u = np.mgrid[:rows, :columns]
        rays = [(u - small.cx) / small.fx, (v - small.cy) / small.fy, np.ones(self.shape)]
        # In the camera frame, one step to a metre of depth.
        self.rays = np.array(rays, np.float32).reshape(3, -1)
        self.outward = np.linspace(-1, 1, columns, dtype=np.float32) ** 6  # 1 at the sides, soon 0 within

    def cells(self, pixels: int) -> float:
        """As many cells as cover the share of the view that `pixels` do in the paper."""
        return pixels * self.shape[0] * self.shape[1] / PAPER_PIXELS

    def sample(self, picture: np.ndarray) -> np.ndarray:
        """A new array of the values under the cells' centres. Averages would invent depths at edges."""
        down, across = picture.shape[0] / self.shape[0], picture.shape[1] / self.shape[1]
        rows = ((np.arange(self.shape[0]) + 0.5) * down).astype(np.intp)
        columns = ((np.arange(self.shape[1]) + 0.5) * across).astype(np.intp)
        return picture.take(rows, axis=0).take(columns, axis=1)

    def along(self, axis: np.ndarray) -> np.ndarray:
        """How far each cell's ray goes along `axis` for a metre of depth."""
        return np.asarray(axis.astype(np.float32) @ self.rays).reshape(self.shape)


def despeckle(depth: np.ndarray, smallest: float) -> np.ndarray:
    """Depth with 0 in each patch of under `smallest` cells. A patch steps by a disparity at most."""
    disparity = ((_DISPARITY / np.maximum(depth, _NEAREST) + 1) * (depth > _NEAREST)).astype(np.int16)
    if smallest > 1:
        disparity = cv2.filterSpeckles(disparity, 0, math.ceil(smallest) - 1, 16)[0]
    return np.asarray(depth * (disparity > 0))
