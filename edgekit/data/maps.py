"""Labels with a value for each pixel: class masks and depth maps."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ImageOps

from edgekit.config import Data
from edgekit.data.arrays import StoredArray
from edgekit.data.classes import require_in_range
from edgekit.data.pairing import Header, ImageIndex, label_turns, opened
from edgekit.data.samples import some
from edgekit.data.threads import ahead
from edgekit.runtime.errors import InputError
from edgekit.runtime.images import find_files, turn

IGNORED = -1
MAP_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".gif", ".npy")
_COLOUR = 1 << 24  # marks a mask's value as a packed RGB colour, not an id
_VOID = 255

Loader = Callable[[], np.ndarray]


def map_loaders(
    images: Sequence[Path], folder: Path, data: Data, notes: list[str]
) -> dict[Path, tuple[Path, Loader]]:
    """For each image that has a map in `folder`: that file, and a function that reads it upright."""
    if not folder.is_dir():
        raise InputError(
            f"{folder} should be a folder with a label image for each image. Check [data] labels."
        )
    taken = {image.absolute() for image in images}
    found = [file for file in find_files(folder, MAP_SUFFIXES) if file.absolute() not in taken]
    if not found:
        raise InputError(
            f"{folder} holds no label images ({' '.join(MAP_SUFFIXES)}). JPEG would blur their values."
        )
    files = ImageIndex(images).pair_files(found, folder, notes)
    turns = label_turns({image: Header.of(image) for image in files}, {i: _size(f) for i, f in files.items()})
    by_colour = data.palette is not None
    return {image: (file, partial(_read, file, turns[image], by_colour)) for image, file in files.items()}


def _size(path: Path) -> tuple[int, int]:
    if path.suffix.lower() != ".npy":
        return Header.of(path).upright
    shape = [length for length in StoredArray(path).shape if length > 1]
    if len(shape) != 2:
        raise InputError(f"{path} should hold one [height, width] map, not {shape}.")
    return shape[0], shape[1]


def _read(path: Path, orientation: int, by_colour: bool) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        return turn(StoredArray(path).whole().squeeze(), orientation)
    with opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        coloured = image.mode in ("RGB", "RGBA", "CMYK") or (by_colour and image.mode == "P")
        pixels = np.asarray(image.convert("RGB") if coloured else image)
    if coloured:
        red, green, blue = cv2.split(pixels)
        is_grey = not by_colour and np.array_equal(red, green) and np.array_equal(red, blue)
        pixels = red if is_grey else _pack(red.astype(np.int32), green.astype(np.int32), blue)
    return turn(pixels[..., 0] if pixels.ndim == 3 else pixels, orientation)


def _pack(red: Any, green: Any, blue: Any) -> Any:
    return _COLOUR | red << 16 | green << 8 | blue


def class_masks(
    maps: Sequence[tuple[object, Loader]], data: Data, count: int | None, notes: list[str]
) -> list[Loader]:
    """Readers that give class ids or IGNORED. All masks are read first, as only all tell what 255 means."""
    places: dict[int, object] = {}
    for (place, _), values in zip(maps, ahead(partial(_values_in, *entry) for entry in maps), strict=True):
        places = dict.fromkeys(values, place) | places
    ids = _ids_of_values(places, data, count, notes)
    return [partial(_as_ids, load, ids) for _, load in maps]


def _values_in(place: object, load: Loader) -> list[int]:
    flat = load().ravel()
    values = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))  # masks are mostly long runs
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == np.rint(values))).all():
        raise InputError(f"{place} should hold whole class ids. Check `task` and [data] labels.")
    return [int(value) for value in values]


def _ids_of_values(
    places: dict[int, object], data: Data, count: int | None, notes: list[str]
) -> dict[int, int]:
    palette = {_pack(*colour): index for index, colour in enumerate(data.palette or ())}
    ids = {value: palette.get(value, value) for value in places}
    marks = [value for value in places if value not in (0, _pack(0, 0, 0), *data.ignore)]
    if count == 2 and len(marks) == 1 and marks[0] > 2 and not palette:  # black, and one colour or grey
        ids = {value: 0 if value == _pack(0, 0, 0) else value for value in places} | {marks[0]: 1}
    if colours := [value for value, index in ids.items() if index >= _COLOUR]:
        listed = [f"{list(value.to_bytes(4)[1:])} (in {places[value]})" for value in sorted(colours)]
        raise InputError(
            f"The masks use {len(colours)} colours that stand for no class: {some(listed)}. "
            "List each class's [red, green, blue] in [data] palette, in the order of the ids."
        )
    ignored = set(data.ignore)
    if _VOID in ids.values() and _VOID not in ignored and (count or 0) <= _VOID:
        notes.append(f"Pixels labelled {_VOID} are left out as unlabelled.")
        ignored.add(_VOID)
    used = {index: places[value] for value, index in ids.items() if index not in ignored}
    require_in_range(used, count, ", or list those ids in [data] ignore")
    if not used:
        raise InputError("Every pixel of every mask is ignored. Check [data] ignore and [data] labels.")
    return {value: IGNORED if index in ignored else index for value, index in ids.items()}


def _as_ids(load: Loader, ids: Mapping[int, int]) -> np.ndarray:
    mask = load()
    if mask.dtype == np.uint8:
        return cv2.LUT(mask, np.array([ids.get(value, IGNORED) for value in range(256)], np.int16))
    values = sorted(ids)
    return np.array([ids[value] for value in values], np.int16)[np.searchsorted(values, mask)]


def depth_maps(maps: Sequence[tuple[object, Loader]], data: Data) -> list[Loader]:
    """Readers that give metres, and 0 where the depth is not known."""
    return [partial(_as_metres, place, load, data) for place, load in maps]


def _as_metres(place: object, load: Loader, data: Data) -> np.ndarray:
    stored = load()
    if stored.dtype.kind == "i" and stored.max() >= _COLOUR:
        raise InputError(f"{place} is a colour picture. Give depth as 16-bit PNG or as .npy.")
    depth = stored.astype(np.float32) * (data.depth_scale or (1.0 if stored.dtype.kind == "f" else 0.001))
    return np.where((depth > 0) & (depth <= (data.max_depth or np.finfo(np.float32).max)), depth, 0)
