"""Exact rules for what is beyond one DPU instruction: large layers, and activations with no layer before."""

import math
from functools import partial

import numpy as np
import onnx_ir as ir

from edgekit.backends.rules.convolutions import cropped, padded
from edgekit.backends.rules.depthwise import depthwise, prelu, scaled
from edgekit.backends.rules.movement import is_map
from edgekit.backends.vitis.limits import Limits, is_fused
from edgekit.graph.edit import Builder
from edgekit.graph.layers import Layer, as_layer
from edgekit.graph.nodes import clip_bounds, input_of, shape_of
from edgekit.graph.rewrite import Rule


def _convolution(node: ir.Node) -> Layer | None:
    layer = as_layer(node)
    return layer if layer is not None and is_map(layer.input) else None


def _like(
    build: Builder, layer: Layer, source: ir.Value, weight: np.ndarray, bias: np.ndarray, **changes: list[int]
) -> ir.Value:
    same = {"strides": layer.strides, "dilations": layer.dilations, "pads": layer.pads, "group": layer.groups}
    return build.op("Conv", source, weight, bias, **{**same, **changes})


def _halve_kernel(node: ir.Node, limits: Limits) -> bool:
    """The even taps and the odd taps along the longer side are two dilated convolutions."""
    layer = _convolution(node)
    if layer is None or limits.kernel_fits(layer) or max(layer.kernel) == 1:
        return False
    build, axis, halves = Builder(node), int(np.argmax(layer.kernel)), []
    size, gap = layer.kernel[axis], layer.dilations[axis]
    for first in (0, 1):
        taps, pads, dilations = np.arange(first, size, 2), np.array(layer.pads), layer.dilations
        pads[[axis, axis + 2]] -= [first * gap, (size - 1 - taps[-1]) * gap]
        dilations[axis] = 2 * gap if len(taps) > 1 else 1
        source = cropped(build, layer.input, np.maximum(-pads, 0).tolist())
        weight, bias = layer.weight.take(taps, axis + 2), layer.bias * np.float32(first)
        halves.append(
            _like(build, layer, source, weight, bias, pads=pads.clip(0).tolist(), dilations=dilations)
        )
    build.replace(build.op("Add", *halves))
    return True


def _shorten_stride(node: ir.Node, limits: Limits) -> bool:
    layer = _convolution(node)
    if layer is None or layer.depthwise or max(layer.strides) <= limits.max_stride:
        return False
    build = Builder(node)
    short = [max(n for n in range(1, limits.max_stride + 1) if stride % n == 0) for stride in layer.strides]
    dense = _like(build, layer, layer.input, layer.weight, layer.bias, strides=short)
    rest = [stride // part for stride, part in zip(layer.strides, short, strict=True)]
    build.replace(depthwise(build, dense, np.ones((1, 1)), strides=rest))
    return True


def _pad_first(node: ir.Node, limits: Limits) -> bool:
    if (layer := _convolution(node)) is None or limits.pads_fit(layer):
        return False
    build = Builder(node)
    source = padded(build, layer.input, layer.pads)
    build.replace(_like(build, layer, source, layer.weight, layer.bias, pads=[0] * 4))
    return True


def _divide_filters(node: ir.Node, limits: Limits) -> bool:
    layer = _convolution(node)
    if layer is None or layer.groups > 1 or layer.out_channels <= limits.max_channels:
        return False
    build, starts = Builder(node), range(0, layer.out_channels, limits.max_channels)
    shares = [slice(start, start + limits.max_channels) for start in starts]
    parts = [_like(build, layer, layer.input, layer.weight[own], layer.bias[own]) for own in shares]
    build.replace(build.op("Concat", *parts, axis=1))
    return True


def _pool_in_two(node: ir.Node, limits: Limits) -> bool:
    """A map too large for one window is first averaged in blocks, with zeros to fill the last ones."""
    source = input_of(node)
    if not is_map(source) or max(size := shape_of(source)[2:]) <= limits.max_window:
        return False
    build, block = Builder(node), [math.ceil(side / limits.max_window) for side in size]
    extra = [-side % step for side, step in zip(size, block, strict=True)]
    share = math.prod(np.add(size, extra)) / math.prod(size) / math.prod(block)
    smaller = depthwise(build, source, np.full(block, share), strides=block, pads=[0, 0, *extra])
    build.replace(build.op("GlobalAveragePool", smaller))
    return True


def _lone_rectifier(node: ir.Node) -> bool:
    if not is_map(node.inputs[0]) or clip_bounds(node) not in ((0, 6), (0, np.inf)) or is_fused(node):
        return False
    build = Builder(node)
    build.replace(build.op(node.op_type, scaled(build, input_of(node)), *node.inputs[1:]))
    return True


def size_rules(limits: Limits) -> tuple[Rule, ...]:
    return (
        Rule("large kernel as two dilated ones", ("Conv",), partial(_halve_kernel, limits=limits)),
        Rule("large stride in two steps", ("Conv",), partial(_shorten_stride, limits=limits)),
        Rule("wide padding as a Pad", ("Conv",), partial(_pad_first, limits=limits)),
        Rule("many filters as several Convs", ("Conv",), partial(_divide_filters, limits=limits)),
        Rule("large pool in two steps", ("GlobalAveragePool",), partial(_pool_in_two, limits=limits)),
    )


LONE_ACTIVATIONS = (
    Rule(
        "LeakyRelu as ReLU and depthwise Conv",
        ("LeakyRelu",),
        lambda node: not is_fused(node) and prelu(node),
    ),
    Rule("activation given a depthwise Conv to apply it", ("Relu", "Clip"), _lone_rectifier),
)
