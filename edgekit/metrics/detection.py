"""COCO average precision. hotcoco matches and scores the boxes; the bootstrap reweighs its matches."""

from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import hotcoco
import numpy as np

from edgekit.data.boxes import Boxes
from edgekit.data.labelled import LabelledSet
from edgekit.metrics.scores import Scores, class_name
from edgekit.metrics.tasks import Pairs
from edgekit.runtime.decode import MAX_DETECTIONS, Detections
from edgekit.runtime.errors import InputError


class _Matches(NamedTuple):
    """One class's detections over all images, best first."""

    images: np.ndarray  # [detections] the image of each
    right: np.ndarray  # [IoU thresholds, detections]
    ignored: np.ndarray  # likewise: it lies on a crowd
    objects: np.ndarray  # [images] how many true boxes each has


def average_precision(pairs: Pairs, labelled: LabelledSet) -> Scores:
    found, truths = zip(*pairs, strict=True)
    _require_listed_ids(found, labelled)
    classes = sorted({int(c) for truth in truths for c in truth.classes[~truth.crowd]})
    evaluation = _evaluate(found, truths, classes)
    precision = 100 * np.asarray((evaluation.eval or {})["precision"])[..., 0, -1]  # [IoU, recall, class]
    per_class = precision.mean(axis=(0, 1)).tolist()
    details = {
        "AP50": float(precision[0].mean()),
        "AP75": float(precision[5].mean()),
        "per_class": {
            class_name(labelled.class_names, c): ap for c, ap in zip(classes, per_class, strict=True)
        },
    }
    matches = _matches(evaluation.eval_imgs, len(truths))
    weighted = partial(_weighted_precision, matches)
    return Scores("AP", float(precision.mean()), details, _recall_by_image(matches, len(truths)), weighted)


def _require_listed_ids(found: tuple[Detections, ...], labelled: LabelledSet) -> None:
    """Ready boxes do not show how many classes a model has, so categories were matched by order on trust."""
    if labelled.class_names and labelled.processing["output"]["class_count"] is None:
        highest = max(int(detections.classes.max(initial=0)) for detections in found)
        if highest > max(labelled.class_names):
            raise InputError(
                f"The model predicts class {highest}, but {labelled.labels} has {len(labelled.class_names)} "
                "classes, so their ids cannot be told from their order. "
                "List the model's names in [output] classes."
            )


def _evaluate(
    found: tuple[Detections, ...], truths: tuple[Boxes, ...], classes: list[int]
) -> hotcoco.COCOeval:
    wanted = set(classes)
    objects = [
        {"image_id": image, "category_id": c, "bbox": box, "area": box[2] * box[3], "iscrowd": int(crowd)}
        for image, truth in enumerate(truths)
        for box, c, crowd in zip(
            _sized(truth.boxes).tolist(), truth.classes.tolist(), truth.crowd, strict=True
        )
        if c in wanted
    ]
    truth_set = hotcoco.COCO(
        {
            "images": [{"id": image, "width": 0, "height": 0} for image in range(len(truths))],
            "categories": [{"id": c, "name": str(c)} for c in classes],
            "annotations": [{"id": number, **entry} for number, entry in enumerate(objects, 1)],
        }
    )
    rows = np.concatenate(
        [
            np.column_stack([np.full(len(d.scores), i), _sized(d.boxes), d.scores, d.classes])
            for i, d in enumerate(found)
        ]
    )
    rows = rows[np.isfinite(rows).all(axis=1) & np.isin(rows[:, 6], classes)]
    evaluation = hotcoco.COCOeval(truth_set, truth_set.load_res(rows), "bbox")
    params = evaluation.params
    params.area_rng, params.area_rng_lbl, params.max_dets = [[0, 1e10]], ["all"], [MAX_DETECTIONS]
    evaluation.params = params
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation


def _sized(corners: np.ndarray) -> np.ndarray:
    corners = corners.astype(np.float64)
    return np.hstack([corners[:, :2], np.maximum(corners[:, 2:] - corners[:, :2], 0)])


def _matches(results: list[dict[str, Any] | None], image_count: int) -> list[_Matches]:
    by_class = defaultdict(list)
    for result in filter(None, results):
        by_class[result["category_id"]].append(result)
    matches = []
    for group in by_class.values():
        objects = np.zeros(image_count, np.float32)
        for result in group:
            objects[result["image_id"]] = len(result["gtIgnore"]) - sum(result["gtIgnore"])
        order = np.argsort([-score for result in group for score in result["dtScores"]], kind="stable")
        images = np.array([result["image_id"] for result in group for _ in result["dtScores"]], np.intp)
        matched, ignored = (
            np.hstack([result[key] for result in group])[:, order] > 0 for key in ("dtMatches", "dtIgnore")
        )
        matches.append(_Matches(images[order], matched & ~ignored, ignored, objects))
    return matches


def _recall_by_image(matches: list[_Matches], image_count: int) -> np.ndarray:
    """AP has no value for one image. Its recall, averaged over the IoU thresholds, ranks them instead."""
    found = sum(np.bincount(m.images, m.right.mean(axis=0), image_count) for m in matches)
    with np.errstate(invalid="ignore"):
        return np.asarray(100 * found / sum(m.objects for m in matches))


def _weighted_precision(matches: list[_Matches], weights: np.ndarray) -> np.ndarray:
    """AP as if each image were there `weights[resample, image]` times. Only right boxes move the curve."""
    by_image = np.ascontiguousarray(weights.T)
    total, present = np.zeros(len(weights)), np.zeros(len(weights))
    for images, right, ignored, objects in matches:
        wanted = weights @ objects
        present += wanted > 0
        drawn = by_image[images[: np.flatnonzero(right.any(axis=0)).max(initial=-1) + 1]]
        seen = drawn.cumsum(axis=0)
        for right_here, ignored_here in zip(right, ignored[:, : len(drawn)], strict=True):
            places, skipped = np.flatnonzero(right_here), np.flatnonzero(ignored_here)
            hits, tried = drawn[places].cumsum(axis=0), seen[places]
            if len(skipped):
                tried -= (skipped < places[:, None]).astype(np.float32) @ drawn[skipped]
            best = np.maximum.accumulate((hits / np.maximum(tried, 1))[::-1], axis=0)[::-1]
            reached = np.floor(100 * hits / np.maximum(wanted, 1)) + 1  # of COCO's 101 recall points
            reached[1:] -= reached[:-1].copy()
            total += (best * reached).sum(axis=0) / (101 * len(right))
    return np.asarray(100 * total / present)
