"""Which values calibration looks at, and what it makes of them."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from edgekit.cache import Arrays, cached
from edgekit.compress.calibrate import ROWS, Sketch, calibrate, channels_of
from edgekit.compress.feeds import Feeds
from edgekit.compress.quantize.regions import GATES, fused_activation
from edgekit.compress.quantize.rescale import active_range, gated_product
from edgekit.graph.channels import rearranges
from edgekit.graph.layers import as_layer
from edgekit.graph.load import model_digest
from edgekit.graph.nodes import clip_bounds, is_float, is_op, name_of, size_of
from edgekit.target.quantization import Quantization

_PARTS = ("highs", "lows", "rows")


def measure(
    model: ir.Model, feeds: Feeds, rules: Quantization, known: Mapping[str, Sketch]
) -> dict[str, Sketch]:
    """Sketches of every value that some plan may need, beyond those `known`."""
    sketches, wanted = dict(known), []
    for value in float_values(model):
        if value.name in known:
            continue
        if is_op(value.producer(), *GATES) and not any(map(as_layer, value.consumers())):
            sketches[name_of(value)] = Sketch.of(np.linspace(0, 1, 8), channels_of(value))
        elif _is_needed(value, rules):
            wanted.append(value)
    for value, sketch in zip(wanted, _sketches(model, wanted, feeds), strict=True):
        sketches[name_of(value)] = sketch.clipped(*_seen_range(value))
    return sketches


def measure_peaks(model: ir.Model, values: list[ir.Value], feeds: Feeds) -> dict[str, float]:
    """The largest magnitude of each value."""
    sketches = _sketches(model, values, feeds, rows=1)
    return {
        name_of(value): float(sketch.magnitude.max()) for value, sketch in zip(values, sketches, strict=True)
    }


def float_values(model: ir.Model) -> list[ir.Value]:
    values = [*model.graph.inputs, *(value for node in model.graph for value in node.outputs)]
    return [value for value in values if is_float(value) and value.name and size_of(value)]


def _sketches(model: ir.Model, values: list[ir.Value], feeds: Feeds, *, rows: int = ROWS) -> list[Sketch]:
    names = [name_of(value) for value in values]

    def compute() -> Arrays:
        sketches = calibrate(model, names, feeds, rows=rows)
        return {
            f"{part}{index}": getattr(sketch, part)
            for index, sketch in enumerate(sketches)
            for part in _PARTS
        }

    arrays = cached("sketches", [model_digest(model), feeds.key, names, rows], compute)
    areas = [size_of(value) // channels_of(value) for value in values]
    return [
        Sketch(**{part: arrays[f"{part}{index}"] for part in _PARTS}, seen=area * len(feeds), area=area)
        for index, area in enumerate(areas)
    ]


def _is_needed(value: ir.Value, rules: Quantization) -> bool:
    producer, consumers = value.producer(), value.consumers()
    if any(map(as_layer, consumers)) or is_op(producer, "Clip"):
        return True
    if rules.placement != "tensors":  # shortcuts whatever the rules, so that more targets share the result
        return any(is_op(node, "Add") and all(map(is_float, node.inputs)) for node in consumers)
    return producer is None or not (rearranges(producer) or fused_activation(producer, rules))


def _seen_range(value: ir.Value) -> tuple[float, float]:
    """The part of a value's range that the activation after it tells apart."""
    consumers = () if value.is_graph_output() else value.consumers()
    gate = next((node for node in consumers if is_op(node, *GATES)), None)
    if gate is not None and len(consumers) == 1:
        return active_range(gate)
    if gate is not None and set(consumers) == {gate, gated_product(gate)}:
        return active_range(gate)[0], np.inf
    return (len(consumers) == 1 and clip_bounds(consumers[0])) or (-np.inf, np.inf)
