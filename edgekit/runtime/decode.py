"""From a model's outputs to a prediction in the frame's own coordinates."""

import runpy
from pathlib import Path
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple, Union

import cv2
import numpy as np

from edgekit.runtime import decode_boxes
from edgekit.runtime.class_map import argmax_planes, enlarge, enlarged_argmax
from edgekit.runtime.errors import InputError
from edgekit.runtime.nms import suppress
from edgekit.runtime.preprocess import Placement

MAX_DETECTIONS = 100
DEFAULT_IOU = 0.5


class Classification(NamedTuple):
    scores: np.ndarray  # [classes] probabilities


class Segmentation(NamedTuple):
    mask: np.ndarray  # [H, W] class ids: uint8, or uint16 past 256 classes


class Detections(NamedTuple):
    boxes: np.ndarray  # [n, 4] left, top, right, bottom in pixels; best first
    scores: np.ndarray
    classes: np.ndarray


class Depth(NamedTuple):
    depth: np.ndarray  # [H, W] float32, in the model's units


class Regression(NamedTuple):
    values: np.ndarray  # [n]


Prediction = Union[Classification, Segmentation, Detections, Depth, Regression]


class Decoder:
    """Applies the "output" part of a bundle's processing.

    `folder` holds the user's decoder file, if there is one. With `scoring`, a detector also keeps the
    faint boxes that average precision needs, and its boxes are not cut at the frame's edge: that would
    add up to a point to the model's own AP.
    """

    def __init__(
        self, processing: Dict[str, Any], folder: Optional[Path] = None, scoring: bool = False
    ) -> None:
        self._task, self._output = processing["task"], processing["output"]
        if self._task is None:
            raise InputError("No task is set, so the outputs cannot be decoded. Set `task` in edgekit.toml.")
        image = processing["image"]
        self._size = (image["height"], image["width"]) if image else None
        self._scoring = scoring
        self._score = self._output["eval_score" if scoring else "score"]
        name = self._output["decoder"]
        self._function = load_function(name, folder or Path()) if name and ":" in name else None

    def __call__(self, outputs: Sequence[np.ndarray], placement: Optional[Placement]) -> Prediction:
        """Decodes one frame's outputs, batch axis included. Ready tensors have no placement."""
        if self._task == "detect":
            return self._detect(outputs, placement)
        tensor = self.tensor(outputs)
        if self._task == "classify":
            return Classification(probabilities(tensor.reshape(-1), self._output.get("logits", False)))
        if self._task == "regress":
            return Regression(tensor.reshape(-1).astype(np.float64))
        if self._task == "segment":
            return Segmentation(self._to_frame(self._class_map(tensor), placement))
        return Depth(self._depth(tensor, placement))

    def tensor(self, outputs: Sequence[np.ndarray]) -> np.ndarray:
        """The one tensor that every task but detection reads."""
        if self._function:
            return np.asarray(self._function(list(outputs), self._size))
        return np.asarray(outputs[self._output["index"]])

    def candidates(self, outputs: Sequence[np.ndarray]) -> decode_boxes.Candidates:
        """A detector's boxes above the score threshold, in the model's pixels, before suppression."""
        if self._function:
            return decode_boxes.from_user(self._function(list(outputs), self._size), self._score)
        if self._size is None:
            raise InputError("Boxes cannot be decoded without the image's size. Set [input] in edgekit.toml.")
        return decode_boxes.decode(outputs, self._size, self._score, self._output)

    def _detect(self, outputs: Sequence[np.ndarray], placement: Optional[Placement]) -> Detections:
        found = self.candidates(outputs)
        iou = self._output["iou"] or (1.0 if found.final else DEFAULT_IOU)
        keep = suppress(found.boxes, found.scores, found.classes, iou, MAX_DETECTIONS)
        boxes = found.boxes[keep]
        if placement:
            boxes = (boxes - [placement.left, placement.top] * 2) / (
                [placement.scale_x, placement.scale_y] * 2
            )
        if placement and not self._scoring:
            boxes = np.clip(boxes, 0, [placement.width, placement.height] * 2)
        return Detections(boxes.astype(np.float32), found.scores[keep], found.classes[keep])

    def _class_map(self, tensor: np.ndarray) -> np.ndarray:
        planes = class_planes(tensor, self._size)
        if len(planes) == 1 and planes.dtype.kind != "f":  # the model took the argmax itself
            small = planes.dtype == np.uint8 or planes.max() < 256
            return np.asarray(planes[0], np.uint8 if small else np.uint16)
        planes = planes.astype(np.float32, copy=False)
        if self._size and planes.shape[1] < self._size[0]:
            # Coarse scores are enlarged before the choice, as in training; enlarged ids would be blocky.
            if len(planes) > 1:
                return enlarged_argmax(planes, self._size)
            planes = enlarge(planes, *self._size)
        if len(planes) > 1:
            return argmax_planes(planes)
        foreground = decode_boxes.as_probability(planes)[0] > self._output["score"]
        return np.asarray(foreground).view(np.uint8)

    def _to_frame(self, mask: np.ndarray, placement: Optional[Placement]) -> np.ndarray:
        if placement is None or self._size is None:
            return mask
        if mask.shape == self._size == placement[:2]:
            return mask
        rows = _nearest(placement.height, placement.scale_y, placement.top, mask.shape[0], self._size[0])
        columns = _nearest(placement.width, placement.scale_x, placement.left, mask.shape[1], self._size[1])
        return mask.take(columns, axis=1).take(rows, axis=0)

    def _depth(self, tensor: np.ndarray, placement: Optional[Placement]) -> np.ndarray:
        planes = class_planes(tensor, self._size)
        if len(planes) != 1:
            raise InputError(
                "A depth map has one channel, but the output's shape is {}.".format(list(tensor.shape))
            )
        depth = planes[0].astype(np.float32)
        if placement is None or self._size is None:
            return np.asarray(depth)
        top, left = int(placement.top), int(placement.left)
        bottom = top + round(placement.height * placement.scale_y)
        right = left + round(placement.width * placement.scale_x)
        unpadded = cv2.resize(depth, self._size[::-1])[top:bottom, left:right]
        return np.asarray(cv2.resize(unpadded, (placement.width, placement.height)))


