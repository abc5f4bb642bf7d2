"""Plans made by plain min-max rounding, so that a backend's tests do not rest on the quantizer."""

import numpy as np
import onnx
import onnx_ir as ir

from edgekit.backends import backend_for
from edgekit.compress.plan import Grid, Plan
from edgekit.graph.edit import Builder
from edgekit.graph.layers import layers_of
from edgekit.graph.load import fix_shapes
from edgekit.target import load_target
from tests.graphs import Net, random_feed, run

NO_IMAGE = {"task": None, "image": None, "output": {"decoder": None, "index": 0}}


def planned(proto, target, precision, feed=None, overrides=None):
    """(backend, plan) for a legal model."""
    backend = backend_for(load_target(target, overrides))
    model = fix_shapes(ir.from_proto(proto), {})
    legality, rules = backend.legalise(model), backend.target.quantization
    assert not legality.refused
    seen = _values(model, feed or random_feed(model))
    plan = Plan(model, precision, peaks={name: float(np.abs(array).max()) for name, array in seen.items()})
    for layer in [] if precision.startswith("fp") else layers_of(model):
        wide = layer.in_channels >= rules.min_input_channels and layer.name not in legality.float_only
        if integer := wide and rules.placement == "layers":
            grid = _activation_grid(seen[layer.input.name], 4 if precision == "w4a4" else 8, rules.symmetric)
            quantized = Builder(layer.node).op("Identity", layer.input)
            layer.node.replace_input_with(0, quantized)
            plan.grids[quantized.name] = grid
            plan.integer.add(layer.name)
        per_channel = (layer.node.op_type in rules.per_channel or not integer) and not (
            layer.transposed and layer.groups > 1
        )
        axes = tuple(axis for axis in range(layer.weight.ndim) if axis != layer.transposed or not per_channel)
        top = 127 if precision == "int8" else 7
        widest = np.abs(layer.weight).max(axes, keepdims=True)
        grid = Grid(np.maximum(widest, widest.max() / 1000) / top, 0, -top, top)
        layer.node.inputs[1].const_value = ir.tensor(grid.snap(layer.weight))
        plan.grids[layer.node.inputs[1].name] = grid
    backend.constrain(plan)
    return backend, plan


def _values(model, feed):
    proto = ir.to_proto(model)
    names = [value.name for node in model.graph for value in node.outputs if value.dtype == ir.DataType.FLOAT]
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return dict(zip(names, run(proto, feed), strict=True)) | feed


def _activation_grid(array, bits, symmetric):
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    if symmetric:
        return Grid(np.asarray(np.abs(array).max() / high, np.float32), 0, low, high)
    bottom, top = min(array.min(), 0), max(array.max(), 1e-12)
    scale = np.asarray((top - bottom) / (high - low), np.float32)
    return Grid(scale, int(low - np.rint(bottom / scale)), low, high)


def every_layer(opset=17):
    """A thin stem; depthwise, grouped, strided and transposed convolutions; a shortcut and a Gemm."""
    net = Net((1, 3, 12, 12), opset)
    stem = net.Relu(net.conv(net.x, 3, 32, name="stem"))
    y = net.conv(net.Clip(net.conv(stem, 32, 32, group=32), 0.0, 6.0), 32, 32, 1)
    y = net.Add(y, stem)
    y = net.Add(net.conv(y, 32, 24, strides=[2, 2]), net.conv(y, 32, 24, group=4, strides=[2, 2]))
    weight = net.rng.normal(size=(24, 20, 2, 2)) / 5
    y = net.ConvTranspose(
        net.Mul(y, net.Sigmoid(y)), weight, net.rng.normal(size=20), strides=[2, 2], name="up"
    )
    return net.proto(y, net.gemm(net.Flatten(net.GlobalAveragePool(y)), 20, 10, name="classifier"))


def squares(gain):
    """A root mean square over channels, of values near `gain`."""
    net = Net((1, 8, 4, 4))
    y = net.Conv(net.x, gain * np.eye(8).reshape(8, 8, 1, 1), name="conv")
    power = net.ReduceMean(net.Mul(y, y, name="square"), axes=[1], name="mean")
    return net.proto(net.Relu(net.Div(y, net.Sqrt(power, name="root"), name="divide")))
