"""INT8 as TensorRT reads it (explicit Q/DQ), and the same arithmetic for ONNX Runtime."""

import numpy as np
import onnx_ir as ir

from edgekit.compress.plan import Grid, Plan
from edgekit.graph.edit import Builder
from edgekit.graph.layers import Layer, layers_of
from edgekit.graph.nodes import input_of, name_of


def write_q_dq(plan: Plan) -> None:
    """As 8.x needs it: a pair for each reader, weights in float before their pair, and none on a bias."""
    for layer in layers_of(plan.model):
        if layer.name in plan.integer and (grid := plan.weight_grid(layer)) is not None:
            layer.node.replace_input_with(1, _weight_pair(layer, grid))
    for quantizer, grid in plan.quantizers():
        for reader, index in list(quantizer.outputs[0].uses()):
            build = Builder(reader)
            pair = _pair(build, _clipped(build, input_of(quantizer), grid), grid.scale.reshape(()))
            reader.replace_input_with(index, pair)
        Builder(quantizer).replace(input_of(quantizer))


def write_rounding(plan: Plan) -> None:
    """With no DequantizeLinear in the graph, ONNX Runtime fuses nothing into its own integer kernels."""
    for quantizer, grid in plan.quantizers():
        del plan.grids[name_of(quantizer.outputs[0])]
        build, scale = Builder(quantizer), grid.scale.reshape(())
        whole = build.op("QuantizeLinear", _clipped(build, input_of(quantizer), grid), scale, np.int8(0))
        build.replace(build.op("Mul", build.op("Cast", whole, to=ir.DataType.FLOAT), scale))


def _clipped(build: Builder, value: ir.Value, grid: Grid) -> ir.Value:
    assert grid.zero == 0, "TensorRT has no zero points, so its profiles must be symmetric"
    if grid.bits == 8:
        return value
    return build.op("Clip", value, grid.low * grid.scale.item(), grid.high * grid.scale.item())


def _weight_pair(layer: Layer, grid: Grid) -> ir.Value:
    build, weight = Builder(layer.node), input_of(layer.node, 1)
    if grid.scale.size == 1:
        return _pair(build, weight, grid.scale.reshape(()))
    axis = int(layer.transposed)
    return _pair(build, weight, grid.scale.reshape(layer.weight.shape[axis]), axis=axis)


def _pair(build: Builder, value: ir.Value, scale: np.ndarray, **axis: int) -> ir.Value:
    zero = np.zeros(scale.shape, np.int8)
    whole = build.node("QuantizeLinear", [value, scale, zero], axis)
    return build.op("DequantizeLinear", whole.outputs[0], *whole.inputs[1:], **axis)
