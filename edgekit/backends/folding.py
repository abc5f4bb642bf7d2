"""Moving a frame's first and last steps between NumPy and the deployed graph, to where they cost less."""

from typing import Any

import numpy as np
import onnx_ir as ir

from edgekit.backends.rules.resampling import is_plain
from edgekit.graph.edit import Builder, fresh_name, tidy
from edgekit.graph.nodes import along_channels, input_of, is_float, is_op, name_of, shape_of, sole_consumer
from edgekit.graph.normalise import permutation
from edgekit.runtime.class_map import WORTH_SKIPPING
from edgekit.runtime.decode import class_axis
from edgekit.runtime.tail import CLASS_MAP, Step

_TO_NCHW = [0, 3, 1, 2]
_BILINEAR = (("linear", "half_pixel", ""), ("linear", "pytorch_half_pixel", ""))


def fold_input(model: ir.Model, image: dict[str, Any] | None) -> bool:
    """Make the model take uint8 NHWC pixels as OpenCV has them, and say whether that was possible."""
    graph = model.graph
    if (
        image is None
        or len(graph.inputs) != 1
        or not is_float(old := graph.inputs[0])
        or len(shape_of(old)) != 4
    ):
        return False
    size = [shape_of(old)[0], image["height"], image["width"], image["channels"]]
    pixels = ir.val(fresh_name(graph, "pixels"), ir.DataType.UINT8, size)
    build = Builder(graph[0])
    planes = build.op("Transpose", pixels, perm=_TO_NCHW)
    if image["color"] == "rgb":
        planes = build.op("Gather", planes, [2, 1, 0], axis=1)
    tensor = build.op("Cast", planes, to=ir.DataType.FLOAT)
    for op_type, numbers, neutral in (("Sub", image["mean"], 0), ("Div", image["std"], 1)):
        if any(number != neutral for number in numbers):
            tensor = build.op(op_type, tensor, along_channels(np.array(numbers), 4))
    first = sole_consumer(old)
    if image["layout"] == "nchw":
        old.replace_all_uses_with(tensor, replace_graph_outputs=True)
    elif is_op(first, "Transpose") and permutation(first) == _TO_NCHW:
        Builder(first).replace(tensor)
    else:
        old.replace_all_uses_with(
            build.op("Transpose", tensor, perm=[0, 2, 3, 1]), replace_graph_outputs=True
        )
    graph.inputs[0] = pixels
    pixels.name, old.name = old.name, pixels.name
    return True


def fold_argmax(
    model: ir.Model,
    processing: dict[str, Any],
    dtype: ir.DataType = ir.DataType.INT32,
    most_classes: int = 2**31,
) -> bool:
    """Make a segmenter's only output its class map [N, H, W], under the name of the scores."""
    graph, scores = model.graph, _class_scores(model, processing)
    if scores is None:
        return False
    shape, size = shape_of(scores), (processing["image"]["height"], processing["image"]["width"])
    axis = class_axis(shape, size)
    # Coarser scores are enlarged before the choice, which the decoder does.
    if not 1 < shape[axis] <= most_classes or shape[2 if axis == 1 else 1] < size[0]:
        return False
    build = Builder(graph[-1], after=True)
    classes = build.op("Cast", build.op("ArgMax", scores, axis=axis, keepdims=0), to=dtype)
    graph.outputs[0] = classes
    classes.name, scores.name = scores.name, classes.name
    tidy(model)
    return True


def final_enlargement(model: ir.Model, processing: dict[str, Any]) -> ir.Node | None:
    """The bilinear Resize that ends a segmenter, if the runtime's class map step is quicker than it."""
    scores = _class_scores(model, processing)
    node = scores.producer() if scores is not None else None
    if not is_op(node, "Resize") or not is_plain(node, _BILINEAR) or input_of(node).producer() is None:
        return None
    (_, classes, height, width), columns = shape_of(node.outputs[0]), shape_of(input_of(node))[3]
    whole = width % columns == 0 and width >= WORTH_SKIPPING * columns
    return node if whole and classes > 1 and height >= processing["image"]["height"] else None


def as_class_map_step(model: ir.Model, enlargement: ir.Node) -> Step:
    """End the graph before `enlargement`, and return the step that makes a class map of what is left."""
    coarse, scores = input_of(enlargement), enlargement.outputs[0]
    name, size = name_of(scores), list(shape_of(scores)[2:])
    model.graph.outputs[0] = coarse
    tidy(model)
    return {"op": CLASS_MAP, "inputs": [name_of(coarse)], "outputs": [name], "attributes": {"size": size}}


def _class_scores(model: ir.Model, processing: dict[str, Any]) -> ir.Value | None:
    if processing.get("task") != "segment" or not processing.get("image") or processing["output"]["decoder"]:
        return None
    scores, *others = model.graph.outputs
    return scores if not others and is_float(scores) and len(shape_of(scores)) == 4 else None
