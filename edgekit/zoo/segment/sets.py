"""Images with masks from several places, under one list of classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgekit.config import Data
from edgekit.data.classes import ids_by_name, read_classes
from edgekit.data.labelled import LabelledSet, open_labelled
from edgekit.data.maps import IGNORED
from edgekit.data.samples import images_root, some
from edgekit.data.scenes import CLASSES, render_seed
from edgekit.runtime.errors import InputError
from edgekit.runtime.images import read_image
from edgekit.zoo.recipe import RENDERED

BACKGROUND = "background"
TRAINING_SPLITS, HELD_OUT_SPLITS = ("train", "training"), ("val", "valid", "validation", "test")
_VOID_NAMES = ("unlabelled", "unlabeled", "void", "ignore")

Picture = tuple[np.ndarray, np.ndarray]  # BGR pixels, and int16 class ids or IGNORED


@dataclass(frozen=True)
class Place:
    """A folder of images, and what the ids in its masks mean."""

    path: Path
    names: list[str] | None

    @classmethod
    def of(cls, text: str, splits: Sequence[str] = TRAINING_SPLITS) -> Place:
        """`text` is PATH, or NAME,NAME=PATH to name the ids from 1 up. A data set's root gives a split."""
        root = root_of(text)
        given = "" if Path(text).is_absolute() else text.partition("=")[0]
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Give a folder of images that have masks.")
        names = [BACKGROUND, *map(str.strip, given.split(","))] if given else _listed_classes(root)
        return cls(split_of(root, splits) or root, names)

    @property
    def void(self) -> list[int]:
        return [index for index, name in enumerate(self.names or ()) if name.lower() in _VOID_NAMES]

    def is_numbered_as(self, classes: Sequence[str]) -> bool:
        """Whether `eval`, which reads ids as they are, can score a network of these classes here."""
        ids = ids_by_name(self.names or (), classes)
        return all(ids.get(name) == i or i in self.void for i, name in enumerate(self.names or ()))


def root_of(text: str) -> Path:
    return Path(text if Path(text).is_absolute() else text.partition("=")[2])


def split_of(root: Path, splits: Sequence[str]) -> Path | None:
    """The first of `splits` in a data set that has a training split, so that no test image is trained on."""
    for parent in (root, images_root(root)):
        folders = {folder.name.lower(): folder for folder in parent.glob("*/")}
        if folders.keys() & set(TRAINING_SPLITS):
            return next((folders[split] for split in splits if split in folders), None)
    return None


def _listed_classes(path: Path) -> list[str] | None:
    # Beside the images folder, or above images/train.
    inner = {"images", *TRAINING_SPLITS, *HELD_OUT_SPLITS}
    while not (path / "classes.txt").is_file():
        if path.name.lower() not in inner:
            return None
        path = path.parent
    return read_classes(path / "classes.txt")


@dataclass(frozen=True)
class PictureSet:
    readers: Sequence[Callable[[], Picture]]  # with the set's own ids
    names: list[str] | None
    source: str
    files: Sequence[Path] = ()

    def id_table(self, classes: Sequence[str]) -> np.ndarray:
        """The network's id for each of the set's. The last entry serves IGNORED, which is -1."""
        names = self.names or list(classes)
        ids = ids_by_name([*names, BACKGROUND], classes)
        unknown = [name for name in names if name not in ids and name.lower() not in _VOID_NAMES]
        if unknown and BACKGROUND not in ids:
            raise InputError(
                f"{self.source} has classes that the network lacks: {some(unknown)}. Add them to `classes`, "
                f'or add "{BACKGROUND}" to stand for them.'
            )
        table = [ids.get(name, ids[BACKGROUND] if name in unknown else IGNORED) for name in names]
        return np.array([*table, IGNORED], np.int16)


def open_place(place: Place, data: Data, image: dict[str, Any], count: int | None) -> LabelledSet:
    output = {"classes": None, "class_count": len(place.names) if place.names else count, "decoder": None}
    data = data.model_copy(update={"val": place.path, "ignore": [*data.ignore, *place.void]})
    labelled = open_labelled(data, {"task": "segment", "image": image, "output": output}, (), Path())
    if labelled is None:
        raise InputError(
            f"No masks were found for {place.path}. Put them in a folder `labels` or `masks` beside "
            "`images`, named like their images."
        )
    return labelled


def photographs(labelled: LabelledSet, place: Place) -> PictureSet:
    def read(file: Path, mask: Callable[[], np.ndarray]) -> Picture:
        return read_image(file), mask()

    files = labelled.samples.files
    readers = [partial(read, *pair) for pair in zip(files, labelled.answers, strict=True)]
    return PictureSet(readers, place.names, str(place.path), files)


def rendered(seeds: Sequence[int], size: tuple[int, int]) -> PictureSet:
    def read(seed: int) -> Picture:
        frame = render_seed(seed, size)
        return frame.image, frame.mask.astype(np.int16)

    return PictureSet([partial(read, seed) for seed in seeds], list(CLASSES), RENDERED)


def common_classes(sets: Sequence[PictureSet]) -> list[str]:
    """Those of the photographs: a class that only the renderer labels would be background in them."""
    real = [each for each in sets if each.source != RENDERED] or sets
    if unnamed := next((each for each in sets if each.names is None), None):
        if len(sets) > 1:
            raise InputError(
                f"The ids in the masks of {unnamed.source} have no names, so they cannot be matched with "
                f"the other data's. Add a classes.txt, or write --data NAME={unnamed.source} to name id 1."
            )
        highest = max(int(read()[1].max()) for read in unnamed.readers)
        return [f"class {index}" for index in range(max(highest, 1) + 1)]
    classes: list[str] = []
    for name in (name for each in real for name in each.names or () if name.lower() not in _VOID_NAMES):
        classes += [] if ids_by_name([name], classes) else [name]
    return classes


class Pictures:
    """A set with the network's ids, shrunk to what augmentation can use, and kept in memory while it fits."""

    def __init__(self, source: PictureSet, classes: Sequence[str], size: tuple[int, int], room: int) -> None:
        self._source, self._table, self._size = source, source.id_table(classes), size
        self._kept: dict[int, Picture] = {}
        self._room = room // (5 * size[0] * size[1])

    def __len__(self) -> int:
        return len(self._source.readers)

    def __getitem__(self, index: int) -> Picture:
        if index in self._kept:
            return self._kept[index]
        image, mask = self._source.readers[index]()
        height, width = map(min, image.shape[:2], self._size, strict=True)
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        ids: Any = cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        picture = image, self._table[ids]
        if len(self._kept) < self._room:
            self._kept[index] = picture
        return picture
