"""A plan's quantizers as standard ONNX."""

import numpy as np
import onnx_ir as ir

from edgekit.compress.plan import Grid, Plan
from edgekit.graph.edit import Builder
from edgekit.graph.nodes import input_of, is_op


def quantize_unsigned(build: Builder, value: ir.Value, grid: Grid) -> ir.Value:
    if grid.bits < 8:
        bounds = (float((end - grid.zero) * grid.scale) for end in (grid.low, grid.high))
        value = build.op("Clip", value, *bounds)
    return build.op("QuantizeLinear", value, grid.scale, np.uint8(grid.zero + 128))


def round_to(build: Builder, value: ir.Value, grid: Grid) -> ir.Value:
    whole = quantize_unsigned(build, value, grid)
    quantize = whole.producer()
    assert quantize is not None
    return build.op("DequantizeLinear", whole, *quantize.inputs[1:])


def literal_model(plan: Plan, ties_up: bool = False) -> ir.Model:
    """A copy with Q/DQ pairs for quantizers and float weights, for a `literal` session."""
    plan = plan.copy()
    for node, grid in plan.quantizers():
        build, value = Builder(node), input_of(node)
        if ties_up and _often_ties(value):
            value = build.op("Add", value, float(grid.scale) / 1024)
        build.replace(round_to(build, value, grid))
    return plan.model


def _often_ties(value: ir.Value) -> bool:
    """Half of a sum's results can lie halfway between two steps, so which way they go shifts its mean."""
    node = value.producer()
    return is_op(input_of(node).producer() if is_op(node, "Relu") else node, "Add", "Resize")
