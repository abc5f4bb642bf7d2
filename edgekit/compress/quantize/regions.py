"""Which nodes compute in integers, and in how many bits."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import onnx_ir as ir

from edgekit.graph.channels import REARRANGING, data_inputs, is_spatial, rearranges
from edgekit.graph.layers import LAYER_OPS, Layer, as_layer, layers_of
from edgekit.graph.nodes import (
    attribute,
    clip_bounds,
    constant_operand,
    is_float,
    is_op,
    name_of,
    reads,
    shape_of,
    sole_consumer,
)
from edgekit.graph.tokens import is_table
from edgekit.target import Precision
from edgekit.target.quantization import Quantization

GATES = ("Sigmoid", "HardSigmoid")
FLOAT = 32


@dataclass
class Regions:
    integer: set[str]  # the nodes that compute in integers
    weight_bits: dict[str, int]  # by layer; one that is absent keeps float weights
    narrow_inputs: set[str]  # the layers that read 4-bit activations


def choose_regions(
    model: ir.Model,
    rules: Quantization,
    precision: Precision,
    excluded: frozenset[str],
    lifted: Mapping[str, int],
) -> Regions:
    """`excluded` nodes stay in float; `lifted` layers get the bits given there, where FLOAT means none."""
    layers = [
        layer
        for layer in layers_of(model)
        if layer.name not in excluded
        and lifted.get(layer.name) != FLOAT
        and not (rules.float_layers and _weighs_bins(layer))
    ]
    able = {
        layer.node
        for layer in layers
        if rules.placement != "weights"
        and layer.node.op_type in rules.integer_ops
        and layer.in_channels >= rules.min_input_channels
    }
    if rules.placement == "layers":
        layers = [layer for layer in layers if layer.node in able]
    elif rules.placement == "tensors":
        able -= {layer.node for layer in layers if rules.float_layers and _makes_tokens(layer)}
        # What does not lie between integer layers, such as a box decoder, stays in float if it may.
        # So does what lies between a transformer's: a few of its tokens are a hundred times the rest.
        body = set(model.graph)
        if rules.float_layers:
            body = {node for node in _between(model, able) if not is_table(node.outputs[0])}
        able |= {node for node in body if node.name not in excluded and _has_integer_form(node, rules)}
        able |= {
            fused for node in able if (fused := fused_activation(node, rules)) and fused.name not in excluded
        }
    middle = _between(model, {layer.node for layer in layers_of(model) if not _weighs_bins(layer)})
    inner = {layer.name for layer in layers if layer.node in middle and layer.name not in lifted}
    bits = {layer.name: 4 if precision != "int8" and layer.name in inner else 8 for layer in layers}
    return Regions({name_of(node) for node in able}, bits, inner if precision == "w4a4" else set())


def fused_activation(node: ir.Node, rules: Quantization) -> ir.Node | None:
    """The activation that an operator applies before it rounds."""
    after = sole_consumer(node.outputs[0])
    if not is_op(after, *rules.fused.get(node.op_type, ())) or node.domain:
        return None
    if after.op_type == "Clip" and ((bounds := clip_bounds(after)) is None or not bounds[0] <= 0 < bounds[1]):
        return None
    return after


def keeps_grid(node: ir.Node) -> bool:
    """Whether an integer node's outputs lie on the grid of its inputs."""
    if is_op(node, "Resize"):
        return bool(attribute(node, "mode", "nearest") == "nearest")
    return is_op(node, *REARRANGING, "MaxPool", "GlobalMaxPool", "Pad")


def _has_integer_form(node: ir.Node, rules: Quantization) -> bool:
    if not is_op(node, *rules.integer_ops) or node.op_type in LAYER_OPS or not is_float(node.outputs[0]):
        return False
    if node.op_type in REARRANGING:
        return rearranges(node)
    if node.op_type.endswith("Pool") or node.op_type in ("Resize", "Pad"):
        return is_spatial(node)
    if node.op_type == "Clip":
        return clip_bounds(node) is not None
    return all(is_float(value) or value.const_value is not None for value in data_inputs(node))


def _weighs_bins(layer: Layer) -> bool:
    """A layer that turns a Softmax over distances into one distance is decoder arithmetic."""
    producer = layer.input.producer()
    while producer is not None and rearranges(producer):
        producer = data_inputs(producer)[0].producer()
    return layer.out_channels == 1 and is_op(producer, "Softmax")


def _makes_tokens(layer: Layer) -> bool:
    """An integer Conv rounds its output, and the error of one that embeds patches would reach every block."""
    pending = [layer.output] if layer.kernel else []
    seen = set(pending)
    while pending:
        value = pending.pop()
        if is_table(value) and shape_of(value)[0] > shape_of(layer.output)[0]:
            return True
        for node in value.consumers():
            moves = is_op(node, *REARRANGING) or (is_op(node, "Add") and constant_operand(node) is not None)
            if moves and node.outputs[0] not in seen:
                seen.add(node.outputs[0])
                pending.append(node.outputs[0])
    return False


def _between(model: ir.Model, ends: set[ir.Node]) -> set[ir.Node]:
    """The nodes with one of the layers `ends` before them and one after, and no other layer in the way."""

    def reached(
        nodes: Iterable[ir.Node], neighbours: Callable[[ir.Node], Iterable[ir.Node | None]]
    ) -> set[ir.Node]:
        found: set[ir.Node] = set()
        for node in nodes:
            if any(other in ends or (other in found and not as_layer(other)) for other in neighbours(node)):
                found.add(node)
        return found

    after_one = reached(model.graph, lambda node: (value.producer() for value in reads(node)))
    return after_one & reached(reversed(model.graph), ir.Node.successors)
