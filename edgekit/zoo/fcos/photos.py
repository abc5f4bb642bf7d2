"""Photographs with boxes, from COCO or YOLO data sets, filtered down to the detector's classes."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgekit.data.boxes import Boxes, read_coco, read_yolo
from edgekit.data.classes import ids_by_name, read_classes
from edgekit.data.layout import find_images, find_labels
from edgekit.data.samples import images_root, is_video, list_frames, some
from edgekit.runtime.errors import InputError

log = logging.getLogger(__name__)

# Those of the paper's 30 classes that COCO has. The rest come from a set of indoor photographs.
OBSTACLES = (
    *("person", "bicycle", "car", "motorcycle", "bus", "train", "truck", "fire hydrant", "stop sign"),
    *("chair", "couch", "potted plant", "bed", "dining table", "tv", "laptop", "microwave", "oven"),
    *("refrigerator", "vase"),
)


class Photo(NamedTuple):
    path: Path
    truth: Boxes
    source: int  # which of the data sets it is from


def read_photos(sources: Sequence[Path], classes: Sequence[str]) -> list[Photo]:
    """Objects of other classes become background, as in the paper."""
    photos = [
        Photo(path, truth, number)
        for number, source in enumerate(sources)
        for path, truth in _read(source, classes).items()
    ]
    seen = {int(kind) for photo in photos for kind in photo.truth.classes}
    if absent := [name for index, name in enumerate(classes) if index not in seen]:
        log.warning("Classes with no box in %s (%d): %s.", some(sources), len(absent), some(absent))
    return photos


def images_of(source: Path) -> Path:
    return find_images(source) if source.is_file() else source


def require_apart(training: Sequence[Photo], held_out: Sequence[Photo]) -> None:
    trained = {photo.path.resolve() for photo in training}
    if both := [photo.path.name for photo in held_out if photo.path.resolve() in trained]:
        raise InputError(f"{len(both)} images are in both --data and --val: {some(both)}. Keep them apart.")


def _read(source: Path, classes: Sequence[str]) -> dict[Path, Boxes]:
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a folder of labelled images, or a COCO JSON file.")
    folder = images_of(source)
    labels = source if source.is_file() else find_labels(source, "detect")
    if labels is None:
        raise InputError(
            f"No boxes were found for the images in {source}. Give a COCO JSON file, or a folder that holds "
            "images/ and YOLO's labels/."
        )
    images = [file for file in list_frames(folder, labels) if not is_video(file)]
    notes: list[str] = []
    read = read_yolo if labels.is_dir() else read_coco
    truths, names = read(images, labels, {"classes": None, "class_count": None}, notes)
    for note in notes:
        log.warning("%s", note)
    if labels.is_dir() and not names:
        names = _listed_beside(images_root(folder))
    wanted = ids_by_name(names.values(), classes)
    ours = {index: wanted[name] for index, name in names.items() if name in wanted}
    kept = {image: _filtered(truths[image], ours) for image in images if image in truths}
    if all(truth.crowd.all() for truth in kept.values()):
        raise InputError(
            f"{labels} has no box of the classes {some(classes)} in the images of {folder}. Its own are "
            f"{some(list(names.values()))}: name those that you want in the option `classes`."
        )
    if others := [name for index, name in names.items() if index not in ours]:
        log.info("%s: categories that count as background (%d): %s.", labels.name, len(others), some(others))
    return kept


def _listed_beside(images: Path) -> dict[int, str]:
    for folder in (images, *images.absolute().parents[:2]):
        if (folder / "classes.txt").is_file():
            return dict(enumerate(read_classes(folder / "classes.txt")))
    raise InputError(f"YOLO's labels do not name their classes. List them in a classes.txt beside {images}.")


def _filtered(truth: Boxes, ours: dict[int, int]) -> Boxes:
    classes = np.array([ours.get(int(kind), -1) for kind in truth.classes], int)
    return Boxes(*(column[classes >= 0] for column in (truth.boxes, classes, truth.crowd)))
