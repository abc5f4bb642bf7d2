"""Training views: mosaics of photographs, each scaled, flipped, recoloured and cut around an object."""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from edgekit.data.boxes import Boxes
from edgekit.runtime.images import read_image
from edgekit.zoo.fcos.photos import Photo

PADDING = 114
_WHOLE = 0.25  # the share of views that show one photograph, as the camera will
_ZOOM = (0.55, 1.6)  # against the scale at which a photograph fills the view
_MOST_ENLARGED = 2.0
_FOCUSED = 0.5  # the share of tiles that are cut around the focus class
_LEAST_VISIBLE = 0.3  # of a cut box's area. Below it, the box is neither object nor background.
_EMPTY_WEIGHT = 0.3
_KEPT_BYTES = 2**31  # of decoded photographs


class Mosaics:
    """Each data set fills an equal share of the tiles, so that a large and easy one drowns no other."""

    def __init__(self, photos: Sequence[Photo], size: int, focus: int | None = None) -> None:
        self.photos, self.size, self.focus = photos, size, focus
        self._longest = max(2 * size, 1024)
        self._read = lru_cache(_KEPT_BYTES // (3 * self._longest**2))(self._shrunk)
        self._chances = {kind: self._chances_for(kind) for kind in {None, focus}}

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, Boxes]:
        """BGR pixels, and their boxes."""
        size = self.size
        pixels = np.empty((size, size, 3), np.uint8)
        x, y = (size, size) if random.random() < _WHOLE else random.integers(size // 4, 3 * size // 4, 2)
        parts = []
        for left, top, right, bottom in ((0, 0, x, y), (x, 0, size, y), (0, y, x, size), (x, y, size, size)):
            if right > left and bottom > top:
                pixels[top:bottom, left:right], truth = self._tile(
                    random, np.array([right - left, bottom - top])
                )
                parts.append(truth._replace(boxes=truth.boxes + [left, top] * 2))
        return pixels, Boxes(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def _shrunk(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """A photograph and its boxes, with no more pixels than a view can show."""
        frame, boxes = read_image(self.photos[index].path), self.photos[index].truth.boxes
        if (scale := self._longest / max(frame.shape)) >= 1:
            return frame, boxes
        return cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), boxes * scale

    def _chances_for(self, kind: int | None) -> np.ndarray:
        counts = np.array([len(_objects(photo.truth, kind)) for photo in self.photos])
        weights = np.maximum(np.sqrt(counts), _EMPTY_WEIGHT if kind is None or not counts.any() else 0)
        sources = np.array([photo.source for photo in self.photos])
        weights /= np.maximum(np.bincount(sources, weights)[sources], 1e-9)
        return np.asarray(weights / weights.sum())

    def _tile(self, random: np.random.Generator, tile: np.ndarray) -> tuple[np.ndarray, Boxes]:
        kind = self.focus if random.random() < _FOCUSED else None
        index = int(random.choice(len(self.photos), p=self._chances[kind]))
        (frame, boxes), truth = self._read(index), self.photos[index].truth
        if random.random() < 0.5:
            frame, boxes = (
                cv2.flip(frame, 1),
                boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [frame.shape[1], 0] * 2,
            )
        scale = self._scale(random, frame.shape[:2], tile)
        boxes, extent = boxes * np.tile(scale, 2), frame.shape[1::-1] * scale
        centre = random.uniform(0, extent)
        if len(objects := _objects(truth, kind)):
            centre = boxes[random.choice(objects)].reshape(2, 2).mean(axis=0)
        spare = tile - extent
        shift = (tile * random.uniform(0.25, 0.75, 2) - centre).clip(
            np.minimum(spare, 0), np.maximum(spare, 0)
        )
        # OpenCV counts from the centre of a pixel, and boxes from its corner.
        matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
        pixels = cv2.warpAffine(_recoloured(frame, random), matrix, tile.tolist(), borderValue=(PADDING,) * 3)
        return pixels, _cut(truth._replace(boxes=boxes + np.tile(shift, 2)), tile)

    def _scale(self, random: np.random.Generator, shape: tuple[int, ...], tile: np.ndarray) -> np.ndarray:
        # A small tile zooms out further, so that it holds whole objects.
        filling = min(math.sqrt(self.size * tile.max()) / max(shape), _MOST_ENLARGED / _ZOOM[1])
        zoom, stretch = math.exp(random.uniform(*np.log(_ZOOM))), random.uniform(0.88, 1.14)
        fitting = (tile / shape[::-1]).min()  # any smaller, and the tile would be mostly padding
        return float(max(filling * zoom, fitting)) * np.array([stretch, 1 / stretch])


def _objects(truth: Boxes, kind: int | None) -> np.ndarray:
    return np.flatnonzero(~truth.crowd & (kind is None or truth.classes == kind))


def _cut(truth: Boxes, tile: np.ndarray) -> Boxes:
    boxes = truth.boxes.clip(0, np.tile(tile, 2))
    edges, whole = boxes[:, 2:] - boxes[:, :2], truth.boxes[:, 2:] - truth.boxes[:, :2]
    unsure = truth.crowd | (edges.prod(axis=1) < _LEAST_VISIBLE * whole.prod(axis=1))
    seen = edges.min(axis=1) > 2
    return Boxes(boxes[seen], truth.classes[seen], unsure[seen])


def _recoloured(frame: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Saturation, a colour cast, contrast and brightness, as one matrix."""
    saturation, contrast = random.uniform(0.4, 1.4), random.uniform(0.65, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.114, 0.587, 0.299])
    gains = contrast * random.uniform(0.92, 1.08, (3, 1))
    offset = np.full(3, (1 - contrast) * PADDING + random.uniform(-25, 25))
    return cv2.transform(frame, np.column_stack([gains * mixing, offset]))
