"""A model of rounding noise as a function of channel scales, and the scales that make it least."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_POWER = 8  # the norm that stands in for a maximum, so that the noise is smooth
_STEPS = 40
_REACH = 256.0  # no scale goes further from 1, so that a channel that calibration barely saw is not blown up


@dataclass(frozen=True)
class Term:
    """The noise of one grid, relative to the signal.

    Entry i is multiplied by r = scale[up[i]] / scale[down[i]]. The grid's step follows the largest
    `size * r`, and an entry's error matters by `harm / r²`. With all scales 1, the noise is `noise`.
    """

    up: np.ndarray
    down: np.ndarray
    size: np.ndarray
    harm: np.ndarray
    noise: float


def best_scales(terms: Sequence[Term], ceiling: np.ndarray) -> np.ndarray:
    """Minimise the sum of the terms. It is convex in the logarithms, so a fixed-point iteration serves."""
    scales = np.ones(len(ceiling))
    terms = [term for term in terms if term.noise > 0 and term.size.any() and term.harm.any()]
    if not terms:
        return scales
    up, down = (np.concatenate([getattr(term, side) for term in terms]) for side in ("up", "down"))
    size = np.concatenate([np.maximum(term.size / term.size.max(), 1 / _REACH) for term in terms])
    harm = np.concatenate([term.harm / term.harm.sum() + 1e-3 / len(term.harm) for term in terms])
    owner = np.repeat(np.arange(len(terms)), [len(term.size) for term in terms])
    weight = np.array([term.noise for term in terms]) / np.bincount(owner, size**_POWER) ** (2 / _POWER)
    for _ in range(_STEPS):
        ratio = scales[up] / scales[down]
        peak, spread = (size * ratio) ** _POWER, harm / ratio**2
        peaks, spreads = np.bincount(owner, peak), np.bincount(owner, spread)
        noise = weight * peaks ** (2 / _POWER) * spreads
        too_large, too_small = peak * (noise / peaks)[owner], spread * (noise / spreads)[owner]
        shrink = np.bincount(up, too_large, len(scales)) + np.bincount(down, too_small, len(scales))
        grow = np.bincount(up, too_small, len(scales)) + np.bincount(down, too_large, len(scales))
        scales *= ((grow + 1e-60) / (shrink + 1e-60)) ** (1 / (_POWER + 2))
        scales = scales.clip(1 / _REACH, np.minimum(ceiling, _REACH))
        scales[0] = 1
    return scales
