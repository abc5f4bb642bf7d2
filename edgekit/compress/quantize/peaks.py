"""How large each value of a plan gets, for the targets whose floats end at 65504."""

import numpy as np
import onnx_ir as ir

from edgekit.compress.feeds import Feeds
from edgekit.compress.plan import Plan
from edgekit.compress.quantize.measure import float_values, measure_peaks
from edgekit.compress.quantize.regions import GATES
from edgekit.graph.channels import SELECTING
from edgekit.graph.layers import as_layer
from edgekit.graph.nodes import constant, is_op, name_of, reads

_HARMLESS = 2.0**14  # half of what any backend objects to, as rounding moves a peak a little


def find_peaks(plan: Plan, feeds: Feeds) -> dict[str, float]:
    """Each value's largest magnitude, or a harmless bound on it.

    `plan.peaks` has those that calibration saw. In most convolutional networks they bound all the others,
    which saves a pass over the samples.
    """
    peaks, doubtful = dict(plan.peaks), set()
    for node in plan.model.graph:
        if (bound := _bound(node, peaks)) is None:
            doubtful.update(reads(node))  # it may square them, which a loose bound would not survive
        for value in node.outputs:
            peaks.setdefault(value.name or "", np.inf if bound is None else bound)
    values = [
        value
        for value in float_values(plan.model)
        if value in doubtful
        or not (peaks.get(name_of(value), np.inf) < _HARMLESS or plan.is_clipped_sum(value))
    ]
    bounds = {name: peak for name, peak in peaks.items() if peak < _HARMLESS}
    return bounds | (measure_peaks(plan.model, values, feeds) if values else {})


def _bound(node: ir.Node, peaks: dict[str, float]) -> float | None:
    def peak(value: ir.Value) -> float:
        if (array := constant(value)) is None:
            return peaks.get(name_of(value), np.inf)
        return float(np.abs(array).max(initial=0)) if array.dtype.kind == "f" else 0.0

    if layer := as_layer(node):
        reach = float(np.abs(layer.filters).sum(axis=(2, 3)).max())
        return reach * peak(layer.input) + float(np.abs(layer.bias).max())
    if is_op(node, *SELECTING, "AveragePool", "GlobalAveragePool"):
        return max(map(peak, reads(node)))
    if is_op(node, "Add", "Sub", "Mul"):
        first, second = map(peak, filter(None, node.inputs))
        return first * second if node.op_type == "Mul" else first + second
    return 1.0 if is_op(node, *GATES, "Softmax", "Tanh") else None
