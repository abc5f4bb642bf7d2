"""Evidence for ground in the far field that does not need the near field to have walked on it.

A prototype alone takes every new paving for an object until the laser gets there. But ground spreads along
the rows of a level view and stops short of the horizon, where an object keeps to its columns, has upright
edges, and often reaches eye height. The cues lie on the fan: the level view's far rows at half size.
"""

import cv2
import numpy as np

from edgekit.assist.dualfield.colours import BINS, ColourMemory, bell, colour_bins, histograms
from edgekit.assist.dualfield.descriptors import halved, log_gray
from edgekit.assist.dualfield.ground import GROUND, OBJECT
from edgekit.assist.dualfield.views import LEVEL_SHAPE, Level

# Rows of the level view at half size.
_EYE, FAN, _LASER, _LAST = slice(10, 24), slice(29, 63), slice(58, 66), 80
FAN_SHAPE = FAN.stop - FAN.start, LEVEL_SHAPE[1] // 2
CUES = "ground colour", "object colour", "row colour", "level edges", "blocked"

_STRIP, _BAND = 16, 2  # columns and rows that share a histogram
_STRIPS, _BANDS = FAN_SHAPE[1] // _STRIP, FAN_SHAPE[0] // _BAND
_STRIP_OF, _BAND_OF = np.arange(FAN_SHAPE[1]) // _STRIP, np.arange(FAN_SHAPE[0])[:, None] // _BAND
_OVER_STRIPS, _OVER_BANDS = bell(_STRIPS, 0.8) / 2, bell(_BANDS, 0.8) / 2


class Cues:
    def __init__(self) -> None:
        self._ground, self._objects = ColourMemory(half_life=0.7), ColourMemory(half_life=1.4)

    def measure(self, level: Level, labels: np.ndarray, time: float, learn: bool) -> np.ndarray:
        """[cue, row, column] in the order of CUES. `labels` are the near field's, in the level view."""
        bins = colour_bins(halved(level.image[: 2 * _LAST]))
        labels, seen = labels[: 2 * _LAST : 2, ::2], level.seen[: 2 * _LAST : 2, ::2]
        standing = labels == OBJECT
        if learn:
            self._ground.learn(bins[labels == GROUND], time)
            self._objects.learn(bins[standing], time)
        far, blocked = bins[FAN], standing[_LASER].any(axis=0)
        in_strip = _STRIP_OF * BINS + far

        at_eye = histograms(bins[_EYE], _STRIP_OF, _STRIPS, seen[_EYE]) / np.float32(seen[_EYE, :_STRIP].size)
        eye = at_eye.take(in_strip)
        hit = (_OVER_STRIPS @ histograms(bins, _STRIP_OF, _STRIPS, standing)).take(in_strip) / 50
        # Only what may be ground has a say in what a row's ground looks like.
        say = (seen[FAN] & ~blocked) / (1 + 250 * (eye + hit + at_eye.mean(axis=0).take(far) / 2))
        row = (_OVER_BANDS @ histograms(far, _BAND_OF, _BANDS, say)).take(_BAND_OF * BINS + far)
        row /= (_OVER_BANDS @ say.reshape(_BANDS, -1).sum(axis=1))[_BAND_OF] + 25

        shares = [self._ground.shares.take(far), self._objects.shares.take(far) + hit, row]
        floors = np.array([2e-3, 3e-4, 1e-3], np.float32)[:, None, None]
        rest = [_level_edges(level.image), np.broadcast_to(blocked, FAN_SHAPE)]
        return np.concatenate([np.log(np.array(shares, np.float32) / floors + 1), np.array(rest, np.float32)])


def _level_edges(image: np.ndarray) -> np.ndarray:
    """The logarithm of level over upright edges. Foreshortening flattens whatever lies on the ground."""
    gray = log_gray(image[2 * FAN.start - 8 : 2 * FAN.stop + 8]).astype(np.float32)
    across, down = (cv2.Sobel(gray, -1, dx, 1 - dx, ksize=1) for dx in (1, 0))
    upright = cv2.blur(np.minimum(np.abs(cv2.blur(across, (1, 7))), 8), (13, 1))
    level = cv2.blur(np.minimum(np.abs(cv2.blur(down, (7, 1))), 8), (7, 5))
    return np.asarray(np.log((halved(level) + 0.3) / (halved(upright) + 0.3))[4:-4])
