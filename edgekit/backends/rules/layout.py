"""Keeping a network on channels-first maps, so that reshapes and transposes stay at its two ends."""

import math

import numpy as np
import onnx_ir as ir

from edgekit.backends.rules.channels import ACTIVATIONS, copy_node
from edgekit.backends.rules.movement import ancestors, is_map, trace
from edgekit.graph.absorb import AFFINE_OPS
from edgekit.graph.edit import Builder
from edgekit.graph.layers import as_layer
from edgekit.graph.nodes import (
    attribute,
    constant,
    input_of,
    is_float,
    is_op,
    shape_of,
    size_of,
    sole_consumer,
)
from edgekit.graph.normalise import NORMAL_FORM, RESHAPES, permutation
from edgekit.graph.rewrite import Rule

_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "PRelu")
_CHANNELS_FIRST = [0, 3, 1, 2]


def _as_map(build: Builder, rows: ir.Value) -> ir.Value:
    return build.op("Reshape", rows, (*shape_of(rows), 1, 1))


def _gemm_as_conv(node: ir.Node) -> bool:
    """The kernel covers the map that was flattened, in whatever order it was."""
    if (layer := as_layer(node)) is None:
        return False
    build, batch, weight = Builder(node), shape_of(layer.input)[0], layer.weight
    for source in [*ancestors(layer.input)][::-1]:
        index, shape = trace(layer.input, source), shape_of(source)
        if index is None or shape[0] != batch or index.size != size_of(source):
            continue
        if np.array_equal(index[:, np.argsort(index[0])].reshape(-1), np.arange(index.size)):
            weight = weight[:, np.argsort(index[0])].reshape(-1, *shape[1:])
            break
    else:
        source, weight = _as_map(build, layer.input), weight[..., None, None]
    build.replace(build.op("Reshape", build.op("Conv", source, weight, layer.bias), shape_of(layer.output)))
    return True


def _was_map(value: ir.Value) -> bool:
    node = value.producer()
    return is_op(node, *RESHAPES) and is_map(node.inputs[0]) and shape_of(input_of(node))[2:] == (1, 1)


def _rows_as_maps(node: ir.Node) -> bool:
    """What lies between two fully connected layers works on 1x1 maps too."""
    computed = list(filter(is_float, node.inputs))
    if not any(map(_was_map, computed)) or any(
        len(shape_of(value)) != 2 for value in [*computed, *node.outputs]
    ):
        return False
    build, operands = Builder(node), list[ir.Value | np.ndarray | None]()
    for value in node.inputs:
        if is_float(value):
            operands.append(_as_map(build, value))
        elif node.op_type in (*_ARITHMETIC, "Concat") and (array := constant(value)) is not None:
            operands.append(array[..., None, None])
        else:
            operands.append(value)
    if node.op_type == "Concat":
        result = build.op("Concat", *operands, axis=attribute(node, "axis") % 2)
    else:
        result = copy_node(build, node, operands).outputs[0]
    build.replace(build.op("Reshape", result, shape_of(node.outputs[0])))
    return True


def _hoist_transpose(node: ir.Node) -> bool:
    """Arithmetic on a channels-last map moves behind the Transpose that ends that layout."""
    before = input_of(node).producer()
    if permutation(node) != _CHANNELS_FIRST or not is_op(before, *_ARITHMETIC, *ACTIVATIONS, "Concat"):
        return False
    if not all(map(is_map, filter(is_float, before.inputs))) or sole_consumer(before.outputs[0]) is not node:
        return False
    build, operands = Builder(node), list[ir.Value | np.ndarray | None]()
    turned = {
        value: build.op("Transpose", value, perm=_CHANNELS_FIRST)
        for value in dict.fromkeys(filter(is_float, before.inputs))
    }
    for value in before.inputs:
        if (array := constant(value)) is not None and before.op_type != "Clip":
            operands.append(array.reshape((1,) * (4 - array.ndim) + array.shape).transpose(_CHANNELS_FIRST))
        else:
            operands.append(turned.get(value, value) if value else None)
    if before.op_type == "Concat":
        build.replace(
            build.op("Concat", *operands, axis=_CHANNELS_FIRST.index(attribute(before, "axis") % 4))
        )
    else:
        build.replace(copy_node(build, before, operands).outputs[0])
    return True


def _cancel_moves(node: ir.Node) -> bool:
    """A chain that puts every element back where it was, such as a pooled vector's trip through NHWC."""
    result = node.outputs[0]
    for source in ancestors(result) if is_map(result) and not result.is_graph_output() else ():
        index = trace(result, source) if source.shape == result.shape else None
        if index is not None and np.array_equal(index.reshape(-1), np.arange(math.prod(index.shape))):
            Builder(node).replace(source)
            return True
    return False


RULES = {
    "maps": (
        *(rule for rule in NORMAL_FORM if {"Reshape", "Transpose"} & set(rule.ops)),
        Rule("moves that cancel", ("Reshape", "Transpose"), _cancel_moves),
        Rule("Gemm as Conv", ("Gemm",), _gemm_as_conv),
        Rule("vector as a 1x1 map", (*AFFINE_OPS, *ACTIVATIONS, "PRelu", "Concat"), _rows_as_maps),
        Rule("channels-last arithmetic turned", ("Transpose",), _hoist_transpose),
    )
}
