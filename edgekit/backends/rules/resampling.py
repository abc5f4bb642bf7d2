"""A Resize in a spelling that the parser reads rightly, or else as Gathers or matrix products.

Resize acts on each axis by one matrix. ONNX Runtime supplies that matrix, so no mode's arithmetic is
written here, and another spelling is taken only if its matrices are the same.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from edgekit.graph.edit import Builder
from edgekit.graph.nodes import attribute, constant_input, input_of, is_float, optional_input, shape_of
from edgekit.graph.rewrite import Rule
from edgekit.graph.session import Session

Spelling = tuple[str, str, str]  # mode, coordinate_transformation_mode, nearest_mode (if it is nearest)
_KEYS = ("mode", "coordinate_transformation_mode", "nearest_mode")
_COORDINATES = ("asymmetric", "pytorch_half_pixel", "align_corners", "half_pixel")
_ROUNDINGS = ("floor", "round_prefer_ceil", "round_prefer_floor", "ceil")

# ATC drops nearest_mode and reads two coordinate modes only. These spellings say what it then does.
ATC: tuple[Spelling, ...] = (
    ("nearest", "asymmetric", "floor"),
    *(("linear", coordinates, "") for coordinates in _COORDINATES[:3]),
)
DPU: tuple[Spelling, ...] = (ATC[0], ("linear", "asymmetric", ""), ("linear", "half_pixel", ""))
TENSORRT: tuple[Spelling, ...] = (
    *(("nearest", coordinates, rounding) for coordinates in _COORDINATES for rounding in _ROUNDINGS),
    *(("linear", coordinates, "") for coordinates in _COORDINATES),
)


def spelling_of(node: ir.Node) -> Spelling:
    mode = attribute(node, "mode", "nearest")
    rounding = attribute(node, "nearest_mode", "round_prefer_floor") if mode == "nearest" else ""
    return mode, attribute(node, "coordinate_transformation_mode", "half_pixel"), rounding


def is_plain(node: ir.Node, spellings: Sequence[Spelling]) -> bool:
    """Whether a parser that knows these spellings, and goes by the ratio of sizes, reads it rightly."""
    scales, before, after = _scales(node), shape_of(input_of(node)), shape_of(node.outputs[0])
    return (
        spelling_of(node) in spellings
        and not attribute(node, "antialias")
        and scales is not None
        and before[:2] == after[:2]
        and np.allclose(scales * before, after, rtol=1e-6)
    )


def _scales(node: ir.Node) -> np.ndarray | None:
    """The factor along each axis, unless it is computed or the node crops."""
    before, after = np.array(shape_of(input_of(node))), np.array(shape_of(node.outputs[0]))
    if (
        spelling_of(node)[1] == "tf_crop_and_resize"
        or attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch"
    ):
        return None
    if optional_input(node, 3) is not None:
        return np.asarray(after / before)
    if (given := constant_input(node, 2)) is None:
        return None
    scales = np.ones(len(before))
    scales[list(attribute(node, "axes", range(len(before))))] = given
    return scales


def _matrix(attributes: dict[str, Any], before: int, after: int, scale: float | None = None) -> np.ndarray:
    """[before, after]: how much of each input goes into each output."""
    helper = onnx.helper
    feed = {"x": np.eye(before, dtype=np.float32).reshape(1, before, 1, before)}
    if scale is None:
        feed["sizes"] = np.array([1, before, 1, after], np.int64)
    else:
        feed["scales"] = np.array([1, 1, 1, scale], np.float32)
    inputs = [name if name in feed else "" for name in ("x", "roi", "scales", "sizes")]
    typed = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feed.items()
    ]
    nodes = [helper.make_node("Resize", inputs, ["y"], **attributes)]
    graph = helper.make_graph(nodes, "resize", typed, [onnx.ValueInfoProto(name="y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return Session(model.SerializeToString(), threads=1)(feed)[0].reshape(before, after)


def _matrices(node: ir.Node, scales: np.ndarray) -> dict[int, np.ndarray]:
    attributes = {name: found.value for name, found in node.attributes.items() if name != "axes"}
    sized = optional_input(node, 3) is not None
    sizes = zip(shape_of(input_of(node)), shape_of(node.outputs[0]), scales, strict=True)
    return {
        axis: _matrix(attributes, before, after, None if sized else scale)
        for axis, (before, after, scale) in enumerate(sizes)
        if before != after
    }


def _respell(node: ir.Node, spellings: Sequence[Spelling]) -> bool:
    scales = _scales(node)
    if scales is None or is_plain(node, spellings):
        return False
    matrices = _matrices(node, scales)
    if matrices.keys() & {0, 1}:
        return False
    for spelling in spellings:
        attributes = {key: value for key, value in zip(_KEYS, spelling, strict=True) if value}
        if all(np.allclose(_matrix(attributes, *m.shape), m, atol=1e-5) for m in matrices.values()):
            build = Builder(node)
            build.replace(
                build.op("Resize", input_of(node), None, None, shape_of(node.outputs[0]), **attributes)
            )
            return True
    return False


def _spell_out(node: ir.Node, spellings: Sequence[Spelling]) -> bool:
    scales = _scales(node)
    if scales is None or is_plain(node, spellings) or not is_float(node.inputs[0]):
        return False
    build, value, last = Builder(node), input_of(node), len(scales) - 1
    for axis, matrix in _matrices(node, scales).items():
        if spelling_of(node)[0] == "nearest":
            value = build.op("Gather", value, matrix.argmax(axis=0), axis=axis)
        elif axis == last:
            value = build.op("MatMul", value, matrix)
        else:
            swap = [{axis: last, last: axis}.get(index, index) for index in range(last + 1)]
            product = build.op("MatMul", build.op("Transpose", value, perm=swap), matrix)
            value = build.op("Transpose", product, perm=swap)
    build.replace(value)
    return True


RULES: dict[str, tuple[Rule, ...]] = {
    name: (
        Rule("Resize in a mode that the parser reads", ("Resize",), partial(_respell, spellings=spellings)),
        Rule("Resize as Gather or MatMul", ("Resize",), partial(_spell_out, spellings=spellings)),
    )
    for name, spellings in {"atc-resize": ATC, "tensorrt-resize": TENSORRT}.items()
}
RULES["dpu-resize"] = (
    Rule("Resize in a mode that the DPU has", ("Resize",), partial(_respell, spellings=DPU)),
)
