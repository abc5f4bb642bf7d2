import numpy as np
import pytest

from tests.backends.rules.proof import counts, rewritten
from tests.graphs import Net


def resized(rule, scales=None, sizes=None, shape=(1, 2, 5, 6), **attributes):
    net = Net(shape, 19)
    inputs = ["", np.array(sizes)] if sizes else [np.array(scales, float)]
    return rewritten(net, net.Resize(net.x, "", *inputs, **attributes), rule)


@pytest.mark.parametrize("rule", ["atc-resize", "tensorrt-resize"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "align_corners", "half_pixel_symmetric"])
@pytest.mark.parametrize("size", [{"scales": [1, 1, 1.7, 0.6]}, {"sizes": [1, 2, 10, 1]}])
def test_every_mode_keeps_its_result(rule, mode, coordinates, size):
    model = resized(rule, **size, mode=mode, coordinate_transformation_mode=coordinates)
    assert not any(node.attributes.get_string("mode") == "cubic" for node in model.graph)


@pytest.mark.parametrize(("mode", "spelling"), [("nearest", "asymmetric"), ("linear", "pytorch_half_pixel")])
def test_a_usual_resize_stays_one_resize_for_atc(mode, spelling):
    (node,) = resized("atc-resize", [1, 1, 2, 2], mode=mode).graph
    assert node.attributes.get_string("coordinate_transformation_mode") == spelling


def test_rounding_that_atc_lacks_becomes_gathers():
    assert counts(resized("atc-resize", sizes=[1, 2, 7, 9], nearest_mode="ceil")) == {"Gather": 2}


def test_antialiasing_axes_and_channels_last():
    assert (
        counts(resized("tensorrt-resize", [0.5, 0.5], mode="linear", antialias=1, axes=[2, 3]))["MatMul"] == 2
    )
    assert counts(resized("atc-resize", [1, 2, 2, 1], mode="linear"))["MatMul"] == 2
