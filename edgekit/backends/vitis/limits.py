"""What a DPU runs: the profile's `[operators]` table, and each node's standing against it."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
import onnx_ir as ir

from edgekit.backends.rules.convolutions import pool_pads, zero_pad_sides
from edgekit.backends.rules.depthwise import is_standard_gate
from edgekit.backends.rules.movement import is_channel_concat, is_map
from edgekit.backends.rules.resampling import DPU, is_plain, spelling_of
from edgekit.graph.channels import data_inputs, is_spatial
from edgekit.graph.layers import Layer, as_layer
from edgekit.graph.nodes import (
    attribute,
    clip_bounds,
    constant_input,
    input_of,
    is_op,
    shape_of,
    sole_consumer,
)
from edgekit.target.table import Table

LEAKY_SLOPE = 26 / 256
MAX_WINDOW = 1024  # taps of one depthwise filter. The DPU takes 2048, but float32 sums no more exactly.
_MOST_ROWS_OUT = 4  # `stride_out_h` in the B4096's target file
RECTIFIERS = ("Relu", "Clip", "LeakyRelu")


class Limits(Table):
    channel_parallel: int
    bank_depth: int
    max_channels: int
    max_kernel: int
    max_stride: int
    max_window: int  # kernel and stride of depthwise convolutions and pools
    max_pad_before: int  # these two for the same
    max_pad_after: int
    hard_sigmoids: Literal[1, 2]  # that stand for one Sigmoid

    def fault(self, node: ir.Node) -> str | None:
        """Why the DPU cannot run a node, not even by an approximation."""
        if node.domain or node.op_type not in _CHECKS:
            return "is no DPU operator"
        if not all(map(is_map, [*data_inputs(node), node.outputs[0]])):
            return "does not work on float feature maps of rank 4 alone"
        if node.op_type in ("Conv", "ConvTranspose"):
            return self._layer_fault(layer) if (layer := as_layer(node)) else "has computed weights"
        if node.op_type.endswith("Pool"):
            return self._pool_fault(node)
        if node.op_type == "Resize" and shape_of(node.outputs[0])[1] > self.max_channels:
            return f"has more than {self.max_channels} channels"
        holds, problem = _CHECKS[node.op_type]
        return None if holds(node) else problem

    def kernel_fits(self, layer: Layer) -> bool:
        taps = math.prod(layer.kernel)
        if layer.depthwise:
            return max(layer.kernel) <= self.max_window and taps <= MAX_WINDOW
        banks = taps * math.ceil(layer.in_channels / self.channel_parallel)
        return max(layer.kernel) <= self.max_kernel and banks <= self.bank_depth

    def pads_fit(self, layer: Layer) -> bool:
        reach = (np.array(layer.kernel) - 1) * layer.dilations
        within = bool((np.reshape(layer.pads, (2, 2)) <= reach).all())
        return within and (not layer.depthwise or self._window_pads_fit(layer.pads))

    def stride_limit(self, layer: Layer) -> int:
        return self.max_window if layer.depthwise else self.max_stride

    def _window_pads_fit(self, pads: list[int]) -> bool:
        return max(pads[:2]) <= self.max_pad_before and max(pads[2:]) <= self.max_pad_after

    def _layer_fault(self, layer: Layer) -> str | None:
        if max(layer.in_channels, layer.out_channels) > self.max_channels:
            return f"has more than {self.max_channels} channels"
        if layer.groups > 1 and (
            layer.transposed or {layer.in_channels, layer.out_channels} != {layer.groups}
        ):
            return "is grouped but not depthwise"
        if layer.transposed:
            ratios = np.array(layer.kernel) / layer.strides
            if ratios.min() < 1 or ratios.max() > self.max_kernel:
                return f"has a kernel that is not 1 to {self.max_kernel} times its stride"
            plain = set(layer.dilations) == {1} and not any(attribute(layer.node, "output_padding", []))
            return None if plain else "is dilated or has output_padding"
        if not layer.depthwise and max(layer.dilations) * layer.in_channels > self.max_channels:
            return f"has a dilation times input channels of more than {self.max_channels}"
        fits = (
            self.kernel_fits(layer)
            and self.pads_fit(layer)
            and max(layer.strides) <= self.stride_limit(layer)
        )
        return None if fits else "has a larger kernel, stride or padding than the DPU takes"

    def _pool_fault(self, node: ir.Node) -> str | None:
        _, channels, *kernel = shape_of(input_of(node))
        kernel = attribute(node, "kernel_shape", kernel)
        if max(*kernel, *attribute(node, "strides", [1])) > self.max_window or channels > self.max_channels:
            return f"has a window or stride over {self.max_window}, or more than {self.max_channels} channels"
        if node.op_type == "GlobalAveragePool":
            return None
        if set(attribute(node, "dilations", [1])) != {1} or len(node.outputs) > 1:
            return "is dilated or gives indices"
        if node.op_type == "AveragePool" and math.prod(kernel) > MAX_WINDOW:
            return f"averages more than {MAX_WINDOW} pixels"
        return None if self._window_pads_fit(pool_pads(node)) else "has more padding than the DPU takes"


def fused_activation(node: ir.Node) -> ir.Node | None:
    """The rectifier that the DPU applies inside a node, before it rounds."""
    after, layer = sole_consumer(node.outputs[0]), as_layer(node)
    if is_op(after, "Relu"):
        return after if layer or is_op(node, "Add", "Mul") else None
    if layer is not None and is_op(after, "Clip"):
        return after if clip_bounds(after) == (0, 6) else None
    plain = layer is not None and not layer.depthwise and not layer.transposed
    # A slope near the DPU's own is approximated by it. Any other is spelled out, which is slower but exact.
    near = is_op(after, "LeakyRelu") and abs(attribute(after, "alpha", 0.01) - LEAKY_SLOPE) < 0.01
    return after if plain and near else None


def is_fused(node: ir.Node) -> bool:
    before = input_of(node).producer()
    return before is not None and fused_activation(before) is node


def resize_factors(node: ir.Node) -> tuple[int, int] | None:
    factors, rest = np.divmod(shape_of(node.outputs[0])[2:], shape_of(input_of(node))[2:])
    return None if rest.any() or not is_spatial(node) else (int(factors[0]), int(factors[1]))


def is_native_resize(node: ir.Node) -> bool:
    factors, (mode, coordinates, _) = resize_factors(node), spelling_of(node)
    if factors is None or not is_plain(node, DPU):
        return False
    allowed = (2, 4, 8) if coordinates == "asymmetric" else (2, 4)
    return mode == "nearest" or (factors[0] == factors[1] and factors[0] in allowed)


def needs_approximation(node: ir.Node) -> bool:
    """For a node without a fault: whether the DPU can only come near it."""
    if is_op(node, "Pad"):
        return zero_pad_sides(node) is None
    return is_op(node, "Sigmoid", "AveragePool") or (is_op(node, "Resize") and not is_native_resize(node))


def doubt(node: ir.Node) -> str | None:
    """What a node takes for granted that AMD's documents do not say."""
    if is_op(node, "Mul") and input_of(node, 0).shape != input_of(node, 1).shape:
        return "multiplies a feature map by one number for each channel (a broadcast Mul)"
    if is_op(node, "ConvTranspose") and attribute(node, "strides", [1])[0] > _MOST_ROWS_OUT:
        return f"enlarges the height more than {_MOST_ROWS_OUT} times in one step"
    if is_op(node, "Resize") and spelling_of(node)[0] == "nearest":
        return "enlarges by repeating pixels a whole number of times"
    return None


def _same_shapes(node: ir.Node) -> bool:
    whole = shape_of(node.outputs[0])
    allowed = {whole, (*whole[:2], 1, 1)} if node.op_type == "Mul" else {whole}
    return {shape_of(value) for value in data_inputs(node)} <= allowed


def _pads_space(node: ir.Node) -> bool:
    amounts = constant_input(node, 1)
    return is_spatial(node) and amounts is not None and bool(amounts.min() >= 0)


_ALWAYS = (lambda node: True, "")
_CHECKS: dict[str, tuple[Callable[[ir.Node], bool], str]] = {
    **dict.fromkeys(
        ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalAveragePool", "Sigmoid"), _ALWAYS
    ),
    **dict.fromkeys(RECTIFIERS, (is_fused, "is not one that a convolution can apply")),
    **dict.fromkeys(("Add", "Mul"), (_same_shapes, "broadcasts in a way that the DPU does not")),
    "HardSigmoid": (is_standard_gate, "has another slope than 1/6"),
    "Concat": (is_channel_concat, "joins along another axis than the channels"),
    "Resize": (lambda node: resize_factors(node) is not None, "does not enlarge by a whole factor"),
    "Pad": (_pads_space, "does not pad rows and columns with zeros"),
}
