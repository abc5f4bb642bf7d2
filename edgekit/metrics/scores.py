"""A model's scores, and how sure a difference between two of them is."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

ERRORS = ("AbsRel", "MAE")  # the metrics where less is better
_RESAMPLES = 500


@dataclass
class Scores:
    metric: str  # "top-1", "mIoU" or "AP", in points; or one of ERRORS
    value: float
    details: dict[str, Any]
    per_image: np.ndarray = field(
        repr=False
    )  # on the scale of `value`; NaN where an image has nothing to score
    # The metric for each row of [resamples, images] counts of how often an image was drawn.
    weighted: Callable[[np.ndarray], np.ndarray] = field(repr=False)
    names: list[str] = field(default_factory=list, repr=False)
    notes: list[str] = field(default_factory=list)

    @property
    def higher_is_better(self) -> bool:
        return self.metric not in ERRORS

    @cached_property
    def resampled(self) -> np.ndarray:
        """The metric on bootstrap resamples, which are the same for every model scored on one set."""
        count = len(self.per_image)
        random = np.random.default_rng(0)
        step = max(20, 100_000 // count)  # bounds the memory on a large set
        sizes = [min(step, _RESAMPLES - start) for start in range(0, _RESAMPLES, step)]
        draws = (random.multinomial(count, np.full(count, 1 / count), size) for size in sizes)
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.concatenate([self.weighted(weights.astype(np.float32)) for weights in draws])

    def to_json(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "value": self.value,
            "higher_is_better": self.higher_is_better,
            "images": len(self.per_image),
            "details": self.details,
            "notes": self.notes,
        }


@dataclass(frozen=True)
class Drop:
    """What was lost (a gain is negative), with its 95% interval."""

    value: float
    low: float
    high: float
    unit: str  # "points", or "percent" more error

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def drop(float_scores: Scores, other_scores: Scores) -> Drop:
    """The loss from the float model to the other, with a paired bootstrap over the images."""
    if (float_scores.metric, float_scores.names) != (other_scores.metric, other_scores.names):
        raise ValueError("A drop needs two scores on the same images.")
    before = np.append(float_scores.resampled, float_scores.value)
    after = np.append(other_scores.resampled, other_scores.value)
    if float_scores.higher_is_better:
        losses, unit = before - after, "points"
    else:
        losses, unit = 100 * (after - before) / np.maximum(before, 1e-12), "percent"
    low, high = np.nanpercentile(losses, [2.5, 97.5])
    # Rounded, so that 85.2 - 84.2 does not miss a budget of 1.0 by its last bit.
    value, low, high = (round(float(number), 9) for number in (losses[-1], low, high))
    return Drop(value, low, high, unit)


def weighted_mean(values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    known = ~np.isnan(values)
    return lambda weights: weights[:, known] @ values[known] / weights[:, known].sum(axis=1)


def class_name(names: dict[int, str], index: int) -> str:
    """A key for per-class figures. Class lists may repeat a name: ImageNet has two cranes."""
    name = names.get(index, str(index))
    return name if list(names.values()).count(name) < 2 else f"{name} ({index})"
