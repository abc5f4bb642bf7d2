"""SimpleTTC's five numbers for a box, made the same for every camera.

A reading is (X, Y, W, H, D): the box's centre and size as shares of the picture of a level camera that sees
90 degrees each way, and the obstacle's distance ahead of that camera.
"""

import numpy as np

from edgekit.assist.observation import Camera

HORIZON = 6.0  # seconds; a later arrival, or none, is given as this
FRAMES, PERIOD = 3, 0.1  # the network's input: so many readings, so many seconds apart


def readings(camera: Camera, boxes: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """[n, 5] for boxes (left, top, right, bottom) in pixels, and their depths in metres along the lens."""
    left, top, right, bottom = np.asarray(boxes, np.float64).reshape(-1, 4).T
    column, row = (left + right) / 2, (top + bottom) / 2
    rays = camera.rays(
        np.array([left, right, column, column, column]), np.array([row, row, top, bottom, row])
    )
    ahead = np.maximum(rays[..., 0], 0.05)
    (x0, x1), (y0, y1) = -rays[:2, :, 1] / ahead[:2] / 2, -rays[2:4, :, 2] / ahead[2:4] / 2
    return np.stack([(x0 + x1 + 1) / 2, (y0 + y1 + 1) / 2, x1 - x0, y1 - y0, depths * ahead[4]], axis=1)
