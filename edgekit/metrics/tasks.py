"""The scores of classifiers, segmenters, depth models and regressors."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from edgekit.data.labelled import LabelledSet
from edgekit.metrics.scores import Scores, class_name, weighted_mean
from edgekit.runtime.errors import InputError

Pairs = Iterable[tuple[Any, Any]]  # a prediction and its truth

# Stands in for NaN and infinity, so that a broken model scores very badly and not as "no number".
_FAR = 1e9


def top_k(pairs: Pairs, labelled: LabelledSet) -> Scores:
    ranks = np.array([_rank(prediction.scores, truth) for prediction, truth in pairs])
    right, truths = 100.0 * (ranks == 0), np.array(labelled.answers)
    per_class = {
        class_name(labelled.class_names, int(c)): float(right[truths == c].mean()) for c in np.unique(truths)
    }
    details = {"top-5": float(100 * (ranks < 5).mean()), "per_class": per_class}
    return Scores("top-1", float(right.mean()), details, right, weighted_mean(right))


def _rank(scores: np.ndarray, truth: int) -> float:
    """How many classes come before the true one. As with argmax, a tie goes to the lower id."""
    if truth >= len(scores) or np.isnan(scores).any():
        return np.inf
    return float((scores[:truth] >= scores[truth]).sum() + (scores[truth:] > scores[truth]).sum())


def mean_iou(pairs: Pairs, labelled: LabelledSet) -> Scores:
    return overlap_scores(((prediction.mask, truth) for prediction, truth in pairs), labelled.class_names)


def overlap_scores(masks: Iterable[tuple[np.ndarray, np.ndarray]], names: dict[int, str]) -> Scores:
    """Means are over the classes that the labels hold, so one stray pixel cannot add a class at 0."""
    counts = [_pixel_counts(predicted, truth) for predicted, truth in masks]
    width = max(count.shape[1] for count in counts)
    padded = np.stack([np.pad(count, ((0, 0), (0, width - count.shape[1]))) for count in counts], axis=1)
    hits, true, predicted = padded.astype(np.float64)  # each [images, classes]
    union = true + predicted - hits

    def weighted(weights: np.ndarray) -> np.ndarray:
        return _class_mean(weights @ hits, weights @ union, weights @ true)

    all_hits, all_true, all_union = hits.sum(axis=0), true.sum(axis=0), union.sum(axis=0)
    details = {
        "mPA": float(_class_mean(all_hits, all_true, all_true)),
        "pixel accuracy": float(100 * all_hits.sum() / all_true.sum()),
        "per_class": {
            class_name(names, int(c)): float(100 * all_hits[c] / all_union[c])
            for c in np.flatnonzero(all_true)
        },
    }
    value = float(_class_mean(all_hits, all_union, all_true))
    return Scores("mIoU", value, details, _class_mean(hits, union, true), weighted)


def _pixel_counts(mask: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """[3, classes]: pixels that are right, that are truly of the class, and that are predicted as it."""
    mask = _sized_like(mask, truth, cv2.INTER_NEAREST_EXACT).ravel()
    truth = truth.ravel()
    # Masks are mostly long runs, and counting those is several times faster than counting pixels.
    ends = np.append(np.flatnonzero((mask[1:] != mask[:-1]) | (truth[1:] != truth[:-1])), mask.size - 1)
    mask, truth, lengths = mask[ends], truth[ends], np.diff(ends, prepend=-1)
    lengths, truth = lengths * (truth >= 0), np.maximum(truth, 0)
    width = int(max(mask.max(), truth.max())) + 1
    columns = (truth, lengths * (mask == truth)), (truth, lengths), (mask, lengths)
    return np.stack([np.bincount(ids, weights, width) for ids, weights in columns])


def _class_mean(part: np.ndarray, whole: np.ndarray, true: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.asarray(100 * (part / np.maximum(whole, 1)).sum(axis=-1) / (true > 0).sum(axis=-1))


def _sized_like(pixels: np.ndarray, truth: np.ndarray, method: int) -> np.ndarray:
    return (
        pixels if pixels.shape == truth.shape else cv2.resize(pixels, truth.shape[::-1], interpolation=method)
    )


def depth_error(pairs: Pairs, labelled: LabelledSet) -> Scores:
    """Means over the images. Without `[output] depth`, the output must prove to be metres."""
    setting = labelled.processing["output"]["depth"]
    rows, trials = [], []
    for index, (prediction, truth) in enumerate(pairs):
        valid = truth > 0
        depth = _sized_like(prediction.depth, truth, cv2.INTER_LINEAR)[valid]
        depth, truth = np.nan_to_num(depth, nan=_FAR, posinf=_FAR, neginf=-_FAR), truth[valid]
        rows.append(_depth_errors(depth, truth, setting or "metric"))
        if setting is None and index < 8 and truth.size:
            trials.append(
                [_depth_errors(depth, truth, kind)[1] for kind in ("metric", "relative", "inverse")]
            )
            trials[-1].append(_depth_errors(np.ones_like(depth), truth, "inverse")[1])
    errors, close = np.array(rows).T
    if np.isnan(errors).all():
        raise InputError(f"{labelled.labels} holds no valid depth. Check [data] depth_scale and max_depth.")
    if trials:
        _require_metres(*np.mean(trials, axis=0))
    details = {"delta1": float(np.nanmean(close)), "depth": setting or "metric"}
    return Scores("AbsRel", float(np.nanmean(errors)), details, errors, weighted_mean(errors))


def _depth_errors(depth: np.ndarray, truth: np.ndarray, kind: str) -> tuple[float, float]:
    """AbsRel, and the percentage of pixels within a factor of 1.25."""
    if not truth.size:
        return np.nan, np.nan
    if kind == "relative":
        depth = np.clip(_aligned(depth, truth), truth.min(), truth.max())
    elif kind == "inverse":
        depth = 1 / np.clip(_aligned(depth, 1 / truth), 1 / truth.max(), 1 / truth.min())
    close = (depth < 1.25 * truth) & (truth < 1.25 * depth)
    return float((np.abs(depth - truth) / truth).mean(dtype=np.float64)), float(100 * close.mean())


def _aligned(values: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Least-squares scale and shift. The scale is never negative, or near and far could swap for free."""
    centred = values - values.mean(dtype=np.float64)
    scale = max(0.0, centred @ goal / max(centred @ centred, 1e-30))
    return np.asarray(scale * centred + goal.mean(dtype=np.float64))


