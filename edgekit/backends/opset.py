"""Spelling a graph in an older opset, because boards run old parsers. What it computes stays the same."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from edgekit.backends.protocol import Finding
from edgekit.graph.edit import Builder, redirect, set_attribute, set_input, tidy
from edgekit.graph.nodes import (
    attribute,
    constant_input,
    input_of,
    is_static,
    name_of,
    optional_input,
    shape_of,
)
from edgekit.graph.shapes import infer

_Schema = onnx.defs.OpSchema


class _NoSpelling(Exception):
    """The older opset cannot say this. The message continues a sentence about the node."""


def lower_opset(model: ir.Model, opset: int) -> list[Finding]:
    """Lower a graph of known shapes in place to `opset` (11 or later). Returns the nodes that stay newer."""
    source, stuck = model.opset_imports[""], []
    model.opset_imports.clear()
    model.opset_imports[""] = opset
    for node in list(model.graph):
        try:
            _lower(node, source, opset)
        except _NoSpelling as error:
            remedy = f"Export the model at opset {max(opset, 13)} or lower, or without this option."
            if node.domain or not onnx.defs.has(node.op_type, opset):
                remedy = "Replace it in the model, and export it again."
            stuck.append(Finding(name_of(node), node.op_type, str(error), remedy))
    tidy(model)
    return stuck


def _lower(node: ir.Node, source: int, opset: int) -> None:
    if node.domain or not onnx.defs.has(node.op_type, opset):
        raise _NoSpelling(f"does not exist in opset {opset}")
    new, old = (onnx.defs.get_schema(node.op_type, version) for version in (source, opset))
    while node.inputs and optional_input(node, len(node.inputs) - 1) is None:
        node.resize_inputs(len(node.inputs) - 1)
    if new.since_version == old.since_version:
        return
    if not all(is_static(value) for value in [*node.inputs[:1], *node.outputs[:1]] if value):
        raise _NoSpelling("works on a tensor whose shape depends on the data")
    if respell := _RESPELLINGS.get(node.op_type):
        respell(node, old)
    _inputs_to_attributes(node, new, old)
    _drop_newer_attributes(node, new, old)
    _require_same_outputs(node, opset)


def _inputs_to_attributes(node: ir.Node, new: _Schema, old: _Schema) -> None:
    """Axes and split sizes began as attributes."""
    for index in range(len(node.inputs) - 1, old.max_input - 1, -1):
        if optional_input(node, index) is not None:
            name, array = new.inputs[index].name, constant_input(node, index)
            if array is None or name not in old.attributes:
                raise _NoSpelling(
                    f"has an input, {name}, that the older operator takes only as a constant, if at all"
                )
            if array.size:
                set_attribute(node, name, array.tolist())
                node.attributes.pop("noop_with_empty_axes", None)
        node.resize_inputs(index)


def _drop_newer_attributes(node: ir.Node, new: _Schema, old: _Schema) -> None:
    for name in [name for name in node.attributes if name not in old.attributes]:
        value = attribute(node, name)
        if not (set(value) == {1} if name == "dilations" else value == _default(new, name)):
            raise _NoSpelling(f"has {name} = {value}, which the older operator lacks")
        del node.attributes[name]


def _default(schema: _Schema, name: str) -> Any:
    proto = schema.attributes[name].default_value
    return ir.serde.deserialize_attribute(proto).value if proto.type else None


def _require_same_outputs(node: ir.Node, opset: int) -> None:
    before = [(value.dtype, value.shape) for value in node.outputs]
    try:
        infer(node)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise _NoSpelling(f"is not valid in opset {opset} ({str(error).strip()})") from None
    if before != [(value.dtype, value.shape) for value in node.outputs]:
        raise _NoSpelling(f"would give another shape in opset {opset}")


def _reshape(node: ir.Node, old: _Schema) -> None:
    if node.attributes.pop("allowzero", None) is not None:
        set_input(node, 1, np.array(shape_of(node.outputs[0]), np.int64))


def _split(node: ir.Node, old: _Schema) -> None:
    node.attributes.pop("num_outputs", None)
    axis = attribute(node, "axis", 0)
    set_input(node, 1, np.array([shape_of(value)[axis] for value in node.outputs], np.int64))


def _softmax(node: ir.Node, old: _Schema) -> None:
    """Before opset 13 these join all axes from `axis` on, which is the same thing only for the last."""
    last = len(shape_of(input_of(node))) - 1
    axis = attribute(node, "axis", -1) % (last + 1)
    set_attribute(node, "axis", last)
    if axis == last:
        return
    swap = [{axis: last, last: axis}.get(index, index) for index in range(last + 1)]
    node.replace_input_with(0, Builder(node).op("Transpose", input_of(node), perm=swap))
    inner = node.outputs[0]
    inner.shape = input_of(node).shape
    outer = Builder(node, after=True).op("Transpose", inner, perm=swap)
    redirect(inner, outer, keep=[outer.producer()])


def _resize(node: ir.Node, old: _Schema) -> None:
    if (axes := attribute(node, "axes")) is not None:
        del node.attributes["axes"]
        if optional_input(node, 3) is not None:
            set_input(node, 3, np.array(shape_of(node.outputs[0]), np.int64))
        else:
            scales = np.ones(len(shape_of(input_of(node))), np.float32)
            scales[list(axes)] = constant_input(node, 2)
            set_input(node, 2, scales)
    for index in range(1, old.min_input):
        if optional_input(node, index) is None:
            set_input(node, index, np.zeros(0, np.float32))


def _pad(node: ir.Node, old: _Schema) -> None:
    pads, axes = constant_input(node, 1), constant_input(node, 3)
    if attribute(node, "mode") == "wrap":
        raise _NoSpelling("wraps around, which the older operator cannot")
    if pads is not None and axes is not None:
        full = np.zeros((2, len(shape_of(input_of(node)))), np.int64)
        full[:, axes] = pads.reshape(2, -1)
        set_input(node, 1, full.reshape(-1))
        node.resize_inputs(2 if optional_input(node, 2) is None else 3)


def _roi_align(node: ir.Node, old: _Schema) -> None:
    mode = "coordinate_transformation_mode"
    if mode not in old.attributes:
        if attribute(node, mode) != "output_half_pixel":
            raise _NoSpelling("shifts its boxes by half a pixel, which the older operator cannot")
        del node.attributes[mode]


_RESPELLINGS: dict[str, Callable[[ir.Node, _Schema], None]] = {
    "Reshape": _reshape,
    "Split": _split,
    "Resize": _resize,
    "Pad": _pad,
    "RoiAlign": _roi_align,
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), _softmax),
}
