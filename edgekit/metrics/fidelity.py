"""How close one model's outputs are to another's, where there are no labels."""

from collections.abc import Iterable, Sequence

import numpy as np

from edgekit.runtime.decode import Classification, Detections, Prediction, Segmentation

Outputs = Sequence[np.ndarray]
_MOST_DB = 200.0  # stands for no noise at all, which JSON cannot hold


class Noise:
    """Each output's error, against how much that output varies. A large constant level earns no credit."""

    def __init__(self) -> None:
        self._sums: list[np.ndarray] = []

    def add(self, expected: Outputs, actual: Outputs) -> None:
        self._sums.append(np.array([_sums(*pair) for pair in zip(expected, actual, strict=True)]))

    def relative(self) -> list[float]:
        count, total, squares, error = np.sum(self._sums, axis=0).T
        spread = np.maximum(squares - total**2 / np.maximum(count, 1), 1e-4 * squares + 1e-30)
        return [float(ratio) for ratio in np.nan_to_num(error / spread, nan=1e20, posinf=1e20)]


def decibels(relative_noise: float) -> float:
    return min(_MOST_DB, float(-10 * np.log10(relative_noise + 1e-30)))


def relative_noise(expected: Iterable[Outputs], actual: Iterable[Outputs]) -> list[float]:
    noise = Noise()
    for pair in zip(expected, actual, strict=True):
        noise.add(*pair)
    return noise.relative()


def _sums(expected: np.ndarray, actual: np.ndarray) -> list[float]:
    # Ids, and lists whose length depends on the data, have no noise to speak of.
    if expected.dtype.kind != "f" or expected.shape != actual.shape:
        return [0, 0, 0, 0]
    finite = np.isfinite(expected)
    wanted = expected[finite].astype(np.float64)
    error = actual[finite] - wanted
    return [wanted.size, wanted.sum(), np.einsum("i,i", wanted, wanted), np.einsum("i,i", error, error)]


def agreement(expected: Prediction, actual: Prediction) -> tuple[float, float]:
    """(agreeing, all) among a frame's classes, pixels or boxes; (0, 0) for tasks that make no choice."""
    if isinstance(expected, Classification) and isinstance(actual, Classification):
        return float(expected.scores.argmax() == actual.scores.argmax()), 1
    if isinstance(expected, Segmentation) and isinstance(actual, Segmentation):
        return float(np.mean(expected.mask == actual.mask)), 1
    if isinstance(expected, Detections) and isinstance(actual, Detections):
        same = (_overlaps(expected.boxes, actual.boxes) > 0.5) & (expected.classes[:, None] == actual.classes)
        return float(same.any(axis=0).sum() + same.any(axis=1).sum()), sum(same.shape)
    return 0, 0


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(min=0).prod(axis=2)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second)]
    return np.asarray(shared / (areas[0][:, None] + areas[1] - shared + 1e-9))
