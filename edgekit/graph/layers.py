"""Layers: the nodes with stored weights, seen as one matrix product per group."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edgekit.graph.edit import set_input
from edgekit.graph.nodes import (
    attribute,
    constant,
    input_of,
    is_float,
    is_op,
    name_of,
    optional_input,
    shape_of,
    size_of,
)

LAYER_OPS = ("Conv", "ConvTranspose", "Gemm")


@dataclass(frozen=True)
class Layer:
    """A Conv, ConvTranspose or Gemm of a cleaned graph.

    Cleaning gives each its own weight and bias, explicit pads, and a Gemm the form x Wᵀ + b.
    """

    node: ir.Node

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def input(self) -> ir.Value:
        return input_of(self.node)

    @property
    def output(self) -> ir.Value:
        return self.node.outputs[0]

    @property
    def transposed(self) -> bool:
        return self.node.op_type == "ConvTranspose"

    @property
    def groups(self) -> int:
        return int(attribute(self.node, "group", 1))

    @property
    def in_channels(self) -> int:
        return shape_of(self.input)[1]

    @property
    def out_channels(self) -> int:
        return shape_of(self.output)[1]

    @property
    def depthwise(self) -> bool:
        return self.groups > 1 and self.groups == self.in_channels

    @property
    def kernel(self) -> tuple[int, ...]:
        return shape_of(input_of(self.node, 1))[2:]

    @property
    def strides(self) -> list[int]:
        return list(attribute(self.node, "strides", [1] * len(self.kernel)))

    @property
    def dilations(self) -> list[int]:
        return list(attribute(self.node, "dilations", [1] * len(self.kernel)))

    @property
    def pads(self) -> list[int]:
        return list(attribute(self.node, "pads", [0] * 2 * len(self.kernel)))

    @property
    def macs(self) -> int:
        swept = self.input if self.transposed else self.output
        return size_of(swept) // shape_of(swept)[1] * size_of(input_of(self.node, 1))

    @property
    def weight(self) -> np.ndarray:
        """The weight in ONNX's layout."""
        return self._parameter(1)

    @property
    def bias(self) -> np.ndarray:
        return self._parameter(2)

    @property
    def filters(self) -> np.ndarray:
        """The weight as [group, output channel, input channel, tap], whatever the operator."""
        return self.to_filters(self.weight)

    @property
    def power(self) -> np.ndarray:
        """Squared weights summed over the taps, as [group, output channel, input channel]."""
        return np.asarray(np.einsum("goct,goct->goc", self.filters, self.filters))

    def to_filters(self, weight: np.ndarray) -> np.ndarray:
        grouped = weight.reshape(self.groups, len(weight) // self.groups, weight.shape[1], -1)
        return grouped.swapaxes(1, 2) if self.transposed else grouped

    def to_weight(self, filters: np.ndarray) -> np.ndarray:
        grouped = filters.swapaxes(1, 2) if self.transposed else filters
        return grouped.reshape(-1, grouped.shape[2], *self.kernel)

    def assign(self, filters: np.ndarray | None = None, bias: np.ndarray | None = None) -> None:
        if filters is not None:
            set_input(self.node, 1, self.to_weight(filters).astype(np.float32, copy=False))
        if bias is not None:
            set_input(self.node, 2, bias.astype(np.float32, copy=False))

    def scale_outputs(self, scale: np.ndarray, shift: np.ndarray | float = 0.0) -> None:
        factor = scale.astype(np.float32).reshape(self.groups, -1, 1, 1)
        self.assign(self.filters * factor, self.bias * scale + shift)

    def scale_inputs(self, scale: np.ndarray) -> None:
        self.assign(self.filters * scale.astype(np.float32).reshape(self.groups, 1, -1, 1))

    def response(self, filters: np.ndarray, level: np.ndarray) -> np.ndarray:
        """What `filters` give per output channel for a flat input, one `level` a channel, padding aside."""
        total = filters.sum(axis=3, dtype=np.float64) @ level.reshape(self.groups, -1, 1)
        overlap = int(np.prod(self.strides)) if self.transposed else 1
        return np.asarray(total.reshape(-1) / overlap)

    def _parameter(self, index: int) -> np.ndarray:
        array = constant(input_of(self.node, index))
        assert array is not None
        return array


def as_layer(node: ir.Node | None) -> Layer | None:
    """The node as a layer, unless its weights are computed or its shapes or form are not a layer's."""
    if not is_op(node, *LAYER_OPS) or not is_float(node.inputs[0]) or not is_float(node.outputs[0]):
        return None
    weight, bias = optional_input(node, 1), optional_input(node, 2)
    if weight is None or bias is None or weight.const_value is None or bias.const_value is None:
        return None
    if node.op_type == "Gemm":
        plain = (attribute(node, "transA", 0), attribute(node, "transB", 0)) == (0, 1)
        return Layer(node) if plain and shape_of(bias) == shape_of(weight)[:1] else None
    return Layer(node)


def layers_of(model: ir.Model) -> list[Layer]:
    return [layer for node in model.graph if (layer := as_layer(node))]
