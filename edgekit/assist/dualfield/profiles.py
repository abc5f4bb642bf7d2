"""Object returns split into one profile an object, by scout-point voting.

A profile is a peak of the returns' density. Only a few scouts climb it, by mean shift; every other return
takes the peak that the scouts passing near it vote for.
"""

from typing import List

import numpy as np

from edgekit.assist.dualfield.geometry import distances

_BANDWIDTH = 0.2  # metres
_SCOUT_SPACING = 0.2
_STEPS = 5
_JOINT = 0.3  # metres to either side of where two profiles meet
_STRAIGHT = 0.04  # the scatter about one line at which two touching profiles are still one wall


def separate(points: np.ndarray) -> List[np.ndarray]:
    """The indices of each profile among `points`, [n, 2 or 3] in scan order."""
    if not len(points):
        return []
    flat = points[:, :2].astype(np.float32)
    travelled = np.cumsum(distances(np.diff(flat, axis=0, prepend=flat[:1])))
    scouts = flat[np.unique(travelled // _SCOUT_SPACING, return_index=True)[1]]
    passed = np.zeros((len(scouts), len(flat)), np.float32)
    for _ in range(_STEPS):
        near = _kernel(scouts, flat)
        passed += near
        scouts = near @ flat / near.sum(axis=1, keepdims=True)
    # A peak is named after the first scout that ends on it.
    peaks = (_kernel(scouts, scouts) > 0.6).argmax(axis=1)
    votes = (np.arange(len(scouts))[:, None] == peaks).astype(np.float32) @ passed
    chosen = votes.argmax(axis=0)
    return _join_walls(flat, [np.flatnonzero(chosen == peak) for peak in np.unique(chosen)])


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squared = np.square(first[:, :1] - second[:, 0]) + np.square(first[:, 1:] - second[:, 1])
    return np.asarray(np.exp(np.maximum(squared * np.float32(-0.5 / _BANDWIDTH**2), -30)))


def _join_walls(flat: np.ndarray, profiles: List[np.ndarray]) -> List[np.ndarray]:
    """The density along a wall is level, so it has peaks anywhere. Pieces that meet in line are one."""
    joined = profiles[:1]
    for profile in profiles[1:]:
        both = np.concatenate([joined[-1], profile])
        apart = distances(flat[both] - flat[profile[0]])
        if apart[len(joined[-1]) - 1] < _JOINT and _scatter(flat[both[apart < _JOINT]]) < _STRAIGHT:
            joined[-1] = both
        else:
            joined.append(profile)
    return joined


def _scatter(flat: np.ndarray) -> float:
    """The root mean square distance of points from their best line."""
    centred = flat - flat.sum(axis=0) / len(flat)
    (xx, xy), (_, yy) = (centred.T @ centred / len(flat)).tolist()
    return float(max((xx + yy) / 2 - ((xx - yy) ** 2 / 4 + xy**2) ** 0.5, 0) ** 0.5)
