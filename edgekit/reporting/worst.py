"""Pictures of the validation images that compression harmed most, saved while both models are at hand."""

import json
import os
from base64 import b64encode
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgekit.bundle import WORST
from edgekit.data.labelled import LabelledSet
from edgekit.data.samples import ImageSamples
from edgekit.metrics.scores import Scores
from edgekit.metrics.scoring import Run
from edgekit.runtime import overlay
from edgekit.runtime.decode import Decoder, Depth, Detections, Prediction, Segmentation, split_batch
from edgekit.runtime.images import read_image

_COUNT = 4
_WIDTH = 400


def save_worst_images(
    bundle: Path, labelled: LabelledSet, before: tuple[Run, Scores], after: tuple[Run, Scores]
) -> None:
    """`before` is the float model with its scores on `labelled`, and `after` the compressed one with its."""
    samples, first, second = labelled.samples, before[1], after[1]
    if not isinstance(samples, ImageSamples):
        return
    sign = 1 if second.higher_is_better else -1
    # By loss, then by score. An image with nothing to score is NaN, which sorts last.
    order = np.lexsort((sign * second.per_image, sign * (second.per_image - first.per_image)))
    names = [labelled.class_names.get(i, str(i)) for i in range(max(labelled.class_names, default=-1) + 1)]
    decode = Decoder(labelled.processing, labelled.folder)
    root = os.path.commonpath({file.parent for file in samples.files})
    entries = []
    for index in (int(i) for i in order[:_COUNT] if np.isfinite(second.per_image[i] - first.per_image[i])):
        frame = read_image(samples.files[index])
        feed, placements = next(samples.read_placed([index // samples.batch]))
        at = index % samples.batch
        panels = [_truth_panel(frame, labelled, index, names)]
        for title, (run, scores) in (("Float", before), ("Compressed", after)):
            prediction = decode(split_batch(run(feed), len(placements))[at], placements[at])
            panels.append(_panel(title, frame, prediction, names) | {"score": float(scores.per_image[index])})
        entries.append({"name": os.path.relpath(samples.files[index], root), "panels": panels})
    (bundle / WORST).write_text(json.dumps(entries))


def _truth_panel(frame: np.ndarray, labelled: LabelledSet, index: int, names: list[str]) -> dict[str, Any]:
    truth, task = labelled.answers[index], labelled.processing["task"]
    if task == "detect":
        return _panel(
            "Label", frame, Detections(truth.boxes, np.ones(len(truth.boxes)), truth.classes), names
        )
    if task in ("classify", "regress"):
        text = labelled.class_names.get(truth, str(truth)) if task == "classify" else str(np.round(truth, 3))
        return {"title": "Label", "jpeg": _jpeg(frame), "caption": text}
    pixels = truth()
    frame = cv2.resize(frame, pixels.shape[::-1])
    if task == "depth":
        return _panel("Label", frame, Depth(np.where(pixels > 0, pixels, np.nan)), names)
    picture = np.where(pixels[..., None] < 0, frame, overlay.draw(frame, Segmentation(pixels)))
    shown = overlay.summary(Segmentation(pixels[pixels >= 0]), names)
    return {"title": "Label", "jpeg": _jpeg(picture), "caption": overlay.caption(shown)}


def _panel(title: str, frame: np.ndarray, prediction: Prediction, names: list[str]) -> dict[str, Any]:
    caption = overlay.caption(overlay.summary(prediction, names))
    return {"title": title, "jpeg": _jpeg(overlay.draw(frame, prediction, names)), "caption": caption}


def _jpeg(picture: np.ndarray) -> str:
    scale = min(1.0, _WIDTH / max(picture.shape[:2]))
    size = [max(1, round(scale * length)) for length in picture.shape[1::-1]]
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    return b64encode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()).decode()
