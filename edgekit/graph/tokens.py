"""Exact rules for transformers.

Their channels lie on the last axis, and every pass looks for channels on axis 1. So whatever treats each
token by itself is done on a [tokens, channels] table, which is also the form that a Gemm reads.
"""

import math

import numpy as np
import onnx_ir as ir

from edgekit.graph.edit import Builder, Operand
from edgekit.graph.nodes import (
    attribute,
    axes_of,
    constant,
    constant_input,
    constant_operand,
    input_of,
    is_float,
    is_op,
    is_static,
    shape_of,
)
from edgekit.graph.rewrite import Rule

NORMS = ("LayerNormalization", "RMSNormalization")
_ELEMENTWISE = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Reciprocal", "Erf", "Clip"),
    *("Relu", "LeakyRelu", "Gelu", "Sigmoid", "HardSigmoid", "Tanh"),
)


def is_table(value: ir.Value) -> bool:
    """Whether this holds a row for each of several tokens."""
    return is_float(value) and len(shape_of(value)) == 2 and shape_of(value)[0] > 1


def _on_table(node: ir.Node) -> bool:
    """Applies beside a table only, so that it spreads from the Gemms and leaves other networks alone."""
    shape, computed = shape_of(node.outputs[0]), list(filter(is_float, node.inputs))
    if len(shape) < 3 or len(node.outputs) > 1 or not computed or not _treats_rows_alone(node):
        return False
    rows = math.prod(shape[:-1])
    beside = [input_of(before) for value in computed if is_op(before := value.producer(), "Reshape")]
    if is_op(node, *NORMS):
        beside += [after.outputs[0] for after in node.successors() if is_op(after, "Reshape")]
    if not any(is_table(value) and shape_of(value)[0] == rows for value in beside):
        return False
    if not all(_has_rows(value, shape) for value in node.inputs if value is not None):
        return False
    build = Builder(node)
    if is_op(node, "ReduceMean"):
        result = build.reduce("ReduceMean", build.op("Reshape", computed[0], [rows, -1]), [1], keep=True)
    else:
        attributes = {**node.attributes, **({"axis": -1} if is_op(node, *NORMS) else {})}
        operands = [_as_rows(build, value, rows) for value in node.inputs]
        result = build.node(node.op_type, operands, attributes).outputs[0]
    build.replace(build.op("Reshape", result, shape))
    # Reports and errors should name the operator as the user's model does.
    worker, reshape = build.made[-2:]
    worker.name, reshape.name = reshape.name, worker.name
    return True


def _treats_rows_alone(node: ir.Node) -> bool:
    last = len(shape_of(node.outputs[0])) - 1
    if is_op(node, "ReduceMean"):
        return axes_of(node) == [last] and bool(attribute(node, "keepdims", 1))
    return not is_op(node, *NORMS) or attribute(node, "axis", -1) in (-1, last)


def _has_rows(value: ir.Value, shape: tuple[int, ...]) -> bool:
    """A row for each token or, of a constant, one for all."""
    own = shape_of(value)
    if value.const_value is None:
        return is_float(value) and own[:-1] == shape[:-1]
    return math.prod(own[:-1]) in (1, math.prod(shape[:-1]))


def _as_rows(build: Builder, value: ir.Value | None, rows: int) -> Operand:
    if value is None or len(shape_of(value)) < 2:
        return value
    if (array := constant(value)) is None:
        return build.op("Reshape", value, [rows, -1])
    return array.reshape(-1) if array.size == array.shape[-1] else array.reshape(rows, -1)


def _drop_empty_mask(node: ir.Node) -> bool:
    operands = constant_operand(node)
    if operands is None or operands[1].any() or not is_op(operands[0].producer(), "MatMul"):
        return False
    if operands[0].shape != node.outputs[0].shape:
        return False
    Builder(node).replace(operands[0])
    return True


def _drop_nan_guard(node: ir.Node) -> bool:
    """PyTorch zeroes the NaN of a Softmax whose whole row is masked. Without such a mask there is none."""
    test, weights = input_of(node).producer(), input_of(node, 2)
    if not is_op(test, "IsNaN") or test.inputs[0] is not weights or weights.shape != node.outputs[0].shape:
        return False
    softmax = weights.producer()
    if not is_op(softmax, "Softmax") or not _is_finite_somewhere(input_of(softmax), softmax):
        return False
    Builder(node).replace(weights)
    return True


def _is_finite_somewhere(scores: ir.Value, softmax: ir.Node) -> bool:
    producer = scores.producer()
    if not is_op(producer, "Add") or not is_static(scores):
        return is_op(producer, "MatMul")
    if (mask := constant_input(producer, 1)) is None or not is_op(input_of(producer).producer(), "MatMul"):
        return False
    finite = np.broadcast_to(np.isfinite(mask), shape_of(scores))
    return bool(finite.any(axis=attribute(softmax, "axis", -1)).all())


TOKENS = (
    Rule("tokens as rows", (*_ELEMENTWISE, *NORMS, "ReduceMean"), _on_table),
    Rule("empty attention mask", ("Add",), _drop_empty_mask),
    Rule("Softmax with no NaN", ("Where",), _drop_nan_guard),
)
