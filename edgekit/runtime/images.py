"""Finding and reading image files, alike on the host and on a board."""

import os
import struct
from pathlib import Path
from typing import Iterable, List, Optional, Set, Union

import cv2
import numpy as np

from edgekit import MAX_PIXELS
from edgekit.runtime.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg")
_HIDDEN = (".", "__MACOSX", "@eaDir")

# EXIF orientation: whether to swap the axes, and then to flip the rows and the columns.
TURNS = {2: (0, 0, 1), 3: (0, 1, 1), 4: (0, 1, 0), 5: (1, 0, 0), 6: (1, 0, 1), 7: (1, 1, 1), 8: (1, 1, 0)}
_ORIENTATION_TAG = 0x112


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
    # OpenCV turns JPEG and TIFF upright everywhere, but PNG and WebP only in versions newer than a board's.
    exif = _exif_chunk(content.data)
    flags = cv2.IMREAD_COLOR | (cv2.IMREAD_IGNORE_ORIENTATION if exif else 0)
    try:
        frame = cv2.imdecode(content, flags) if content.size else None
    except cv2.error as error:
        if "IO_MAX_IMAGE" in str(error):
            raise too_many_pixels(path) from None
        frame = None
    if frame is None:
        raise InputError("{} is damaged or is not an image. Replace or remove it.".format(path))
    return turn(frame, _orientation(exif)) if exif else frame


def too_many_pixels(path: Union[str, Path]) -> InputError:
    return InputError(
        "{} is larger than edgekit reads ({} megapixels). Shrink it, or cut it into tiles.".format(
            path, MAX_PIXELS // 10**6
        )
    )


def turn(pixels: np.ndarray, orientation: int) -> np.ndarray:
    swap, flip_rows, flip_columns = TURNS.get(orientation, (0, 0, 0))
    pixels = pixels.swapaxes(0, 1) if swap else pixels
    return np.ascontiguousarray(pixels[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1])


def _exif_chunk(content: memoryview) -> Optional[bytes]:
    is_png = bytes(content[:4]) == b"\x89PNG"
    if not is_png and bytes(content[8:12]) != b"WEBP":
        return None
    at = 8 if is_png else 12
    while at + 8 <= len(content):
        if is_png:
            size, kind = struct.unpack_from(">I4s", content, at)
        else:
            kind, size = struct.unpack_from("<4sI", content, at)
        if kind in (b"eXIf", b"EXIF"):
            return bytes(content[at + 8 : at + 8 + size])
        at += 8 + size + (4 if is_png else size % 2)  # a checksum, or padding
    return None


def _orientation(exif: bytes) -> int:
    exif = exif[6:] if exif.startswith(b"Exif") else exif
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (start,) = struct.unpack_from(order + "I", exif, 4)
        (count,) = struct.unpack_from(order + "H", exif, start)
        tags = (struct.unpack_from(order + "H6xH", exif, start + 2 + 12 * i) for i in range(count))
        return int(next((value for tag, value in tags if tag == _ORIENTATION_TAG), 1))
    except struct.error:
        return 1
