"""The near field's labels, drawn into the level view: what the far field learns from."""

import cv2
import numpy as np

from edgekit.assist.dualfield.ground import GROUND, MISSING, OBJECT, Beams
from edgekit.assist.dualfield.views import HORIZON, LEVEL_SHAPE, Level, in_level

_ROWS = np.arange(LEVEL_SHAPE[0], dtype=np.int16)[:, None]
_COLUMNS = np.arange(LEVEL_SHAPE[1])
_WIDEST_GAP = 6  # columns between a column and the return that speaks for it
_MARGIN = np.ones((1, 9), np.uint8)


def snapshot(beams: Beams, remembered: np.ndarray, level: Level, reach: float) -> np.ndarray:
    """GROUND up to where each beam ends, OBJECT from an object's foot up to the beam, and else MISSING."""
    labels = np.zeros(LEVEL_SHAPE, np.uint8)
    returned = beams.labels != MISSING
    if not returned.any():
        return labels
    points, kinds = beams.points[returned], beams.labels[returned]
    columns, feet = in_level(points[:, 0] / reach, points[:, 1] / reach)
    order = np.argsort(columns)
    nearest = order[np.rint(np.interp(_COLUMNS, columns[order], np.arange(len(order)))).astype(int)]
    covered = np.abs(columns[nearest] - _COLUMNS) <= _WIDEST_GAP
    tops = HORIZON + (feet - HORIZON) * (1 - points[:, 2] / (beams.camera.height or 1.0))
    foot, top = (np.clip(rows[nearest], 0, LEVEL_SHAPE[0]).astype(np.int16) for rows in (feet, tops))

    free_from = np.where(covered, foot + 2, LEVEL_SHAPE[0]).astype(np.int16)
    columns, feet = in_level(remembered[:, 0] / reach, remembered[:, 1] / reach)
    inside = (columns >= 0) & (columns < LEVEL_SHAPE[1]) & (remembered[:, 0] > 0.2 * reach)
    hidden = np.zeros(LEVEL_SHAPE[1], np.int16)
    np.maximum.at(
        hidden, columns[inside].astype(int), np.minimum(feet[inside] + 6, LEVEL_SHAPE[0]).astype(np.int16)
    )
    free_from = np.maximum(
        cv2.dilate(free_from[None], _MARGIN), cv2.dilate(hidden[None], _MARGIN, iterations=4)
    )
    labels[free_from <= _ROWS] = GROUND
    standing = covered & (kinds[nearest] == OBJECT)
    labels[(top <= _ROWS) & (np.where(standing, foot, -1).astype(np.int16) >= _ROWS)] = OBJECT
    return np.asarray(labels * level.seen)
