"""The overlap of boxes, and greedy non-maximum suppression within each class."""

from typing import List

import numpy as np

_BLOCK = 128


def suppress(
    boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, iou: float, limit: int
) -> np.ndarray:
    """The indices of the best `limit` boxes that overlap no better kept box of their class by over `iou`.

    Boxes are taken a block at a time, best first, so the faint thousands are seldom looked at.
    """
    order = np.argsort(-scores, kind="mergesort")
    kept: List[int] = []
    for start in range(0, len(order), _BLOCK):
        block = order[start : start + _BLOCK]
        rivals = np.concatenate([np.array(kept, np.intp), block])
        clash = (overlaps(boxes[rivals], boxes[block]) > iou) & (classes[rivals, None] == classes[block])
        beaten, clash = clash[: len(kept)].any(axis=0), clash[len(kept) :]
        for position, index in enumerate(block.tolist()):
            if not beaten[position]:
                kept.append(index)
                beaten |= clash[position]
        if len(kept) >= limit:
            break
    return np.array(kept[:limit], np.intp)


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[n, m]: the intersection over union of each pair of boxes. Empty boxes overlap nothing."""
    a, b = first.T[:, :, None], np.ascontiguousarray(second.T)
    width = np.maximum(np.minimum(a[2], b[2]) - np.maximum(a[0], b[0]), 0)
    height = np.maximum(np.minimum(a[3], b[3]) - np.maximum(a[1], b[1]), 0)
    shared = width * height
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return np.asarray(shared / np.maximum(union, 1e-12))
