"""Adam in the eigenbasis of each weight's gradients: the SOAP method of Vyas et al., 2024.

A deployed graph has no normalisation left, so a layer's inputs are far from white. Plain Adam then has to
creep, or it would overshoot along their mean; turned to the gradients' own axes, it takes full steps.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.9, 0.99  # of the gradients, and of their squares
_LONGEST_AXIS = 1024  # a longer one costs more to turn than that gains
_SHORT_ROW = 256  # up to here, a filter's channels and taps are turned as one axis
_WATCH_EVERY = 4  # steps
_MOST_BETWEEN_TURNS = 64


class Optimiser:
    def __init__(self, parameters: Iterable[Tensor], dtype: torch.dtype, rate: float) -> None:
        """`dtype` serves for the matrix products."""
        self._states = [_State(parameter, dtype) for parameter in parameters]
        self._rate, self._steps, self._next_turn = rate, 0, 1

    @torch.no_grad()
    def step(self, share: float) -> None:
        """At that share of the rate."""
        self._steps += 1
        turning = self._steps == self._next_turn
        if turning:
            self._next_turn += min(self._steps, _MOST_BETWEEN_TURNS)
        rate = share * self._rate * (1 - _MEMORY**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        for state in self._states:
            if self._steps <= _WATCH_EVERY**2 or self._steps % _WATCH_EVERY == 0:
                state.watch()
            if turning:
                state.turn()
            state.step(rate)


class _State:
    """One parameter. Its moments are held in the turned basis."""

    def __init__(self, parameter: Tensor, dtype: torch.dtype) -> None:
        self._parameter, self._dtype = parameter, dtype
        rows = parameter.reshape(len(parameter), -1)
        whole = rows.shape[1] <= _SHORT_ROW
        self._shape = (
            rows.shape if whole else (len(rows), rows.shape[1] // parameter.shape[1], parameter.shape[1])
        )
        self._mean, self._square = (parameter.new_zeros(self._shape) for _ in range(2))
        axes = [axis for axis, size in enumerate(self._shape) if 1 < size <= _LONGEST_AXIS]
        self._bases = {
            axis: torch.eye(self._shape[axis]).to(parameter) for axis in axes if parameter.ndim > 1
        }
        self._covariances = {axis: torch.zeros_like(basis) for axis, basis in self._bases.items()}
        self._fast = self._bases

    def watch(self) -> None:
        for axis, covariance in self._covariances.items():
            rows = self._gradient().to(self._dtype).movedim(axis, 0).flatten(1)
            covariance.lerp_((rows @ rows.T).float(), 0.05)

    def turn(self) -> None:
        bases = {axis: _eigenvectors(covariance) for axis, covariance in self._covariances.items()}
        changes = {axis: self._bases[axis].T @ basis for axis, basis in bases.items()}
        self._mean = _along(self._mean, changes)
        self._square = _along(self._square, {axis: change.square() for axis, change in changes.items()})
        self._bases, self._fast = bases, {axis: basis.to(self._dtype) for axis, basis in bases.items()}

    def step(self, rate: float) -> None:
        gradient = _along(self._gradient().to(self._dtype), self._fast).float()
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._square.lerp_(gradient.square_(), 1 - _MEMORY)
        move = (self._square + 1e-24).rsqrt_().mul_(self._mean).to(self._dtype)
        move = _along(move, {axis: basis.T for axis, basis in self._fast.items()})
        parameter = _as_stored(self._parameter)
        parameter.sub_(move.reshape(parameter.shape), alpha=rate)

    def _gradient(self) -> Tensor:
        gradient = self._parameter.grad
        return torch.zeros_like(self._mean) if gradient is None else _as_stored(gradient).reshape(self._shape)


def _as_stored(weight: Tensor) -> Tensor:
    """A filter's channels lie last in memory."""
    return weight.movedim(1, -1) if weight.ndim == 4 else weight


def _eigenvectors(covariance: Tensor) -> Tensor:
    # In float64, since dead channels make repeated eigenvalues, on which float32 may fail to converge.
    vectors: Tensor = torch.linalg.eigh(covariance.double()).eigenvectors
    return vectors.float()


def _along(tensor: Tensor, matrices: dict[int, Tensor]) -> Tensor:
    """Multiply along each axis by its matrix. Axes take turns at the front, so that nothing is copied."""
    shape: Sequence[int] = tensor.shape
    for axis, size in enumerate(shape):
        rows = tensor.reshape(size, -1).T
        tensor = rows @ matrices[axis] if axis in matrices else rows
    return tensor.reshape(shape)
