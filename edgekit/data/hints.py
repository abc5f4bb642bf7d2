"""The settings that a model states about itself: timm's, and those in Ultralytics' metadata."""

import ast
import json
from typing import Any

from edgekit.config import Config, validate
from edgekit.graph.signature import Signature, TensorSpec
from edgekit.runtime.errors import InputError


def image_layout(spec: TensorSpec) -> str | None:
    """Where the channels lie, or None for an input that is no grey or colour image."""
    if len(spec.shape) != 4:
        return None
    return "nchw" if spec.shape[1] in (1, 3) else "nhwc" if spec.shape[3] in (1, 3) else None


def size_axes(spec: TensorSpec) -> slice:
    return slice(1, 3) if image_layout(spec) == "nhwc" else slice(2, 4)


def stated_settings(signature: Signature) -> dict[str, Any]:
    """Keys and tables as in edgekit.toml; empty for a model that states nothing."""
    metadata = signature.metadata
    try:
        if "timm.pretrained_cfg" in metadata:
            return _timm(json.loads(metadata["timm.pretrained_cfg"]), metadata.get("timm.classes", ""))
        if "names" in metadata and "stride" in metadata:
            return _ultralytics(signature)
    except (ValueError, SyntaxError, KeyError, TypeError, IndexError) as error:
        raise InputError(f"The model's metadata is damaged ({error}). Export the model again.") from None
    return {}


def with_stated_settings(config: Config, signature: Signature) -> Config:
    """`config`, with what it leaves out taken from the model."""
    stated = stated_settings(signature)
    if not stated or config.task not in (None, stated["task"]):
        stated = {"input": stated.get("input", {})}
    base = validate(Config, stated, "The model's metadata")
    tables = {
        name: getattr(base, name).model_copy(update=getattr(config, name).model_dump(exclude_unset=True))
        for name in ("input", "output")
    }
    return config.model_copy(update={"task": config.task or base.task, **tables})


def _timm(settings: dict[str, Any], classes: str) -> dict[str, Any]:
    image = {key: [round(255 * value, 6) for value in settings[key]] for key in ("mean", "std")}
    crop = {"resize": "crop", "crop_fraction": min(1.0, settings["crop_pct"])}
    resize = {"resize": "stretch"} if settings.get("crop_mode") == "squash" else crop
    color = "rgb" if len(image["mean"]) == 3 else "gray"
    return {
        "task": "classify",
        "input": {"color": color, **image, **resize, "antialias": True},
        "output": {"classes": [line.partition(",")[0] for line in classes.splitlines()] or None},
    }


def _ultralytics(signature: Signature) -> dict[str, Any]:
    metadata, shape = signature.metadata, signature.outputs[0].shape
    names = ast.literal_eval(metadata["names"])
    classes = [str(names[index]) for index in range(len(names))]
    image: dict[str, Any] = {"color": "rgb", "mean": 0, "std": 255}
    spec = signature.inputs[0]
    if "imgsz" in metadata and None in spec.shape[size_axes(spec)]:
        image["size"] = ast.literal_eval(metadata["imgsz"])
    if metadata.get("task") == "classify" or len(shape) == 2:
        image |= {"resize": "crop", "crop_fraction": 1.0, "antialias": True}
        return {"task": "classify", "input": image, "output": {"classes": classes}}
    image |= {"resize": "letterbox", "pad_at": "center"}
    if metadata.get("task") == "obb":  # turned boxes: no built-in decoder reads them
        return {"task": None, "input": image}
    ready = metadata.get("end2end") == "True" or "'nms': True" in metadata.get("args", "")
    newer = "boxes" if ready or shape[-1] == 6 else "yolov8"
    decoder = newer if "task" in metadata else "yolov5"  # YOLOv5's own exporter states no task
    return {"task": "detect", "input": image, "output": {"decoder": decoder, "classes": classes}}
