"""From a segmenter's scores [classes, h, w] to the best class of each pixel."""

from typing import Sequence

import cv2
import numpy as np

WORTH_SKIPPING = 4  # below this enlargement, finding the boundaries costs what it saves


def argmax_planes(planes: np.ndarray) -> np.ndarray:
    """`planes.argmax(0)`, several times faster: NumPy would first copy the planes into pixel order."""
    dtype = np.uint8 if len(planes) <= 256 else np.uint16
    if planes.strides[0] == planes.itemsize:
        return np.asarray(planes.argmax(0), dtype)
    best, ids = planes[0].copy(), np.zeros(planes.shape[1:], dtype)
    for index in range(1, len(planes)):
        np.maximum(ids, (planes[index] > best).view(np.uint8) * dtype(index), out=ids)
        np.maximum(best, planes[index], out=best)
    return ids


def enlarge(planes: np.ndarray, height: int, width: int) -> np.ndarray:
    enlarged = np.empty((len(planes), height, width), np.float32)
    for plane, place in zip(planes.astype(np.float32, copy=False), enlarged):
        cv2.resize(plane, (width, height), dst=place)
    return enlarged


def enlarged_argmax(planes: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """The argmax of the scores enlarged bilinearly to `size`, without enlarging most of them.

    Between two neighbours in a row every score is a straight line, so a class that leads at both leads
    all the way. Only the stretches between different leaders are worked out.
    """
    (height, width), columns = size, planes.shape[2]
    factor = width // columns
    if width % columns or factor < WORTH_SKIPPING:
        return argmax_planes(enlarge(planes, height, width))
    tall = enlarge(planes, height, columns)
    leaders = argmax_planes(tall)
    ids = cv2.resize(leaders, (width, height), interpolation=cv2.INTER_NEAREST)
    changes = np.flatnonzero(leaders.ravel()[:-1] != leaders.ravel()[1:])
    changes = changes[changes % columns != columns - 1]
    left, right = (tall.reshape(len(tall), 1, -1).take(changes + step, axis=2) for step in (0, 1))
    offsets = np.arange(factor)[:, None] + factor // 2
    between = (right - left) * ((offsets + 0.5) / factor - 0.5).astype(np.float32)
    between += left
    ids.ravel()[changes * factor + offsets] = argmax_planes(between)
    return ids
