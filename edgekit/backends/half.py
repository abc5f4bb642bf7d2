"""Float16 arithmetic: finding what would overflow it, and rounding a float32 graph as it does."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from edgekit.compress.plan import Plan
from edgekit.graph.channels import SELECTING
from edgekit.graph.edit import Builder, redirect, store
from edgekit.graph.nodes import attribute, constant, input_of, is_float, is_op, name_of

HALF_MAX = 65504.0
SMALLEST_NORMAL_HALF = 2.0**-14
_WORTH_HALVING = 256  # elements; a smaller constant is not worth the Cast that would widen it again


def to_half(array: np.ndarray | float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.asarray(array).astype(np.float16).astype(np.float32)


def rounded(build: Builder, value: ir.Value) -> ir.Value:
    """ONNX Runtime computes float16 operators in float32, but it honours a pair of Casts."""
    return build.op("Cast", build.op("Cast", value, to=ir.DataType.FLOAT16), to=ir.DataType.FLOAT)


def overflowing(plan: Plan, limit: float = HALF_MAX) -> dict[str, float]:
    """The nodes that read, make or hold a magnitude over `limit`, in order, each with that magnitude."""
    peaks = {name_of(node): _peak(plan, node) for node in plan.model.graph}
    return {name: peak for name, peak in peaks.items() if peak > limit}


def round_to_half(plan: Plan, names: Collection[str]) -> None:
    """Round, in place, all that the named nodes read and give."""
    nodes = [node for node in plan.model.graph if node.name in names]
    halves: dict[ir.Value, ir.Value] = {}
    for node in nodes:
        for index, value in enumerate(_operands(node)):
            if value is None or value.dtype != ir.DataType.FLOAT:
                continue
            if value not in halves:
                halves[value] = _half_of(plan, value, node)
            node.replace_input_with(index, halves[value])
        for value in filter(is_float, node.outputs):
            if not is_op(node, *SELECTING):  # what these give is rounded already
                build = Builder(node, after=True)
                narrow = build.op("Cast", value, to=ir.DataType.FLOAT16)
                result = build.op("Cast", narrow, to=ir.DataType.FLOAT)
                redirect(value, result, keep=[narrow.producer()])
                value = result
            halves[value] = value


def _operands(node: ir.Node) -> list[ir.Value | None]:
    """The inputs that take part in the arithmetic. A Resize's scales and a Clip's bounds are settings."""
    return list(node.inputs[:1] if is_op(node, "Resize", "Clip") else node.inputs)


def _half_of(plan: Plan, value: ir.Value, reader: ir.Node) -> ir.Value:
    array, build, producer = constant(value), Builder(reader), value.producer()
    if is_op(producer, "Cast") and input_of(producer).dtype == ir.DataType.FLOAT16:
        return value
    if array is None or plan.grid(value) is not None or len(value.uses()) > 1:
        return rounded(build, value)
    if array.size < _WORTH_HALVING:
        store(value, to_half(array))
        return value
    store(value, array.astype(np.float16))
    return build.op("Cast", value, to=ir.DataType.FLOAT)


def _peak(plan: Plan, node: ir.Node) -> float:
    def seen(value: ir.Value) -> float:
        array = constant(value)
        if array is None:
            return 0.0 if plan.is_clipped_sum(value) else plan.peaks.get(value.name or "", 0.0)
        if array.dtype != np.float32 or node.name in plan.integer:
            return 0.0
        return float(np.abs(array).max(initial=0, where=np.isfinite(array)))

    peak = max(map(seen, filter(None, [*_operands(node), *node.outputs])), default=0.0)
    # These hide a sum of squares, which no tensor shows.
    if is_op(node, "ReduceL2", "GlobalLpPool", "LpPool", "LpNormalization") and attribute(node, "p", 2) == 2:
        return max(peak, peak * peak)
    return peak
