"""Really removing units from a graph: from weights, per-channel constants, sizes and shapes."""

import numpy as np
import onnx_ir as ir

from edgekit.compress.prune.groups import ELEMENTWISE, NORMALISATIONS, Groups
from edgekit.graph.edit import Builder, set_attribute, set_input, tidy
from edgekit.graph.fold import fold_constants
from edgekit.graph.layers import Layer, as_layer
from edgekit.graph.nodes import attribute, constant, constant_input, input_of, is_float, is_op, shape_of


def cut(model: ir.Model, groups: Groups, keep: np.ndarray) -> None:
    """Remove, in place, every unit whose entry in `keep` is false."""

    def masks(value: ir.Value) -> list[np.ndarray]:
        """For each axis, the indices that stay."""
        kept = keep[groups.units(value)]
        others = (tuple(other for other in range(kept.ndim) if other != axis) for axis in range(kept.ndim))
        return [
            np.broadcast_to(kept.any(axis=axes), size)
            for axes, size in zip(others, shape_of(value), strict=True)
        ]

    touched = {
        node: (
            masks(input_of(node)) if is_float(node.inputs[0]) else [],
            [masks(value) for value in node.outputs],
        )
        for node in model.graph
        if any(
            is_float(value) and not keep[groups.units(value)].all() for value in [*node.inputs, *node.outputs]
        )
    }
    for node, (before, after) in touched.items():
        _cut_node(node, before, after)
    tidy(model)
    fold_constants(model)


def _cut_node(node: ir.Node, before: list[np.ndarray], after: list[list[np.ndarray]]) -> None:
    sizes = [int(mask.sum()) for mask in after[0]]
    if layer := as_layer(node):
        _cut_layer(layer, before[1], after[0][1])
    elif is_op(node, *ELEMENTWISE):
        _cut_operands(node, after[0])
    elif is_op(node, *NORMALISATIONS):
        _cut_normalisation(node, after[0][1])
    elif is_op(node, "Reshape", "Squeeze"):  # a Squeeze might drop an axis that was cut to length 1
        node.op_type = "Reshape"
        set_input(node, 1, np.array(sizes, np.int64))
    elif is_op(node, "Split"):
        axis = attribute(node, "axis", 0)
        node.attributes.pop("num_outputs", None)
        set_input(node, 1, np.array([masks[axis].sum() for masks in after], np.int64))
    elif is_op(node, "Slice"):
        _cut_slice(node, before)
    elif is_op(node, "Gather"):
        mask, indices = before[attribute(node, "axis", 0)], np.asarray(constant_input(node, 1))
        set_input(node, 1, (np.cumsum(mask) - 1)[indices[mask[indices]] if indices.ndim else indices])
    elif is_op(node, "Resize") and (wanted := constant_input(node, 3)) is not None and wanted.size:
        set_input(node, 3, np.array(sizes, np.int64)[list(attribute(node, "axes", range(len(sizes))))])


def _cut_layer(layer: Layer, inputs: np.ndarray, outputs: np.ndarray) -> None:
    filters, bias = layer.filters, layer.bias[outputs]
    if layer.depthwise:
        filters = filters[inputs]
        set_attribute(layer.node, "group", len(filters))
    else:
        filters = filters[:, outputs[: filters.shape[1]]][:, :, inputs[: filters.shape[2]]]
    layer.assign(filters, bias)


def _cut_operands(node: ir.Node, masks: list[np.ndarray]) -> None:
    for index, value in enumerate(node.inputs):
        if (array := constant(value)) is not None and array.size > 1:
            for axis in range(-array.ndim, 0):
                if array.shape[axis] > 1:
                    array = array.compress(masks[axis], axis)
            set_input(node, index, array)


def _cut_normalisation(node: ir.Node, mask: np.ndarray) -> None:
    for index in range(1, len(node.inputs)):
        array = np.asarray(constant_input(node, index))
        set_input(node, index, array[mask[:: len(mask) // len(array)]])
    if groups := attribute(node, "num_groups"):
        set_attribute(node, "num_groups", int(mask[:: len(mask) // groups].sum()))


def _cut_slice(node: ir.Node, masks: list[np.ndarray]) -> None:
    """Along each axis, a Slice stays one if what is left is evenly spaced, and else becomes a Gather."""
    starts, ends, axes, steps = (constant_input(node, index) for index in range(1, 5))
    assert starts is not None and ends is not None
    axes = np.arange(len(starts)) if axes is None else axes
    build, value = Builder(node), input_of(node)
    for start, end, axis, step in zip(
        starts, ends, axes, np.ones_like(axes) if steps is None else steps, strict=True
    ):
        taken = np.arange(len(masks[axis]))[start:end:step]
        left = (np.cumsum(masks[axis]) - 1)[taken[masks[axis][taken]]]
        gaps = set(np.diff(left).tolist()) or {1}
        if len(gaps) == 1 and min(gaps) > 0:
            bounds = (np.array([bound], np.int64) for bound in (left[0], left[-1] + 1, axis, *gaps))
            value = build.op("Slice", value, *bounds)
        else:
            value = build.op("Gather", value, left.astype(np.int64), axis=int(axis))
    build.replace(value)
