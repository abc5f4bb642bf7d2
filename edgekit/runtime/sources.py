"""Where frames come from: an image, a folder of images, a video or a camera."""

import logging
import re
from pathlib import Path
from typing import Any, Iterator, List, NamedTuple, Optional

import cv2
import numpy as np

from edgekit.runtime.errors import InputError, ToolError
from edgekit.runtime.images import VIDEO_SUFFIXES, find_files, read_image

_USUAL_RATE = 25.0


class Frame(NamedTuple):
    name: str  # an image's path within the source, or a frame's number
    pixels: np.ndarray


class Source:
    """Frames in order. `where` is a path, a camera's number or device file, or a stream's URL."""

    def __init__(self, where: Any) -> None:
        text = str(where)
        self.where = re.sub(
            r"://[^/]*@", "://", text
        )  # for messages and results: without a stream's password
        self.files: List[Path] = []
        self.skipped: List[str] = []  # what is wrong with each image of a folder that could not be read
        self.rate: Optional[float] = None  # frames per second, unless these are still images
        self.count: Optional[int] = None
        path = self._root = Path(text)
        self.live = text.startswith("/dev/video") or (
            not path.exists() and bool(re.match(r"\d+$|\w+://", text))
        )
        if self.live or (path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES):
            self._open_capture(text)
        elif path.is_dir():
            self.files = find_files(path)
            if not self.files:
                raise InputError(f"{path} holds no images. Give a folder of images, an image or a video.")
        elif path.is_file():
            self.files, self._root = [path], path.parent
        else:
            raise InputError(f"{path} does not exist. Give an image, a folder, a video or a camera's number.")

    def __iter__(self) -> Iterator[Frame]:
        return self._images() if self.rate is None else self._video()

    def name_of(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def _open_capture(self, text: str) -> None:
        self._capture = cv2.VideoCapture(int(text) if text.isdigit() else text)
        delivered, self.first = self._capture.read()
        if not delivered:
            self._capture.release()
            remedy = "Check that it is connected and free." if self.live else "It may be damaged."
            raise InputError(f"OpenCV gets no frame from {self.where}. {remedy}")
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate < 1000 else _USUAL_RATE
        if not self.live:
            self.count = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT))) or None

    def _images(self) -> Iterator[Frame]:
        for path in self.files:
            try:
                yield Frame(self.name_of(path), read_image(path))
            except InputError as error:
                self.skipped.append(str(error))
                if len(self.skipped) == len(self.files):
                    raise
                logging.getLogger(__name__).warning("%s", error)

    def _video(self) -> Iterator[Frame]:
        delivered, pixels, number = True, self.first, 0
        try:
            while delivered:
                yield Frame(str(number), pixels)
                delivered, pixels = self._capture.read()
                number += 1
        finally:
            self._capture.release()
        if self.live:
            raise ToolError(f"The camera {self.where} stopped after {number} frames.")
