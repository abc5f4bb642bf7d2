"""The box formats of the common detector families. Box arithmetic is done only for cells that score."""

import math
from functools import lru_cache
from typing import Any, Dict, List, NamedTuple, Sequence, Tuple

import numpy as np

from edgekit.runtime.errors import InputError

Size = Tuple[int, int]  # the model input's height and width
Outputs = Sequence[np.ndarray]
Settings = Dict[str, Any]

LETTERBOXED = ("yolox", "yolov5", "yolov8")  # families that are trained on padded frames
_STRIDES = (4, 8, 16, 32, 64, 128)
_NANODET_BINS = 8


class Candidates(NamedTuple):
    boxes: np.ndarray  # [n, 4] left, top, right, bottom in the model's pixels
    scores: np.ndarray
    classes: np.ndarray
    class_count: int  # 0 where the format does not tell
    final: bool  # the model has removed duplicates itself


class _Mismatch(Exception):
    """The outputs are not in the decoder's format."""


def decode(outputs: Outputs, size: Size, score: float, settings: Settings) -> Candidates:
    name = settings["decoder"]
    if name is None:
        raise InputError(
            "Set [output] decoder in edgekit.toml: {}, or file.py:function.".format(", ".join(FORMATS))
        )
    function, expected = FORMATS[name]
    try:
        return function(
            [o.astype(np.float32) if o.dtype == np.float16 else o for o in outputs], size, score, settings
        )
    except _Mismatch:
        raise InputError(
            "The {} decoder reads {}, but for a {}x{} input the model gives {}. Set [output] decoder to "
            "another format, or to your own file.py:function.".format(
                name, expected, size[0], size[1], ", ".join(str(list(o.shape)) for o in outputs)
            )
        ) from None


def from_user(result: Any, score: float) -> Candidates:
    """What a user's function returned: (boxes, scores for each class) or (boxes, scores, classes)."""
    try:
        _require(isinstance(result, (tuple, list)) and len(result) in (2, 3))
        return _from_parts([np.asarray(part) for part in result], score)._replace(final=False)
    except _Mismatch:
        raise InputError(
            "A detector's decoder must return (boxes [n, 4], scores [n], classes [n]) "
            "or (boxes [n, 4], scores [n, classes])."
        ) from None


def as_probability(values: np.ndarray) -> np.ndarray:
    """Exports differ in whether the last sigmoid is in the graph; logits show by leaving 0 to 1."""
    if not values.size or (values.min() > -0.02 and values.max() < 1.02):  # the margin is for rounding
        return values
    return sigmoid(values)


def sigmoid(values: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * values))  # unlike exp, tanh cannot overflow


def _yolox(outputs: Outputs, size: Size, score: float, settings: Settings) -> Candidates:
    rows = _table(outputs[settings["index"]], 6)
    cells = _pyramid(size, len(rows))
    keep, scores, classes = _with_objectness(rows, score)
    stride = cells[keep, 2:]
    boxes = _corners(
        (rows[keep, :2] + cells[keep, :2]) * stride, np.exp(np.minimum(rows[keep, 2:4], 20)) * stride
    )
    return Candidates(boxes, scores, classes, rows.shape[1] - 5, False)


def _yolov5(outputs: Outputs, size: Size, score: float, settings: Settings) -> Candidates:
    rows = _anchor_rows(outputs, size, settings, 5, per_cell=3)
    keep, scores, classes = _with_objectness(rows, score)
    return Candidates(_corners(rows[keep, :2], rows[keep, 2:4]), scores, classes, rows.shape[1] - 5, False)


def _yolov8(outputs: Outputs, size: Size, score: float, settings: Settings) -> Candidates:
    rows = _anchor_rows(outputs, size, settings, 4, per_cell=1)
    keep, scores, classes = _best_class(rows[:, 4:], score)
    return Candidates(_corners(rows[keep, :2], rows[keep, 2:4]), scores, classes, rows.shape[1] - 4, False)


