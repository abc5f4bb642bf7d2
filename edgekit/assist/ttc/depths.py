"""Each box's depth, steady enough to take a speed from."""

from typing import Tuple

import numpy as np

from edgekit.assist.observation import Observation
from edgekit.assist.ranging import LEAST_OPEN, box_depths, in_front

# Where a box is sampled, as shares of its width and height: its rim is mostly background.
_ACROSS, _DOWN = np.mgrid[0.2:0.8:10j, 0.15:0.85:20j].reshape(2, -1)
_LEAST_READ = 0.35  # the share of a box's open part that must hold readings
_THICKNESS = 0.1, 0.08  # metres, and the share of the distance: readings this close are one surface
_AT_THE_LIMIT = 0.88  # of the farthest reading in the frame


def steady_depths(observation: Observation, boxes: np.ndarray) -> np.ndarray:
    """Metres along the lens, from the depth image or else the point cloud. NaN where there is too little."""
    depth = observation.depth
    if depth is None or not len(boxes):
        return box_depths(observation, boxes)
    values, open_ = _sample(depth, observation.camera.size, boxes)
    ordered = np.sort(np.where(open_ & (values > 0), values, np.inf), axis=1)
    rows, read, sampled = np.arange(len(boxes)), np.isfinite(ordered).sum(axis=1), open_.sum(axis=1)
    # The nearer surface is the obstacle: a chair or a bicycle shows much of what lies behind it.
    front = np.where(read >= _LEAST_READ * sampled, ordered[rows, read * 3 // 10], 0)[:, None]
    surface = np.abs(ordered - front) < _THICKNESS[0] + _THICKNESS[1] * front
    mean = np.where(surface, ordered, 0).sum(axis=1) / np.maximum(surface.sum(axis=1), 1)
    # At the sensor's limit the far half of the noise reads as holes, and the rest would seem to stand still.
    found = np.where(mean > _AT_THE_LIMIT * depth[::4, ::4].max(), ordered[rows, sampled // 2], mean)
    return np.where(np.isfinite(found) & (front[:, 0] > 0), found, np.nan)


def _sample(image: np.ndarray, size: Tuple[int, int], boxes: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """[boxes, samples] values of a map that covers a picture of `size`, and which no nearer box hides."""
    left, top, right, bottom = boxes.T[:, :, None]
    u, v = left + _ACROSS * (right - left), top + _DOWN * (bottom - top)
    behind, ahead = np.nonzero(in_front(boxes))
    inside = (u[behind] > left[ahead]) & (u[behind] < right[ahead]) & (v[behind] > top[ahead])
    open_ = np.ones(u.shape, bool)
    for index, hidden in zip(behind, inside):
        open_[index] &= ~hidden
    open_[open_.mean(axis=1) < LEAST_OPEN] = True
    row, column = (
        np.clip((place + 0.5) * (own / whole), 0, own - 1).astype(int)
        for place, own, whole in zip((v, u), image.shape, size)
    )
    return image[row, column], open_
