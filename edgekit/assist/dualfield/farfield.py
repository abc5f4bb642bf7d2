"""The far field: the paper's cross-field model and the other cues, weighed into odds of ground."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from edgekit.assist.dualfield.crossfield import CrossField, Match, Stage
from edgekit.assist.dualfield.cues import FAN, FAN_SHAPE, Cues
from edgekit.assist.dualfield.spatial import UNIT
from edgekit.assist.dualfield.views import Level, in_top, pixel_grid, under_level

# For equation 11 and then each of `cues.CUES`. `python -m benchmarks.dualfield fit` finds them.
WEIGHTS = np.array([0.56, 0.67, -0.57, 1.11, 2.05, -3.03], np.float32)
BIAS = -0.56

_KEY_FRAME_S = 0.15  # a faster camera shows nothing new to learn from in between

_COLUMNS, _ROWS = pixel_grid(FAN_SHAPE)
_FAN_IN_UNITS = [
    (axis + 0.5) / UNIT - 0.5
    for axis in in_top(*under_level(2 * _COLUMNS + 0.5, 2 * (_ROWS + FAN.start) + 0.5))
]
# Going away along a column, the chance at each row that ground gives way to an object, and the reverse.
_TO_OBJECT, _TO_GROUND = 0.03, 0.01


class FarField(NamedTuple):
    """Pictures on the fan."""

    odds: np.ndarray  # the logarithm of the odds of ground
    seen: np.ndarray
    evidence: np.ndarray  # [len(WEIGHTS), ...]
    match: Match  # on the top view's units


class FarFieldModel:
    def __init__(self, stage: Stage) -> None:
        self.cross_field, self._cues, self._stage = CrossField(stage), Cues(), stage
        self.learning, self._learned = True, -math.inf

    def interpret(self, level: Level, top: np.ndarray, labels: np.ndarray, time: float) -> FarField:
        """`labels` are the near field's, in the level view."""
        learn = self.learning and abs(time - self._learned) >= _KEY_FRAME_S
        self._learned = time if learn else self._learned
        match = self.cross_field.match(top, labels, time, learn)
        with self._stage("new-ground cues"):
            cues = self._cues.measure(level, labels, time, learn)
            evidence = np.concatenate([np.log(units_on_fan(match.joint) + 0.01)[None], cues])
            odds = along_columns(np.tensordot(WEIGHTS, evidence, 1) + np.float32(BIAS))
        return FarField(odds, level.seen[2 * FAN.start : 2 * FAN.stop : 2, ::2] > 0, evidence, match)


def units_on_fan(units: np.ndarray) -> np.ndarray:
    columns, rows = _FAN_IN_UNITS
    return cv2.remap(units, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def on_fan(columns: np.ndarray, rows: np.ndarray) -> "tuple[np.ndarray, np.ndarray]":
    """The fan's column and row for the level view's."""
    return (columns - 0.5) / 2, (rows - 0.5) / 2 - FAN.start


def along_columns(odds: np.ndarray) -> np.ndarray:
    """Each column as a two-state Markov chain, by the forward-backward algorithm on odds."""
    ratios = np.exp(np.clip(odds, -12, 12))
    from_far, from_near = np.ones_like(ratios), np.ones_like(ratios)
    for row in range(1, len(ratios)):
        beyond = from_far[row - 1] * ratios[row - 1]
        from_far[row] = (beyond * (1 - _TO_OBJECT) + _TO_OBJECT) / (beyond * _TO_GROUND + (1 - _TO_GROUND))
        before = from_near[-row] * ratios[-row]
        from_near[-row - 1] = (before * (1 - _TO_OBJECT) + _TO_GROUND) / (
            before * _TO_OBJECT + (1 - _TO_GROUND)
        )
    return np.asarray(np.log(ratios * from_far * from_near))
