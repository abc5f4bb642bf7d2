"""The latency estimate: a profile's rates, applied to a graph node by node."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import onnx_ir as ir

from edgekit.graph.layers import Layer, as_layer
from edgekit.graph.nodes import attribute, input_of, is_op, is_static, name_of, reads, shape_of, size_of
from edgekit.graph.normalise import RESHAPES
from edgekit.target import Precision, Target
from edgekit.target.cost import LayerSize, Rates


@dataclass(frozen=True)
class Estimate:
    nodes: dict[str, float]  # ms by name
    total_ms: float


def layer_size(layer: Layer) -> LayerSize:
    swept = shape_of(layer.input if layer.transposed else layer.output)
    rows, width = (swept[2], layer.kernel[-1]) if layer.kernel else (1, 1)
    return LayerSize(
        layer.in_channels,
        layer.out_channels,
        layer.groups,
        math.prod(layer.kernel) // width,
        width,
        rows,
        math.prod(swept) // swept[1] // rows,
        size_of(layer.input) // layer.in_channels,
        size_of(layer.output) // layer.out_channels,
    )


def node_ms(node: ir.Node, target: Target, integer: bool) -> float:
    rates = target.cost.rates(integer)
    if layer := as_layer(node):
        return rates.layer_ms(layer_size(layer), node.op_type)
    if is_op(node, "Identity", *RESHAPES, *rates.free) or _is_fused(node, rates):
        return 0.0
    moved = [value for value in [*reads(node), *node.outputs] if is_static(value)]
    if is_op(node, "Slice", "Gather"):  # these read no more than they give
        moved = 2 * moved[-1:]
    blends = is_op(node, "Resize") and attribute(node, "mode", "nearest") != "nearest"
    kind = "LinearResize" if blends else node.op_type
    return rates.moving_ms(kind, sum(map(size_of, moved))) + _products(node) * rates.mac_ps * 1e-9


def conversion_ms(value: ir.Value, target: Target) -> float:
    """One crossing between float and integer nodes."""
    return size_of(value) * target.cost.conversion_ns * 1e-6 if is_static(value) else 0.0


def can_be_integer(node: ir.Node, target: Target, precision: Precision) -> bool:
    """Whether the profile has this node in integers, before any calibration has had its say."""
    rules, layer = target.quantization, as_layer(node)
    if precision in ("fp32", "fp16") or rules.placement == "weights" or not is_op(node, *rules.integer_ops):
        return False
    return layer is None or layer.in_channels >= rules.min_input_channels


def estimate(
    model: ir.Model,
    target: Target,
    precision: Precision,
    integer: Collection[str] | None = None,
    host: Collection[str] = (),
) -> Estimate:
    """The time for one run, with the nodes named in `integer` (or all that can be) computing in integers.

    Nodes in `host` are left out, as are pre- and post-processing.
    """
    nodes = [node for node in model.graph if node.name not in host and not is_op(node, "Identity")]
    if integer is None:
        integer = {name_of(node) for node in nodes if can_be_integer(node, target, precision)}
    factor = target.cost.fp32_factor if precision == "fp32" else 1
    times, converted = {}, set()
    for node in nodes:
        whole = node.name in integer
        ms = factor * node_ms(node, target, whole)
        for value in map(_before_quantizer, reads(node)):
            crosses = whole != ((producer := value.producer()) is not None and producer.name in integer)
            if crosses and value.const_value is None and value not in converted:
                converted.add(value)
                ms += conversion_ms(value, target)
        times[name_of(node)] = ms
    return Estimate(times, target.cost.frame_ms + sum(times.values()))


def _before_quantizer(value: ir.Value) -> ir.Value:
    return input_of(producer) if is_op(producer := value.producer(), "Identity") else value


def _is_fused(node: ir.Node, rates: Rates) -> bool:
    return any(
        (producer := value.producer()) is not None
        and node.op_type in rates.fused.get(producer.op_type, ())
        and value.shape == node.outputs[0].shape
        for value in map(_before_quantizer, reads(node))
    )


def _products(node: ir.Node) -> int:
    """The multiply-adds of a product that is no layer, such as attention's."""
    if not is_op(node, "MatMul") or not all(map(is_static, [input_of(node), node.outputs[0]])):
        return 0
    return size_of(node.outputs[0]) * shape_of(input_of(node))[-1]
