"""The order in which a group's units go: always those that the rest can best stand in for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgekit.compress.prune.groups import Group
from edgekit.graph.layers import Layer

_ROUNDS = 48  # removals go in this many batches
_MOST_CHANNELS = 4096  # beyond this, as after a Flatten, channels are taken to be independent


class Reader:
    """A layer that sums over channels, with the covariance of its input channels."""

    def __init__(self, layer: Layer, units: np.ndarray, rows: np.ndarray, importance: np.ndarray) -> None:
        self.layer, self.units, self.mean = layer, units, rows.mean(axis=0)
        filters = layer.filters * np.sqrt(importance, dtype=np.float32).reshape(layer.groups, -1, 1, 1)
        centred = (rows - self.mean).reshape(len(rows), layer.groups, -1).transpose(1, 2, 0)
        weights = filters.swapaxes(1, 2).reshape(layer.groups, filters.shape[2], -1)
        if layer.in_channels > _MOST_CHANNELS:
            centred, weights = (array.reshape(layer.in_channels, 1, -1) for array in (centred, weights))
        # Both are block-diagonal, [block, channel, channel]: a channel only stands in for those of its group.
        covariance = (centred @ centred.swapaxes(1, 2)).astype(np.float64) / len(rows)
        self.reach = (weights @ weights.swapaxes(1, 2)).astype(np.float64)
        self.reach /= max(float((covariance * self.reach).sum()), 1e-30)  # errors are shares of the output
        variance = np.einsum("bcc->bc", covariance)
        variance += (variance + variance.mean()) / 2 * (0.003 + 0.3 * variance.shape[1] / len(rows)) + 1e-30
        self.precision = np.linalg.inv(covariance)

    def turn(self, axes: np.ndarray) -> None:
        """From now on the layer's input is `axes` times what it was."""
        back = np.linalg.inv(axes)
        self.layer.assign(back.T @ self.layer.filters)
        self.mean = (axes @ self.mean).astype(np.float32)
        self.precision, self.reach = back.T @ self.precision @ back, back.T @ self.reach @ back

    def without(self, gone: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Filters and bias that give the channels `gone` no weight, and predict them from the others."""
        layer, blocks = self.layer, gone.reshape(len(self.precision), -1)
        before = layer.filters
        weights = before.swapaxes(1, 2).reshape(*blocks.shape, -1).copy()
        for block in np.flatnonzero(blocks.any(axis=1)):
            lost = np.flatnonzero(blocks[block])
            weights[block] -= (
                _stand_ins(self.precision[block], lost).T.astype(np.float32) @ weights[block, lost]
            )
            weights[block, lost] = 0
        filters = weights.reshape(before.swapaxes(1, 2).shape).swapaxes(1, 2)
        return filters, layer.bias + layer.response(before - filters, self.mean)


@dataclass(frozen=True)
class Ranking:
    order: np.ndarray  # the group's units, the first to go first
    error: np.ndarray  # summed over the readers, after each number of removals from 0 on


def rank(group: Group, readers: Sequence[Reader]) -> Ranking:
    states = [_Elimination(reader, group.units) for reader in readers]
    left, order, errors = np.ones(len(group.units), bool), [], [0.0]
    batch = -(-len(left) // _ROUNDS)
    while left.any():
        costs = sum((state.costs() for state in states), np.zeros(len(left)))
        cheapest = np.flatnonzero(left)[np.argsort(costs[left], kind="stable")[:batch]]
        lost = sum(state.remove(cheapest) for state in states)
        left[cheapest] = False
        order += cheapest.tolist()
        errors += [lost / len(cheapest)] * len(cheapest)
    return Ranking(group.units[order], np.cumsum(errors))


class _Elimination:
    """Backward elimination. With P the inverse covariance and M = WᵀW, losing channel c costs M_cc / P_cc."""

    def __init__(self, reader: Reader, units: np.ndarray) -> None:
        self._precision, self._reach = reader.precision.copy(), reader.reach.copy()
        places = np.searchsorted(units, reader.units).clip(max=len(units) - 1)
        self._places = np.where(units[places] == reader.units, places, len(units)).reshape(
            len(self._reach), -1
        )
        self._count = len(units)

    def costs(self) -> np.ndarray:
        each = np.einsum("bcc->bc", self._reach) / np.maximum(np.einsum("bcc->bc", self._precision), 1e-300)
        return np.bincount(self._places.ravel(), each.ravel(), self._count + 1)[:-1]

    def remove(self, places: np.ndarray) -> float:
        going, error = np.isin(self._places, places), 0.0
        for block in np.flatnonzero(going.any(axis=1)):
            lost, precision, reach = np.flatnonzero(going[block]), self._precision[block], self._reach[block]
            own = np.ix_(lost, lost)
            error += float(np.trace(np.linalg.solve(precision[own], reach[own])))
            shares = _stand_ins(precision, lost)
            half = reach[lost] - reach[own] @ shares / 2
            reach -= np.vstack([shares, half]).T @ np.vstack([half, shares])
            precision -= precision[:, lost] @ shares
            precision[lost, lost] = 1
        return error


def _stand_ins(precision: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """T such that W - W[:, lost] T is the best weight without the lost channels."""
    return np.asarray(np.linalg.solve(precision[np.ix_(lost, lost)], precision[lost]))
