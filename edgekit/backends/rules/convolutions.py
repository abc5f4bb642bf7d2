"""Layers, pools, crops and broadcasts as plain or depthwise convolutions."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from edgekit.backends.rules.depthwise import depthwise
from edgekit.backends.rules.movement import is_map, trace
from edgekit.graph.edit import Builder, set_attribute, set_input
from edgekit.graph.layers import as_layer
from edgekit.graph.nodes import attribute, axes_of, constant_input, input_of, optional_input, shape_of
from edgekit.graph.rewrite import Rule


def pointwise(build: Builder, source: ir.Value, matrix: np.ndarray) -> ir.Value:
    """A 1x1 Conv by `matrix`, which is [output channel, input channel]."""
    weight = matrix.astype(np.float32)[..., None, None]
    return build.op("Conv", source, weight, np.zeros(len(matrix), np.float32))


def cropped(build: Builder, source: ir.Value, sides: Sequence[int]) -> ir.Value:
    """`source` less the rows and columns in `sides`: top, left, bottom, right."""
    if not any(sides):
        return source
    taps = np.zeros((1 + sides[0] + sides[2], 1 + sides[1] + sides[3]))
    taps[sides[0], sides[1]] = 1
    return depthwise(build, source, taps)


def padded(build: Builder, source: ir.Value, sides: Sequence[int]) -> ir.Value:
    return build.op("Pad", source, [0, 0, *sides[:2], 0, 0, *sides[2:]]) if any(sides) else source


def pool_pads(node: ir.Node) -> list[int]:
    """A pool's pads, with the further rows and columns that `ceil_mode` reads."""
    pads, kernel = np.array(attribute(node, "pads", [0] * 4)), np.array(attribute(node, "kernel_shape"))
    reach = (np.array(shape_of(node.outputs[0])[2:]) - 1) * attribute(node, "strides", [1, 1]) + kernel
    pads[2:] = np.maximum(pads[2:], reach - pads[:2] - shape_of(input_of(node))[2:])
    return [int(pad) for pad in pads]


def average_as_conv(node: ir.Node) -> bool:
    """Exact only if every window is divided by its whole area: see `_whole_windows`."""
    if not is_map(node.inputs[0]) or set(attribute(node, "dilations", [1])) != {1}:
        return False
    build, kernel = Builder(node), attribute(node, "kernel_shape")
    taps, strides = np.full(kernel, 1 / np.prod(kernel)), list(attribute(node, "strides", [1, 1]))
    build.replace(depthwise(build, input_of(node), taps, strides=strides, pads=pool_pads(node)))
    return True


def _whole_windows(node: ir.Node) -> bool:
    counted = attribute(node, "pads", [0] * 4) if attribute(node, "count_include_pad") else [0] * 4
    return is_map(node.inputs[0]) and pool_pads(node) == list(counted) and average_as_conv(node)


def _reduction_as_pool(node: ir.Node) -> bool:
    axes = [2, 3] if node.op_type == "GlobalMaxPool" else axes_of(node)
    if not is_map(source := input_of(node)) or not axes:
        return False
    build, shape = Builder(node), shape_of(source)
    if axes == [1] and node.op_type == "ReduceMean":
        pooled = pointwise(build, source, np.full((1, shape[1]), 1 / shape[1]))
    elif set(axes) <= {2, 3}:
        kernel = [shape[axis] if axis in axes else 1 for axis in (2, 3)]
        pooled = build.op(
            "AveragePool" if node.op_type == "ReduceMean" else "MaxPool", source, kernel_shape=kernel
        )
    else:
        return False
    wanted = shape_of(node.outputs[0])
    build.replace(pooled if len(wanted) == 4 else build.op("Reshape", pooled, wanted))
    return True


def _ungroup(node: ir.Node) -> bool:
    """Zeros between the groups. A depthwise Conv stays, unless it has several filters for each channel."""
    layer = as_layer(node)
    if layer is None or layer.groups == 1:
        return False
    if not layer.transposed and layer.groups == layer.in_channels == layer.out_channels:
        return False
    dense = np.einsum("goct,gh->gohct", layer.filters, np.eye(layer.groups, dtype=np.float32))
    set_attribute(node, "group", 1)
    layer.assign(dense.reshape(1, layer.out_channels, layer.in_channels, -1))
    return True


