import cv2
import numpy as np
import pytest

from edgekit.runtime.class_map import enlarged_argmax


@pytest.mark.parametrize("size", [(24, 32), (30, 40), (96, 128), (50, 48), (12, 16), (25, 35)])
@pytest.mark.parametrize("classes", [2, 11, 300])
def test_equals_enlarging_every_score(size, classes):
    planes = np.random.default_rng(classes).standard_normal((classes, 6, 8), np.float32)
    whole = np.stack([cv2.resize(plane, size[::-1]) for plane in planes])
    chosen = np.take_along_axis(whole, enlarged_argmax(planes, size)[None].astype(int), 0)[0]
    assert np.allclose(chosen, whole.max(0), atol=1e-5)


def test_a_class_that_leads_only_between_two_others_is_found():
    planes = np.array([[[1, -1]], [[-1, 1]], [[0.5, 0.5]]], np.float32)
    assert enlarged_argmax(planes, (1, 8)).tolist() == [[0, 0, 0, 2, 2, 1, 1, 1]]


def test_a_map_of_one_class_has_no_boundary_to_work_out():
    planes = np.stack([np.zeros((3, 4), np.float32), np.ones((3, 4), np.float32)])
    assert (enlarged_argmax(planes, (24, 32)) == 1).all()
