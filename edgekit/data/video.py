"""Chosen frames of video files."""

from pathlib import Path

import cv2
import numpy as np

from edgekit.runtime.errors import InputError

# Neighbouring frames are near-duplicates: more of one clip would cost time and teach nothing.
MAX_FRAMES = 256


def spread_frames(path: Path) -> list[int]:
    """The numbers of up to MAX_FRAMES frames, evenly spaced."""
    # A container's own count is often an estimate. Its packets can be counted without decoding them.
    packets = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])
    count = sum(iter(packets.grab, False))
    if not count:
        raise _unreadable(path)
    return [int(number) for number in np.linspace(0, count - 1, min(count, MAX_FRAMES)).round()]


class VideoReader:
    """Steps to each frame, since seeking lands on other frames in many codecs. Fastest in rising order."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._capture = cv2.VideoCapture()
        self._next = 0
        self._last: np.ndarray | None = None

    def frame(self, path: Path, number: int) -> np.ndarray:
        if path != self._path or number < self._next:
            self._capture.open(str(path.absolute()), cv2.CAP_FFMPEG)
            self._path, self._next, self._last = path, 0, None
        for _ in range(number - self._next):
            self._capture.grab()
        self._next = number + 1
        found, frame = self._capture.read()
        if found:
            self._last = frame
        # A trimmed clip keeps some packets that it never shows, so it may end a little early.
        if self._last is None:
            if number == 0:
                raise _unreadable(path)
            return self.frame(path, number // 2)
        return self._last


def _unreadable(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or its codec is unknown. Convert it to H.264, or to images.")
