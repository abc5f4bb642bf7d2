"""The fit's algebra. Arrays have the group first: inputs [g, n, k], outputs [g, n, o], weights [g, k, o]."""

import numpy as np
from scipy import linalg

from edgekit.compress.fit.algebra import gram, product

_BLOCK = 64


class System:
    """H = XᵀX of centred inputs, damped and factored once for both the refit and the rounding."""

    def __init__(self, inputs: np.ndarray, mean: np.ndarray | None = None) -> None:
        """With the inputs' `mean` [g, 1, k], an error in the outputs' mean counts too: the bias is fixed."""
        self._inputs = inputs
        covariance = gram(inputs)
        variance = np.einsum("gkk->gk", covariance)
        # Rounding goes from the last column to the first, and the strongest should have the most helpers.
        self._order = np.argsort(variance.sum(axis=0), kind="stable")
        level = (variance + variance.mean(axis=1, keepdims=True)) / 2 + 1e-6 * variance.mean()
        variance += (
            level * (0.005 + 0.3 * inputs.shape[2] / inputs.shape[1]) + 1e-20
        )  # more where patches are few
        if mean is not None:
            covariance += inputs.shape[1] * mean.swapaxes(1, 2) @ mean
        self._lower = _cholesky(covariance[:, self._order][:, :, self._order])

    def refit(self, residual: np.ndarray) -> np.ndarray:
        """The change of weights that explains `residual`, as far as both halves of the patches agree on it.

        Most of a residual is noise from upstream. Plain least squares would fit some of that in every layer,
        and the excess would compound; noise does not repeat from one half of the samples to the other.
        """
        half = residual.shape[1] // 2
        first, second = (
            self._substitute(product(self._inputs[:, part].swapaxes(1, 2), residual[:, part])[:, self._order])
            for part in (slice(half), slice(half, None))
        )
        both = first + second
        # With few patches for each column, the halves cover different directions, and so agree less.
        allowance = 1 + 2 * min(1, both.shape[1] / residual.shape[1])
        trust = allowance * 4 * _row_dot(first, second) / (_row_dot(both, both) + 1e-30)
        return self._in_given_order(self._substitute(both * trust.clip(0, 1)[..., None], transposed=True))

    def divide(self, right: np.ndarray) -> np.ndarray:
        """H⁻¹ `right`."""
        whitened = self._substitute(right[:, self._order])
        return self._in_given_order(self._substitute(whitened, transposed=True))

    def round(self, steps: np.ndarray, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
        """Whole numbers for weights given in grid steps, and each output's squared error [g, o].

        With H = L Lᵀ that error is |Lᵀ e|², whose k-th term only depends on columns k and later. So each
        column is rounded to cancel the errors of those before it.
        """
        lower, wanted = self._lower, steps[:, self._order]
        pivots = np.einsum("gkk->gk", lower)[..., None]
        whole, error, aim = np.empty_like(wanted), np.empty_like(wanted), wanted.copy()
        for stop in range(wanted.shape[1], 0, -_BLOCK):
            block = slice(max(0, stop - _BLOCK), stop)
            aim[:, block] += (
                product(lower[:, stop:, block].swapaxes(1, 2), error[:, stop:]) / pivots[:, block]
            )
            near = np.ascontiguousarray(lower[:, block, block].swapaxes(1, 2) / pivots[:, block])
            for row, column in reversed(list(enumerate(range(block.start, stop)))):
                value, result = aim[:, column], whole[:, column]
                value += (near[:, row : row + 1, row + 1 :] @ error[:, column + 1 : stop])[:, 0]
                np.minimum(np.maximum(np.rint(value, out=result), low, out=result), high, out=result)
                np.subtract(wanted[:, column], result, out=error[:, column])
        aim -= whole
        aim *= pivots
        return self._in_given_order(whole), np.einsum("gko,gko->go", aim, aim)

    def _substitute(self, right: np.ndarray, *, transposed: bool = False) -> np.ndarray:
        """L⁻¹ `right`, or L⁻ᵀ `right`."""
        if len(right) > 1:
            return np.linalg.solve(self._lower.swapaxes(1, 2) if transposed else self._lower, right)
        # Solved from the right on the transposes, which is the layout that BLAS takes without a copy.
        return np.asarray(
            linalg.blas.strsm(1, self._lower[0].T, right[0].T, side=1, trans_a=transposed).T[None]
        )

    def _in_given_order(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(weights[:, np.argsort(self._order)])


def _row_dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("gko,gko->gk", first, second))


def _cholesky(matrices: np.ndarray) -> np.ndarray:
    if len(matrices) > 1:
        return np.linalg.cholesky(matrices)
    # SciPy stays in float32, and the transpose is the layout that LAPACK works on in place.
    return np.asarray(linalg.cholesky(matrices[0].T, overwrite_a=True, check_finite=False).T[None])
