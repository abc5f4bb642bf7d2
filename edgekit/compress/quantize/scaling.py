"""Which channels of a graph can be scaled without changing what it computes, and scaling them."""

import numpy as np
import onnx_ir as ir

from edgekit.compress.calibrate import Sketch
from edgekit.compress.quantize.regions import GATES
from edgekit.graph.channels import ChannelMap, data_inputs, is_spatial, rearranges
from edgekit.graph.edit import set_attribute, set_input
from edgekit.graph.layers import as_layer
from edgekit.graph.nodes import (
    along_channels,
    attribute,
    channel_affine,
    clip_bounds,
    constant_input,
    input_of,
    is_float,
    is_op,
    name_of,
    reads,
    shape_of,
)
from edgekit.graph.tokens import NORMS

_HEADROOM = 1.25  # a channel that stayed this far under a Clip's bound is taken never to reach it
_LARGEST = 512.0  # no channel is scaled up past this, which leaves float16 room for the sums around it


class Scaling:
    """Channels that share a number must share a scale; number 0 must keep scale 1.

    A scale starts at a layer, a per-channel product or a LayerNorm's gain, passes whatever is linear or
    ReLU-like, and ends in the next layer or product.
    """

    def __init__(self, model: ir.Model, sketches: dict[str, Sketch]) -> None:
        self.model, self.sketches = model, sketches
        self._map = ChannelMap()
        self._vectors: dict[ir.Value, np.ndarray] = {}
        self._ceilings: list[tuple[np.ndarray, np.ndarray]] = []
        self._affine: list[ir.Node] = []
        self._norms: list[ir.Node] = []
        for value in filter(_has_channels, model.graph.inputs):
            self._map.pin_channels(self._map.start(value))
        for node in model.graph:
            self._follow(node)
        self._map.pin(list(model.graph.outputs))
        for name, value in ir.convenience.create_value_mapping(model.graph).items():
            if name in sketches and _has_channels(value):
                room = _LARGEST / np.maximum(sketches[name].magnitude, 1e-12)
                self._ceilings.append((self.channels(value), np.maximum(room, 1)))
        self.classes, self._streams = self._map.classes(), self._map.streams()
        self.count = len(self.classes)
        self.ceiling = np.full(self.count, np.inf)
        for channels, limit in self._ceilings:
            np.minimum.at(self.ceiling, self.classes[channels], limit)

    def channels(self, value: ir.Value) -> np.ndarray:
        """A value's channel numbers before any were joined."""
        if value not in self._vectors:
            self._vectors[value] = self._map.channels(value)
        return self._vectors[value]

    def ids(self, value: ir.Value) -> np.ndarray:
        return np.asarray(self.classes[self.streams(value)])

    def streams(self, value: ir.Value) -> np.ndarray:
        """Numbers that tell a value's channels apart even where they are pinned."""
        if not _has_channels(value):
            return np.zeros(1, int)
        return np.asarray(self._streams[self.channels(value)])

    def starts_channels(self, node: ir.Node) -> bool:
        return node in self._affine and not is_op(node, "Add", "Sub")

    def apply(self, scales: np.ndarray) -> None:
        """Multiply each channel by its number's scale, in the model and in the sketches."""
        for node in self.model.graph:
            if layer := as_layer(node):
                if ((inward := scales[self.ids(layer.input)]) != 1).any():
                    layer.scale_inputs(1 / inward)
                if ((outward := scales[self.ids(layer.output)]) != 1).any():
                    layer.scale_outputs(outward)
        for node in self._affine:
            self._rescale_affine(node, scales)
        for node in self._norms:
            for index in range(1, len(node.inputs)):
                if (vector := constant_input(node, index)) is not None:
                    set_input(node, index, (vector * scales[self.ids(node.outputs[0])]).astype(np.float32))
        for value in self._vectors:
            if value.name in self.sketches:
                self.sketches[name_of(value)] = self.sketches[name_of(value)].scaled(scales[self.ids(value)])
        self.ceiling /= scales

    def _follow(self, node: ir.Node) -> None:
        output = node.outputs[0]
        if rearranges(node):
            self._map.rearrange(node)
        elif not all(map(_has_channels, [output, *filter(is_float, reads(node))])):
            self._map.pin(reads(node))
        elif as_layer(node):
            self.channels(input_of(node))
            self._map.start(output)
        elif (affine := channel_affine(node)) is not None:
            self._affine.append(node)
            channels = self.channels(affine[0])
            if self.starts_channels(node):
                self._map.start(output)
            else:
                self._map.assign(output, channels)
        elif norm_gain(node) is not None:
            self._norms.append(node)
            self._map.pin(reads(node))
            self._map.start(output)
        elif is_spatial(node) or is_op(node, "Relu", "LeakyRelu") or _is_prelu(node):
            self._map.assign(output, self.channels(input_of(node)))
        elif is_op(node, "Add", "Sub", "Max", "Min", "Sum", "Mul") and _same_channels(node):
            self._combine(node)
        elif not self._follow_clip(node):
            self._map.pin(reads(node))
            if is_float(node.inputs[0]) and input_of(node).shape == output.shape:
                self._map.assign(output, self.channels(input_of(node)))  # pinned, but still the same channels

    def _combine(self, node: ir.Node) -> None:
        # In a product, one side carries the scale: the features, and not their gate.
        first, *others = sorted(data_inputs(node), key=lambda value: is_op(value.producer(), *GATES))
        self._map.assign(node.outputs[0], self.channels(first))
        if node.op_type == "Mul":
            self._map.pin(others)
        else:
            for other in others:
                self._map.join(self.channels(first), self.channels(other))

    def _follow_clip(self, node: ir.Node) -> bool:
        """ReLU6 is a ReLU to the channels that stay under 6, as long as they are not scaled past it."""
        bounds, sketch = clip_bounds(node), self.sketches.get(name_of(node.outputs[0]))
        if bounds is None or bounds[0] != 0 or sketch is None:
            return False
        channels = self.channels(input_of(node))
        room = bounds[1] / np.maximum(sketch.magnitude * _HEADROOM, 1e-12)
        self._map.pin_channels(channels[room < 1])
        self._ceilings.append((channels, np.maximum(room, 1)))
        self._map.assign(node.outputs[0], channels)
        return True

    def _rescale_affine(self, node: ir.Node, scales: np.ndarray) -> None:
        affine = channel_affine(node)
        assert affine is not None
        source, gain, shift = affine
        inward, outward = scales[self.ids(source)], scales[self.ids(node.outputs[0])]
        if (inward == 1).all() and (outward == 1).all():
            return
        gain, shift, rank = gain * outward / inward, shift * outward, len(shape_of(source))
        if node.op_type == "BatchNormalization":
            set_attribute(node, "epsilon", 2.0**-10)
            for index, vector in enumerate([gain, shift, 0 * gain, 0 * gain + 1 - 2.0**-10], start=1):
                set_input(node, index, vector.astype(np.float32))
            return
        index = 1 - node.inputs.index(source)
        operand = {"Add": shift, "Sub": shift if index == 0 else -shift, "Mul": gain}.get(node.op_type)
        set_input(node, index, along_channels(1 / gain if operand is None else operand, rank))


def norm_gain(node: ir.Node) -> np.ndarray | None:
    """The stored gain of a LayerNorm or RMSNorm over the channels of a table."""
    if not is_op(node, *NORMS) or len(node.outputs) > 1 or not is_float(node.inputs[0]):
        return None
    shape, stored = shape_of(input_of(node)), reads(node)[1:]
    if len(shape) != 2 or attribute(node, "axis", -1) not in (-1, 1):
        return None
    plain = all(value.const_value is not None and shape_of(value) == shape[1:] for value in stored)
    return constant_input(node, 1) if plain else None


def _has_channels(value: ir.Value) -> bool:
    return is_float(value) and len(shape_of(value)) > 1


def _is_prelu(node: ir.Node) -> bool:
    return is_op(node, "PRelu") and is_float(node.inputs[0]) and input_of(node, 1).const_value is not None


def _same_channels(node: ir.Node) -> bool:
    shape = shape_of(node.outputs[0])
    return all(
        is_float(value) and len(shape_of(value)) == len(shape) and shape_of(value)[1] == shape[1]
        for value in data_inputs(node)
    )
