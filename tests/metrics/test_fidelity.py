import numpy as np
import pytest

from edgekit.metrics.fidelity import agreement, decibels, relative_noise
from edgekit.runtime.decode import Detections


def test_noise_is_measured_against_what_varies_between_samples():
    expected = [[np.float32([2, -1])], [np.float32([0, -3])]]  # each element is 1 from its mean
    assert relative_noise(expected, [[each + 0.1] for (each,) in expected]) == [pytest.approx(0.01)]
    assert decibels(*relative_noise(expected, [[np.float32([1, -2])]] * 2)) == pytest.approx(0)


def test_a_nan_is_the_worst_noise():
    assert decibels(*relative_noise([[np.float32([1, 2])]], [[np.float32([1, np.nan])]])) == -200


def test_boxes_agree_by_overlap_and_class():
    def found(boxes, classes):
        return Detections(np.float32(boxes), np.ones(len(classes)), np.array(classes))

    first = found([[0, 0, 10, 10], [20, 20, 30, 30]], [1, 2])
    second = found([[1, 0, 10, 10], [20, 20, 30, 30], [50, 50, 60, 60]], [1, 3, 2])
    assert agreement(first, second) == (2, 5)
