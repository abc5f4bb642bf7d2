"""The task and box format that a model's outputs point to, for a first edgekit.toml."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from edgekit.data.hints import image_layout, size_axes
from edgekit.graph.load import fix_shapes, signature_of
from edgekit.graph.session import Session
from edgekit.runtime import decode_boxes
from edgekit.runtime.decode import class_planes, split_batch
from edgekit.runtime.errors import InputError

_TRIAL_SIZE = 256  # for a model that leaves its size open


def guess_settings(model: ir.Model) -> dict[str, Any]:
    """Runs the model once. What the outputs leave in doubt is left out; so is all normalisation."""
    inputs = signature_of(model).inputs
    if len(inputs) > 1 or image_layout(inputs[0]) is None:
        return {}
    spec = inputs[0]
    try:
        shape = (spec.shape[0] or 1, *(length or _TRIAL_SIZE for length in spec.shape[1:]))
        fixed = fix_shapes(model, {spec.name: shape})
    except InputError:
        if None in spec.shape[1:]:
            return {}  # the trial size may be to blame
        raise
    batch = signature_of(fixed).inputs[0].shape[0] or 1
    outputs = split_batch(Session(fixed)({spec.name: np.zeros((batch, *shape[1:]), spec.dtype)}), batch)[0]
    height, width = shape[size_axes(spec)]
    if decoder := _box_format(outputs, (height, width)):
        resize = "letterbox" if decoder in decode_boxes.LETTERBOXED else None
        return {"task": "detect", "input": {"resize": resize}, "output": {"decoder": decoder}}
    first = outputs[0]
    if first.squeeze().ndim == 1 and first.size > 4:
        return {"task": "classify"}
    if first.ndim in (3, 4):
        planes = class_planes(first, (height, width))
        fine = planes.shape[1] * 8 >= height and planes.shape[1] * width == planes.shape[2] * height
        if fine and len(outputs) <= 2 and (len(planes) > 1 or planes.dtype.kind != "f"):
            return {"task": "segment"}
    return {}


def _box_format(outputs: Sequence[np.ndarray], size: tuple[int, int]) -> str | None:
    first = outputs[0]
    if len(outputs) == 1 and first.ndim == 3 and first.dtype.kind == "f":
        across = first.shape[1] < first.shape[2]
        rows = first[0].T if across else first[0]
        if rows.shape[1] < 5 or first.shape[1:] == size:
            return None
        if rows.shape[1] == 6 and len(rows) % 50 == 0 and len(rows) <= 300:
            return "boxes"
        if rows[:, 4:].min() < 0:
            tried = ["gfl"]
        elif rows[:, :2].max() < size[0] / 2:  # offsets within a cell, not pixels
            tried = ["yolox"]
        else:
            tried = ["yolov8" if across else "yolov5"]
    else:
        tried = ["fcos", "gfl"] if len(outputs) > 4 else ["boxes"] * (len(outputs) > 1)
    settings = {"index": 0, "classes": None, "distances": "pixels"}
    for name in tried:
        try:
            decode_boxes.decode(outputs, size, 0.5, {**settings, "decoder": name})
        except InputError:
            continue
        return name
    return None
