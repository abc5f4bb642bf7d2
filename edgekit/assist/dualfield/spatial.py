"""Spatial context: how likely a 5x5 unit of the top view is to be ground, given each of its eight neighbours.

It is counted on the near field's labels, apart for the left and the right half, since upright things lean
outward in a top view.
"""

import cv2
import numpy as np

from edgekit.assist.dualfield.ground import GROUND, OBJECT

UNIT = 5
_NEIGHBOURS = [(down, right) for down in range(3) for right in range(3) if (down, right) != (1, 1)]
_KEPT = 0.9  # of the counts, at each new snapshot
_PRIOR = np.array([[9.0, 1.0], [1.0, 9.0]])  # before any snapshot, neighbours mostly agree


class SpatialContext:
    def __init__(self) -> None:
        # By half, by direction, by the neighbour's label and by the unit's own: ground first, then object.
        self._counts = np.zeros((2, len(_NEIGHBOURS), 2, 2))

    def learn(self, units: np.ndarray) -> None:
        """`units` holds the near field's labels: GROUND, OBJECT, or any other where it is not known."""
        rows, columns = units.shape
        own = np.array([units == GROUND, units == OBJECT], np.float32)
        padded = np.zeros((2, rows + 2, columns + 2), np.float32)
        padded[:, 1:-1, 1:-1] = own
        around = np.array([padded[:, r : r + rows, c : c + columns] for r, c in _NEIGHBOURS])
        self._counts *= _KEPT
        for counts, half in zip(self._counts, _halves(columns)):
            counts += around[..., half].reshape(len(_NEIGHBOURS), 2, -1) @ own[..., half].reshape(2, -1).T

    def ground_given(self) -> np.ndarray:
        """P(the unit is ground | a neighbour's label), by half, direction and label."""
        counts = self._counts + _PRIOR
        return np.asarray(counts[..., 0] / counts.sum(axis=-1))

    def propagate(self, likelihood: np.ndarray) -> np.ndarray:
        """Equation 11. `likelihood`, from 0 to 1, is also the first estimate of each neighbour."""
        context = np.empty_like(likelihood)
        for given, half in zip(self.ground_given(), _halves(likelihood.shape[1])):
            # Equation 10 is linear in the neighbours' estimates, so it is one 3x3 filter.
            kernel = np.insert(given[:, 0] - given[:, 1], 4, 0).reshape(3, 3) / len(_NEIGHBOURS)
            context[:, half] = (cv2.filter2D(likelihood, -1, kernel) + given[:, 1].mean())[:, half]
        return np.asarray(likelihood * context)


def _halves(columns: int) -> "tuple[slice, slice]":
    return slice(None, columns // 2), slice(columns // 2, None)
