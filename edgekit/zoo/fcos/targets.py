"""What each cell of the pyramid should predict for an image's boxes."""

from typing import NamedTuple

import numpy as np

from edgekit.data.boxes import Boxes
from edgekit.zoo.fcos.architecture import STRIDES

BACKGROUND, IGNORED = -1, -2
# A level takes the cells whose farthest edge is between half of this and this many strides away. FCOS has 8
# for inputs of 800 pixels and more; on smaller ones that would leave nearly every object to P3.
REACH = 6
_AROUND = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])


class Targets(NamedTuple):
    """The cells of P3 row by row, then those of P4, and so on."""

    classes: np.ndarray  # [cells]: a class, BACKGROUND or IGNORED
    distances: np.ndarray  # [cells, 4] in strides


def assign(truth: Boxes, size: int) -> Targets:
    """A box goes to the 3x3 cells at its centre that lie inside it. The smaller of two boxes wins a cell."""
    edges = truth.boxes[:, 2:] - truth.boxes[:, :2]
    largest_first = np.argsort(-edges.prod(axis=1), kind="stable")
    order = largest_first[~truth.crowd[largest_first]]
    levels = [_level(truth, order, size, stride) for stride in STRIDES]
    return Targets(*(np.concatenate(parts) for parts in zip(*levels, strict=True)))


def _level(truth: Boxes, order: np.ndarray, size: int, stride: int) -> Targets:
    side = -(-size // stride)
    classes = np.full((side, side), BACKGROUND, np.int16)
    distances = np.zeros((side, side, 4), np.float32)
    for left, top, right, bottom in np.rint(truth.boxes[truth.crowd] / stride).clip(0).astype(int):
        classes[top:bottom, left:right] = IGNORED
    boxes = truth.boxes[order, None] / stride
    cells = ((boxes[..., :2] + boxes[..., 2:]) // 2).astype(int) + _AROUND  # [boxes, 9, 2]
    reach = np.concatenate([cells + 0.5 - boxes[..., :2], boxes[..., 2:] - cells - 0.5], axis=-1)
    least, most = 0 if stride == STRIDES[0] else REACH / 2, np.inf if stride == STRIDES[-1] else REACH
    inside = (reach.min(axis=-1) > 0) & ((cells >= 0) & (cells < side)).all(axis=-1)
    chosen = inside & (reach.max(axis=-1) > least) & (reach.max(axis=-1) <= most)
    columns, rows = cells[chosen].T
    classes[rows, columns] = truth.classes[order][np.nonzero(chosen)[0]]
    distances[rows, columns] = reach[chosen]
    return Targets(classes.ravel(), distances.reshape(-1, 4))
