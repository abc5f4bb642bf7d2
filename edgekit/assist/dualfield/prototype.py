"""The ground's appearance prototype: clusters of block descriptors, learned while walking."""

import cv2
import numpy as np

from edgekit.assist.dualfield.descriptors import CELL, COLOUR_BINS, TEXTURE_BINS

CLUSTERS = 150
_SAMPLES = 24  # blocks a frame
_SAME = 0.012  # the χ² distance within which a block joins a cluster
_HALF_LIFE_S = 3.0  # of a cluster's activity
_FORGOTTEN_S = 12.0
_CANDIDATES = 2
_FAST = cv2.FastFeatureDetector_create(8)  # type: ignore[attr-defined]


def chi_squared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    difference = first - second
    return np.asarray(
        np.einsum("...i,...i", difference, difference / (first + second + np.float32(1e-9))) / 2
    )


def sample_blocks(image: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The flat indices of the `allowed` blocks that hold the strongest FAST corners.

    Each column of blocks gives its best before any gives a second, so that one patch of gravel cannot crowd
    out the rest. Smooth ground has no corners, and is sampled all the same.
    """
    rows, columns = np.nonzero(allowed)
    if not len(rows):
        return rows
    top = rows.min()
    strip = cv2.cvtColor(image[top * CELL : (rows.max() + 2) * CELL], cv2.COLOR_BGR2GRAY)
    corners = _FAST.detect(strip)
    strength = np.zeros((allowed.shape[0] + 2, allowed.shape[1] + 2))
    if len(corners):
        # A corner belongs to the block whose middle is nearest.
        x, y = np.maximum(cv2.KeyPoint_convert(corners) / CELL - 0.5, 0).astype(int).T  # type: ignore
        np.maximum.at(strength, (y + top, x), [corner.response for corner in corners])
    order = np.lexsort((-strength[rows, columns], columns))
    rank = np.arange(len(order)) - np.searchsorted(columns[order], columns[order])
    chosen = order[np.argsort(rank, kind="mergesort")[:_SAMPLES]]
    return np.asarray(rows[chosen] * allowed.shape[1] + columns[chosen])


class Prototype:
    def __init__(self) -> None:
        self.centres = np.zeros((0, TEXTURE_BINS + COLOUR_BINS), np.float32)
        self._activity = np.zeros(0)  # blocks taken in, with older ones counting for less
        self._updated = np.zeros(0)

    def __len__(self) -> int:
        return len(self.centres)

    def distances(self, descriptors: np.ndarray) -> np.ndarray:
        """Each descriptor's χ² distance to the nearest cluster; 1, the greatest, while there is none."""
        if not len(self):
            return np.ones(len(descriptors), np.float32)
        return np.asarray(self._nearest(descriptors)[0])

    def learn(self, descriptors: np.ndarray, time: float) -> None:
        if len(self) and len(descriptors):
            distances, nearest = self._nearest(descriptors)
            self._join(descriptors[distances < _SAME], nearest[distances < _SAME], time)
            descriptors = descriptors[distances >= _SAME]
        # Of those left, one that resembles an earlier one is counted in that one's new cluster.
        first = (
            (chi_squared(descriptors[:, None], descriptors) < _SAME).argmax(axis=0)
            if len(descriptors)
            else []
        )
        founders, members = np.unique(np.array(first, int), return_counts=True)
        self.centres = np.concatenate([self.centres, descriptors[founders]])
        self._activity = np.append(self._activity, members)
        self._updated = np.append(self._updated, np.full(len(founders), time))
        self._prune(time)

    def _nearest(self, descriptors: np.ndarray) -> "tuple[np.ndarray, np.ndarray]":
        """Hellinger distance is a matrix product and within a factor of two of χ², so it names candidates."""
        likeness = np.sqrt(descriptors) @ np.sqrt(self.centres).T
        every, candidates = np.arange(len(descriptors)), []
        for _ in range(_CANDIDATES):
            candidates.append(likeness.argmax(axis=1))
            likeness[every, candidates[-1]] = -1
        exact = chi_squared(descriptors, self.centres[np.array(candidates)])
        return exact.min(axis=0), np.choose(exact.argmin(axis=0), candidates)

    def _join(self, descriptors: np.ndarray, clusters: np.ndarray, time: float) -> None:
        joined = np.unique(clusters)
        members = (joined[:, None] == clusters).astype(np.float32)
        before = self._activity_at(time)[joined]
        self._activity[joined], self._updated[joined] = before + members.sum(axis=1), time
        summed = self.centres[joined] * before[:, None] + members @ descriptors
        self.centres[joined] = summed / self._activity[joined, None]

    def _activity_at(self, time: float) -> np.ndarray:
        return np.asarray(self._activity * 0.5 ** (np.abs(time - self._updated) / _HALF_LIFE_S))

    def _prune(self, time: float) -> None:
        kept = np.argsort(-self._activity_at(time), kind="mergesort")[:CLUSTERS]
        kept = kept[np.abs(time - self._updated[kept]) < _FORGOTTEN_S]
        self.centres, self._activity, self._updated = (
            self.centres[kept],
            self._activity[kept],
            self._updated[kept],
        )
