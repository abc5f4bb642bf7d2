"""Data movement as convolutions: Focus slices, channel selection and pixel shuffle."""

import numpy as np
import onnx_ir as ir

from edgekit.backends.rules.movement import MOVES, ancestors, farthest_window, is_map, trace
from edgekit.graph.edit import Builder, redirect, remove_dead
from edgekit.graph.layers import as_layer
from edgekit.graph.nodes import is_op, shape_of
from edgekit.graph.rewrite import Rule

_JOINED_MOVES = ("Concat", *MOVES)


def _focus_into_conv(node: ir.Node) -> bool:
    """Space-to-depth in any spelling and the convolution after it are one convolution, of larger stride."""
    layer = as_layer(node)
    if layer is None or layer.groups > 1 or set(layer.dilations) != {1}:
        return False
    found = farthest_window(layer.input, _JOINED_MOVES)
    # A slice that drops pixels would leave the larger kernel mostly zeros.
    if found is None or found.stride == 1 or layer.in_channels < found.weight()[0].size:
        return False
    side, (height, width) = found.stride, layer.kernel
    weight = np.einsum("ockl,cirs->oikrls", layer.weight, found.weight(), optimize=True)
    build = Builder(node)
    strides, pads = [side * step for step in layer.strides], [side * pad for pad in layer.pads]
    weight = weight.reshape(layer.out_channels, -1, height * side, width * side)
    build.replace(build.op("Conv", found.source, weight, layer.bias, strides=strides, pads=pads))
    return True


def _ends_movement(value: ir.Value) -> bool:
    return any(not is_op(reader, *MOVES) for reader in value.consumers())


def _selection_as_conv(node: ir.Node) -> bool:
    for result in filter(_ends_movement, node.outputs):
        if (found := farthest_window(result, _JOINED_MOVES)) is not None:
            bias = np.zeros(len(found.channels), np.float32)
            conv = Builder(node).op("Conv", found.source, found.weight(), bias, strides=[found.stride] * 2)
            redirect(result, conv, keep=[])
            remove_dead(node)
            return True
    return False


def _focus_as_conv(node: ir.Node) -> bool:
    found = farthest_window(node.outputs[0], _JOINED_MOVES)
    return found is not None and found.stride > 1 and _selection_as_conv(node)


def _pixel_shuffle(node: ir.Node) -> bool:
    result = node.outputs[0]
    if not is_map(result) or not _ends_movement(result):
        return False
    batch, channels, height, width = shape_of(result)
    for source in ancestors(result):
        whole = shape_of(source)
        side = height // whole[2]
        fits = side > 1 and (batch, height, width) == (whole[0], whole[2] * side, whole[3] * side)
        if not fits or (index := trace(result, source)) is None:
            continue
        taken = index[0, :, :side, :side] // (whole[2] * whole[3])
        places = np.arange(np.prod(whole)).reshape(whole)[:, taken.clip(max=whole[1] - 1)]
        if not np.array_equal(places.transpose(0, 1, 4, 2, 5, 3).reshape(index.shape), index):
            continue
        weight = (np.arange(whole[1]).reshape(-1, 1, 1, 1) == taken).astype(np.float32)
        build, bias = Builder(node), np.zeros(channels, np.float32)
        build.replace(build.op("ConvTranspose", source, weight, bias, strides=[side, side]))
        return True
    return False


RULES = {
    "focus": (Rule("Focus slices folded into a strided Conv", ("Conv",), _focus_into_conv),),
    "slices-as-conv": (Rule("Focus slices as a strided Conv", ("Concat",), _focus_as_conv),),
    "select-as-conv": (
        Rule("channel selection as a Conv", MOVES, _selection_as_conv),
        Rule("pixel shuffle as a ConvTranspose", ("Reshape", "DepthToSpace"), _pixel_shuffle),
    ),
}
