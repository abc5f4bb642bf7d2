"""A plan as the Q/DQ graph that ONNX Runtime turns into its integer kernels."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from edgekit.backends.storage import allow_packing, narrowest, store_as_integers
from edgekit.compress.plan import Plan
from edgekit.compress.quantize.grids import BIAS_ROOM
from edgekit.compress.quantize.literal import round_to
from edgekit.graph.edit import Builder, store, tidy
from edgekit.graph.layers import Layer, as_layer
from edgekit.graph.nodes import (
    attribute,
    clip_bounds,
    constant,
    input_of,
    is_float,
    is_op,
    name_of,
    sole_consumer,
)


def write_qdq(plan: Plan) -> ir.Model:
    """Consumes `plan`."""
    allow_packing(plan)
    for node in list(plan.model.graph):
        if is_op(node, "MaxPool"):
            _pool_before_rounding(plan, node)
        elif is_op(node, "PRelu"):
            _spell_out_prelu(node)
        elif node.name not in plan.integer:
            _shield(plan, node)
        elif is_op(node, "HardSigmoid"):
            _lower_hard_sigmoid(plan, node)
        elif is_op(node, "Relu", "Clip"):
            _drop_activation(plan, node)
    for node in list(plan.model.graph):
        if node.name in plan.integer:
            _store_operands(plan, node)
    store_as_integers(plan)
    for node, grid in plan.quantizers():
        build = Builder(node)
        build.replace(round_to(build, input_of(node), grid))
    tidy(plan.model)
    return plan.model


def _shield(plan: Plan, node: ir.Node) -> None:
    """ONNX Runtime quantizes, in its own way, a float layer that it finds between two quantizers."""
    layer = as_layer(node)
    if layer is None or plan.grid(layer.input) is None:
        return
    after = sole_consumer(layer.output)
    if is_op(after, "Relu", "Clip"):
        after = sole_consumer(after.outputs[0])
    if after is not None and plan.grid(after.outputs[0]) is not None:
        node.replace_input_with(0, Builder(node).op("Sum", layer.input))


def _pool_before_rounding(plan: Plan, node: ir.Node) -> None:
    """ONNX Runtime pools bytes thirty times slower unless an integer layer has just made them.

    Rounding keeps order, so pooling the floats gives the same result. The Sum stops the runtime from
    moving the next quantizer in front of the pool again.
    """
    source, quantizer = input_of(node), sole_consumer(node.outputs[0])
    if node.name in plan.integer and is_op(before := source.producer(), "Identity"):
        source = input_of(before)
    after_integers = (producer := source.producer()) is not None and producer.name in plan.integer
    if quantizer is not None and plan.grid(quantizer.outputs[0]) is not None and not after_integers:
        node.replace_input_with(0, source)
        quantizer.replace_input_with(0, Builder(quantizer).op("Sum", node.outputs[0]))


def _spell_out_prelu(node: ir.Node) -> None:
    """ONNX Runtime's own PRelu branches on every element, and takes several times as long as these."""
    source, slope, build = input_of(node), constant(node.inputs[1]), Builder(node)
    if slope is None or not is_float(source):
        return
    if slope.max() <= 1:
        build.replace(build.op("Max", source, build.op("Mul", source, slope)))
    else:
        below = build.op("Mul", build.op("Min", source, 0.0), slope)
        build.replace(build.op("Add", build.op("Max", source, 0.0), below))


def _drop_activation(plan: Plan, node: ir.Node) -> None:
    """A grid that lies within an activation's bounds does its work; ONNX Runtime fuses nothing else."""
    quantizer = sole_consumer(node.outputs[0])
    grid = None if quantizer is None else plan.grid(quantizer.outputs[0])
    bounds = clip_bounds(node)
    if grid is None or bounds is None or plan.grid(node.inputs[0]) is not None:
        return
    ends = (np.array([grid.low, grid.high]) - grid.zero) * grid.scale
    if ends[0] >= bounds[0] - grid.scale / 2 and ends[1] <= bounds[1] + grid.scale / 2:
        Builder(node).replace(input_of(node))


def _lower_hard_sigmoid(plan: Plan, node: ir.Node) -> None:
    """alpha x + beta has integer kernels, and the quantizer after it clips to 0..1."""
    slope, middle = np.float32(attribute(node, "alpha", 0.2)), np.float32(attribute(node, "beta", 0.5))
    source, build = input_of(node), Builder(node)
    if (grid := plan.grid(source)) is None:  # fused into the layer before
        layer = as_layer(source.producer())
        assert layer is not None
        _fold_affine(plan, layer, float(slope), float(middle))
        build.replace(source)
        return
    zero = np.uint8(grid.zero + 128)
    sloped = build.op(
        "DequantizeLinear", build.op("QuantizeLinear", source, grid.scale, zero), grid.scale * slope, zero
    )
    build.replace(build.op("Add", sloped, build.op("DequantizeLinear", np.uint8(1), middle, np.uint8(0))))
    plan.integer.discard(name_of(node))


def _fold_affine(plan: Plan, layer: Layer, slope: float, shift: float) -> None:
    """The weights keep their integers, unless they are so small that the new bias would pass 32 bits."""
    layer.scale_outputs(np.full(layer.out_channels, slope), shift)
    weight, bias = (name_of(input_of(layer.node, index)) for index in (1, 2))
    growth = np.maximum(slope, np.abs(layer.bias) / plan.grids[bias].scale / BIAS_ROOM)
    for name in (weight, bias):
        scale = plan.grids[name].scale
        factor = growth.reshape(scale.shape) if scale.ndim else growth.max()
        plan.grids[name] = replace(plan.grids[name], scale=np.asarray(scale * factor, np.float32))


def _store_operands(plan: Plan, node: ir.Node) -> None:
    layer = as_layer(node)
    for index, value in enumerate(node.inputs):
        array, grid = constant(value), plan.grid(value)
        if value is None or array is None or grid is None:
            continue
        build, whole = Builder(node), grid.integers(array)
        if layer is None:
            store(value, (whole.astype(np.int16) + 128).astype(np.uint8))
            real = build.op("DequantizeLinear", value, grid.scale, np.uint8(grid.zero + 128))
        else:
            store(value, narrowest(grid, whole))
            stored = build.op("Cast", value, to=ir.DataType.INT8) if grid.bits <= 4 else value
            scale = grid.scale.reshape(-1) if grid.scale.ndim else grid.scale
            zero = [np.zeros(scale.shape, np.int8)] if index == 1 else []
            real = build.op("DequantizeLinear", stored, scale, *zero, axis=0)
        node.replace_input_with(index, real)
