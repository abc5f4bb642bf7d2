import json

import numpy as np
import pytest

from edgekit.runtime.decode import Classification, Depth, Detections, Regression, Segmentation
from edgekit.runtime.overlay import caption, draw, summary

NAMES = ["cat", "dog"]
BOXES = Detections(np.float32([[20, 30, 50, 55]]), np.float32([0.9]), np.array([1]))
NO_BOXES = Detections(np.zeros((0, 4), np.float32), np.zeros(0), np.zeros(0, int))


@pytest.mark.parametrize(
    ("prediction", "line"),
    [
        (Classification(np.array([0.1, 0.2, 0.7])), "class 2 70%, dog 20%, cat 10%"),
        (Segmentation(np.uint8([[1, 1, 1, 0]]).repeat(64, 0).repeat(16, 1)), "dog 75%, cat 25%"),
        (BOXES, "dog 90%"),
        (NO_BOXES, "nothing found"),
        (Depth(np.float32([[1, 2, 4, np.nan]]).repeat(64, 0).repeat(16, 1)), "depth 1.0 to 4.0, median 2.0"),
        (Regression(np.array([1.5, np.inf, 3, 4])), "1.5, None, 3.0, and 1 more"),
    ],
)
def test_each_task_has_a_summary_and_a_picture(prediction, line):
    described = summary(prediction, NAMES)
    assert caption(json.loads(json.dumps(described, allow_nan=False))) == line
    frame = np.zeros((64, 64, 3), np.uint8)
    picture = draw(frame, prediction, NAMES)
    assert picture.shape == frame.shape
    assert picture.any() == (prediction is not NO_BOXES)
    assert not frame.any()


def test_a_box_is_drawn_where_it_is():
    picture = draw(np.zeros((64, 64, 3), np.uint8), BOXES, NAMES)
    assert picture[45, 20].any() and picture[55, 35].any() and not picture[45, 35].any()
