"""Channel shuffles, splits and slices, moved into the weights of the layers around them.

Each chain of data movement that only picks channels first becomes one Gather, a "pick". The other
rules push picks into the layers that read them, or back into the layers that wrote the channels.
"""

import numpy as np
import onnx_ir as ir

from edgekit.backends.rules.movement import MOVES, farthest_window, is_channel_concat, is_map, window
from edgekit.graph.edit import Builder, redirect, remove_dead, set_input
from edgekit.graph.layers import Layer, as_layer
from edgekit.graph.nodes import input_of, is_float, is_op, shape_of
from edgekit.graph.rewrite import Rule

ACTIVATIONS = ("Relu", "Clip", "LeakyRelu", "Sigmoid", "HardSigmoid", "Tanh", "Elu", "Gelu", "Mish")
_PER_CHANNEL = (*ACTIVATIONS, "MaxPool", "AveragePool", "GlobalAveragePool")
_CUTS = ("Gather", "Split", "Slice")


def picked(value: ir.Value) -> np.ndarray | None:
    """The channels of its input that one Gather, Split or Slice puts in `value`."""
    node = value.producer()
    if not is_op(node, *_CUTS) or not is_map(value) or not is_map(node.inputs[0]):
        return None
    found = window(value, input_of(node))
    return found.channels if found is not None and found.stride == 1 else None


def _pick(build: Builder, source: ir.Value, channels: np.ndarray) -> ir.Value:
    if np.array_equal(channels, np.arange(shape_of(source)[1])):
        return source
    return build.op("Gather", source, channels.astype(np.int64), axis=1)


def _substitute(old: ir.Value, new: ir.Value) -> None:
    """Like Builder.replace, for one output of a node that may have several."""
    node = old.producer()
    assert node is not None
    redirect(old, Builder(node).op("Identity", new) if old.is_graph_output() else new, keep=[])
    remove_dead(node)