def _gfl(outputs: Outputs, size: Size, score: float, settings: Settings) -> Candidates:
    if len(outputs) == 1:  # NanoDet-Plus joins the levels, and measures from a cell's corner
        rows = _table(outputs[0], 4 * _NANODET_BINS + 1)
        count = len(settings["classes"] or ()) or rows.shape[1] - 4 * _NANODET_BINS
        levels, centre = [(_pyramid(size, len(rows)), [rows[:, :count], rows[:, count:]])], 0.0
    else:
        levels, centre = _levels(outputs, size), 0.5
    parts = []
    for cells, tables in levels:
        _require(len(tables) == 2)
        # Exports put class scores first; only the widths, or the logits' signs, can say otherwise.
        swapped = tables[1].shape[1] % 4 or (
            tables[0].shape[1] % 4 == 0 and tables[0].min() < 0 <= tables[1].min()
        )
        class_scores, logits = tables[::-1] if swapped else tables
        _require(logits.shape[1] % 4 == 0 and logits.shape[1] >= 8)
        keep, scores, classes = _best_class(as_probability(class_scores), score)
        bins = logits[keep].reshape(len(keep), 4, logits.shape[1] // 4)
        weights = np.exp(bins - bins.max(axis=2, keepdims=True))
        distances = weights.dot(np.arange(bins.shape[2], dtype=np.float32)) / weights.sum(axis=2)
        parts.append((_around(cells[keep], centre, distances * cells[keep, 2:]), scores, classes))
    return _joined(parts, class_scores.shape[1])


def _fcos(outputs: Outputs, size: Size, score: float, settings: Settings) -> Candidates:
    parts = []
    for cells, tables in _levels(outputs, size):
        fours = [i for i, table in enumerate(tables) if table.shape[1] == 4]
        _require(len(tables) in (2, 3) and bool(fours))
        distances = tables.pop(fours[-1])
        tables.sort(key=lambda table: -table.shape[1])
        class_scores = as_probability(tables[0])
        if len(tables) == 2:
            _require(tables[1].shape[1] == 1)
            class_scores = np.sqrt(np.maximum(class_scores * as_probability(tables[1]), 0))
        keep, scores, classes = _best_class(class_scores, score)
        unit = cells[keep, 2:] if settings["distances"] == "strides" else 1
        parts.append((_around(cells[keep], 0.5, distances[keep] * unit), scores, classes))
    return _joined(parts, class_scores.shape[1])


def _boxes(outputs: Outputs, size: Size, score: float, settings: Settings) -> Candidates:
    # A count of valid rows (TensorRT's and Paddle's exports) adds nothing: the other rows score zero.
    arrays = [o for o in outputs if not (o.size == 1 and o.dtype.kind != "f" and len(outputs) in (2, 4))]
    arrays = arrays if len(arrays) > 1 or arrays[0].shape[-1:] == (6,) else list(outputs)
    wide = [i for i, o in enumerate(arrays) if o.ndim > 1 and o.shape[-1] == 7 - min(len(arrays), 3)]
    wide = wide or [i for i, o in enumerate(arrays) if o.ndim > 1 and o.shape[-1] == 4]
    _require(bool(wide))
    rows = _table(arrays.pop(wide[0]), 4)
    rest = [rows[:, i] for i in range(4, rows.shape[1])] + sorted(arrays, key=lambda o: o.dtype.kind != "f")
    if len(rest) == 2 and not _is_whole(rest[1]):
        rest.reverse()
    return _from_parts([rows[:, :4], *rest], score)


def _from_parts(parts: List[np.ndarray], score: float) -> Candidates:
    _require(len(parts) in (2, 3) and (parts[0].shape[-1:] == (4,) or not parts[0].size))
    boxes = parts[0].reshape(-1, 4).astype(np.float32)
    if len(parts) == 2 and len(boxes):
        _require(parts[1].size > 0 and parts[1].size % len(boxes) == 0)
        across = parts[1].ndim > 1 and parts[1].shape[-1] == len(boxes) != parts[1].shape[-2]
        table = parts[1].reshape(-1, len(boxes)).T if across else parts[1].reshape(len(boxes), -1)
        keep, scores, classes = _best_class(table, score)
        return Candidates(boxes[keep], scores, classes, table.shape[1], False)
    scores, classes = parts[1].reshape(-1), parts[-1].reshape(-1)
    _require(len(scores) == len(classes) == len(boxes))
    keep = np.flatnonzero((scores > score) & (classes >= 0))
    return Candidates(boxes[keep], scores[keep], np.rint(classes[keep]).astype(np.intp), 0, True)


def _require(condition: bool) -> None:
    if not condition:
        raise _Mismatch


def _is_whole(values: np.ndarray) -> bool:
    return bool((values == np.rint(values)).all())


def _table(output: np.ndarray, least_columns: int) -> np.ndarray:
    _require(
        (output.ndim == 2 or (output.ndim == 3 and len(output) == 1)) and output.shape[-1] >= least_columns
    )
    return output.reshape(-1, output.shape[-1])


def _anchor_rows(outputs: Outputs, size: Size, settings: Settings, lead: int, per_cell: int) -> np.ndarray:
    """An Ultralytics head with a row for each anchor, whichever way round it was exported."""
    rows = _table(outputs[settings["index"]], 1)
    counts = [per_cell * len(cells) for cells in _pyramids(size)]
    if (rows.shape[1] in counts, rows.shape[1]) > (len(rows) in counts, len(rows)):
        rows = rows.T
    _require(rows.shape[1] > lead)
    # Instance segmenters add mask weights after the classes, and their masks as a second output.
    return rows[:, : lead + len(settings["classes"])] if settings["classes"] and len(outputs) > 1 else rows


def _best_class(table: np.ndarray, score: float) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
    keep = np.flatnonzero(table.max(axis=1) > score)
    classes = table[keep].argmax(axis=1)
    return keep, table[keep, classes], classes


def _with_objectness(rows: np.ndarray, score: float) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
    likely = np.flatnonzero(rows[:, 4] > score)
    keep, scores, classes = _best_class(rows[likely, 5:] * rows[likely, 4:5], score)
    return likely[keep], scores, classes


def _corners(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _around(cells: np.ndarray, centre: float, distances: np.ndarray) -> np.ndarray:
    points = (cells[:, :2] + centre) * cells[:, 2:]
    return np.hstack([points - distances[:, :2], points + distances[:, 2:]])


def _joined(parts: Sequence[Tuple[np.ndarray, np.ndarray, np.ndarray]], class_count: int) -> Candidates:
    boxes, scores, classes = (np.concatenate(column) for column in zip(*parts))
    return Candidates(boxes, scores, classes, class_count, False)


@lru_cache(maxsize=None)
def _grid(size: Size, stride: int) -> np.ndarray:
    """[cells, 3]: column, row and stride, row by row."""
    rows, columns = np.mgrid[: math.ceil(size[0] / stride), : math.ceil(size[1] / stride)]
    return np.stack([columns.ravel(), rows.ravel(), np.full(rows.size, stride)], axis=1).astype(np.float32)


@lru_cache(maxsize=None)
def _pyramids(size: Size) -> List[np.ndarray]:
    """The cells of every run of strides that a detector may have joined, those from stride 8 first."""
    runs = [
        _STRIDES[start:stop] for start in (1, 2, 0, 3, 4, 5) for stop in range(start + 1, len(_STRIDES) + 1)
    ]
    return [np.concatenate([_grid(size, stride) for stride in run]) for run in runs]


def _pyramid(size: Size, count: int) -> np.ndarray:
    for cells in _pyramids(size):
        if len(cells) == count:
            return cells
    raise _Mismatch


def _levels(outputs: Outputs, size: Size) -> List[Tuple[np.ndarray, List[np.ndarray]]]:
    """The outputs as [cells, channels] tables, gathered by the cells that they cover."""
    grids = {(math.ceil(size[0] / stride), math.ceil(size[1] / stride)) for stride in _STRIDES}
    levels: Dict[int, List[np.ndarray]] = {}
    for output in outputs:
        if output.ndim == 4:
            planar = output.shape[2:] in grids
            output = output.reshape(output.shape[1], -1).T if planar else output.reshape(-1, output.shape[3])
        table = _table(output, 1)
        levels.setdefault(len(table), []).append(table)
    return [(_pyramid(size, count), tables) for count, tables in sorted(levels.items())]


FORMATS = {
    "yolox": (_yolox, "[1, cells, 5 + classes] with one row for each cell of strides 8, 16, 32"),
    "yolov5": (_yolov5, "[1, boxes, 5 + classes]"),
    "yolov8": (_yolov8, "[1, 4 + classes, boxes]"),
    "gfl": (_gfl, "class scores and distance bins for each stride, or one [1, cells, classes + 32]"),
    "fcos": (_fcos, "class scores, four distances and centre-ness for each stride"),
    "boxes": (_boxes, "[1, n, 6] (corners, score, class), or boxes, scores and classes as separate outputs"),
}
