"""How common a colour is in a part of the picture: smoothed histograms over tint and brightness."""

from typing import Any, Optional

import cv2
import numpy as np

from edgekit.assist.dualfield.descriptors import LOG_STEPS, log_colour

_TINTS, _SHADES = 20, 16
BINS = _TINTS * _TINTS * _SHADES
_DARKEST = 60

_LEVELS = np.arange(256)
# Most ground is nearly grey, so the bins of tint are finest there.
_TINT = np.clip((np.arcsinh((_LEVELS - 128) / 12) / 2.25 + 1) * _TINTS / 2, 0, _TINTS - 1).astype(np.int32)
_SHADE = np.clip((_LEVELS - _DARKEST) / (256 - _DARKEST) * _SHADES, 0, _SHADES - 1).astype(np.int32)


def bell(count: int, spread: float) -> np.ndarray:
    """[count, count]: each place's weight for each other, 1 on the diagonal."""
    places = np.arange(count, dtype=np.float32)
    return np.asarray(
        np.exp(-0.5 * np.minimum(np.square((places[:, None] - places) / spread), 40)), np.float32
    )


_BINS_PER_LOG = LOG_STEPS * _SHADES / (256 - _DARKEST)
# The long tail is the same surface in shadow, or out of it.
_OVER_SHADES = 0.7 * bell(_SHADES, 0.15 * _BINS_PER_LOG) + 0.1 * bell(_SHADES, 0.5 * _BINS_PER_LOG)
_OVER_TINTS = bell(_TINTS, 0.8) / 2


def colour_bins(image: np.ndarray) -> np.ndarray:
    red, blue, brightness = cv2.split(log_colour(cv2.blur(image, (3, 1))))
    return np.asarray((_TINT.take(red) * _TINTS + _TINT.take(blue)) * _SHADES + _SHADE.take(brightness))


def histograms(
    bins: np.ndarray, groups: Any = 0, count: int = 1, weights: Optional[np.ndarray] = None
) -> np.ndarray:
    """[count, BINS]: for each group of pixels, the weight of those whose colour is like each bin's."""
    places = (groups * BINS + bins).ravel()
    counts = np.bincount(places, None if weights is None else weights.ravel(), count * BINS).astype(
        np.float32
    )
    smooth = _OVER_TINTS @ (counts.reshape(-1, _SHADES) @ _OVER_SHADES).reshape(-1, _TINTS, _SHADES)
    return np.asarray(_OVER_TINTS @ smooth.reshape(count, _TINTS, -1)).reshape(count, BINS)


class ColourMemory:
    """The colours of a class of pixels in recent frames."""

    def __init__(self, half_life: float) -> None:
        self.shares, self._half_life = np.zeros(BINS, np.float32), half_life
        self._time: Optional[float] = None

    def learn(self, bins: np.ndarray, time: float) -> None:
        if bins.size >= 30:
            kept = 0 if self._time is None else 0.5 ** (abs(time - self._time) / self._half_life)
            self.shares = kept * self.shares + histograms(bins)[0] * np.float32((1 - kept) / bins.size)
            self._time = time
