"""A plan's quantizers as standard ONNX."""

import numpy as np
import onnx_ir as ir

from edgekit.compress.plan import Grid, Plan
from edgekit.graph.edit import Builder
from edgekit.graph.nodes import input_of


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


def literal_model(plan: Plan) -> ir.Model:
    """A copy with Q/DQ pairs for quantizers and float weights, for a `literal` session."""
    plan = plan.copy()
    for node, grid in plan.quantizers():
        build = Builder(node)
        build.replace(round_to(build, input_of(node), grid))
    return plan.model
