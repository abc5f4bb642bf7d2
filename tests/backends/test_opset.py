import numpy as np
import onnx
import onnx_ir as ir
import pytest

from edgekit.backends.opset import lower_opset
from tests.graphs import Net, assert_same


def ints(*values):
    return np.array(values, np.int64)


SPELLINGS = {
    "reductions": lambda net, x: [
        net.ReduceMax(x, ints(1), keepdims=0),
        net.ReduceSum(x, ints(-1, 1)),
        net.ReduceMean(x),
        net.ReduceL2(x, ints(2), noop_with_empty_axes=1),
    ],
    "squeezes": lambda net, x: [net.Squeeze(net.Neg(net.Unsqueeze(x, ints(2))), ints(0))],
    "uneven split": lambda net, x: net.Split(x, axis=-1, num_outputs=2, outputs=2),
    "softmax": lambda net, x: [net.Softmax(x, axis=1), net.Neg(net.LogSoftmax(x, axis=-2)), net.Softmax(x)],
    "reshape": lambda net, x: [net.Reshape(x, ints(6, -1), allowzero=1)],
    "resize": lambda net, x: [
        net.Resize(x, "", np.array([2.0, 3]), axes=[3, 2], mode="linear", antialias=0),
        net.Resize(x, "", "", ints(8, 10), axes=[2, 3]),
        net.Resize(x, "", np.array([1.0, 1, 2, 2]), ""),
    ],
    "pad": lambda net, x: [net.Pad(x, ints(1, 2), "", ints(-1)), net.Pad(x, ints(1, 0), 2.0, ints(2))],
    "pools": lambda net, x: [
        net.AveragePool(x, kernel_shape=[2, 2], dilations=[1, 1]),
        net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    ],
    "defaults": lambda net, x: [
        net.Cast(net.ArgMax(x, axis=1, select_last_index=0), to=1, saturate=1),
        net.BatchNormalization(x, *np.ones((4, 6)), training_mode=0),
    ],
}


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("case", SPELLINGS)
def test_an_older_opset_computes_the_same(case, opset):
    net = Net((1, 6, 4, 5), 21)
    outputs = SPELLINGS[case](net, net.x)
    model = net.model(*outputs)
    assert lower_opset(model, opset) == []
    proto = ir.to_proto(model)
    onnx.checker.check_model(proto, full_check=True)
    assert proto.opset_import[0].version == opset
    assert [value.name for value in proto.graph.output] == outputs
    assert_same(net.proto(*outputs), proto)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda net, x: net.AveragePool(x, kernel_shape=[2, 2], dilations=[2, 2], name="n"), "dilations"),
        (lambda net, x: net.Pad(x, ints(0, 0, 1, 1, 0, 0, 1, 1), mode="wrap", name="n"), "wraps"),
        (lambda net, x: net.ArgMax(x, select_last_index=1, name="n"), "select_last_index"),
        (lambda net, x: net.Relu(net.Cast(x, to=6), name="n"), "not valid in opset 11"),
        (lambda net, x: net.Trilu(x, name="n"), "does not exist"),
        (
            lambda net, x: net.ScatterElements(
                x, ints(0).reshape(1, 1, 1, 1), np.ones((1, 1, 1, 1)), reduction="add", name="n"
            ),
            "reduction",
        ),
    ],
)
def test_what_an_older_opset_cannot_say_is_named(make, cause):
    net = Net((1, 6, 4, 5), 21)
    (finding,) = lower_opset(net.model(make(net, net.x)), 11)
    assert finding.node == "n" and cause in finding.problem
