"""`edgekit.init`: a first edgekit.toml, with what the model tells and blanks for the rest."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgekit.config import CONFIG_NAME
from edgekit.data.guess import guess_settings
from edgekit.data.hints import image_layout, stated_settings
from edgekit.graph.load import read_model, signature_of
from edgekit.graph.signature import Signature, TensorSpec
from edgekit.project import StrPath
from edgekit.runtime.errors import Exit, InputError

# For each key: a value to show while it is blank, and what it means.
_KEYS: dict[str, tuple[Any, str]] = {
    "model": ("model.onnx", ""),
    "task": ("classify", "classify, segment, detect, depth or regress"),
    "color": ("rgb", "rgb or bgr, as in training"),
    "mean": ([0, 0, 0], "the model gets (pixel - mean) / std, with pixels from 0 to 255"),
    "std": ([255, 255, 255], ""),
    "size": ([224, 224], "height, width"),
    "resize": ("stretch", "stretch, letterbox or crop"),
    "decoder": ("decoder.py:decode", "yolox, yolov5, yolov8, gfl, fcos, boxes, or your own function"),
    "depth": ("metric", "metric, relative or inverse"),
    "classes": ("classes.txt", "or a list of names, in id order"),
    "calib": ("calib_data/images", "images or video, with no labels; or ready tensors in a .npy or .npz"),
    "val": ("val/images", ""),
    "labels": ("val/labels", "masks, COCO JSON, YOLO text or a CSV; class folders need none"),
    "ignore": (255, "ids in the masks that are not scored"),
}
_OPTIONAL = ("resize", "classes", "depth", "val", "labels", "ignore")


@dataclass(frozen=True)
class Started:
    config: Path
    to_fill: list[str]  # the keys that must be set before compiling

    exit_code = Exit.DONE

    def to_json(self) -> dict[str, Any]:
        return {"config": str(self.config), "to_fill": self.to_fill}


def init(model: StrPath | None = None, *, example: bool = False, folder: StrPath = ".") -> Started:
    """Write an edgekit.toml for `model`, or the example project, into `folder`. No file is replaced."""
    path = Path(folder, CONFIG_NAME)
    if example:
        if model:
            raise InputError("--example brings its own model. Give either a model or --example.")
        from edgekit.example import write_example

        return Started(write_example(Path(folder)), [])
    if os.path.lexists(path):
        raise InputError(f"{path} exists already. Edit it, or move it away to start again.")
    lying_here = sorted(Path(folder).glob("[!.]*.onnx"))
    model = model or (lying_here[0] if len(lying_here) == 1 else None)
    text, to_fill = _for_model(model, path.parent) if model else _render({}, None)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return Started(path, to_fill)


def _for_model(source: StrPath, folder: Path) -> tuple[str, list[str]]:
    name = str(source)
    model = read_model(name)
    signature = signature_of(model)
    settings = stated_settings(signature) or guess_settings(model)
    if name.startswith("timm:"):
        settings.pop("output", None)  # a thousand class names, which come with the model anyway
    else:
        inside = Path(name).resolve().is_relative_to(folder.resolve()) or not Path(name).is_absolute()
        name = Path(os.path.relpath(name, folder.resolve())).as_posix() if inside else name
    return _render({"model": name, **settings}, signature)


def _render(settings: dict[str, Any], signature: Signature | None) -> tuple[str, list[str]]:
    lines = ["# Paths are relative to this file."]
    if signature:
        lines += [_describe("Input", spec) for spec in signature.inputs]
        lines += [_describe("Output", spec) for spec in signature.outputs]
    to_fill = []
    for table, keys in _layout(settings.get("task"), signature).items():
        known = settings.get(table, {}) if table else {key: settings.get(key) for key in keys}
        lines += ["", f"[{table}]"] if table else []
        for key in dict.fromkeys([*keys, *known]):
            example, meaning = _KEYS.get(key, (None, ""))
            if key == "task" and signature and len(signature.outputs[0].shape) == 4:
                example = "segment"  # or depth: one channel could be either
            blank = known.get(key) is None
            value = json.dumps(example if blank else known[key], ensure_ascii=False)
            lines.append(f"{'# ' * blank}{key} = {value}{f'  # {meaning}' * bool(meaning)}")
            if blank and key not in _OPTIONAL:
                to_fill.append(f"[{table}] {key}" if table else key)
    return "\n".join(lines) + "\n", to_fill


def _layout(task: str | None, signature: Signature | None) -> dict[str, Sequence[str]]:
    """The keys that matter for this model, by table."""
    image = ["color", "mean", "std", "resize"]
    if signature:
        spec = signature.inputs[0]
        if len(signature.inputs) > 1 or len(spec.shape) != 4:
            return {"": ["model", "task"], "data": ["calib"]}
        image = image if image_layout(spec) else []
        if None in spec.shape[1:]:
            image.append("size")
    output = {"detect": ["decoder", "classes"], "depth": ["depth"], "regress": []}.get(
        task or "", ["classes"]
    )
    data = ["calib", "val", "labels"] + ["ignore"] * (task == "segment")
    return {"": ["model", "task"], "input": image, "output": output, "data": data}


def _describe(role: str, spec: TensorSpec) -> str:
    shape = ", ".join(str(length or "?") for length in spec.shape)
    return f"# {role} {json.dumps(spec.name)}: {spec.dtype} [{shape}]"
