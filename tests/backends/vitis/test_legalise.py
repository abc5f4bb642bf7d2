import numpy as np
import onnx
import onnx_ir as ir
import pytest

from edgekit.backends import backend_for
from edgekit.graph.load import fix_shapes
from edgekit.target import load_target
from tests.backends.vitis.checks import ZCU102
from tests.backends.vitis.networks import APPROXIMATED, EXACT, between_convolutions, excited, resize
from tests.graphs import Net, assert_same, op_types, random_feed, run, sqnr
from tests.yolov8 import yolov8


def legalised(net, *outputs):
    model = net.model(*outputs)
    return model, ZCU102.legalise(model)


def ops_on_host(model, legality):
    return [node.op_type for node in model.graph if node.name in legality.host]


@pytest.mark.parametrize("opset", [13, 17])
@pytest.mark.parametrize("name", EXACT)
def test_exact_rules_keep_the_result_and_leave_nothing_to_the_cpu(name, opset):
    net, y = between_convolutions(EXACT[name], opset)
    model, legality = legalised(net, y)
    assert not legality.refused and not legality.host
    assert not ZCU102.approximate(model, legality.host)
    onnx.checker.check_model(ir.to_proto(model))
    assert_same(net.proto(y), model)


@pytest.mark.parametrize("name", APPROXIMATED)
def test_inexact_rules_are_kept_apart_and_named(name):
    middle, floor = APPROXIMATED[name]
    net, y = between_convolutions(middle)
    model, legality = legalised(net, y)
    assert not legality.refused and all(done.exact for done in legality.rewrites)
    assert_same(net.proto(y), model)
    (done,) = ZCU102.approximate(model, legality.host)
    feed = random_feed(model)
    assert not done.exact
    assert floor < sqnr(run(net.proto(y), feed)[0], run(model, feed)[0]) < 100


@pytest.mark.parametrize("name", ["silu", "sigmoid-gate", "tanh"])
def test_one_hard_sigmoid_is_fewer_nodes_and_more_error(name):
    net, y = between_convolutions(APPROXIMATED[name][0])
    one, two = legalised(net, y)[0], legalised(net, y)[0]
    backend_for(load_target("zcu102", {"operators": {"hard_sigmoids": 1}})).approximate(one, frozenset())
    ZCU102.approximate(two, frozenset())
    feed = random_feed(one)
    rough, fine = (sqnr(run(net.proto(y), feed)[0], run(model, feed)[0]) for model in (one, two))
    assert len(one.graph) < len(two.graph) and 20 < rough < fine - 2


@pytest.mark.parametrize(
    "middle",
    [
        lambda net, x: net.Elu(x, name="odd"),
        lambda net, x: net.Softmax(x, axis=1, name="odd"),
        lambda net, x: net.Add(x, net.rng.normal(size=(1, 8, 12, 16)), name="odd"),
        lambda net, x: net.Concat(x, x, axis=2, name="odd"),
        lambda net, x: net.MaxPool(x, kernel_shape=[2, 2], dilations=[2, 2], name="odd"),
        lambda net, x: resize(net, x, [1.5, 1.5], "linear", name="odd"),
        lambda net, x: net.Reshape(net.Exp(net.Reshape(x, [1, -1], name="odd")), [1, 8, 12, 16]),
    ],
)
def test_a_split_is_reported_by_node_before_compiling(middle):
    _, legality = legalised(*between_convolutions(middle))
    (finding,) = legality.refused
    assert finding.node == "odd"
    assert "would split the model" in str(finding) and "end the model at MaxPool 'maxpool1'" in str(finding)


def test_a_fixed_batch_is_refused():
    net = Net((4, 3, 8, 8))
    (finding,) = legalised(net, net.conv(net.x, 3, 4))[1].refused
    assert "batch of 4" in finding.problem


def test_a_tail_cannot_read_the_input_or_do_an_unknown_operator():
    net = Net()
    (finding,) = legalised(net, net.Div(net.x, net.conv(net.x, 3, 3), name="ratio"))[1].refused
    assert finding.node == "ratio"
    net = Net()
    (finding,) = legalised(net, net.Sin(net.conv(net.x, 3, 3), name="wave"))[1].refused
    assert finding.node == "wave"


def test_a_decoder_stays_as_it_is_on_the_cpu():
    net = Net()
    scores, boxes = net.Split(net.conv(net.x, 3, 9), [5, 4], axis=1, outputs=2)
    y = net.Concat(net.Mul(net.Tanh(boxes), 300.0), net.Sigmoid(scores), axis=1)
    model, legality = legalised(net, y)
    assert ops_on_host(model, legality) == ["Tanh", "Mul", "Sigmoid", "Concat"]
    assert op_types(model).count("Conv") == 2
    assert not ZCU102.approximate(model, legality.host)


def test_yolov8_is_cut_at_its_last_convolutions():
    model = fix_shapes(ir.from_proto(yolov8()), {})
    legality = ZCU102.legalise(model)
    assert not legality.refused
    assert_same(yolov8(), model)
    leaving = [
        node
        for node in model.graph
        if node.name not in legality.host and any(after.name in legality.host for after in node.successors())
    ]
    assert [node.op_type for node in leaving] == ["Conv"] * 6


def test_unconfirmed_rules_are_shown():
    net, y = between_convolutions(lambda net, x: resize(net, excited(net, x, net.Sigmoid), [2, 2], "nearest"))
    findings = legalised(net, y)[1].unconfirmed
    assert [finding.op for finding in findings] == ["Mul", "Resize"]
    assert "broadcast Mul" in findings[0].problem


def test_more_filters_than_the_dpu_has():
    net = Net((1, 3, 2, 2))
    y = net.gemm(net.Flatten(net.conv(net.x, 3, 4)), 16, 5000)
    model, legality = legalised(net, y)
    assert not legality.refused
    assert op_types(model) == ["Conv", "Conv", "Conv", "Concat", "Reshape"]
    assert_same(net.proto(y), model)


def test_a_map_flattened_channels_last_meets_the_right_weights():
    net = Net((1, 3, 4, 5))
    rows = net.Reshape(net.Transpose(net.conv(net.x, 3, 6), perm=[0, 2, 3, 1]), [1, -1])
    y = net.MatMul(rows, net.rng.normal(size=(120, 7)).astype(np.float32))
    model, _ = legalised(net, y)
    assert op_types(model) == ["Conv", "Conv", "Reshape"]
    assert_same(net.proto(y), model)
