"""simulated.onnx against an integer interpreter that reads the written xmodel."""

from dataclasses import replace

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from edgekit.backends.storage import to_bytes
from edgekit.graph.layers import layers_of
from edgekit.graph.load import fix_shapes
from tests.backends.vitis.checks import ZCU102, deployed, planned
from tests.backends.vitis.networks import APPROXIMATED, EXACT, between_convolutions, resize
from tests.graphs import Net, op_types, random_feed, run, sqnr
from tests.yolov8 import yolov8

MIDDLES = {**EXACT, **{f"near-{name}": middle for name, (middle, _) in APPROXIMATED.items()}}


def closeness(model, folder, feeds=None, **options):
    feed = feeds[0] if feeds else random_feed(model)
    outputs = deployed(planned(model, feeds, **options), folder, feed)
    return min(map(sqnr, run(model, feed), outputs, strict=True))


@pytest.mark.parametrize("name", MIDDLES)
def test_bit_exact_and_near_the_float_model(name, tmp_path):
    net, y = between_convolutions(MIDDLES[name])
    floor = min(22, APPROXIMATED[name[5:]][1] - 2) if name.startswith("near-") else 22
    assert closeness(net.model(y), tmp_path) > floor


def test_yolov8(tmp_path):
    assert closeness(fix_shapes(ir.from_proto(yolov8()), {}), tmp_path) > 20


def test_ties_round_up_and_sums_saturate(tmp_path):
    net = Net((1, 1, 1, 6))
    plan = planned(net.model(net.Conv(net.x, np.full((1, 1, 1, 1), 1.5))))
    for node, grid in plan.quantizers():
        plan.grids[node.outputs[0].name] = replace(grid, scale=np.asarray(1, np.float32))
    ZCU102.constrain(plan)
    (result,) = deployed(plan, tmp_path, {"x": np.float32([[[[-2.5, 2.5, -1, 1, 100, -300]]]])})
    assert result.ravel().tolist() == [-3, 5, -1, 2, 127, -128]


def test_sums_beyond_float32(tmp_path):
    """Half of the products add up to 2**25 before the other half takes that away again."""
    net = Net((1, 600, 3, 3))
    weight = net.rng.integers(120, 128, size=(64, 600, 3, 3)) / 128
    weight[:, 300:] = net.rng.integers(-1, 2, size=(64, 300, 3, 3)) / 128 - weight[:, :300].clip(
        max=126 / 128
    )
    feeds = [{"x": np.float32(net.rng.integers(124, 128, size=(1, 600, 3, 3)))} for _ in range(4)]
    plan = planned(net.model(net.Conv(net.x, weight)), feeds)
    assert "Slice" in op_types(ZCU102.simulate(plan))
    for feed in feeds:
        deployed(plan, tmp_path, feed)


@pytest.mark.parametrize("seed", range(12))
def test_any_fix_points_are_brought_into_range(seed, tmp_path):
    net = Net()
    six = net.Clip(net.conv(net.x, 3, 8), 0.0, 6.0)
    leaky = net.LeakyRelu(net.conv(six, 8, 8), alpha=0.1)
    swish = net.Mul(leaky, net.HardSigmoid(leaky, alpha=1 / 6))
    gate = net.HardSigmoid(net.conv(net.GlobalAveragePool(swish), 8, 8, 1), alpha=1 / 6)
    mixed = net.Add(net.Mul(swish, gate), net.HardSigmoid(swish, alpha=1 / 6))
    joined = net.MaxPool(net.Concat(six, mixed, axis=1), kernel_shape=[2, 2], strides=[2, 2])
    model = net.model(net.conv(resize(net, joined, [2, 2], "linear"), 16, 4), mixed)
    plan, random = planned(model), np.random.default_rng(seed)
    for node, grid in plan.quantizers():
        moved = grid.scale * 2.0 ** random.integers(-1 - seed, 2 + seed)
        plan.grids[node.outputs[0].name] = replace(grid, scale=np.asarray(moved, np.float32))
    ZCU102.constrain(plan)
    deployed(plan, tmp_path, random_feed(model))


@pytest.mark.parametrize(("weight", "bias"), [(0, 0), (0, 3), (1e-7, 50), (300, 1e-6)])
def test_degenerate_layers(weight, bias, tmp_path):
    net = Net()
    odd = net.Conv(net.x, net.rng.normal(size=(8, 3, 1, 1)) * weight, net.rng.normal(size=8) * bias)
    assert closeness(net.model(net.Add(net.conv(odd, 8, 4), net.conv(net.x, 3, 4))), tmp_path) > 22


def test_selection_comes_through_quantization_unchanged():
    net = Net((1, 8, 6, 6))
    plan = planned(
        net.model(net.conv(net.Add(net.x, net.Gather(net.x, [3, 1, 2, 0, 7, 7, 5, 4], axis=1)), 8, 4))
    )
    selection = layers_of(plan.model)[0]
    assert set(np.unique(selection.weight)) == {0, 1} and not selection.bias.any()


def test_channels_last_input_with_its_normalisation(tmp_path):
    net = Net((1, 10, 12, 3))
    planes = net.Transpose(net.Div(net.Sub(net.x, [0.2, 0.1, -0.3]), [1.0, 2.0, 0.5]), perm=[0, 3, 1, 2])
    y = net.Transpose(net.conv(planes, 3, 4), perm=[0, 2, 3, 1])
    assert closeness(net.model(y), tmp_path) > 25


def test_a_vector_as_second_input(tmp_path):
    net = Net()
    pooled = net.Flatten(net.GlobalAveragePool(net.Relu(net.conv(net.x, 3, 8))))
    joined = net.Concat(pooled, net.Relu(net.gemm(net.input("speed", (1, 5)), 5, 4)), axis=1)
    assert closeness(net.model(net.Softmax(net.gemm(joined, 12, 3))), tmp_path) > 25


def test_4_bit_weights_are_packed_in_the_simulation_only(tmp_path):
    net = Net()
    model = net.model(net.conv(net.Relu(net.conv(net.Relu(net.conv(net.x, 3, 32)), 32, 32)), 32, 4))
    plan = planned(model, precision="w4a8")
    deployed(plan, tmp_path, random_feed(model))
    stored = onnx.load_from_string(to_bytes(ZCU102.simulate(plan))).graph.initializer
    (packed,) = [tensor for tensor in stored if tensor.data_type == onnx.TensorProto.INT4]
    assert len(packed.raw_data) == 32 * 32 * 9 // 2


@pytest.mark.parametrize("gain", [2, 40])
def test_relu6_after_sums_that_are_coarser_than_its_least_fix_point(gain, tmp_path):
    net = Net()
    model = net.model(net.Clip(net.Conv(net.x, net.rng.normal(size=(8, 3, 1, 1)) * gain), 0.0, 6.0))
    feeds = [{"x": 80 * random_feed(model, seed)["x"]} for seed in range(4)]
    (ours,), (exact,) = deployed(planned(model, feeds), tmp_path, feeds[0]), run(model, feeds[0])
    assert ours.max() == 6 and np.mean(ours == exact) > 0.9
