"""Where a scan says nothing. A beam with no return may have met a black post, or gone over an edge."""

from math import radians

import numpy as np

from edgekit.assist.dualfield.geometry import bearings
from edgekit.assist.dualfield.ground import MISSING, Beams
from edgekit.assist.events import Unknown

_AHEAD, _AROUND, _REPORTED = radians(12), radians(30), radians(45)
_BRIDGED = radians(1.1), radians(3)  # between two returns, on the finest scan and on the coarsest
_MOST_MISSING = 0.25


def find_gaps(beams: Beams) -> np.ndarray:
    """[n, 2]: the bearings between which each gap lies. The few beams that any scanner drops are bridged."""
    every = bearings(beams.aims)
    if len(every) < 2:
        return np.array([[-_REPORTED, _REPORTED]])
    widest = np.clip(2.5 * np.median(np.diff(every)), *_BRIDGED)
    ends = min(every[0], -_AHEAD), max(every[-1], _AHEAD)
    returns = np.concatenate([ends[:1], every[beams.labels != MISSING], ends[1:]])
    return np.asarray(np.column_stack([returns[:-1], returns[1:]])[np.diff(returns) > widest])


def reported(gaps: np.ndarray) -> np.ndarray:
    """Far to the side, beams are long and graze the ground, and many scanners lose them."""
    return _within(gaps, _REPORTED)


def check_scan(beams: Beams, gaps: np.ndarray) -> None:
    """Raise Unknown unless the scan shows the ground and the way ahead."""
    if not beams.found:
        raise Unknown("no ground")
    around = beams.labels[np.abs(bearings(beams.aims)) < _AROUND]
    if len(_within(gaps, _AHEAD)) or np.mean(around == MISSING) > _MOST_MISSING:
        raise Unknown("gap in the scan")


def _within(gaps: np.ndarray, bearing: float) -> np.ndarray:
    return np.asarray(gaps[(gaps[:, 1] > -bearing) & (gaps[:, 0] < bearing)])
