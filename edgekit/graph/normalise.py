"""Exact rules that give each operation one spelling, whichever exporter wrote it."""

import math

import numpy as np
import onnx_ir as ir

from edgekit.graph.edit import Builder, set_attribute, set_input
from edgekit.graph.layers import LAYER_OPS, Layer
from edgekit.graph.nodes import (
    attribute,
    axes_of,
    channel_affine,
    channel_vector,
    clip_bounds,
    constant_input,
    input_of,
    is_float,
    is_op,
    optional_input,
    shape_of,
    sole_consumer,
)
from edgekit.graph.rewrite import Rule

RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


def _drop_no_op(node: ir.Node) -> bool:
    source, result = input_of(node), node.outputs[0]
    if shape_of(source) != shape_of(result) or source.dtype != result.dtype:
        return False
    if any(extra.uses() or extra.is_graph_output() for extra in node.outputs[1:]):
        return False
    if result.is_graph_output():
        if source.producer() is None or sole_consumer(source) is not node:
            return False
        source.name, result.name = result.name, source.name
        result.replace_all_uses_with(source, replace_graph_outputs=True)
    Builder(node).replace(source)
    return True


def _drop_empty_pad(node: ir.Node) -> bool:
    pads = constant_input(node, 1)
    return pads is not None and not pads.any() and _drop_no_op(node)


def _merge_reshapes(node: ir.Node) -> bool:
    before = input_of(node).producer()
    if not is_op(before, *RESHAPES) or 0 in shape_of(node.outputs[0]):
        return False
    build = Builder(node)
    build.replace(build.op("Reshape", input_of(before), shape_of(node.outputs[0])))
    return True


def permutation(node: ir.Node) -> list[int]:
    return list(attribute(node, "perm", range(len(shape_of(input_of(node))))[::-1]))


def _merge_transposes(node: ir.Node) -> bool:
    order, before = permutation(node), input_of(node).producer()
    if order == sorted(order):
        return _drop_no_op(node)
    if not is_op(before, "Transpose") or before.inputs[0] is None or input_of(before).shape is None:
        return False
    build, first = Builder(node), permutation(before)
    build.replace(build.op("Transpose", input_of(before), perm=[first[axis] for axis in order]))
    return True


def _explicit_pads(node: ir.Node) -> bool:
    mode = attribute(node, "auto_pad", "NOTSET")
    if mode == "NOTSET" and "output_shape" not in node.attributes:
        return False
    small, large = shape_of(node.outputs[0])[2:], shape_of(input_of(node))[2:]
    if node.op_type == "ConvTranspose":
        small, large = large, small
    kernel = attribute(node, "kernel_shape") or shape_of(input_of(node, 1))[2:]
    strides, dilations = (attribute(node, name, [1] * len(kernel)) for name in ("strides", "dilations"))
    total = (np.array(small) - 1) * strides + (np.array(kernel) - 1) * dilations + 1 - np.array(large)
    total += attribute(node, "output_padding", 0)
    if node.op_type == "ConvTranspose" and total.min() < 0:
        set_attribute(
            node, "output_padding", (attribute(node, "output_padding", 0) - total.clip(max=0)).tolist()
        )
    total = total.clip(min=0) * (mode != "VALID")
    begin = total // 2 if mode == "SAME_UPPER" else total - total // 2
    node.attributes.pop("auto_pad", None)
    node.attributes.pop("output_shape", None)
    set_attribute(node, "pads", [*begin.tolist(), *(total - begin).tolist()])
    return True


def _plain_gemm(node: ir.Node) -> bool:
    weight, bias = constant_input(node, 1), constant_input(node, 2)
    if weight is None or not is_float(node.inputs[0]):
        return False
    alpha, beta = attribute(node, "alpha", 1.0), attribute(node, "beta", 1.0)
    flip_input, flip_weight = attribute(node, "transA", 0), attribute(node, "transB", 0)
    row = None if bias is None else channel_vector(bias, shape_of(node.outputs[0]))
    if row is None and optional_input(node, 2) is not None:
        return False
    if (alpha, beta, flip_input, flip_weight) == (1, 1, 0, 1) and (
        bias is None or bias.shape == shape_of(node.outputs[0])[1:]
    ):
        return False
    build = Builder(node)
    source = build.op("Transpose", input_of(node), perm=[1, 0]) if flip_input else input_of(node)
    weight = (weight if flip_weight else weight.T) * np.float32(alpha)
    build.replace(
        build.op("Gemm", source, weight, *([] if row is None else [row * np.float32(beta)]), transB=1)
    )
    return True


def _matmul_as_gemm(node: ir.Node) -> bool:
    """A product with a stored matrix, and the bias added after it, becomes a Gemm between reshapes."""
    source, weight, last = node.inputs[0], constant_input(node, 1), node
    if weight is None or weight.ndim != 2 or not is_float(source):
        return False
    bias, after = np.zeros(weight.shape[1], np.float32), sole_consumer(node.outputs[0])
    if is_op(after, "Add"):
        added = constant_input(after, 1 - after.inputs.index(node.outputs[0]))
        if added is not None and added.shape == bias.shape:
            bias, last = added, after
    build = Builder(last)
    product = build.op("Gemm", build.op("Reshape", source, [-1, len(weight)]), weight.T, bias, transB=1)
    build.replace(build.op("Reshape", product, shape_of(last.outputs[0])))
    return True


