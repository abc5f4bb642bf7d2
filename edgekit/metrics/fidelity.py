"""How close one model's outputs are to another's, where there are no labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from edgekit.runtime.decode import Classification, Detections, Prediction, Segmentation
from edgekit.runtime.nms import overlaps

Outputs = Sequence[np.ndarray]
_MOST_DB = 200.0  # stands for no noise at all, which JSON cannot hold


class Noise:
    """Each output's error, against how much that output varies from sample to sample.

    What is the same for every sample, such as a class's bias or an anchor's place, earns no credit: a
    model that has stopped listening to its input still gets that right.
    """

    def __init__(self) -> None:
        self._outputs: list[_Sums] = []

    def add(self, expected: Outputs, actual: Outputs) -> None:
        self._outputs = self._outputs or [_Sums() for _ in expected]
        for sums, wanted, got in zip(self._outputs, expected, actual, strict=True):
            sums.add(wanted, got)

    def relative(self) -> list[float]:
        return [sums.relative() for sums in self._outputs]


@dataclass
class _Sums:
    count: int = 0
    total: np.ndarray | None = None  # element by element
    squares: float = 0.0
    error: float = 0.0

    def add(self, expected: np.ndarray, actual: np.ndarray) -> None:
        # Ids, and lists whose length depends on the data, have no noise to speak of.
        shape = expected.shape if self.total is None else self.total.shape
        if expected.dtype.kind != "f" or not expected.size or not shape == expected.shape == actual.shape:
            return
        if not (finite := np.isfinite(expected)).all():
            expected, actual = np.where(finite, expected, 0), np.where(finite, actual, 0)
        if self.total is None:
            self.total = np.zeros(shape)
        self.count += 1
        self.total += expected
        self.squares += _sum_of_squares(expected)
        self.error += _sum_of_squares(actual - expected)

    def relative(self) -> float:
        if self.total is None:
            return 0.0
        between = self.squares - _sum_of_squares(self.total) / self.count
        overall = self.squares - self.total.sum() ** 2 / (self.count * self.total.size)
        # Samples may be nearly alike, as a fixed camera's are, or there may be only one.
        spread = max(between, overall / (10 if self.count > 1 else 1), 1e-4 * self.squares, 1e-30)
        return float(np.nan_to_num(self.error / spread, nan=1e20, posinf=1e20))


def _sum_of_squares(array: np.ndarray) -> float:
    """In float64, but with no copy: a large segmenter's scores take hundreds of megabytes."""
    return float(np.einsum("i,i", array.ravel(), array.ravel(), dtype=np.float64))


def decibels(relative_noise: float) -> float:
    return min(_MOST_DB, float(-10 * np.log10(relative_noise + 1e-30)))


def relative_noise(expected: Iterable[Outputs], actual: Iterable[Outputs]) -> list[float]:
    noise = Noise()
    for pair in zip(expected, actual, strict=True):
        noise.add(*pair)
    return noise.relative()


def agreement(expected: Prediction, actual: Prediction) -> tuple[float, float]:
    """(agreeing, all) among a frame's classes, pixels or boxes; (0, 0) for tasks that make no choice."""
    if isinstance(expected, Classification) and isinstance(actual, Classification):
        return float(expected.scores.argmax() == actual.scores.argmax()), 1
    if isinstance(expected, Segmentation) and isinstance(actual, Segmentation):
        return float(np.mean(expected.mask == actual.mask)), 1
    if isinstance(expected, Detections) and isinstance(actual, Detections):
        same = (overlaps(expected.boxes, actual.boxes) > 0.5) & (expected.classes[:, None] == actual.classes)
        return float(same.any(axis=0).sum() + same.any(axis=1).sum()), sum(same.shape)
    return 0, 0
