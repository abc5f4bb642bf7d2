"""A model with its settings and data: what `check`, `compile` and `eval` start from."""

import logging
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from edgekit.assist.roles import Roles
from edgekit.config import CONFIG_NAME, Config, Data, load_config
from edgekit.data.hints import image_layout, size_axes, with_stated_settings
from edgekit.data.labelled import LabelledSet, open_labelled
from edgekit.data.layout import find_labels
from edgekit.data.processing import (
    count_classes,
    decoder_file,
    describe_image,
    describe_output,
    why_no_images,
)
from edgekit.data.samples import ImageSamples, Samples, list_frames, require_path
from edgekit.data.tensors import TensorSamples, arrays_for, holds_tensors
from edgekit.graph.load import fix_shapes, read_model, signature_of
from edgekit.graph.session import Session
from edgekit.graph.signature import Signature, TensorSpec
from edgekit.runtime.decode import split_batch
from edgekit.runtime.errors import InputError

StrPath = str | os.PathLike[str]

log = logging.getLogger(__name__)


class Project:
    """The data and the processing are worked out on first use, so a model alone is enough for `check`."""

    def __init__(self, config: Config, source: str | Path, model: ir.Model) -> None:
        self.config, self.source, self.model = config, source, model
        self.signature = signature_of(model)

    @property
    def ready_tensors(self) -> bool:
        """Calibration data is tensors, so the deployed model keeps the source's interface."""
        return holds_tensors(self.config.data.calib)

    @cached_property
    def files(self) -> dict[str, Path]:
        """The files that `processing` needs, by their names in a bundle."""
        file = decoder_file(self.config)
        return {file.name: file} if file else {}

    @cached_property
    def processing(self) -> dict[str, Any]:
        data, obstacle = self.config.data, why_no_images(self.config, self.signature)
        if obstacle and any(path and not holds_tensors(path) for path in (data.calib, data.val)):
            raise InputError(obstacle)
        output = describe_output(self.config, self.signature)
        image = None if obstacle else describe_image(self.config, self.signature)
        processing = {"task": self.config.task, "image": image, "output": output}
        output["logits"] = not self.files and _is_linear(self.model.graph.outputs[output["index"]])
        if self.config.task:
            output["class_count"] = count_classes(processing, self._trial_outputs(), self.decoder_folder)
        Roles(output["classes"] or [], self.roles, output["class_count"])  # refuses a class that it lacks
        return processing

    @property
    def roles(self) -> dict[str, list[int | str]]:
        roles: dict[str, list[int | str]] = self.config.model_dump(exclude_none=True)["roles"]
        return roles

    @cached_property
    def calib(self) -> Samples | None:
        return self._samples(self.config.data.calib, "calib")

    @cached_property
    def val(self) -> LabelledSet | None:
        """None if there is no validation data, or if it has no labels."""
        return open_labelled(self.config.data, self.processing, self.signature.inputs, self.decoder_folder)

    @cached_property
    def unlabelled_val(self) -> Samples | None:
        """Validation data without labels, on which models can still be compared with each other."""
        return None if self.val else self._samples(self.config.data.val, "val")

    @property
    def decoder_folder(self) -> Path:
        return next((file.parent for file in self.files.values()), Path())

    def _samples(self, path: Path | None, key: str) -> Samples | None:
        if path is None:
            return None
        require_path(path, key)
        if holds_tensors(path):
            return TensorSamples(path, self.signature.inputs)
        return ImageSamples(list_frames(path, self.config.data.labels), self.processing["image"])

    def _trial_outputs(self) -> list[np.ndarray]:
        """One frame's outputs. Zeros will do where the shapes are known and the decoder is built in."""
        inputs, outputs = self.signature.inputs, self.signature.outputs
        if self.files or not all(spec.shape and None not in spec.shape for spec in outputs):
            arrays = Session(self.model)({spec.name: _zeros_for(spec) for spec in inputs})
        else:
            arrays = [_zeros_for(spec) for spec in outputs]
        return split_batch(arrays, (inputs[0].shape or (1,))[0] or 1)[0]


