"""Each clean-up gives the expected operators, and the result that ONNX Runtime gives for the original."""

import numpy as np
import pytest

from tests.graphs import Net, assert_same, op_types


def spelled_hard_swish(net):
    x = net.conv(net.x, 3, 4)
    return net.Div(net.Mul(x, net.Clip(net.Add(x, 3.0), 0.0, 6.0)), 6.0)


def transposed(net, **attributes):
    return net.ConvTranspose(net.x, net.rng.normal(size=(3, 4, 3, 3)), strides=[2, 2], **attributes)


def shared_weight(net):
    weight = net.const(net.rng.normal(size=(3, 3, 1, 1)))
    return net.Add(net.batch_norm(net.Conv(net.x, weight), 3), net.Conv(net.Relu(net.x), weight))


def tapped_before_the_norm(net):
    x = net.conv(net.x, 3, 4)
    return net.Add(x, net.batch_norm(x, 4))


def odd_gemm(net):
    flat = net.Transpose(net.Flatten(net.x))
    return net.Gemm(
        flat, net.rng.normal(size=(768, 5)), net.rng.normal(size=(1, 5)), alpha=0.5, beta=2.0, transA=1
    )


CASES = {
    "batch norm": (lambda net: net.batch_norm(net.conv(net.x, 3, 6, group=3), 6), ["Conv"]),
    "batch norm after ConvTranspose": (lambda net: net.batch_norm(transposed(net), 4), ["ConvTranspose"]),
    "constant minus x": (
        lambda net: net.Sub(np.arange(4.0).reshape(4, 1, 1), net.conv(net.x, 3, 4)),
        ["Conv"],
    ),
    "a constant per column": (lambda net: net.Add(net.conv(net.x, 3, 16), np.arange(16.0)), ["Conv", "Add"]),
    "scale before": (lambda net: net.conv(net.Div(net.x, 255.0), 3, 4), ["Conv"]),
    "shift before padding": (lambda net: net.conv(net.Sub(net.x, 2.0), 3, 4), ["Sub", "Conv"]),
    "shift before 1x1": (lambda net: net.conv(net.Sub(net.x, 2.0), 3, 4, kernel=1), ["Conv"]),
    "zero pad": (lambda net: net.conv(net.Pad(net.x, [0, 0, 1, 0, 0, 0, 2, 3]), 3, 4), ["Conv"]),
    "filled pad": (lambda net: net.conv(net.Pad(net.x, [0, 0, 1, 1] * 2, 1.0), 3, 4), ["Pad", "Conv"]),
    "same upper": (lambda net: net.conv(net.x, 3, 4, strides=[2, 2], auto_pad="SAME_UPPER"), ["Conv"]),
    "same lower": (lambda net: net.conv(net.x, 3, 4, kernel=4, auto_pad="SAME_LOWER"), ["Conv"]),
    "transposed same": (lambda net: transposed(net, auto_pad="SAME_UPPER"), ["ConvTranspose"]),
    "output shape": (lambda net: transposed(net, output_shape=[32, 32]), ["ConvTranspose"]),
    "hard-swish": (spelled_hard_swish, ["Conv", "HardSigmoid", "Mul"]),
    "shared weight": (shared_weight, ["Conv", "Relu", "Conv", "Add"]),
    "tapped": (tapped_before_the_norm, ["Conv", "BatchNormalization", "Add"]),
    "gemm": (odd_gemm, ["Reshape", "Gemm"]),
    "matmul": (
        lambda net: net.Add(net.MatMul(net.x, net.rng.normal(size=(16, 5))), np.arange(5.0)),
        ["Reshape", "Gemm", "Reshape"],
    ),
    "mean": (lambda net: net.ReduceMean(net.x, axes=[-1, -2], keepdims=0), ["GlobalAveragePool", "Flatten"]),
    "computed shape": (
        lambda net: net.Reshape(net.Relu(net.Flatten(net.x)), net.Shape(net.x)),
        ["Flatten", "Relu", "Reshape"],
    ),
    "no-ops": (lambda net: net.Identity(net.Dropout(net.Relu(net.x))), ["Relu"]),
}


@pytest.mark.parametrize("case", CASES)
def test_clean_up(case):
    build, expected = CASES[case]
    net = Net()
    output = build(net)
    model = net.model(output)
    assert op_types(model) == expected
    assert model.graph.outputs[0].name == output
    assert_same(net.proto(output), model)
