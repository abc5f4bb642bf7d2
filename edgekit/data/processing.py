"""From the settings and a model's signature to the plain `processing` that the runtime reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgekit.config import Config
from edgekit.data.classes import read_classes
from edgekit.data.hints import image_layout, size_axes
from edgekit.graph.signature import Signature
from edgekit.runtime.decode import Decoder, class_planes
from edgekit.runtime.decode_boxes import LETTERBOXED
from edgekit.runtime.errors import InputError


def why_no_images(config: Config, signature: Signature) -> str | None:
    """What keeps images from being fed to the model, with the way out."""
    spec, settings = signature.inputs[0], config.input
    if len(signature.inputs) > 1 or image_layout(spec) is None:
        inputs = ", ".join(f"{each.name!r} {list(each.shape)}" for each in signature.inputs)
        return f"The model takes {inputs}, not one image. Give ready tensors in a .npy or .npz file."
    channels = spec.shape[1 if image_layout(spec) == "nchw" else 3]
    needed = ["color"] * (channels == 3) + ["mean", "std"] * (np.dtype(spec.dtype).kind == "f")
    if missing := [key for key in needed if getattr(settings, key) is None]:
        return (
            f"Images need [input] {', '.join(missing)} in edgekit.toml; these are never guessed. "
            "Set them as in "
            'training, on the 0-255 scale: color = "rgb", mean = 0, std = 255 feeds RGB from 0 to 1. '
            "`edgekit init MODEL` starts the file. Or give ready tensors in a .npy file."
        )
    return None


def describe_image(config: Config, signature: Signature) -> dict[str, Any]:
    spec, settings, decoder = signature.inputs[0], config.input, config.output.decoder
    layout = image_layout(spec)
    channels = spec.shape[1 if layout == "nchw" else 3] or 1
    height, width = spec.shape[size_axes(spec)]
    color = settings.color or "gray"
    if (color == "gray") != (channels == 1):
        wanted = '"gray"' if channels == 1 else '"rgb" or "bgr"'
        raise InputError(f"The input {spec.name!r} has {channels} channels. Set [input] color to {wanted}.")
    mean, std = (
        _each_channel("mean", settings.mean or [0], channels),
        _each_channel("std", settings.std or [1], channels),
    )
    if np.dtype(spec.dtype).kind != "f":
        _require_whole(spec.name, spec.dtype, mean, std)
    resize = settings.resize or ("letterbox" if decoder in LETTERBOXED else "stretch")
    if resize == "crop" and config.task in ("segment", "depth"):
        raise InputError(
            '[input] resize = "crop" would leave part of each frame with no prediction. '
            'Use "stretch" or "letterbox".'
        )
    return {
        "input": spec.name,
        "layout": layout,
        "batch": spec.shape[0],
        "channels": channels,
        "height": height,
        "width": width,
        "dtype": spec.dtype,
        "color": color,
        "mean": mean,
        "std": std,
        "resize": resize,
        "pad_value": settings.pad_value,
        "pad_at": settings.pad_at or ("top-left" if decoder == "yolox" else "center"),
        "crop_fraction": settings.crop_fraction or 1.0,
        "antialias": bool(settings.antialias),
    }


def _each_channel(key: str, values: Sequence[float], channels: int) -> list[float]:
    if len(values) not in (1, channels):
        raise InputError(
            f"[input] {key} has {len(values)} values, for {channels} channels. Give one, or one for each."
        )
    return [float(value) for value in values] * (channels // len(values))


def _require_whole(name: str, dtype: str, mean: list[float], std: list[float]) -> None:
    limits = np.iinfo(dtype)
    if set(std) != {1} or not all(
        m.is_integer() and limits.min <= -m and 255 - m <= limits.max for m in mean
    ):
        raise InputError(
            f"The input {name!r} is {dtype}, which cannot hold (pixel - mean) / std. "
            f"Set [input] mean = {128 if dtype == 'int8' else 0} and std = 1."
        )


def decoder_file(config: Config) -> Path | None:
    file = (config.output.decoder or "").rpartition(":")[0]
    if file and not Path(file).is_file():
        raise InputError(f"{file} does not exist. Check [output] decoder.")
    return Path(file) if file else None


def describe_output(config: Config, signature: Signature) -> dict[str, Any]:
    settings, names = config.output, [spec.name for spec in signature.outputs]
    if settings.name not in (None, *names):
        raise InputError(f"The model has no output {settings.name!r}. Set [output] name to one of {names}.")
    decoder, file = settings.decoder, decoder_file(config)
    if decoder and file:
        decoder = f"{file.name}:{decoder.rpartition(':')[2]}"
    elif decoder and config.task != "detect":
        raise InputError(f'[output] decoder = "{decoder}" reads boxes. Set task = "detect", or remove it.')
    classes = read_classes(settings.classes) if isinstance(settings.classes, Path) else settings.classes
    default_score = 0.25 if config.task == "detect" else 0.5
    return {
        "decoder": decoder,
        "index": names.index(settings.name) if settings.name else 0,
        "classes": classes or None if isinstance(classes, list) else None,
        "class_count": len(classes) or None if isinstance(classes, list) else classes,
        "score": default_score if settings.score is None else settings.score,
        "eval_score": 0.01 if settings.score is None else settings.score,
        "iou": settings.iou,
        "distances": settings.distances,
        "depth": settings.depth,
    }


def count_classes(processing: dict[str, Any], outputs: Sequence[np.ndarray], folder: Path) -> int | None:
    """How many classes (or values) the model predicts. Tries the decoder on one frame's outputs."""
    task, output, image = processing["task"], processing["output"], processing["image"]
    decoder, given = Decoder(processing, folder, scoring=True), output["class_count"]
    count = None
    if task == "detect":
        count = decoder.candidates(outputs).class_count if image and output["decoder"] else None
    elif task == "segment":
        planes = class_planes(decoder.tensor(outputs), image and (image["height"], image["width"]))
        count = max(2, len(planes)) if len(planes) > 1 or planes.dtype.kind == "f" else None
    elif task != "depth":
        tensor = decoder.tensor(outputs)
        if task == "classify" and (
            tensor.squeeze().ndim > 1 or (tensor.size == 1 and tensor.dtype.kind != "f")
        ):
            raise InputError(
                f"A classifier gives a score for each class, but the output is {tensor.dtype} "
                f"{list(tensor.shape)}. Check `task` and [output] name."
            )
        count = max(2, tensor.size) if task == "classify" else tensor.size
    # A segmenter's list may leave out trailing classes, such as "unlabelled".
    if count and given and (given > count if task == "segment" else given != count):
        first = f" (the first is {output['classes'][0]!r})" if output["classes"] else ""
        raise InputError(
            f"[output] classes has {given} classes, but the model predicts {count}. "
            f"List them all, in id order and with no title{first}."
        )
    return count or given
