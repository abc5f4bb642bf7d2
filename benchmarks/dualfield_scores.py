"""Scoring the dual-field aid's far field against a true ground mask, beside the paper's own models."""

from contextlib import nullcontext

import cv2
import numpy as np

from edgekit.assist.dualfield import DualField, views
from edgekit.assist.dualfield.crossfield import STEEPNESS
from edgekit.assist.dualfield.descriptors import CELL, describe, whole_blocks
from edgekit.assist.dualfield.farfield import FarFieldModel, on_fan, units_on_fan
from edgekit.assist.dualfield.ground import GROUND
from edgekit.assist.dualfield.prototype import Prototype, sample_blocks

OURS, PAPER = "edgekit", "the paper's model (equation 11)"
TOP, PERSPECTIVE = (
    "variant 1: top view, no spatial context",
    "variant 2: perspective view, no spatial context",
)
FROZEN, PAPER_FROZEN = "edgekit, frozen", "the paper's model, frozen"
FROZEN_AFTER_S = 2.0
# The logarithm of equation 11 at which ground and object are equally likely on the tuning walks.
PAPER_THRESHOLD = -4.5
NOT_GROUND = -100.0


class Compared(FarFieldModel):
    """The aid's own far field, with the other models fed the same frames. `scores` are on the level view."""

    def __init__(self):
        super().__init__(lambda _: nullcontext())
        self.frozen, self.perspective = FarFieldModel(lambda _: nullcontext()), Prototype()
        self.scores = {}

    def interpret(self, level, top, labels, time):
        self.frozen.learning = time < FROZEN_AFTER_S
        far, frozen = (
            super().interpret(level, top, labels, time),
            self.frozen.interpret(level, top, labels, time),
        )
        on_fans = {
            OURS: far.odds,
            PAPER: _logarithm(far.match.joint) - PAPER_THRESHOLD,
            TOP: _logarithm(far.match.appearance),
            FROZEN: frozen.odds,
            PAPER_FROZEN: _logarithm(frozen.match.joint) - PAPER_THRESHOLD,
        }
        self.scores = {name: (score, on_fan) for name, score in on_fans.items()}
        self.scores[PERSPECTIVE] = self._in_perspective(level, labels, time), _on_blocks
        return far

    def _in_perspective(self, level, labels, time):
        blocks = describe(level.image)
        descriptors = blocks.reshape(-1, blocks.shape[2])
        allowed = whole_blocks(labels, GROUND)
        self.perspective.learn(descriptors[sample_blocks(level.image, allowed)], time)
        return -STEEPNESS * self.perspective.distances(descriptors).reshape(blocks.shape[:2])

    def at(self, ahead, left):
        """Each model's score for ground so many reaches away. Over 0 is ground, the two variants aside."""
        level = views.in_level(ahead, left)
        return {name: sampled(score, *place(*level)) for name, (score, place) in self.scores.items()}


def _logarithm(units):
    return np.log(units_on_fan(units) + 1e-12)


def _on_blocks(columns, rows):
    return (columns + 0.5) / CELL - 1, (rows + 0.5) / CELL - 1


def sampled(picture, columns, rows):
    """Bilinear samples. `cv2.remap` takes no side longer than 32,767, so they go through it in rows."""
    maps = [np.resize(axis.astype(np.float32), (len(axis) // 1024 + 1, 1024)) for axis in (columns, rows)]
    values = cv2.remap(picture.astype(np.float32), *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values.ravel()[: len(columns)]


def compared_aid():
    aid = DualField()
    aid.far_model = Compared()
    return aid


def on_ground(camera, pixels, reach):
    """How many reaches ahead and to the left the rays of flat pixel indices meet the ground."""
    rays = camera.rays(pixels % camera.size[1], pixels // camera.size[1])
    scale = camera.height / np.maximum(-rays[:, 2], 1e-6) / reach
    return rays[:, 0] * scale, rays[:, 1] * scale


def pixel_scores(aid, pixels):
    """Every model's score of the last frame's pixels. A frame that is "unknown" vouches for no ground."""
    if aid.unknown:
        return dict.fromkeys(aid.far_model.scores, np.full(len(pixels), NOT_GROUND, np.float32))
    return aid.far_model.at(*on_ground(aid.reading.beams.camera, pixels, aid.reading.grid.reach))


def false_positives(scores, ground, true_positives):
    """The share of other pixels that pass the threshold which lets that share of ground pixels pass."""
    return float(np.mean(scores[~ground] >= np.quantile(scores[ground], 1 - true_positives)))
