"""Following channels through a graph: which elements of which values belong to the same channel."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from edgekit.graph.nodes import (
    attribute,
    constant_input,
    input_of,
    is_float,
    is_op,
    name_of,
    optional_input,
    reads,
    shape_of,
)
from edgekit.graph.session import Excerpt, Session

# Operators whose outputs are elements of their inputs, chosen without looking at the values.
REARRANGING = (
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Concat", "Split", "Slice", "Gather", "DepthToSpace", "SpaceToDepth"),
)
# Operators that only pick among their inputs' elements, signs and zeros aside.
SELECTING = (
    *REARRANGING,
    *("Tile", "Expand", "Pad", "Relu", "Clip", "MaxPool", "GlobalMaxPool", "Max", "Min", "Neg", "Abs"),
)
_SPATIAL = ("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "Resize", "Pad")


def data_inputs(node: ir.Node) -> list[ir.Value]:
    """The inputs that carry activations, as against axes, shapes and bounds."""
    many = is_op(node, "Concat", "Add", "Sub", "Mul", "Max", "Min", "Sum")
    return [value for value in (node.inputs if many else node.inputs[:1]) if value is not None]


def rearranges(node: ir.Node) -> bool:
    data = data_inputs(node)
    return (
        is_op(node, *REARRANGING)
        and all(map(is_float, [*data, *node.outputs]))
        and all(value.const_value is not None for value in reads(node) if value not in data)
    )


def is_spatial(node: ir.Node) -> bool:
    """Whether a node pools, resizes or pads each channel by itself, so that scaled in gives scaled out."""
    if not is_op(node, *_SPATIAL) or not is_float(node.inputs[0]) or not is_float(node.outputs[0]):
        return False
    if shape_of(input_of(node))[:2] != shape_of(node.outputs[0])[:2] or len(node.outputs) > 1:
        return False
    if node.op_type == "Pad":
        pads, fill = constant_input(node, 1), constant_input(node, 2)
        zero_fill = optional_input(node, 2) is None or (fill is not None and not fill.any())
        if pads is None or optional_input(node, 3) is not None:
            return False
        return zero_fill and not pads.reshape(2, -1)[:, :2].any()
    return bool(attribute(node, "coordinate_transformation_mode") != "tf_crop_and_resize")


class ChannelMap:
    """Numbers the channels of a graph, node by node, and joins those that must be treated alike.

    Each value gets an array of channel numbers that broadcasts against it. A pinned channel must stay as it
    is; number 0 stands for the channels of unknown origin, and is always pinned.
    """

    def __init__(self) -> None:
        self._ids: dict[ir.Value, np.ndarray] = {}
        self._links: list[np.ndarray] = []
        self._pinned: list[np.ndarray] = []
        self.count = 1

    def __contains__(self, value: ir.Value) -> bool:
        return value in self._ids

    def ids(self, value: ir.Value) -> np.ndarray:
        """Channel numbers in the value's rank. A value that was never numbered is pinned."""
        return self._ids.get(value, np.zeros((1,) * len(shape_of(value)), np.int32))

    def channels(self, value: ir.Value) -> np.ndarray:
        """One number for each index of axis 1. Whatever shares an index is joined."""
        ids = self.ids(value)
        first = ids[(slice(1), slice(None)) + (slice(1),) * (ids.ndim - 2)]
        if first.size < ids.size:
            self.join(ids, first)
        return np.broadcast_to(first.reshape(-1), shape_of(value)[1])

    def assign(self, value: ir.Value, channels: np.ndarray) -> None:
        self._ids[value] = channels.reshape((1, -1) + (1,) * (len(shape_of(value)) - 2))

    def assign_ids(self, value: ir.Value, ids: np.ndarray) -> None:
        self._ids[value] = ids

    def start(self, value: ir.Value) -> np.ndarray:
        """Give a value new channels of its own."""
        channels = np.arange(self.count, self.count + shape_of(value)[1], dtype=np.int32)
        self.count += len(channels)
        self.assign(value, channels)
        return channels

    def join(self, first: np.ndarray, second: np.ndarray) -> None:
        self._links.append(np.stack([side.reshape(-1) for side in np.broadcast_arrays(first, second)]))

    def pin(self, values: Sequence[ir.Value]) -> None:
        for value in values:
            if value in self._ids:
                self.pin_channels(self._ids[value])

    def pin_channels(self, channels: np.ndarray) -> None:
        self._pinned.append(channels.reshape(-1))

    def rearrange(self, node: ir.Node) -> None:
        """Follow a rearranging node by letting it move the channel numbers themselves."""
        data = data_inputs(node)
        if not any(value in self._ids for value in data):
            return
        rank = len(shape_of(node.outputs[0]))
        if (
            node.op_type == "Concat" and rank > 1 and attribute(node, "axis") % rank == 1
        ):  # the usual case, quickly
            self.assign(node.outputs[0], np.concatenate([self.channels(value) for value in data]))
            return
        feed = {name_of(value): np.full(shape_of(value), self.ids(value), np.float32) for value in data}
        moved = Session(Excerpt([node], node.outputs), threads=1)(feed)
        for output, ids in zip(node.outputs, moved, strict=True):
            self._ids[output] = _squeezed(ids).astype(np.int32)

    def classes(self) -> np.ndarray:
        """As `streams`, but 0 for every channel that is pinned or joined to one that is."""
        streams = self.streams()
        pinned = streams[np.concatenate([np.zeros(1, np.int32), *self._pinned])]
        return np.where(np.isin(streams, pinned), 0, streams)

    def streams(self) -> np.ndarray:
        """For each channel, the lowest number among those joined to it."""
        lowest = np.arange(self.count)
        first, second = np.concatenate([np.zeros((2, 1), np.int32), *self._links], axis=1)
        while (lowest[first] != lowest[second]).any():
            low, high = np.sort([lowest[first], lowest[second]], axis=0)
            np.minimum.at(lowest, high, low)
            while (lowest[lowest] != lowest).any():
                lowest = lowest[lowest]
        return lowest


def _squeezed(ids: np.ndarray) -> np.ndarray:
    """The same numbers, with length 1 on every axis along which they do not change."""
    for axis in reversed(range(ids.ndim)):
        first = ids[(slice(None),) * axis + (slice(1),)]
        if ids.shape[axis] > 1 and (ids == first).all():
            ids = first
    return ids
