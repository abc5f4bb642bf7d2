"""Operators that are newer than a board's parser, and attributes that one drops, in older operators."""

import math
import re
from collections.abc import Callable
from functools import partial

import numpy as np
import onnx_ir as ir

from edgekit.graph.edit import Builder, Operand, set_input
from edgekit.graph.nodes import (
    along_channels,
    attribute,
    axes_of,
    constant_input,
    constant_operand,
    input_of,
    is_float,
    is_op,
    optional_input,
    shape_of,
    sole_consumer,
)
from edgekit.graph.rewrite import Rule
from edgekit.graph.tokens import NORMS

_LOWEST_MASK = -30000.0


def _reduced(build: Builder, op_type: str, value: ir.Value) -> ir.Value:
    return build.reduce(op_type, value, [len(shape_of(value)) - 1], keep=True)


def _reshaped(build: Builder, value: ir.Value, shape: tuple[int, ...]) -> ir.Value:
    return value if shape_of(value) == shape else build.op("Reshape", value, shape)


def _unit_rms(build: Builder, rows: ir.Value, epsilon: float, bounded: bool) -> ir.Value:
    """rows / sqrt(mean(rows²) + epsilon). If `bounded`, each row is first divided by its largest magnitude,
    which cancels, so that no square can pass float16's range."""
    floor: Operand = epsilon
    if bounded:
        root = max(math.sqrt(epsilon), 2.0**-14)
        size = build.op("Add", _reduced(build, "ReduceMax", build.op("Abs", rows)), root)
        rows, share = build.op("Div", rows, size), build.op("Div", math.sqrt(epsilon), size)
        floor = build.op("Mul", share, share)
    power = _reduced(build, "ReduceMean", build.op("Mul", rows, rows))
    return build.op("Div", rows, build.op("Sqrt", build.op("Add", power, floor)))


def _layer_norm(node: ir.Node, bounded: bool) -> bool:
    if not is_float(node.inputs[0]) or any(
        value.uses() or value.is_graph_output() for value in node.outputs[1:]
    ):
        return False
    build, shape = Builder(node), shape_of(input_of(node))
    axis = attribute(node, "axis", -1) % len(shape)
    rows = _reshaped(build, input_of(node), (*shape[:axis], math.prod(shape[axis:])))
    if node.op_type == "LayerNormalization":
        rows = build.op("Sub", rows, _reduced(build, "ReduceMean", rows))
    unit = _reshaped(build, _unit_rms(build, rows, attribute(node, "epsilon", 1e-5), bounded), shape)
    result, bias = build.op("Mul", unit, node.inputs[1]), optional_input(node, 2)
    build.replace(result if bias is None else build.op("Add", result, bias))
    return True


def _bound_spelled_norm(node: ir.Node) -> bool:
    """Before opset 17, exporters write a LayerNorm with x / sqrt(mean(x²) + epsilon) in it."""
    rows, root = input_of(node), input_of(node, 1).producer()
    added = input_of(root).producer() if is_op(root, "Sqrt") else None
    if not is_op(added, "Add") or (operands := constant_operand(added)) is None:
        return False
    mean, epsilon = operands[0].producer(), operands[1]
    if not is_op(mean, "ReduceMean") or axes_of(mean) != [len(shape_of(rows)) - 1]:
        return False
    plain = attribute(mean, "keepdims", 1) and epsilon.size == 1 and epsilon.item() >= 0
    if not plain or not _is_square(input_of(mean).producer(), rows):
        return False
    build = Builder(node)
    build.replace(_unit_rms(build, rows, epsilon.item(), bounded=True))
    return True


def _is_square(node: ir.Node | None, value: ir.Value) -> bool:
    if is_op(node, "Pow"):
        return node.inputs[0] is value and np.array_equal(np.ravel(constant_input(node, 1)), [2])
    return is_op(node, "Mul") and all(factor is value for factor in node.inputs)


def _bound_mask(node: ir.Node) -> bool:
    """Exports mask with float32's lowest number. One that float16 holds gives Softmax the same zeros."""
    after, operands = sole_consumer(node.outputs[0]), constant_operand(node)
    if not is_op(after, "Softmax") or operands is None or not (operands[1] < _LOWEST_MASK).any():
        return False
    scores, mask = operands
    best = np.broadcast_to(mask, shape_of(node.outputs[0])).max(axis=attribute(after, "axis", -1))
    if best.min() < _LOWEST_MASK / 2:
        return False
    set_input(node, 1 - node.inputs.index(scores), np.maximum(mask, np.float32(_LOWEST_MASK)))
    return True


def _einsum(node: ir.Node) -> bool:
    """A product of two tensors, each of whose axes is either kept or summed over in both."""
    found = re.fullmatch(r"(\w+),(\w+)->(\w+)", attribute(node, "equation").replace(" ", ""))
    if found is None or any(len(set(term)) < len(term) for term in found.groups()):
        return False
    first, second, kept = found.groups()
    sizes = {*zip(first, shape_of(input_of(node)), strict=True)}
    sizes |= {*zip(second, shape_of(input_of(node, 1)), strict=True)}
    length, shared = dict(sizes), set(first) & set(second)
    if len(length) < len(sizes) or not length.keys() <= shared | set(kept):
        return False
    batch, inner = [axis for axis in kept if axis in shared], sorted(shared - set(kept))
    left, right = ([axis for axis in term if axis not in shared] for term in (first, second))
    build = Builder(node)

    def stacked(index: int, *groups: list[str]) -> ir.Value:
        order = [(first, second)[index].index(axis) for group in groups for axis in group]
        lengths = [math.prod(map(length.__getitem__, group)) for group in groups]
        return build.op("Reshape", build.op("Transpose", node.inputs[index], perm=order), lengths)

    product = build.op("MatMul", stacked(0, batch, left, inner), stacked(1, batch, inner, right))
    axes = [*batch, *left, *right]
    product = build.op("Reshape", product, [length[axis] for axis in axes])
    build.replace(build.op("Transpose", product, perm=list(map(axes.index, kept))))
    return True


