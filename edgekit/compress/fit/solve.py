"""The algebra of the fit. Arrays have the group first: inputs [g, n, k], outputs [g, n, o], weights [g, k, o]."""

import os

import numpy as np
from scipy import linalg

_BLOCK = 64
R0 = float(os.environ.get("R0", 0.003))
R1 = float(os.environ.get("R1", 0.3))
MIX = float(os.environ.get("MIX", 0.5))


def damped(covariance: np.ndarray, patches: int) -> np.ndarray:
    """The ridge, per column: stronger where there are few patches for each unknown."""
    variance = np.einsum("gkk->gk", covariance)
    level = MIX * variance + (1 - MIX) * variance.mean(axis=1, keepdims=True) + 1e-6 * variance.mean()
    return np.asarray(level * (R0 + R1 * variance.shape[1] / patches) + 1e-30, np.float32)


class System:
    """H = XᵀX of centred inputs, damped and factored once for both the refit and the rounding.

    `refitted` is the least-squares answer for the centred targets, held toward `weights` by the ridge.
    """

    def __init__(self, inputs: np.ndarray) -> None:
        self._inputs = inputs
        covariance = inputs.swapaxes(1, 2) @ inputs
        # Rounding goes from the last column to the first, and the strongest should have the most helpers.
        self._order = np.argsort(np.einsum("gkk->k", covariance), kind="stable")
        np.einsum("gkk->gk", covariance)[:] += damped(covariance, inputs.shape[1])
        self._lower = _cholesky(covariance.take(self._order, axis=1).take(self._order, axis=2))

    def refit(self, residual: np.ndarray) -> np.ndarray:
        half = residual.shape[1] // 2
        first, second = (
            _substitute(
                self._lower, (self._inputs[:, part].swapaxes(1, 2) @ residual[:, part])[:, self._order], False
            )
            for part in (slice(half), slice(half, None))
        )
        both = first + second
        axes = eval(os.environ.get("AX", "2"))
        trust = (
            4 * (first * second).sum(axes, keepdims=True) / (np.square(both).sum(axes, keepdims=True) + 1e-30)
        )
        if os.environ.get("V"):
            print(
                both.shape,
                trust.mean().round(2),
                (np.square(both).sum() / np.square(residual).sum()).round(3),
            )
        change = np.empty_like(both)
        change[:, self._order] = _substitute(self._lower, both * trust.clip(0, 1), True)
        return change

    def round(self, steps: np.ndarray, low: int, high: int) -> np.ndarray:
        """Whole numbers for weights given in grid steps; each column's error is pushed into those left.

        With H = L Lᵀ the output error is |Lᵀ e|², whose k-th term only depends on columns k and later.
        """
        lower, wanted = self._lower, steps[:, self._order]
        pivots = np.einsum("gkk->gk", lower)
        whole, error = np.empty_like(wanted), np.empty_like(wanted)
        for stop in range(wanted.shape[1], 0, -_BLOCK):
            start = max(0, stop - _BLOCK)
            scale = 1 / pivots[:, start:stop, None]
            aim = wanted[:, start:stop] + lower[:, stop:, start:stop].swapaxes(1, 2) @ error[:, stop:] * scale
            near = np.ascontiguousarray(lower[:, start:stop, start:stop].swapaxes(1, 2) * scale)
            for column in range(stop - 1, start - 1, -1):
                row = column - start
                value = near[:, row : row + 1, row + 1 :] @ error[:, column + 1 : stop]
                value = np.rint(value[:, 0] + aim[:, row])
                np.minimum(np.maximum(value, low, out=value), high, out=whole[:, column])
                np.subtract(wanted[:, column], whole[:, column], out=error[:, column])
        result = np.empty_like(whole)
        result[:, self._order] = whole
        return result


def _cholesky(matrices: np.ndarray) -> np.ndarray:
    if len(matrices) > 1:
        return np.linalg.cholesky(matrices)
    # SciPy stays in float32, and the transpose is the layout that LAPACK works on in place.
    return np.asarray(linalg.cholesky(matrices[0].T, overwrite_a=True, check_finite=False).T[None])


def _substitute(lower: np.ndarray, right: np.ndarray, transposed: bool) -> np.ndarray:
    """L⁻¹ `right`, or L⁻ᵀ `right`."""
    if len(lower) > 1:
        return np.linalg.solve(lower.swapaxes(1, 2) if transposed else lower, right)
    # Solved from the right on the transposes, which is the layout that BLAS takes without a copy.
    return np.asarray(linalg.blas.strsm(1, lower[0].T, right[0].T, side=1, trans_a=transposed).T[None])
