"""Samples with their true answers."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from edgekit.config import Data
from edgekit.data.arrays import StoredArray
from edgekit.data.boxes import read_coco, read_yolo
from edgekit.data.classes import class_ids, require_in_range
from edgekit.data.layout import TABLE_SUFFIXES, find_images, find_labels
from edgekit.data.maps import Loader, class_masks, depth_maps, map_loaders
from edgekit.data.samples import ImageSamples, Samples, images_root, is_video, list_frames, require_path, some
from edgekit.data.tables import Table
from edgekit.data.tensors import TensorSamples, holds_tensors
from edgekit.data.threads import ahead, each_ahead
from edgekit.graph.signature import TensorSpec
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import sha256

log = logging.getLogger(__name__)


@dataclass
class LabelledSet:
    """`samples.names[i]` has the answer `answers[i]`; for images, it is the file `samples.files[i]`."""

    samples: Samples
    answers: list[Any]  # a class id, values or Boxes; or a function that reads a mask or a depth map
    processing: dict[str, Any]
    folder: Path  # where the user's decoder file lies
    labels: Path
    class_names: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what was left out or assumed
    reading: str = ""  # the settings that give the label files their meaning

    def __len__(self) -> int:
        return len(self.answers)

    @cached_property
    def digest(self) -> str:
        """Changes with whatever a score depends on, the model aside."""
        labels = sorted(self.labels.rglob("*")) if self.labels.is_dir() else [self.labels]
        decoder = (self.processing["output"]["decoder"] or "").rpartition(":")[0]
        files = [*filter(Path.is_file, labels), *([self.folder / decoder] if decoder else [])]
        facts = [self.samples.digest, self.samples.names, self.processing, self.reading, self.notes]
        hashes = list(each_ahead(sha256, files))
        return hashlib.sha256(
            json.dumps([facts, list(map(str, files)), hashes, self.class_names]).encode()
        ).hexdigest()

    def truths(self) -> Iterator[Any]:
        return ahead(self.answers) if callable(self.answers[0]) else iter(self.answers)


def open_labelled(
    data: Data, processing: dict[str, Any], inputs: Sequence[TensorSpec], folder: Path
) -> LabelledSet | None:
    """`data.val` with its labels, or None if it has none. Labels that fit no image are an error."""
    val, labels, task = data.val, data.labels, processing["task"]
    if val is None:
        return None
    require_path(val, "val")
    if val.is_file() and val.suffix.lower() in (".json", *TABLE_SUFFIXES):
        val, labels = find_images(val), val
    if task is None and labels:
        raise InputError(f"{labels} cannot be scored without a task. Set `task` in edgekit.toml.")
    if task and not labels:
        labels = find_labels(val, task)
    if labels is None:
        return None
    require_path(labels, "labels")
    notes: list[str] = []
    names: dict[int, str] = {}
    if holds_tensors(val):
        samples: Samples = TensorSamples(val, inputs)
        answers = _tensor_answers(labels, len(samples.names), processing, data, notes)
    else:
        found, names = _image_answers(val, labels, processing, data, notes)
        samples, answers = ImageSamples(list(found), processing["image"]), list(found.values())
    for note in notes:
        log.warning("%s", note)
    names |= dict(enumerate(processing["output"]["classes"] or ()))
    reading = data.model_dump_json(exclude={"calib"})
    return LabelledSet(samples, answers, processing, folder, labels, names, notes, reading)


def _image_answers(
    val: Path, labels: Path, processing: dict[str, Any], data: Data, notes: list[str]
) -> tuple[dict[Path, Any], dict[int, str]]:
    task, output = processing["task"], processing["output"]
    images = [file for file in list_frames(val, labels) if not is_video(file)]
    if not images:
        raise InputError(f"{val} holds only video, and labels belong to images. Save the labelled frames.")
    names: dict[int, str] = {}
    found: dict[Path, Any]
    if task == "detect":
        boxes, names = (read_yolo if labels.is_dir() else read_coco)(images, labels, output, notes)
        if boxes and all(truth.crowd.all() for truth in boxes.values()):
            raise InputError(f"{labels} has no box in any of the images in {val}. Check [data] labels.")
        found = boxes
    elif task == "classify":
        found, names = _classes(images, images_root(val), labels, output, notes)
    elif task == "regress":
        found = Table(images, labels).numbers(output["class_count"], notes, output["classes"] or ())
    else:
        maps = map_loaders(images, labels, data, notes)
        found = (
            dict(zip(maps, _readers(list(maps.values()), processing, data, notes), strict=True))
            if maps
            else {}
        )
    if not found:
        raise InputError(
            f"{labels} has no label for any of the {len(images)} images in {val}, such as {images[0].name}. "
            "Labels carry their image's name; check [data] labels."
        )
    if bare := [image.name for image in images if image not in found]:
        notes.append(f"Images without a label, left out ({len(bare)} of {len(images)}): {some(bare)}.")
    return {image: found[image] for image in images if image in found}, names


def _classes(
    images: list[Path], root: Path, labels: Path, output: dict[str, Any], notes: list[str]
) -> tuple[dict[Path, int], dict[int, str]]:
    if labels.is_file():
        found = Table(images, labels).classes(notes)
    else:
        found = {image: image.relative_to(root).parts[0] for image in images if root in image.parents[1:]}
        if {"train", "val", "valid", "test"} >= set(found.values()) > set():
            raise InputError(f"The folders in {root} are splits, not classes. Give one of them as --val.")
    ids = class_ids(found.values(), output["classes"], output["class_count"], labels, notes)
    names = {index: label for label, index in ids.items() if not re.fullmatch(r"[\d.]+([eE]\+\d+)?", label)}
    return {image: ids[label] for image, label in found.items()}, names


def _readers(
    maps: Sequence[tuple[object, Loader]], processing: dict[str, Any], data: Data, notes: list[str]
) -> list[Loader]:
    if processing["task"] == "depth":
        return depth_maps(maps, data)
    return class_masks(maps, data, processing["output"]["class_count"], notes)


def _tensor_answers(
    labels: Path, count: int, processing: dict[str, Any], data: Data, notes: list[str]
) -> list[Any]:
    task = processing["task"]
    if labels.suffix.lower() != ".npy" or task == "detect":
        raise InputError(
            f"{labels} cannot label ready tensors. Give a .npy with a class, map or values for each sample, "
            "or give images as --val."
        )
    stored = StoredArray(labels)
    if stored.shape[0] != count:
        raise InputError(f"{labels} has {stored.shape[0]} labels for {count} samples. Save one for each.")
    if task in ("segment", "depth"):
        return _readers(
            [(f"{labels}[{i}]", partial(_row, stored, i)) for i in range(count)], processing, data, notes
        )
    values = stored.whole().reshape(count, -1)
    if not np.isfinite(values).all():
        raise InputError(f"{labels} holds NaN or infinity. Correct or remove those samples.")
    if task == "regress":
        return list(values)
    ids = [int(index) for index in (values[:, 0] if values.shape[1] == 1 else values.argmax(axis=1))]
    require_in_range(dict.fromkeys(ids, labels), processing["output"]["class_count"])
    return ids


def _row(stored: StoredArray, index: int) -> np.ndarray:
    return next(stored.rows([index])).squeeze()
