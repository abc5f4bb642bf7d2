"""One layer's least-squares problem: weights that turn the patches of a visit into its targets."""

from collections.abc import Iterator

import numpy as np

from edgekit.compress.fit.algebra import product
from edgekit.compress.fit.solve import System
from edgekit.compress.fit.walk import Visit

_SQNR_PATCHES = 128


class Problem:
    """Inputs and targets are centred, so the bias is whatever makes their means agree."""

    def __init__(self, visit: Visit, filters: np.ndarray, bias: np.ndarray) -> None:
        self._shape = filters.shape
        groups, outputs = filters.shape[:2]
        self.weights = filters.reshape(groups, outputs, -1).swapaxes(1, 2).copy()
        self.inputs, targets = visit.inputs, visit.targets
        if targets is None:
            targets = self.inputs @ self.weights + bias.reshape(groups, 1, -1)
        self._input_mean, self.target_mean = (
            array.mean(axis=1, keepdims=True) for array in (self.inputs, targets)
        )
        self.inputs -= self._input_mean
        self.targets = targets - self.target_mean
        self.residual = self.targets - product(self.inputs, self.weights)

    @property
    def filters(self) -> np.ndarray:
        return self.weights.swapaxes(1, 2).reshape(self._shape)

    @property
    def bias(self) -> np.ndarray:
        return np.asarray(self.target_mean - self._input_mean @ self.weights).reshape(-1)

    @property
    def energy(self) -> np.ndarray:
        """Of each column, as [group, 1, channel, tap]."""
        energy = np.einsum("gnk,gnk->gk", self.inputs, self.inputs)
        return np.asarray(energy.reshape(len(energy), 1, *self._shape[2:]))

    def stretches(self, most_columns: int) -> Iterator[tuple[System, slice]]:
        """Stretches of columns whose weights the caller changes. Later ones see what is left to explain."""
        columns = self.weights.shape[1]
        width = -(-columns // -(-columns // most_columns))
        for start in range(0, columns, width):
            own = slice(start, start + width)
            before = self.weights[:, own].copy()
            yield System(self.inputs[..., own]), own
            if own.stop < columns:
                self.residual -= product(self.inputs[..., own], self.weights[:, own] - before)

    def hold_bias(self, bias: np.ndarray, own: slice) -> System:
        """Let a stretch of weights make up for a coarsely rounded bias. Round them by the system returned."""
        mean = self._input_mean[..., own]
        system, miss = System(self.inputs[..., own], mean), (self.bias - bias).reshape(len(mean), 1, -1)
        self.weights[:, own] += system.divide(self.inputs.shape[1] * mean.swapaxes(1, 2) @ miss)
        return system

    def restore_spread(self) -> None:
        """Least squares shrinks what it cannot predict, which starves later layers. Give half back."""
        wanted, got = (
            np.square(array).sum(axis=1, keepdims=True)
            for array in (self.targets, product(self.inputs, self.weights))
        )
        self.weights *= (wanted / (got + 1e-20)).clip(1, 4) ** 0.25

    def sqnr(self) -> float:
        """Of the layer's output with the present weights, errors from upstream included."""
        some = slice(None, None, -(-self.inputs.shape[1] // _SQNR_PATCHES))
        targets = self.targets[:, some]
        noise = np.square(
            product(self.inputs[:, some].copy(), self.weights) - targets, dtype=np.float64
        ).sum()
        return float(10 * np.log10((np.square(targets, dtype=np.float64).sum() + 1e-30) / (noise + 1e-30)))
