"""Exact rules that fold BatchNorm, constant arithmetic and padding into the layer beside them."""

import numpy as np
import onnx_ir as ir

from edgekit.graph.edit import Builder, remove_dead, set_attribute
from edgekit.graph.layers import as_layer
from edgekit.graph.nodes import (
    attribute,
    channel_affine,
    constant_input,
    input_of,
    is_op,
    optional_input,
    sole_consumer,
)
from edgekit.graph.rewrite import Rule

AFFINE_OPS = ("BatchNormalization", "Add", "Sub", "Mul", "Div")


def _into_layer_before(node: ir.Node) -> bool:
    if (affine := channel_affine(node)) is None:
        return False
    source, scale, shift = affine
    layer = as_layer(source.producer())
    if layer is None or sole_consumer(source) is not node:
        return False
    layer.scale_outputs(scale, shift)
    result = node.outputs[0]
    source.name, result.name = result.name, source.name
    result.replace_all_uses_with(source, replace_graph_outputs=True)
    remove_dead(node)
    return True


def _into_layer_after(node: ir.Node) -> bool:
    affine, layer = channel_affine(node), as_layer(sole_consumer(node.outputs[0]))
    if affine is None or layer is None:
        return False
    source, scale, shift = affine
    # Padding stands for zeros after the shift, which a bias cannot express.
    if shift.any() and (layer.transposed or any(layer.pads)):
        return False
    layer.assign(bias=layer.bias + layer.response(layer.filters, shift))
    layer.scale_inputs(scale)
    Builder(node).replace(source)
    return True


def _pad_into_conv(node: ir.Node) -> bool:
    layer, pad = as_layer(node), input_of(node).producer()
    if layer is None or not is_op(pad, "Pad") or attribute(pad, "mode", "constant") != "constant":
        return False
    amounts, fill = constant_input(pad, 1), constant_input(pad, 2)
    filled = optional_input(pad, 2) is not None and (fill is None or fill.any())
    if amounts is None or filled or optional_input(pad, 3) is not None:
        return False
    sides = amounts.reshape(2, -1)
    if sides[:, :2].any() or sides.min() < 0:
        return False
    set_attribute(node, "pads", (np.array(layer.pads) + sides[:, 2:].reshape(-1)).tolist())
    node.replace_input_with(0, pad.inputs[0])
    remove_dead(pad)
    return True


INTO_LAYERS = (
    Rule("folded into the layer before", AFFINE_OPS, _into_layer_before),
    Rule("Pad folded into Conv", ("Conv",), _pad_into_conv),
)
# Apart from the rest, as these would take the steps of a spelled-out activation before it is recognised.
INTO_NEXT_LAYER = (Rule("folded into the layer after", AFFINE_OPS, _into_layer_after),)