def split_batch(outputs: Sequence[np.ndarray], batch: int) -> List[List[np.ndarray]]:
    """Each frame's share of a batch's outputs."""
    if batch == 1:
        return [list(outputs)]
    return [[o[i : i + 1] if o.shape[:1] == (batch,) else o for o in outputs] for i in range(batch)]


def class_axis(shape: Sequence[int], size: Optional[Tuple[int, int]]) -> int:
    """1 or 3: the axis of a four-axis map that holds classes, given the input's height and width."""
    if size:
        first, last = (abs(h * size[1] / (w * size[0]) - 1) for h, w in (shape[2:4], shape[1:3]))
        if abs(first - last) > 0.05:
            return 1 if first < last else 3
    return 3 if shape[3] < shape[1] else 1


def class_planes(tensor: np.ndarray, size: Optional[Tuple[int, int]]) -> np.ndarray:
    """One frame's map as [channels, H, W], however the model lays it out."""
    if tensor.ndim == 4:
        return np.asarray(tensor[0] if class_axis(tensor.shape, size) == 1 else tensor[0].transpose(2, 0, 1))
    if tensor.ndim in (2, 3) and tensor.shape[-2] > 1:
        return tensor.reshape((-1, *tensor.shape[-2:]))
    raise InputError(
        "The task needs a map, but the output's shape is {}. Check `task` and [output] name.".format(
            list(tensor.shape)
        )
    )


def probabilities(scores: np.ndarray, logits: bool) -> np.ndarray:
    """Class probabilities from logits, from probabilities, or from a two-class model's single score."""
    scores = scores.astype(np.float64)
    if scores.size == 1:
        positive = (decode_boxes.sigmoid if logits else decode_boxes.as_probability)(scores)[0]
        return np.array([1 - positive, positive])
    if not logits and scores.min() >= 0 and scores.max() <= 1:
        return scores
    powers = np.exp(scores - scores.max())
    return np.asarray(powers / powers.sum())


def _nearest(count: int, scale: float, offset: float, map_size: int, input_size: int) -> np.ndarray:
    """For each of a frame's rows or columns, the map's one under its centre."""
    centres = ((np.arange(count) + 0.5) * scale + offset) * (map_size / input_size)
    return np.asarray(np.clip(centres.astype(np.intp), 0, map_size - 1))


def load_function(name: str, folder: Path) -> Callable[..., Any]:
    """The user's decoder, named "file.py:function". Whatever it raises is reported as bad input."""
    file, function_name = name.rsplit(":", 1)
    path = (folder / file).resolve()
    if folder.resolve() not in path.parents:
        raise InputError("The decoder {} lies outside {}. Compile the bundle again.".format(file, folder))

    def guarded(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise InputError(
                "The decoder {} failed: {}: {}".format(name, type(error).__name__, error)
            ) from error

    # Unlike an import, this leaves no bytecode folder in the bundle.
    function = guarded(runpy.run_path, str(path)).get(function_name)
    if not callable(function):
        raise InputError("{} has no function {!r}. Check [output] decoder.".format(path, function_name))
    return lambda outputs, size: guarded(function, outputs, size)