def _require_metres(metric: float, relative: float, inverse: float, constant: float) -> None:
    """Takes delta1 under each reading of the output, and that of a model that knows nothing."""
    if metric < 25 and max(relative, inverse) > max(60, constant + 10):
        kind = "inverse" if inverse > relative else "relative"
        raise InputError(
            f"The output is not the labels' depth in metres: {metric:.0f}% of pixels are close, against "
            f'{max(relative, inverse):.0f}% as {kind} depth. Set [output] depth = "{kind}", or correct '
            '[data] depth_scale; or set [output] depth = "metric" to score it as it is.'
        )


def absolute_error(pairs: Pairs, labelled: LabelledSet) -> Scores:
    rows = []
    for prediction, truth in pairs:
        if len(prediction.values) != len(truth):
            raise InputError(
                f"{labelled.labels} has {len(truth)} values for each sample, and the model predicts "
                f"{len(prediction.values)}. Keep one for each, in the model's order."
            )
        rows.append(np.nan_to_num(np.abs(prediction.values - truth), nan=_FAR, posinf=_FAR))
    errors = np.array(rows)
    details = {"RMSE": float(np.sqrt((errors**2).mean())), "per_value": errors.mean(axis=0).tolist()}
    per_image = errors.mean(axis=1)
    return Scores("MAE", float(per_image.mean()), details, per_image, weighted_mean(per_image))
