"""Moving a frame's first and last steps from NumPy into the deployed graph."""

from typing import Any

import numpy as np
import onnx_ir as ir

from edgekit.graph.edit import Builder, fresh_name, tidy
from edgekit.graph.nodes import along_channels, is_float, is_op, shape_of, sole_consumer
from edgekit.graph.normalise import permutation
from edgekit.runtime.decode import class_axis

_TO_NCHW = [0, 3, 1, 2]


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
    image, graph = processing.get("image"), model.graph
    if processing.get("task") != "segment" or image is None or processing["output"]["decoder"]:
        return False
    scores, size = graph.outputs[processing["output"]["index"]], (image["height"], image["width"])
    if len(graph.outputs) != 1 or not is_float(scores) or len(shape := shape_of(scores)) != 4:
        return False
    axis = class_axis(shape, size)
    # Coarser scores are enlarged before the choice, which the decoder does.
    if not 1 < shape[axis] <= most_classes or (shape[2:] if axis == 1 else shape[1:3]) != size:
        return False
    build = Builder(graph[-1], after=True)
    classes = build.op("Cast", build.op("ArgMax", scores, axis=axis, keepdims=0), to=dtype)
    graph.outputs[0] = classes
    classes.name, scores.name = scores.name, classes.name
    tidy(model)
    return True
