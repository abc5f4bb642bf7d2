"""Graphs that exporters really write, through every stage of compression."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.compiling import compile_proto, pictures
from tests.graphs import Net, run, sqnr


def body(net, x=None):
    return net.conv(net.Relu(net.conv(net.Relu(net.conv(x or net.x, 3, 48)), 48, 48)), 48, 8)


def suppression():
    net = Net()
    rows = net.Reshape(result := body(net), [1, 8, -1])
    boxes, scores = net.Split(rows, axis=1, outputs=2)
    kept = net.NonMaxSuppression(net.Transpose(boxes, perm=[0, 2, 1]), net.Sigmoid(scores), [5], [0.5], [0.6])
    return net.proto(result, kept, net.Mul(net.Cast(kept, to=TensorProto.FLOAT), 2.0))


def branch():
    net = Net()
    features = net.Relu(net.conv(net.x, 3, 48))

    def arm(op):
        output = helper.make_tensor_value_info(op, TensorProto.FLOAT, [1, 48, 16, 16])
        return helper.make_graph([helper.make_node(op, [features], [op])], op, [], [output])

    bright = net.Greater(net.ReduceMax(features, keepdims=0), 0.0)
    chosen = net.If(bright, then_branch=arm("Abs"), else_branch=arm("Neg"))
    return net.proto(net.conv(net.Relu(net.conv(net.Add(chosen, features), 48, 48)), 48, 8))


def tapped():
    net = Net()
    features = net.Relu(before := net.conv(net.x, 3, 48))
    return net.proto(net.conv(net.Relu(net.conv(features, 48, 48)), 48, 8), features, before)


def attention():
    net = Net(opset=20)
    x = net.Transpose(
        net.Reshape(net.conv(net.x, 3, 32, kernel=4, strides=[4, 4], pads=[0] * 4), [1, 32, 16]),
        perm=[0, 2, 1],
    )
    x = net.Concat(net.rng.normal(size=(1, 1, 32)), x, axis=1)

    def dense(value, inputs, outputs):
        return net.Add(
            net.MatMul(value, net.rng.normal(size=(inputs, outputs)) / inputs**0.5), np.ones(outputs)
        )

    normal = net.LayerNormalization(x, np.ones(32), np.zeros(32))
    query, key, value = (
        net.Transpose(net.Reshape(dense(normal, 32, 32), [1, 17, 2, 16]), perm=[0, 2, 1, 3]) for _ in range(3)
    )
    weights = net.Softmax(net.Div(net.MatMul(query, net.Transpose(key, perm=[0, 1, 3, 2])), 8.0))
    x = net.Add(
        x,
        dense(net.Reshape(net.Transpose(net.MatMul(weights, value), perm=[0, 2, 1, 3]), [1, 17, 32]), 32, 32),
    )
    x = net.Add(x, dense(net.Gelu(dense(x, 32, 128)), 128, 32))
    return net.proto(dense(net.Gather(x, 0, axis=1), 32, 10))


def newest():
    net = Net(opset=24)
    return net.proto(body(net, net.HardSwish(net.Swish(net.x))))


def arithmetic():
    net = Net()
    x = net.Relu(net.conv(net.x, 3, 48))
    x = net.Add(net.Mul(x, x), net.rng.normal(size=(1, 1, 16, 16)))
    x = net.Concat(net.Add(x, x), net.rng.normal(size=(1, 2, 16, 16)), axis=1)
    x = net.Relu(net.AveragePool(net.LeakyRelu(net.conv(x, 50, 48)), kernel_shape=[2, 2]))
    return net.proto(net.conv(net.HardSigmoid(net.conv(x, 48, 48)), 48, 8))


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 24),
        ({"effort": "fast", "overrides": {}}, 24),
        ({"precision": "w4a8", "prune": 0.1}, 8),
        ({"precision": "w4a4"}, 5),
    ],
)
@pytest.mark.parametrize("build", [suppression, branch, tapped, attention, newest, arithmetic])
def test_it_compiles_and_stays_close(tmp_path, build, options, least):
    proto, feed = build(), {"x": pictures(1, seed=9)}
    path = compile_proto(tmp_path, proto, **options).bundle / "simulated.onnx"
    onnx.checker.check_model(path)
    assert [value.name for value in onnx.load(path).graph.output] == [
        value.name for value in proto.graph.output
    ]
    assert sqnr(run(proto, feed)[0], run(path, feed)[0]) > least


@pytest.mark.parametrize("build", [suppression, branch, tapped, attention, arithmetic])
def test_layers_can_be_ranked_and_lifted(tmp_path, monkeypatch, build):
    monkeypatch.setattr("edgekit.pipeline.judge._DEFAULT_AIM_DB", 70.0)
    layers = compile_proto(tmp_path, build(), max_drop=None, effort="fast").manifest["layers"]
    assert {layer["precision"] for layer in layers} == {"fp32"}


def test_one_calibration_sample_is_enough_to_compile(tmp_path):
    proto, feed = tapped(), {"x": pictures(1)}
    result = compile_proto(tmp_path, proto, pictures(1), max_drop=None, prune=0.2)
    assert not result.manifest["figures"]["fidelity"]["held_aside"]
    assert sqnr(run(proto, feed)[0], run(result.bundle / "simulated.onnx", feed)[0]) > 8