def _celu(build: Builder, x: ir.Value) -> ir.Value:
    alpha = attribute(build.anchor, "alpha", 1.0)
    return build.op("Mul", build.op("Elu", build.op("Div", x, alpha)), alpha)


def _group_norm(node: ir.Node) -> bool:
    gain, offset, groups = constant_input(node, 1), constant_input(node, 2), attribute(node, "num_groups")
    if gain is None or offset is None or not is_float(node.inputs[0]):
        return False
    build, shape = Builder(node), shape_of(input_of(node))
    grouped = build.op(
        "Reshape", input_of(node), (shape[0], groups, shape[1] // groups, math.prod(shape[2:]))
    )
    ones, epsilon = np.ones(groups, np.float32), attribute(node, "epsilon", 1e-5)
    unit = build.op(
        "Reshape", build.op("InstanceNormalization", grouped, ones, 0 * ones, epsilon=epsilon), shape
    )
    # Opset 18 has one gain a group, and opset 21 one a channel.
    gain, offset = (
        along_channels(array.repeat(shape[1] // len(array)), len(shape)) for array in (gain, offset)
    )
    build.replace(build.op("Add", build.op("Mul", unit, gain), offset))
    return True


def _gelu(build: Builder, x: ir.Value) -> ir.Value:
    if attribute(build.anchor, "approximate", "none") == "tanh":
        # The Tanh is 1 to float32's last bit beyond 10, and the cube of more could overflow float16.
        near, root = build.op("Clip", x, -10.0, 10.0), math.sqrt(2 / math.pi)
        slope = build.op("Add", build.op("Mul", build.op("Mul", near, near), 0.044715 * root), root)
        curve = build.op("Tanh", build.op("Mul", near, slope))
    else:
        curve = build.op("Erf", build.op("Div", x, math.sqrt(2)))
    return build.op("Mul", build.op("Mul", x, build.op("Add", curve, 1.0)), 0.5)


def _mish(build: Builder, x: ir.Value) -> ir.Value:
    return build.op("Mul", x, build.op("Tanh", build.op("Softplus", x)))


def _activation(node: ir.Node, spell: Callable[[Builder, ir.Value], ir.Value]) -> bool:
    if not is_float(node.inputs[0]):
        return False
    build = Builder(node)
    build.replace(spell(build, input_of(node)))
    return True


def _cast_like(node: ir.Node) -> bool:
    build = Builder(node)
    build.replace(build.op("Cast", input_of(node), to=input_of(node, 1).dtype))
    return True


def _or_equal(node: ir.Node) -> bool:
    build, opposite = Builder(node), "Less" if node.op_type == "GreaterOrEqual" else "Greater"
    build.replace(build.op("Not", build.op(opposite, *node.inputs)))
    return True


def _scaled_gemm(node: ir.Node) -> bool:
    """Cleaning has folded alpha and beta into stored weights. This is for computed operands."""
    alpha, beta = attribute(node, "alpha", 1.0), attribute(node, "beta", 1.0)
    if alpha == beta == 1:
        return False
    build, added = Builder(node), optional_input(node, 2)
    flips = {name: attribute(node, name, 0) for name in ("transA", "transB")}
    product = build.op("Mul", build.op("Gemm", *node.inputs[:2], **flips), alpha)
    build.replace(product if added is None else build.op("Add", product, build.op("Mul", added, beta)))
    return True


RULES = {
    "newer-operators": (
        Rule("GroupNormalization as InstanceNormalization", ("GroupNormalization",), _group_norm),
        Rule("Gelu spelled out", ("Gelu",), partial(_activation, spell=_gelu)),
        Rule("Mish spelled out", ("Mish",), partial(_activation, spell=_mish)),
        Rule("CastLike as Cast", ("CastLike",), _cast_like),
    ),
    "layer-norm": (Rule("normalisation spelled out", NORMS, partial(_layer_norm, bounded=False)),),
    "bounded-layer-norm": (
        Rule("normalisation spelled out within float16", NORMS, partial(_layer_norm, bounded=True)),
        Rule("normalisation kept within float16", ("Div",), _bound_spelled_norm),
        Rule("attention mask within float16", ("Add",), _bound_mask),
    ),
    "opset-11": (
        Rule("comparison negated", ("GreaterOrEqual", "LessOrEqual"), _or_equal),
        Rule("Einsum as MatMul", ("Einsum",), _einsum),
        Rule("Celu as Elu", ("Celu",), partial(_activation, spell=_celu)),
    ),
    "unscaled-gemm": (Rule("Gemm's alpha and beta as Mul", ("Gemm",), _scaled_gemm),),
}