def _is_linear(value: ir.Value) -> bool:
    """Whether an output comes straight from a layer: a lone score of 0.3 cannot say that it is a logit."""
    node = value.producer()
    while node and node.op_type in (
        "Reshape",
        "Flatten",
        "Squeeze",
        "Identity",
        "GlobalAveragePool",
        "ReduceMean",
    ):
        node = node.inputs[0].producer() if node.inputs[0] else None
    return node is not None and node.op_type in ("Gemm", "MatMul", "Conv", "Add", "BatchNormalization")


def _zeros_for(spec: TensorSpec) -> np.ndarray:
    return np.zeros([length or 1 for length in spec.shape], spec.dtype)


def open_project(
    model: StrPath | None = None,
    config: StrPath | Config | None = None,
    calib: StrPath | None = None,
    val: StrPath | None = None,
    labels: StrPath | None = None,
) -> Project:
    """Arguments left out come from `config`, which is ./edgekit.toml unless given."""
    settings = config_for(model, config)
    name = str(model or settings.model or "")
    if not name:
        raise InputError(
            f"No model is given. Name one, or set `model` in {CONFIG_NAME} (see `edgekit init`)."
        )
    source = name if name.startswith("timm:") else Path(os.path.abspath(name))
    loaded = read_model(source)
    signature = signature_of(loaded)
    settings = with_stated_settings(settings, signature)
    data = with_paths(settings.data, settings.task, calib, val, labels)
    settings = settings.model_copy(update={"model": str(source), "data": data})
    return Project(settings, source, fix_shapes(loaded, input_shapes(settings, signature)))


def config_for(model: StrPath | None, config: StrPath | Config | None) -> Config:
    """The settings for `model`. A file that was only found is not applied to a model that it is not about."""
    if isinstance(config, Config):
        return config
    settings = load_config(Path(config) if config else None)
    if config or not model or not settings.model or _same_model(str(model), settings.model):
        return settings
    log.warning(
        "%s is about %s, so its task, [input], [output] and [data] are not used for %s. "
        "To use them, add --config %s.",
        *(CONFIG_NAME, settings.model, model, CONFIG_NAME),
    )
    return Config(compile=settings.compile.model_copy(update={"output": None}), target=settings.target)


def _same_model(first: str, second: str) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def with_paths(
    data: Data, task: str | None, calib: StrPath | None, val: StrPath | None, labels: StrPath | None
) -> Data:
    """`data` with the paths from the command line. Other images bring their own labels, if they have any."""
    given = {"calib": calib, "val": val, "labels": labels}
    paths: dict[str, Path | None] = {key: Path(os.path.abspath(path)) for key, path in given.items() if path}
    if val and not labels and data.val and data.labels and Path(val).resolve() != data.val.resolve():
        own = task and find_labels(Path(val), task)
        # Subfolders are no proof of class folders where a table lists the classes.
        doubtful = task == "classify" and own and own.is_dir() and data.labels.is_file()
        if (own and not doubtful) or holds_tensors(Path(val)) or holds_tensors(data.val):
            paths["labels"] = None
        elif Path(val).is_dir():
            log.warning(
                "Looking for the labels of %s in %s, which is set for %s.", val, data.labels, data.val
            )
    return data.model_copy(update=paths)


def input_shapes(config: Config, signature: Signature) -> dict[str, tuple[int, ...]]:
    """The shapes that [input] gives, or else that ready tensors show for the axes that are open."""
    shapes: dict[str, tuple[int, ...]] = {}
    size = config.input.size
    for spec in signature.inputs:
        if size and len(spec.shape) == 4 and (None in spec.shape[1:] or len(signature.inputs) == 1):
            dims = [spec.shape[0] or 1, *spec.shape[1:]]
            if image_layout(spec) is None and dims[1] is None:
                dims[1] = 1 if config.input.color == "gray" else 3
            dims[size_axes(spec)] = size
            shapes[spec.name] = tuple(length or 1 for length in dims)
    shapes |= config.input.shapes
    still_open = [spec for spec in signature.inputs if None in spec.shape[1:] and spec.name not in shapes]
    tensors = next(filter(holds_tensors, (config.data.calib, config.data.val)), None)
    if still_open and tensors:
        arrays = arrays_for(tensors, signature.inputs)
        for spec in still_open:
            shape = arrays[spec.name].shape
            shapes[spec.name] = (
                shape[1:] if len(shape) > len(spec.shape) else (spec.shape[0] or 1, *shape[1:])
            )
    return shapes