def _is_read(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def _is_permutation(channels: np.ndarray, source: ir.Value) -> bool:
    return np.array_equal(np.sort(channels), np.arange(shape_of(source)[1]))


def _as_pick(node: ir.Node) -> bool:
    for result in filter(_is_read, node.outputs):
        found = farthest_window(result)
        if found is not None and found.stride == 1 and found.source is not node.inputs[0]:
            _substitute(result, _pick(Builder(node), found.source, found.channels))
            return True
    return False


def _into_reader(node: ir.Node, *, widen: bool = False) -> bool:
    """A convolution reads the channels where they were. With `widen`, also those that were left out."""
    layer = as_layer(node)
    if layer is None or layer.groups > 1 or (channels := picked(layer.input)) is None:
        return False
    cut = layer.input.producer()
    assert cut is not None
    source, filters = input_of(cut), layer.filters
    if not widen and not _is_permutation(channels, source):
        return False
    spread = np.zeros((*filters.shape[:2], shape_of(source)[1], filters.shape[3]), np.float32)
    np.add.at(np.moveaxis(spread, 2, 0), channels, np.moveaxis(filters, 2, 0))
    layer.assign(spread)
    node.replace_input_with(0, source)
    remove_dead(cut)
    return True


def _permutation_before(value: ir.Value) -> tuple[ir.Value, np.ndarray]:
    """(x, order) such that `value` is x with its channels in that order."""
    node = value.producer()
    order = picked(value) if is_op(node, "Gather") else None
    if node is not None and order is not None and _is_permutation(order, input_of(node)):
        return input_of(node), order
    return value, np.arange(shape_of(value)[1])


def _treats_channels_alike(node: ir.Node) -> bool:
    if node.op_type == "Mul":
        return all(map(is_map, node.inputs)) and len({shape_of(input_of(node, i))[1] for i in (0, 1)}) == 1
    if node.op_type == "Conv":
        return (
            (layer := as_layer(node)) is not None and layer.depthwise and layer.groups == layer.out_channels
        )
    return len(node.outputs) == 1 and shape_of(node.outputs[0])[1] == shape_of(input_of(node))[1]


def _past_node(node: ir.Node) -> bool:
    """A permutation moves on past whatever treats each channel by itself, toward a layer that absorbs it."""
    if not is_map(node.inputs[0]) or not (is_channel_concat(node) or node.op_type != "Concat"):
        return False
    joins = node.op_type in ("Concat", "Mul")
    if node.op_type != "Concat" and not _treats_channels_alike(node):
        return False
    operands = [input_of(node, index) for index in range(len(node.inputs) if joins else 1)]
    sources, orders = zip(*map(_permutation_before, operands), strict=True)
    if list(sources) == operands or (node.op_type == "Mul" and not np.array_equal(*orders)):
        return False
    order = orders[0]
    if node.op_type == "Concat":
        starts = np.cumsum([0, *map(len, orders)])
        order = np.concatenate([start + part for start, part in zip(starts, orders, strict=False)])
    build = Builder(node)
    moved = copy_node(build, node, [*sources, *node.inputs[len(sources) :]])
    if node.op_type == "Conv":
        _keep_outputs(Layer(moved), np.argsort(order))
    build.replace(_pick(build, moved.outputs[0], order))
    return True


def copy_node(build: Builder, node: ir.Node, inputs: list[ir.Value | np.ndarray | None]) -> ir.Node:
    return build.node(node.op_type, inputs, dict(node.attributes))


def _keep_outputs(layer: Layer, channels: np.ndarray) -> None:
    weight, bias = layer.weight, layer.bias
    set_input(layer.node, 1, weight[channels])
    set_input(layer.node, 2, bias[channels])


def _through_concat(node: ir.Node) -> bool:
    """Some channels of a Concat are a Concat of some channels of its parts, in another order."""
    join = input_of(node).producer()
    if not is_channel_concat(join) or (channels := picked(node.outputs[0])) is None:
        return False
    assert join is not None
    kept = np.unique(channels)
    if len(kept) == shape_of(input_of(node))[1]:
        return False
    build, parts, start = Builder(node), [], 0
    for part in filter(None, join.inputs):
        end = start + shape_of(part)[1]
        if len(own := kept[(kept >= start) & (kept < end)] - start):
            parts.append(_pick(build, part, own))
        start = end
    joined = build.op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
    build.replace(_pick(build, joined, np.searchsorted(kept, channels)))
    return True


def _writer(value: ir.Value) -> list[ir.Node] | None:
    """The plain convolution and the activation nodes that give `value`, if they give nothing else."""
    node = value.producer()
    if is_op(node, "Conv"):
        return [node] if (layer := as_layer(node)) and layer.groups == 1 else None
    if not is_op(node, "Mul", *ACTIVATIONS):
        return None
    operands = node.inputs if node.op_type == "Mul" else node.inputs[:1]
    chains = [_chain(operand) for operand in operands]
    nodes = list(dict.fromkeys([*(inner for chain in chains for inner in chain), node]))
    first = nodes[0].outputs[0]
    if any(not chain or chain[0] is not nodes[0] for chain in chains) or not _writer(first):
        return None
    inner = [step.outputs[0] for step in nodes[:-1]]
    sealed = all(not item.is_graph_output() and set(item.consumers()) <= set(nodes) for item in inner)
    return nodes if sealed else None


def _chain(value: ir.Value | None) -> list[ir.Node]:
    node = value.producer() if is_float(value) else None
    if is_op(node, "Conv"):
        return [node]
    return [*before, node] if is_op(node, *ACTIVATIONS) and (before := _chain(node.inputs[0])) else []


def _shares(value: ir.Value) -> dict[ir.Value, np.ndarray] | None:
    """The picks that read `value`, if nothing else does and no two of them want the same channel."""
    readers = value.consumers()
    if value.is_graph_output() or any(reader.graph is not value.graph for reader in readers):
        return None
    shares = {}
    for result in (result for reader in readers for result in reader.outputs if _is_read(result)):
        if (channels := picked(result)) is None:
            return None
        shares[result] = channels
    wanted = np.concatenate(list(shares.values()))
    return shares if len(np.unique(wanted)) == len(wanted) else None


def _sort_writer(node: ir.Node) -> bool:
    """A convolution writes its channels in the order that they are picked in, which leaves one Split."""
    source = input_of(node)
    if (nodes := _writer(source)) is None or (shares := _shares(source)) is None:
        return False
    wanted = np.concatenate(list(shares.values()))
    spare = np.setdiff1d(np.arange(shape_of(source)[1]), wanted)
    _keep_outputs(Layer(nodes[0]), np.concatenate([wanted, spare]))
    sizes = [len(part) for part in (*shares.values(), spare) if len(part)]
    parts = [source]
    if len(sizes) > 1:
        split = Builder(nodes[-1], after=True).node("Split", [source, sizes], {"axis": 1}, outputs=len(sizes))
        parts = list(split.outputs)
    for old, new in zip(shares, parts, strict=False):
        _substitute(old, new)
    return True


def _divide_writer(node: ir.Node) -> bool:
    """A convolution whose channels are dealt out becomes one convolution for each share."""
    source = input_of(node)
    if (nodes := _writer(source)) is None or (shares := _shares(source)) is None:
        return False
    layer, build = Layer(nodes[0]), Builder(nodes[0])
    copies = []
    for channels in shares.values():
        operands = [layer.input, layer.weight[channels], layer.bias[channels]]
        new = {layer.output: copy_node(build, layer.node, operands).outputs[0]}
        for step in nodes[1:]:
            inputs = [new.get(value, value) if value else None for value in step.inputs]
            new[step.outputs[0]] = copy_node(build, step, list(inputs)).outputs[0]
        copies.append(new[source])
    for old, copy in zip(shares, copies, strict=True):
        _substitute(old, copy)
    return True


def _flatten_concat(node: ir.Node) -> bool:
    nested = [value.producer() for value in node.inputs if value and len(value.uses()) == 1]
    if not is_channel_concat(node) or not any(map(is_channel_concat, nested)):
        return False
    parts: list[ir.Value | None] = []
    for value in filter(None, node.inputs):
        inner = value.producer()
        parts += inner.inputs if inner and inner in nested and is_channel_concat(inner) else [value]
    build = Builder(node)
    build.replace(build.op("Concat", *parts, axis=1))
    return True


_PICKS = (
    Rule("channel shuffle as a list of channels", MOVES, _as_pick),
    Rule("channel order folded into Conv", ("Conv", "ConvTranspose"), _into_reader),
    Rule("channel order carried forward", (*_PER_CHANNEL, "Resize", "Conv", "Concat", "Mul"), _past_node),
)
RULES = {
    "shuffle": (
        *_PICKS,
        Rule("channels taken before their Concat", ("Gather",), _through_concat),
        Rule("channel order folded into the Conv before", ("Gather",), _sort_writer),
        Rule("nested Concat", ("Concat",), _flatten_concat),
    ),
    "split-writer": (_PICKS[0], Rule("Split as one Conv for each part", _CUTS, _divide_writer)),
    "split-reader": (
        *_PICKS,
        Rule(
            "Split folded into Conv", ("Conv", "ConvTranspose"), lambda node: _into_reader(node, widen=True)
        ),
    ),
}
