"""A prediction as a picture, and as a few lines of JSON."""

import functools
from pathlib import Path
from typing import Any, Dict, Sequence, Tuple

import cv2
import numpy as np

from edgekit.runtime.decode import Classification, Depth, Detections, Prediction, Segmentation
from edgekit.runtime.errors import ToolError

_TOP = 5
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def summary(prediction: Prediction, classes: Sequence[str] = ()) -> Dict[str, Any]:
    def named(index: Any, **figures: Any) -> Dict[str, Any]:
        index = int(index)
        return {
            "class": index,
            "name": classes[index] if 0 <= index < len(classes) else f"class {index}",
            **figures,
        }

    if isinstance(prediction, Classification):
        best = np.argsort(-prediction.scores, kind="mergesort")[:_TOP]
        return {"top": [named(index, score=_number(prediction.scores[index])) for index in best]}
    if isinstance(prediction, Detections):
        found = zip(*prediction)
        return {"boxes": [named(c, score=_number(s), box=[_number(x) for x in box]) for box, s, c in found]}
    if isinstance(prediction, Segmentation):
        shares = np.bincount(prediction.mask.ravel()) / prediction.mask.size
        order = np.argsort(-shares, kind="mergesort")
        return {"areas": [named(index, share=_number(shares[index])) for index in order if shares[index]]}
    if isinstance(prediction, Depth):
        return {
            "depth": dict(zip(("min", "median", "max"), map(_number, _percentiles(prediction, 0, 50, 100))))
        }
    return {"values": [_number(value) for value in prediction.values]}


def caption(summary: Dict[str, Any], most: int = 3) -> str:
    """The gist of a summary in one line."""
    if "depth" in summary:
        return "depth {min} to {max}, median {median}".format(**summary["depth"])
    if "values" in summary:
        parts = [str(value) for value in summary["values"]]
    else:
        items = summary.get("top") or summary.get("boxes") or summary.get("areas") or []
        parts = [
            "{} {:.0%}".format(item["name"], item.get("score", item.get("share")) or 0) for item in items
        ]
    more = ", and {} more".format(len(parts) - most) if len(parts) > most and "top" not in summary else ""
    return ", ".join(parts[:most]) + more or "nothing found"


def draw(frame: np.ndarray, prediction: Prediction, classes: Sequence[str] = ()) -> np.ndarray:
    """A copy of the BGR frame with the prediction on it."""
    if isinstance(prediction, Segmentation):
        ids = prediction.mask.astype(np.uint8)
        return cv2.addWeighted(frame, 0.55, cv2.LUT(cv2.merge([ids] * 3), _palette()[None]), 0.45, 0)
    if isinstance(prediction, Depth):
        low, high = _percentiles(prediction, 2, 98)
        levels = np.clip(np.nan_to_num((prediction.depth - low) * 255 / ((high - low) or 1)), 0, 255)
        return cv2.addWeighted(
            frame, 0.3, cv2.applyColorMap(levels.astype(np.uint8), cv2.COLORMAP_INFERNO), 0.7, 0
        )
    picture, described = frame.copy(), summary(prediction, classes)
    if "boxes" not in described:
        label(picture, caption(described, 1 if "top" in described else 3), (0, 0), (255, 255, 255))
    for item in reversed(described.get("boxes", [])):  # the best is drawn last, on top
        left, top, right, bottom = (int(edge or 0) for edge in item["box"])
        colour = tuple(_palette()[(item["class"] + 1) % 256].tolist())
        cv2.rectangle(picture, (left, top), (right, bottom), colour, max(2, min(frame.shape[:2]) // 300))
        label(picture, caption({"boxes": [item]}), (left, top), colour)
    return picture


def open_video(path: Path, rate: float, picture: np.ndarray) -> cv2.VideoWriter:
    """An MPEG-4 file for pictures of this one's size."""
    video = cv2.VideoWriter(str(path), int.from_bytes(b"mp4v", "little"), rate, picture.shape[1::-1])
    if not video.isOpened():
        raise ToolError(f"OpenCV cannot write {path}: it lacks an MPEG-4 encoder or the permission.")
    return video


@functools.lru_cache(maxsize=None)
def _palette() -> np.ndarray:
    """256 BGR colours. Steps of the golden ratio keep neighbouring ids far apart in hue; id 0 is grey."""
    ids = np.arange(256)
    hsv = np.stack([ids * 0.618034 % 1 * 180, 230 - ids % 3 * 45, 255 - ids % 2 * 35], axis=1)
    hsv[0] = 0, 0, 110
    return np.asarray(cv2.cvtColor(hsv.astype(np.uint8)[None], cv2.COLOR_HSV2BGR)[0])


def label(picture: np.ndarray, text: str, corner: Tuple[int, int], colour: Tuple[int, ...]) -> None:
    """Text on a patch of colour: above `corner` if there is room, and inside the picture."""
    scale = max(0.4, min(picture.shape[:2]) / 1000)
    thickness = max(1, round(scale * 1.5))
    (width, height), descent = cv2.getTextSize(text, _FONT, scale, thickness)
    left = max(0, min(corner[0], picture.shape[1] - width - 4))
    top = max(0, corner[1] - height - descent - 4)
    cv2.rectangle(picture, (left, top), (left + width + 4, top + height + descent + 4), colour, cv2.FILLED)
    cv2.putText(picture, text, (left + 2, top + height + 2), _FONT, scale, (0, 0, 0), thickness, cv2.LINE_AA)


def _percentiles(prediction: Depth, *percents: int) -> Any:
    finite = prediction.depth[np.isfinite(prediction.depth)]
    return np.percentile(finite, percents) if finite.size else [np.nan] * len(percents)


def _number(value: Any) -> Any:
    """Six digits, or None for what JSON cannot hold."""
    return float("{:.6g}".format(value)) if np.isfinite(value) else None
