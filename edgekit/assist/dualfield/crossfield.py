"""The paper's far-field model: prototypes learned on the near field's labels, matched over the top view."""

from typing import Callable, ContextManager, NamedTuple

import cv2
import numpy as np

from edgekit.assist.dualfield.descriptors import CELL, describe, whole_blocks
from edgekit.assist.dualfield.ground import GROUND
from edgekit.assist.dualfield.prototype import Prototype, sample_blocks
from edgekit.assist.dualfield.spatial import UNIT, SpatialContext
from edgekit.assist.dualfield.views import TOP_SHAPE, pixel_grid, top_labels

Stage = Callable[[str], ContextManager[None]]

STEEPNESS = 20.0  # the λ of equation 7
UNITS_SHAPE = TOP_SHAPE[0] // UNIT, TOP_SHAPE[1] // UNIT
_NEAR_UNITS = 22  # rows, in which the near field has labels
_UNITS_IN_BLOCKS = [((axis + 0.5) * UNIT) / CELL - 1 for axis in pixel_grid(UNITS_SHAPE)]


class Match(NamedTuple):
    """For each unit of the top view, from 0 to 1."""

    appearance: np.ndarray  # equation 7, over λ
    joint: np.ndarray  # equation 11


class CrossField:
    def __init__(self, stage: Stage) -> None:
        self.prototype, self.context, self._stage = Prototype(), SpatialContext(), stage

    def match(self, top: np.ndarray, labels: np.ndarray, time: float, learn: bool) -> Match:
        """`labels` are the near field's, in the level view."""
        with self._stage("appearance matching"):
            blocks = describe(top)
            descriptors = blocks.reshape(-1, blocks.shape[2])
        if learn:
            with self._stage("appearance updating"):
                labels = top_labels(labels)
                self.prototype.learn(descriptors[sample_blocks(top, whole_blocks(labels, GROUND))], time)
            with self._stage("spatial updating"):
                self.context.learn(labels[UNIT // 2 :: UNIT, UNIT // 2 :: UNIT][-_NEAR_UNITS:])
        with self._stage("appearance matching"):
            distances = self.prototype.distances(descriptors).reshape(blocks.shape[:2])
            columns, rows = _UNITS_IN_BLOCKS
            distances = cv2.remap(distances, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            appearance = np.exp(-STEEPNESS * distances)
        with self._stage("spatial propagation"):
            return Match(appearance, self.context.propagate(appearance))
