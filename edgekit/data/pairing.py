"""Which label belongs to which image, and which way up it was drawn."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from edgekit import MAX_PIXELS
from edgekit.data.samples import some
from edgekit.runtime.errors import InputError
from edgekit.runtime.images import IMAGE_SUFFIXES, TURNS, too_many_pixels

Size = tuple[int, int]  # height, width

_EXTENSION = re.compile("(" + "|".join(map(re.escape, (*IMAGE_SUFFIXES, ".txt", ".npy"))) + ")+$")
_ROLE = re.compile(r"[_.-](l|mask|seg|gt|labels?|depth|rgb|img|image|leftimg8bit|gtfine_labeltrainids)$")


class ImageIndex:
    """Finds the image that a label names, whatever the folders, extension and letter case written."""

    def __init__(self, images: Sequence[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_bare_stem: dict[str, list[Path]] = defaultdict(list)
        for image in images:
            stem = _parts(image.name)[-1]
            self._by_stem[stem].append(image)
            self._by_bare_stem[_ROLE.sub("", stem)].append(image)

    def candidates(self, name: str) -> list[Path]:
        stem = _parts(name)[-1]
        return self._by_stem.get(stem) or self._by_bare_stem.get(_ROLE.sub("", stem), [])

    def pair[T](self, labels: Sequence[tuple[str, T]], source: Path, notes: list[str]) -> dict[Path, T]:
        """Each image's label. Where names repeat, the label that shares most folders with it wins."""
        claims: dict[Path, list[tuple[tuple[int, bool, bool], str, T]]] = defaultdict(list)
        for name, label in labels:
            fits = {image: _fit(name, image) for image in self.candidates(name)}
            closest = max(fits.values(), default=None)
            best = [image for image, fit in fits.items() if fit == closest]
            if len(best) > 1:
                raise InputError(f"{source}: {name} could mean any of {some(best)}. Give its folder too.")
            for image in best:
                claims[image].append((fits[image], name, label))
        paired: dict[Path, T] = {}
        used: set[str] = set()
        for image, rivals in claims.items():
            top = max(fit for fit, _, _ in rivals)
            winners = [(name, label) for fit, name, label in rivals if fit == top]
            if any(label != winners[0][1] for _, label in winners):
                names = some([name for name, _ in winners])
                raise InputError(
                    f"{source} has {len(winners)} different labels for {image}: {names}. Keep one."
                )
            paired[image] = winners[0][1]
            used.update(name for name, _ in winners)
        if spare := [name for name, _ in labels if name not in used]:
            notes.append(f"Labels without an image, left out ({len(spare)}): {some(spare)}.")
        return paired

    def pair_files(self, files: Sequence[Path], folder: Path, notes: list[str]) -> dict[Path, Path]:
        return self.pair([(str(file.relative_to(folder)), file) for file in files], folder, notes)


@lru_cache(maxsize=1 << 16)
def _parts(name: str) -> list[str]:
    name = unicodedata.normalize("NFC", name)  # macOS stores accents apart from their letters
    return _EXTENSION.sub("", name.strip().casefold()).replace("\\", "/").split("/")


def _fit(name: str, image: Path) -> tuple[int, bool, bool]:
    ours, theirs = _parts(name), _parts(str(image))
    shared = 0
    while shared + 2 <= min(len(ours), len(theirs)) and ours[-2 - shared] == theirs[-2 - shared]:
        shared += 1
    return shared, name.endswith(image.name), ours[-1] == theirs[-1]


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_many_pixels(path)
            yield image
    except Image.DecompressionBombError:
        raise too_many_pixels(path) from None
    except OSError, SyntaxError, ValueError, IndexError:
        raise InputError(f"{path} is damaged or is not an image. Replace or remove it.") from None


@dataclass(frozen=True)
class Header:
    stored: Size
    orientation: int

    @classmethod
    def of(cls, path: Path) -> Header:
        with opened(path) as image:
            # PNG's own getexif would decode the pixels, and Pillow turns a TIFF itself.
            exif = {} if image.format == "TIFF" else Image.Image.getexif(image)
            return cls((image.height, image.width), exif.get(ExifTags.Base.Orientation, 1))

    @property
    def upright(self) -> Size:
        return self.stored[::-1] if self.orientation in (5, 6, 7, 8) else self.stored


def label_turns(headers: dict[Path, Header], label_sizes: dict[Path, Size]) -> dict[Path, int]:
    """The EXIF orientation that each image's label needs to stand upright.

    Some labelling tools ignore EXIF. That shows in a label's shape wherever the image is turned a
    quarter, and is then assumed for half turns and squares too.
    """
    sideways = set()
    for image, size in label_sizes.items():
        header = headers[image]
        if not _same_shape(size, header.upright):
            if not _same_shape(size, header.stored):
                raise InputError(
                    f"{image} is {header.upright[1]}x{header.upright[0]}, but its label is for a "
                    f"{size[1]}x{size[0]} image. Use the images that were labelled."
                )
            sideways.add(image)
    return {
        image: headers[image].orientation if sideways and _same_shape(size, headers[image].stored) else 1
        for image, size in label_sizes.items()
    }


def _same_shape(first: Size, second: Size) -> bool:
    """Whether one is the other at some scale, give or take a pixel."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second)


def turn_boxes(boxes: np.ndarray, orientation: int) -> np.ndarray:
    """Turns [n, 4] corners that are given as fractions of the image."""
    swap, flip_rows, flip_columns = TURNS.get(orientation, (0, 0, 0))
    boxes = boxes[:, [1, 0, 3, 2] if swap else [0, 1, 2, 3]]
    if flip_rows:
        boxes[:, [1, 3]] = 1 - boxes[:, [3, 1]]
    if flip_columns:
        boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]]
    return boxes
