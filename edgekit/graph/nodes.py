"""Questions that passes ask about nodes and values."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeGuard

import numpy as np
import onnx_ir as ir


def name_of(item: ir.Node | ir.Value) -> str:
    assert item.name, "loading names every node and value"
    return item.name


def describe(node: ir.Node) -> str:
    return f"{node.op_type} '{node.name}'"


def is_op(node: ir.Node | None, *op_types: str) -> TypeGuard[ir.Node]:
    """Whether this is one of the standard operators named."""
    return node is not None and node.domain == "" and node.op_type in op_types


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    found = node.attributes.get(name)
    return default if found is None else found.value


def optional_input(node: ir.Node, index: int) -> ir.Value | None:
    value = node.inputs[index] if index < len(node.inputs) else None
    return value if value is not None and value.name else None


def input_of(node: ir.Node, index: int = 0) -> ir.Value:
    value = node.inputs[index]
    assert value is not None
    return value


def constant(value: ir.Value | None) -> np.ndarray | None:
    """The array of an initializer (do not write to it), or None for a computed value."""
    return None if value is None or value.const_value is None else value.const_value.numpy()


def constant_input(node: ir.Node, index: int) -> np.ndarray | None:
    return constant(optional_input(node, index))


def is_static(value: ir.Value) -> bool:
    return value.shape is not None and value.shape.is_static()


def shape_of(value: ir.Value) -> tuple[int, ...]:
    assert value.shape is not None
    return value.shape.numpy()


def size_of(value: ir.Value) -> int:
    return math.prod(shape_of(value))


def is_float(value: ir.Value | None) -> TypeGuard[ir.Value]:
    """Whether this is a float32 tensor of known shape that is computed, not stored."""
    return (
        value is not None
        and value.const_value is None
        and value.dtype == ir.DataType.FLOAT
        and is_static(value)
    )


def sole_consumer(value: ir.Value) -> ir.Node | None:
    """The one node that reads a value, if nothing else (a graph output included) does."""
    consumers = value.consumers()
    if len(consumers) != 1 or value.is_graph_output() or consumers[0].graph is not value.graph:
        return None
    return consumers[0]


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    for found in node.attributes.values():
        if found.type == ir.AttributeType.GRAPH:
            yield found.as_graph()
        elif found.type == ir.AttributeType.GRAPHS:
            yield from found.as_graphs()


def reads(node: ir.Node) -> list[ir.Value]:
    """A node's inputs, with the outer values that its If or Loop bodies use."""
    values = [value for value in node.inputs if value is not None and value.name]
    for body in subgraphs(node):
        values += [value for inner in body for value in reads(inner) if value.graph is not body]
    return list(dict.fromkeys(values))


def ancestors(values: Iterable[ir.Value], seen: set[ir.Node]) -> list[ir.Node]:
    """The nodes that `values` depend on and that are not yet in `seen`, to which they are added."""
    found, pending = [], list(values)
    while pending:
        node = pending.pop().producer()
        if node is not None and node not in seen:
            seen.add(node)
            found.append(node)
            pending += reads(node)
    return found


def axes_of(node: ir.Node) -> list[int] | None:
    """The axes of a reduction or Squeeze, made non-negative, wherever the opset keeps them."""
    given = attribute(node, "axes", constant_input(node, 1))
    if given is None or not is_static(input_of(node)):
        return None
    return sorted(int(axis) % len(shape_of(input_of(node))) for axis in given)


def clip_bounds(node: ir.Node) -> tuple[float, float] | None:
    """The range of a Relu, or of a Clip with constant bounds."""
    if is_op(node, "Relu"):
        return 0.0, np.inf
    if not is_op(node, "Clip"):
        return None
    bounds = [-np.inf, np.inf]
    for index in (1, 2):
        if (value := optional_input(node, index)) is not None:
            if (bound := constant(value)) is None:
                return None
            bounds[index - 1] = float(bound.item())
    return bounds[0], bounds[1]


def channel_vector(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """One number per channel, if `array` broadcasts against `shape` along axis 1 alone."""
    if len(shape) < 2 or array.ndim > len(shape):
        return None
    dims = (1,) * (len(shape) - array.ndim) + array.shape
    if array.size != dims[1] or dims[1] not in (1, shape[1]):
        return None
    return np.broadcast_to(array.reshape(-1), shape[1])


def along_channels(vector: np.ndarray, rank: int) -> np.ndarray:
    return vector.astype(np.float32).reshape((1, -1) + (1,) * (rank - 2))


def constant_operand(node: ir.Node) -> tuple[ir.Value, np.ndarray] | None:
    """The computed and the constant side of a two-input node, in either order."""
    for index in (0, 1):
        value, array = node.inputs[index], constant_input(node, 1 - index)
        if is_float(value) and array is not None:
            return value, array
    return None


def channel_affine(node: ir.Node) -> tuple[ir.Value, np.ndarray, np.ndarray] | None:
    """(x, scale, shift) for a node that computes x * scale + shift with one constant per channel."""
    if is_op(node, "BatchNormalization"):
        return _batch_norm_affine(node)
    if not is_op(node, "Add", "Sub", "Mul", "Div") or (operands := constant_operand(node)) is None:
        return None
    value, array = operands
    if (vector := channel_vector(array, shape_of(value))) is None:
        return None
    vector, ones, first = vector.astype(np.float64), np.ones(len(vector)), value is node.inputs[0]
    match node.op_type:
        case "Add":
            return value, ones, vector
        case "Sub":
            return (value, ones, -vector) if first else (value, -ones, vector)
        case "Mul":
            return value, vector, 0 * ones
    return (value, 1 / vector, 0 * ones) if first and vector.all() else None


def _batch_norm_affine(node: ir.Node) -> tuple[ir.Value, np.ndarray, np.ndarray] | None:
    arrays = [array for index in range(1, 5) if (array := constant_input(node, index)) is not None]
    if len(arrays) < 4 or not is_float(node.inputs[0]) or attribute(node, "training_mode"):
        return None
    gain, offset, mean, variance = (array.astype(np.float64) for array in arrays)
    scale = gain / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
    return input_of(node), scale, offset - mean * scale
