"""Finding and reading image files, alike on the host and on a board."""

import os
from pathlib import Path
from typing import Iterable, List, Set, Union

import cv2
import numpy as np

from edgekit.runtime.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg")
_HIDDEN = (".", "__MACOSX", "@eaDir")


def find_files(folder: Path, suffixes: Iterable[str] = IMAGE_SUFFIXES) -> List[Path]:
    """The files at any depth under `folder`, sorted, without hidden ones such as `._a.jpg`."""
    wanted = tuple(suffixes)
    found: List[Path] = []
    seen: Set[str] = set()  # links may lead in circles
    for parent, folders, names in os.walk(str(folder), followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(_HIDDEN))
        found += [Path(parent, n) for n in names if n.lower().endswith(wanted) and not n.startswith(".")]
    return sorted(found)


def read_image(path: Union[str, Path]) -> np.ndarray:
    """An upright BGR uint8 frame. Grey is repeated, alpha dropped, and 16 bits keep their top 8."""
    try:
        content = np.fromfile(str(path), np.uint8)
    except OSError as error:
        raise InputError("Cannot read {}: {}.".format(path, error.strerror)) from None
    frame = cv2.imdecode(content, cv2.IMREAD_COLOR) if content.size else None
    if frame is None:
        raise InputError("{} is damaged or is not an image. Replace or remove it.".format(path))
    return frame