def _own_parameters(node: ir.Node) -> bool:
    """Give a layer a bias, and its own copy of a shared weight or bias, so that passes may change both."""
    if constant_input(node, 1) is None or not is_float(node.inputs[0]):
        return False
    if optional_input(node, 2) is None:
        set_input(node, 2, np.zeros(Layer(node).out_channels, np.float32))
        return True
    for index in (1, 2):
        array = constant_input(node, index)
        if array is not None and len(input_of(node, index).uses()) > 1:
            set_input(node, index, array)
            return True
    return False


def _global_pool(node: ir.Node) -> bool:
    shape = shape_of(input_of(node))
    if node.op_type == "AveragePool":
        whole = tuple(attribute(node, "kernel_shape")) == shape[2:] and not any(attribute(node, "pads", []))
    else:
        whole = len(shape) == 4 and axes_of(node) == [2, 3]
    if not whole or not is_float(node.inputs[0]):
        return False
    build = Builder(node)
    pooled = build.op("GlobalAveragePool", input_of(node))
    build.replace(pooled if attribute(node, "keepdims", 1) else build.op("Flatten", pooled))
    return True


def _clip_as_relu(node: ir.Node) -> bool:
    bounds = clip_bounds(node)
    if bounds is None or bounds[0] != 0 or bounds[1] < 1e30 or not is_float(node.inputs[0]):
        return False
    build = Builder(node)
    build.replace(build.op("Relu", input_of(node)))
    return True


def _open_gate(node: ir.Node) -> bool:
    """HardSwish and Swish become x * gate(x), the form that exporters of older opsets write."""
    if attribute(node, "alpha", 1.0) != 1:
        return False
    build, source = Builder(node), input_of(node)
    hard = node.op_type == "HardSwish"
    gate = build.op("HardSigmoid", source, alpha=1 / 6, beta=0.5) if hard else build.op("Sigmoid", source)
    build.replace(build.op("Mul", source, gate))
    return True


def _is_scalar_step(node: ir.Node | None, scale: float, shift: float) -> bool:
    affine = None if node is None else channel_affine(node)
    return affine is not None and np.allclose(affine[1], scale, rtol=1e-5) and np.allclose(affine[2], shift)


def _hard_sigmoid(node: ir.Node) -> bool:
    """Clip(x + 3, 0, 6) / 6 becomes HardSigmoid, also with a product between the Clip and the division."""
    before, after = input_of(node).producer(), sole_consumer(node.outputs[0])
    if clip_bounds(node) != (0, 6) or before is None or after is None or not _is_scalar_step(before, 1, 3):
        return False
    other = None
    if is_op(after, "Mul") and all(map(is_float, after.inputs)) and after.inputs[0] is not after.inputs[1]:
        other = after.inputs[1 - after.inputs.index(node.outputs[0])]
        after = sole_consumer(after.outputs[0])
    if after is None or not _is_scalar_step(after, 1 / 6, 0):
        return False
    build, source = Builder(after), next(filter(is_float, before.inputs))
    gate = build.op("HardSigmoid", source, alpha=1 / 6, beta=0.5)
    build.replace(gate if other is None else build.op("Mul", other, gate))
    return True


def _transpose_as_reshape(node: ir.Node) -> bool:
    """A Transpose that only moves axes of length 1 moves no data."""
    shape = shape_of(input_of(node))
    moved = [axis for axis in permutation(node) if shape[axis] > 1]
    if moved != sorted(moved) or math.prod(shape) == 0 or not is_op(input_of(node).producer(), *RESHAPES):
        return False
    build = Builder(node)
    build.replace(build.op("Reshape", input_of(node), shape_of(node.outputs[0])))
    return True


NORMAL_FORM = (
    Rule("no-op", ("Identity", "Dropout", "Cast", "Expand", "Concat", *RESHAPES), _drop_no_op),
    Rule("empty Pad", ("Pad",), _drop_empty_pad),
    Rule("merged reshapes", RESHAPES, _merge_reshapes),
    Rule("merged transposes", ("Transpose",), _merge_transposes),
    Rule("Transpose as Reshape", ("Transpose",), _transpose_as_reshape),
    Rule("explicit pads", ("Conv", "ConvTranspose", "MaxPool", "AveragePool"), _explicit_pads),
    Rule("plain Gemm", ("Gemm",), _plain_gemm),
    Rule("MatMul as Gemm", ("MatMul",), _matmul_as_gemm),
    Rule("own parameters", LAYER_OPS, _own_parameters),
    Rule("global pool", ("AveragePool", "ReduceMean"), _global_pool),
    Rule("Clip as Relu", ("Clip",), _clip_as_relu),
    Rule("open gate", ("HardSwish", "Swish"), _open_gate),
    Rule("HardSigmoid", ("Clip",), _hard_sigmoid),
)
