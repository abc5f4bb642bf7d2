"""What a chain of reshapes, transposes and slices really does, found by sending indices through it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edgekit.graph.nodes import attribute, constant_input, input_of, is_float, is_op, shape_of, size_of
from edgekit.graph.normalise import RESHAPES
from edgekit.runtime.tail import OPS

MOVES = (*RESHAPES, "Transpose", "Split", "Slice", "Gather", "SpaceToDepth", "DepthToSpace")


@dataclass(frozen=True)
class Window:
    """The map out[c, y, x] = source[channels[c], y * stride + rows[c], x * stride + columns[c]]."""

    source: ir.Value
    stride: int
    channels: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    def weight(self) -> np.ndarray:
        """The weight of the convolution that does the same."""
        count = len(self.channels)
        weight = np.zeros((count, shape_of(self.source)[1], self.stride, self.stride), np.float32)
        weight[np.arange(count), self.channels, self.rows, self.columns] = 1
        return weight


def is_map(value: ir.Value | None) -> bool:
    """Whether this is a computed float tensor of rank 4."""
    return is_float(value) and len(shape_of(value)) == 4 and size_of(value) > 0


def is_channel_concat(node: ir.Node | None) -> bool:
    return is_op(node, "Concat") and all(map(is_map, node.inputs)) and attribute(node, "axis") % 4 == 1


def ancestors(value: ir.Value, ops: tuple[str, ...] = MOVES) -> Iterator[ir.Value]:
    """The maps that `value` may be a rearrangement of, nearest first."""
    while is_op(producer := value.producer(), *ops) and is_float(producer.inputs[0]):
        value = input_of(producer)
        if is_map(value):
            yield value


def trace(value: ir.Value, source: ir.Value) -> np.ndarray | None:
    """Each element's flat position in `source`, or None unless data only moves between the two."""
    if value is source:
        return np.arange(size_of(source), dtype=np.int32).reshape(shape_of(source))
    node = value.producer()
    if not is_op(node, "Concat", *MOVES) or not is_float(value):
        return None
    parts = []
    for part in node.inputs if node.op_type == "Concat" else node.inputs[:1]:
        if part is None or (index := trace(part, source)) is None:
            return None
        parts.append(index)
    if node.op_type == "Concat":
        return np.concatenate(parts, attribute(node, "axis"))
    return _moved(node, parts[0], value)


def _moved(node: ir.Node, index: np.ndarray, result: ir.Value) -> np.ndarray | None:
    shape = shape_of(result)
    if node.op_type in RESHAPES:
        return index.reshape(shape)
    if node.op_type == "Split":
        axis = attribute(node, "axis", 0)
        start = sum(shape_of(output)[axis] for output in node.outputs[: node.outputs.index(result)])
        return index.take(np.arange(start, start + shape[axis]), axis)
    if node.op_type in ("SpaceToDepth", "DepthToSpace"):
        return _blocks(node, index).reshape(shape)
    operands = [constant_input(node, place) for place in range(1, len(node.inputs))]
    if any(
        array is None and value and value.name for array, value in zip(operands, node.inputs[1:], strict=True)
    ):
        return None
    attributes = {name: found.value for name, found in node.attributes.items()}
    return np.asarray(OPS[node.op_type](index, *operands, **attributes))


def _blocks(node: ir.Node, index: np.ndarray) -> np.ndarray:
    (batch, channels, height, width), side = index.shape, attribute(node, "blocksize")
    if node.op_type == "SpaceToDepth":
        return index.reshape(batch, channels, height // side, side, -1, side).transpose(0, 3, 5, 1, 2, 4)
    if attribute(node, "mode", "DCR") == "DCR":
        return index.reshape(batch, side, side, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    return index.reshape(batch, -1, side, side, height, width).transpose(0, 1, 4, 2, 5, 3)


def window(value: ir.Value, source: ir.Value) -> Window | None:
    """`value` as a regular sampling of `source`, if it is one."""
    (batch, _, height, width), whole = shape_of(value), shape_of(source)
    stride = whole[2] // height
    if (batch, height * stride, width * stride) != (whole[0], *whole[2:]):
        return None
    if (index := trace(value, source)) is None:
        return None
    first = index[:1, :, :1, :1]
    sample, channels, rows, columns = np.unravel_index(first.reshape(-1), whole)
    steps = np.arange(size_of(source), dtype=np.int32).reshape(whole)[:, :1, ::stride, ::stride]
    if sample.any() or max(rows.max(), columns.max()) >= stride or not np.array_equal(index, first + steps):
        return None
    return Window(source, stride, channels, rows, columns)


def farthest_window(value: ir.Value, ops: tuple[str, ...] = MOVES) -> Window | None:
    if not is_map(value):
        return None
    return next(filter(None, (window(value, source) for source in [*ancestors(value, ops)][::-1])), None)
