import numpy as np
import onnx
import onnxruntime as ort
import pytest

from edgekit.backends.onnxruntime.qdq import write_qdq
from edgekit.backends.storage import to_bytes
from edgekit.compress.plan import Grid, Plan
from edgekit.graph.edit import Builder, redirect
from tests.graphs import Net, assert_same, op_types, random_feed, run


def test_a_pool_after_a_float_layer_runs_on_floats_with_the_same_result(tmp_path):
    net = Net()
    y = net.MaxPool(net.conv(net.x, 3, 8), kernel_shape=[2, 2], strides=[2, 2], name="pool")
    plan, grid = Plan(net.model(y), "int8", integer={"pool"}), Grid(np.float32(0.02), -20, -128, 127)
    for node in list(plan.model.graph):
        rounded = Builder(node, after=True).op("Identity", node.outputs[0])
        redirect(node.outputs[0], rounded, keep=[rounded.producer()])
        plan.grids[rounded.name] = grid
    options, feed = ort.SessionOptions(), random_feed(plan.model)
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "as_run.onnx"), 3
    (result,) = ort.InferenceSession(to_bytes(write_qdq(plan)), options).run(None, feed)
    np.testing.assert_allclose(result, grid.snap(run(net.proto(y), feed)[0]), atol=1e-6)
    order = [node.op_type for node in onnx.load(tmp_path / "as_run.onnx").graph.node]
    assert order.index("MaxPool") < order.index("QuantizeLinear")


@pytest.mark.parametrize("slopes", [(0.25, -0.5, 1.0), (0.25, -0.5, 1.5)])
def test_prelu_is_spelled_out(slopes):
    net = Net()
    y = net.PRelu(net.x, np.reshape(slopes, (3, 1, 1)))
    model = write_qdq(Plan(net.model(y), "fp32"))
    assert "PRelu" not in op_types(model)
    assert_same(net.proto(y), model, 1e-7)
