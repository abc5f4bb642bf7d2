"""Samples for a model, streamed from images and videos."""

import hashlib
import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from edgekit.data.threads import ahead
from edgekit.data.video import VideoReader, spread_frames
from edgekit.runtime.bundle import sha256
from edgekit.runtime.errors import InputError
from edgekit.runtime.images import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_files, read_image
from edgekit.runtime.preprocess import Placement, Preprocessor

Feed = dict[str, np.ndarray]
Item = tuple[Feed, Placement | None]

MAX_SAMPLES = 2_000_000

log = logging.getLogger(__name__)


class Samples(ABC):
    """Feeds for the source model.

    `len()` and `indices` count feeds. A feed holds `batch` of the `names`: one, unless the model fixes a
    larger batch, and then the last feed is filled up from the first samples.
    """

    def __init__(self, names: list[str], batch: int, files: list[Path], settings: object) -> None:
        self.names, self.batch, self.files = names, batch, files
        self._settings = settings

    def __len__(self) -> int:
        return -(-len(self.names) // self.batch)

    @cached_property
    def digest(self) -> str:
        """Changes with the files' content and order and with the pre-processing, but not with their place."""
        hashes = list(ahead(partial(sha256, file) for file in self.files))
        return hashlib.sha256(json.dumps([hashes, self._settings], sort_keys=True).encode()).hexdigest()

    def read(self, indices: Iterable[int] | None = None) -> Iterator[Feed]:
        return (feed for feed, _ in self.read_placed(indices))

    def read_placed(
        self, indices: Iterable[int] | None = None
    ) -> Iterator[tuple[Feed, list[Placement | None]]]:
        """Each feed, and where each of its frames lies in it."""
        starts = range(0, len(self.names), self.batch)
        chosen = starts if indices is None else [starts[index] for index in indices]
        items = ahead(self._jobs([(at + i) % len(self.names) for at in chosen for i in range(self.batch)]))
        while group := list(islice(items, self.batch)):
            feed = group[0][0]
            if self.batch > 1:
                feed = {name: np.concatenate([part[name] for part, _ in group]) for name in feed}
            yield feed, [placement for _, placement in group]

    @abstractmethod
    def _jobs(self, indices: Sequence[int]) -> Iterator[Callable[[], Item]]:
        """A job for each sample. What must be read in order is read here; the jobs run on threads."""


class ImageSamples(Samples):
    """Image files, and frames spread over each video."""

    def __init__(self, files: list[Path], image: dict[str, Any]) -> None:
        self._input, self._preprocessor = image["input"], Preprocessor(image)
        self._frames: list[tuple[Path, int | None]] = []
        for file in files:
            self._frames += [(file, number) for number in (spread_frames(file) if is_video(file) else [None])]
        names = [str(file) if number is None else f"{file}[{number}]" for file, number in self._frames]
        super().__init__(names, image["batch"], files, image)

    def _jobs(self, indices: Sequence[int]) -> Iterator[Callable[[], Item]]:
        videos = VideoReader()
        for file, number in (self._frames[index] for index in indices):
            yield partial(self._item, file if number is None else videos.frame(file, number))

    def _item(self, frame: Path | np.ndarray) -> Item:
        pixels, placement = self._preprocessor.fit(read_image(frame) if isinstance(frame, Path) else frame)
        return {self._input: self._preprocessor.tensor(pixels)}, placement


def require_sample_count(count: int, source: object) -> None:
    if count > MAX_SAMPLES:
        raise InputError(
            f"{source} holds {count:,} samples, and edgekit's limit is {MAX_SAMPLES:,}. "
            "A few hundred are enough to calibrate, and a few thousand to score."
        )


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def require_path(path: Path, key: str) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check --{key}, or [data] {key} in edgekit.toml.")


def images_root(path: Path) -> Path:
    """A data set's own images folder, so that the masks beside it are not taken for images."""
    inner = [
        child for child in sorted(path.glob("*/")) if child.name.lower() in ("images", "jpegimages", "imgs")
    ]
    return inner[0] if inner else path


def list_frames(path: Path, labels: Path | None = None) -> list[Path]:
    """The images and videos at or under `path`, but for those in the folder `labels`."""
    suffixes = IMAGE_SUFFIXES + VIDEO_SUFFIXES
    root = images_root(path)
    files = find_files(root, suffixes) if path.is_dir() else [path] * (path.suffix.lower() in suffixes)
    if labels and root.absolute() in labels.absolute().parents:
        files = [file for file in files if not file.absolute().is_relative_to(labels.absolute())]
    require_sample_count(len(files), path)
    if not files:
        raise InputError(
            f"{path} holds no images or videos ({' '.join(suffixes)}). "
            "Give a folder of them, or ready tensors in one .npy or .npz file."
        )
    if unread := find_files(root, (".heic", ".heif", ".avif", ".gif", ".dng", ".jxl")):
        log.warning("Left out, in a format that boards cannot read: %s.", some(unread))
    return files


def some(items: Sequence[object], shown: int = 5) -> str:
    """The first few items, and a count of the rest."""
    listed = ", ".join(map(str, items[:shown]))
    return listed if len(items) <= shown else f"{listed} and {len(items) - shown} more"
