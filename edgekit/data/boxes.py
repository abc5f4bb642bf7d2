"""Box labels: COCO JSON and YOLO text."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgekit.config import read_json, read_text
from edgekit.data.classes import ids_by_name, read_classes, require_in_range
from edgekit.data.pairing import Header, ImageIndex, label_turns, turn_boxes
from edgekit.data.samples import some
from edgekit.runtime.errors import InputError
from edgekit.runtime.images import find_files

_CLASS_LISTS = ("classes.txt", "labels.txt")


class Boxes(NamedTuple):
    boxes: np.ndarray  # [n, 4] left, top, right, bottom in the upright image's pixels
    classes: np.ndarray
    crowd: np.ndarray


def read_coco(
    images: Sequence[Path], path: Path, output: dict[str, Any], notes: list[str]
) -> tuple[dict[Path, Boxes], dict[int, str]]:
    """The boxes of each image that the file lists, and the names of the model's classes that it knows."""
    content = read_json(path)
    try:
        categories = {int(entry["id"]): str(entry["name"]) for entry in content["categories"]}
        entries = [
            (str(e["file_name"]), (str(e["id"]), e.get("height"), e.get("width"))) for e in content["images"]
        ]
        listed = ImageIndex(images).pair(entries, path, notes)
        sizes = {image: (int(h), int(w)) for image, (_, h, w) in listed.items() if h and w}
        rows = defaultdict(list)
        for entry in content["annotations"]:
            left, top, width, height = map(float, entry["bbox"])
            kind = float(int(entry["category_id"])), bool(int(entry.get("iscrowd") or 0))
            rows[str(entry["image_id"])].append((left, top, left + width, top + height, *kind))
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"an entry lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not COCO JSON ({fault}). It needs images (id, file_name), categories (id, name) and "
            "annotations (image_id, category_id, and bbox as [left, top, width, height])."
        ) from None
    if lost := sorted(rows.keys() - {key for _, (key, _, _) in entries}):
        notes.append(
            f"Boxes for image ids that {path.name} does not list, left out ({len(lost)}): {some(lost)}."
        )
    tables = {image: np.array(rows[key], float).reshape(-1, 6) for image, (key, _, _) in listed.items()}
    used = {int(c) for table in tables.values() for c in table[:, 4]}
    ids = _category_ids(categories, used, output, path, notes)
    tables = {image: table[np.isin(table[:, 4], list(ids))] for image, table in tables.items()}
    headers = {image: Header.of(image) for image in listed}
    sizes = {image: header.upright for image, header in headers.items()} | sizes
    turns = label_turns(headers, sizes)
    labels = {}
    for image, table in tables.items():
        if not np.isfinite(table).all() or (table[:, 2:4] < table[:, :2]).any():
            raise InputError(f"{path}: a box of {image.name} is NaN or has a negative size. Correct it.")
        boxes = table[:, :4]
        if turns[image] != 1 or sizes[image] != headers[image].upright:
            boxes = turn_boxes(boxes / (sizes[image][::-1] * 2), turns[image]) * (
                headers[image].upright[::-1] * 2
            )
        labels[image] = Boxes(boxes, np.array([ids[int(c)] for c in table[:, 4]], int), table[:, 5] > 0)
    return labels, {index: categories[category] for category, index in ids.items()}


def _category_ids(
    categories: dict[int, str], used: set[int], output: dict[str, Any], path: Path, notes: list[str]
) -> dict[int, int]:
    """The model's id for each category: by name where the model's names are known, else by rising id."""
    if unlisted := sorted(used - categories.keys()):
        raise InputError(
            f"{path}: boxes use {len(unlisted)} category ids that it does not list: {some(unlisted)}."
        )
    named, count = ids_by_name(categories.values(), output["classes"]), output["class_count"]
    by_name = {category: named[name] for category, name in categories.items() if name in named}
    if used <= by_name.keys():
        return by_name
    by_order = {category: index for index, category in enumerate(sorted(categories))}
    # Lists spell a few classes differently ("sofa", "couch"); the order holds if the rest agree with it.
    if len(categories) == (count or len(categories)) and by_name.items() <= by_order.items():
        return by_order
    if output["classes"]:
        unknown = [repr(categories[category]) for category in sorted(used - by_name.keys())]
        if len(set(by_name.values())) == len(output["classes"]):  # it was trained on a part of this data set
            notes.append(
                f"Categories that the model does not have, left out ({len(unknown)}): {some(unknown)}."
            )
            return by_name
        raise InputError(
            f"{path}: {len(unknown)} categories are not among the model's classes: {some(unknown)}. "
            "Rename them, or correct [output] classes."
        )
    raise InputError(
        f"{path} has {len(categories)} categories and the model has {count} classes, so their ids cannot be "
        "told from their order. List all the model's class names in [output] classes."
    )


def read_yolo(
    images: Sequence[Path], folder: Path, output: dict[str, Any], notes: list[str]
) -> tuple[dict[Path, Boxes], dict[int, str]]:
    """Every image's boxes. As in YOLO's own tools, an image with no file shows no objects."""
    found = [file for file in find_files(folder, [".txt"]) if file.name.lower() not in _CLASS_LISTS]
    files = ImageIndex(images).pair_files(found, folder, notes)
    if not files:
        return {}, {}
    if bare := [image.name for image in images if image not in files]:
        notes.append(f"Images without a label file, scored as empty ({len(bare)}): {some(bare)}.")
    tables = {image: _yolo_table(files[image]) if image in files else np.zeros((0, 5)) for image in images}
    places: dict[int, object] = {int(c): files[image] for image, table in tables.items() for c in table[:, 0]}
    lists = [folder / name for name in _CLASS_LISTS if (folder / name).is_file()]
    names = dict(enumerate(read_classes(lists[0]))) if lists else {}
    if names:
        ids = _category_ids(names, set(places), output, lists[0], notes)
        tables = {image: table[np.isin(table[:, 0], list(ids))] for image, table in tables.items()}
    else:
        require_in_range(places, output["class_count"])
        ids = {index: index for index in places}
    labels = {}
    for image, table in tables.items():
        boxes = table[:, 1:] * (Header.of(image).upright[::-1] * 2)
        labels[image] = Boxes(
            boxes, np.array([ids[int(c)] for c in table[:, 0]], int), np.zeros(len(table), bool)
        )
    return labels, {ids[index]: name for index, name in names.items() if index in ids}


def _yolo_table(path: Path) -> np.ndarray:
    """[n, 5]: the class, and the corners as fractions of the image."""
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        text = line.partition("#")[0].strip(" \t,;")
        if not text:
            continue
        # A comma is a decimal mark if the line has its five fields without it.
        fields = re.split(r"[,;]?\s+|;", text)
        fields = [field.replace(",", ".") for field in fields] if len(fields) >= 5 else text.split(",")
        try:
            kind, *values = map(float, fields)
        except ValueError:
            kind, values = 0.0, []
        outline = len(values) >= 6 and len(values) % 2 == 0
        values = values if outline else values[:4]  # a score or key points may follow the box
        if len(values) < 4 or not kind.is_integer() or not all(-0.1 <= value <= 1.5 for value in values):
            raise InputError(
                f"{path}, line {number}: {line.strip()[:60]!r} should be `class x y width height`, "
                "with the centre and size as fractions of the image."
            )
        points = np.array(values).reshape(-1, 2)
        if not outline:
            points = points[0] + np.outer([-0.5, 0.5], points[1])
        rows.append([kind, *points.min(axis=0), *points.max(axis=0)])
    return np.array(rows).reshape(-1, 5)
