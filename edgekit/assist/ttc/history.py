"""From a track's noisy readings, at whatever times they came, to the three that SimpleTTC takes.

Three raw readings span 0.2 s, over which range noise and the wearer's own steps hide the closing speed.
So a curve is fitted to the last three seconds, and the network's three frames are read from it.
"""

import numpy as np

from edgekit.assist.ttc.readings import FRAMES, PERIOD

WINDOW = 3.0  # seconds
_FADE = 2.0  # seconds over which a reading's weight falls to 1/e
_STIFFNESS = 0.5  # holds a short track to a steady speed
_STRAY = 0.03, 0.015  # metres, and the share of the distance, by which a reading misses at half weight
_ROUNDS = 4
_CENTRE = np.array([0.5, 0.5, 0, 0])
_WANTED = (np.arange(1 - FRAMES, 1) * PERIOD)[:, None] ** np.arange(3)


def frames(ages: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """[n, 3, 5], oldest first and ending now, from `ages` [n, k] in seconds and `readings` [n, k, 5].

    Readings older than WINDOW do not count, so rows are padded with an infinite age. Each row needs two.
    """
    usable = ages <= WINDOW + 1e-6
    ages = np.where(usable, ages, 0)
    distance = readings[..., 4:]
    powers = np.stack([np.ones_like(ages), -ages, ages * ages], axis=1)
    weights = fading = usable * np.exp(-ages / _FADE)
    stray = _STRAY[0] + _STRAY[1] * distance
    for _ in range(_ROUNDS):
        # What passes in front of an obstacle, or shows behind it, lends the box its own distance.
        miss = (distance - powers.transpose(0, 2, 1) @ _solve(powers, weights, distance)) / stray
        weights = fading / (1 + miss[..., 0] ** 2)
    # In metres, steady motion is a straight line.
    metric = np.concatenate([(readings[..., :4] - _CENTRE) * distance, distance], axis=2)
    fitted = _WANTED @ _solve(powers, weights, metric)
    fitted[..., 2:] = np.maximum(fitted[..., 2:], (0.01, 0.01, 0.1))
    fitted[..., :4] = fitted[..., :4] / fitted[..., 4:] + _CENTRE
    return np.asarray(fitted)


def _solve(powers: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    weighted = powers * (weights / weights.max(axis=1, keepdims=True))[:, None]
    normal = weighted @ powers.transpose(0, 2, 1) + np.diag([0, 1e-9, _STIFFNESS])
    return np.asarray(np.linalg.solve(normal, weighted @ values))


def network_input(three: np.ndarray, reach: float) -> np.ndarray:
    """With D in reaches. A scene that is larger all over gives the same boxes, so any reach will do."""
    return np.asarray(three / (1, 1, 1, 1, reach), np.float32)
