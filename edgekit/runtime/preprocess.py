"""From a frame to a model's input, in two steps, because a deployed graph may do the second itself."""

from typing import Any, Callable, Dict, NamedTuple, Tuple

import cv2
import numpy as np


class Placement(NamedTuple):
    """Where a frame lies in the model's input: model pixel = frame pixel * scale + offset."""

    height: int  # of the frame
    width: int
    scale_x: float
    scale_y: float
    left: float
    top: float


class Preprocessor:
    """Applies the "image" part of a bundle's processing. One object may serve several threads."""

    def __init__(self, image: Dict[str, Any]) -> None:
        self._image = image
        self._height, self._width = image["height"], image["width"]
        # One table for each input channel, beside the BGR plane that it reads.
        levels = np.arange(256, dtype=np.float64)
        self._tables = [((levels - m) / s).astype(np.float32) for m, s in zip(image["mean"], image["std"])]
        self._planes = [2, 1, 0] if image["color"] == "rgb" else list(range(image["channels"]))

    def fit(self, frame: np.ndarray) -> Tuple[np.ndarray, Placement]:
        """An upright BGR uint8 frame as model-sized uint8 pixels [H, W, C]: BGR, or one grey channel."""
        height, width = frame.shape[:2]
        if self._image["channels"] == 1:
            frame = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        new_height, new_width = self._scaled_size(height, width)
        pixels = self._resize(frame, new_height, new_width)
        spare_y, spare_x = self._height - new_height, self._width - new_width
        top = left = 0
        if spare_y < 0 or spare_x < 0:
            top, left = round(spare_y / 2), round(spare_x / 2)
            pixels = np.ascontiguousarray(pixels[-top : self._height - top, -left : self._width - left])
        elif spare_y or spare_x:
            if self._image["pad_at"] == "center":
                top, left = spare_y // 2, spare_x // 2
            fill = (self._image["pad_value"],) * 3
            pixels = cv2.copyMakeBorder(
                pixels, top, spare_y - top, left, spare_x - left, cv2.BORDER_CONSTANT, value=fill
            )
        placement = Placement(height, width, new_width / width, new_height / height, left, top)
        return pixels.reshape(self._height, self._width, -1), placement

    def tensor(self, pixels: np.ndarray) -> np.ndarray:
        """The pixels from `fit` as the source model's input, with a batch axis of one."""
        planes = cv2.split(pixels)
        planar = np.empty((len(planes), self._height, self._width), np.float32)
        for channel, plane in enumerate(self._planes):
            cv2.LUT(planes[plane], self._tables[channel], dst=planar[channel])
        if self._image["layout"] == "nhwc":
            planar = cv2.merge(list(planar)).reshape(self._height, self._width, -1)
        return planar.astype(self._image["dtype"], copy=False)[None]

    def pixels_of(self, tensor: np.ndarray) -> np.ndarray:
        """The inverse of `tensor`, for a whole batch: uint8 [N, H, W, C]."""
        channels_last = tensor if self._image["layout"] == "nhwc" else np.moveaxis(tensor, 1, -1)
        levels = np.rint(channels_last * self._image["std"] + self._image["mean"]).clip(0, 255)
        return np.ascontiguousarray(levels[..., self._planes], np.uint8)

    def followed_by(self, convert: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
        """`tensor` and then an elementwise `convert`, as one look-up whose result has its channels last."""
        table = convert(np.stack(self._tables, axis=-1).astype(self._image["dtype"]))[None]

        def look_up(pixels: np.ndarray) -> np.ndarray:
            ordered = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if self._image["color"] == "rgb" else pixels
            return cv2.LUT(ordered, table).reshape(pixels.shape)[None]

        return look_up

    def _scaled_size(self, height: int, width: int) -> Tuple[int, int]:
        mode = self._image["resize"]
        # A frame of the model's size has been prepared already, and is not cropped a second time.
        if mode == "stretch" or (height, width) == (self._height, self._width):
            return self._height, self._width
        ratios = self._height / height, self._width / width
        scale = min(ratios) if mode == "letterbox" else max(ratios) / self._image["crop_fraction"]
        # Ultralytics, which centres, rounds; YOLOX and torchvision round down.
        nudge = 0.5 if mode == "letterbox" and self._image["pad_at"] == "center" else 1e-6
        return max(1, int(height * scale + nudge)), max(1, int(width * scale + nudge))

    def _resize(self, frame: np.ndarray, height: int, width: int) -> np.ndarray:
        if frame.shape[:2] == (height, width):
            return frame
        method = cv2.INTER_LINEAR
        if self._image["antialias"] and height < frame.shape[0] and width < frame.shape[1]:
            method = cv2.INTER_AREA
        return cv2.resize(frame, (width, height), interpolation=method)