def _output_padding(node: ir.Node) -> bool:
    """More output is less cropping; where there is none to give back, the kernel grows by zeros."""
    layer, extra = as_layer(node), np.array(attribute(node, "output_padding", [0, 0]))
    if layer is None or not is_map(layer.input) or not extra.any():
        return False
    ends = layer.pads[2:] - extra
    grown = -(np.minimum(ends, 0) // layer.dilations)
    set_input(node, 1, np.pad(layer.weight, [(0, 0), (0, 0), (0, grown[0]), (0, grown[1])]))
    set_attribute(node, "pads", [*layer.pads[:2], *(ends + grown * layer.dilations).tolist()])
    for name in ("output_padding", "kernel_shape"):
        node.attributes.pop(name, None)
    return True


def zero_pad_sides(node: ir.Node) -> np.ndarray | None:
    """[before or after, axis] for a Pad that fills a map with zeros."""
    amounts, fill = constant_input(node, 1), constant_input(node, 2)
    filled = optional_input(node, 2) is not None and (fill is None or fill.any())
    if amounts is None or filled or attribute(node, "mode", "constant") != "constant":
        return None
    if not is_map(node.inputs[0]) or optional_input(node, 3) is not None:
        return None
    return amounts.reshape(2, 4)


def _pad(node: ir.Node) -> bool:
    sides = zero_pad_sides(node)
    if sides is None or sides[:, 0].any() or (sides.min() >= 0 and not sides[:, 1].any()):
        return False
    build, result, spatial = Builder(node), input_of(node), sides[:, 2:].reshape(-1)
    if sides[:, 1].any():
        matrix = np.eye(shape_of(node.outputs[0])[1], shape_of(result)[1], -sides[0, 1])
        result = pointwise(build, result, matrix)
    result = cropped(build, result, np.maximum(-spatial, 0).tolist())
    build.replace(padded(build, result, np.maximum(spatial, 0).tolist()))
    return True


def _crop(node: ir.Node) -> bool:
    source, result = input_of(node), node.outputs[0]
    if not is_map(source) or not is_map(result) or (index := trace(result, source)) is None:
        return False
    (*_, rows, columns), (height, width) = shape_of(source), index.shape[2:]
    top, left = divmod(int(index.flat[0]), columns)
    whole = np.arange(np.prod(shape_of(source))).reshape(shape_of(source))
    if not np.array_equal(index, whole[..., top : top + height, left : left + width]):
        return False
    build = Builder(node)
    build.replace(cropped(build, source, [top, left, rows - top - height, columns - left - width]))
    return True


def enlarged(build: Builder, source: ir.Value, shape: Sequence[int]) -> ir.Value:
    modes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return build.op("Resize", source, None, None, shape, **modes)


def _spread(build: Builder, source: ir.Value, shape: tuple[int, ...]) -> ir.Value:
    if shape_of(source)[1] != shape[1]:
        source = pointwise(build, source, np.ones((shape[1], 1)))
    return source if shape_of(source) == shape else enlarged(build, source, shape)


def _broadcast(node: ir.Node) -> bool:
    """Operands take the result's shape. Only a product with one gate for each channel is left as it is."""
    shape = shape_of(node.outputs[0])
    operands = list(filter(None, node.inputs[:1] if node.op_type == "Expand" else node.inputs))
    if len(shape) != 4 or not all(is_map(value) and shape_of(value)[0] == shape[0] for value in operands):
        return False
    shapes = {shape_of(value) for value in operands}
    if shapes == {shape} or (node.op_type == "Mul" and shapes == {shape, (*shape[:2], 1, 1)}):
        return False
    build = Builder(node)
    spread = [_spread(build, value, shape) for value in operands]
    build.replace(spread[0] if node.op_type == "Expand" else build.op(node.op_type, *spread))
    return True


RULES = {
    "pools": (
        Rule("reduction as a pool", ("GlobalMaxPool", "ReduceMax", "ReduceMean"), _reduction_as_pool),
        Rule("AveragePool as a depthwise Conv", ("AveragePool",), _whole_windows),
    ),
    "ungroup": (Rule("grouped convolution as a plain one", ("Conv", "ConvTranspose"), _ungroup),),
    "output-padding": (Rule("output_padding as pads", ("ConvTranspose",), _output_padding),),
    "crop-as-conv": (
        Rule("channel padding or cropping as a Conv", ("Pad",), _pad),
        Rule("crop as a depthwise Conv", ("Slice",), _crop),
    ),
    "broadcast": (Rule("broadcast spelled out", ("Add", "Mul", "Expand"), _broadcast),),
}
