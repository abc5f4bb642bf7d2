"""Running a model over a labelled set."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import onnx_ir as ir

from edgekit.cache import Arrays, as_array, cached
from edgekit.data.labelled import LabelledSet
from edgekit.data.samples import Feed
from edgekit.data.threads import ahead
from edgekit.graph.load import model_digest
from edgekit.graph.session import Session
from edgekit.metrics import detection, tasks
from edgekit.metrics.scores import Scores
from edgekit.progress import track
from edgekit.runtime.decode import Decoder, Prediction, split_batch
from edgekit.runtime.images import read_image

Run = Callable[[Feed], Sequence[np.ndarray]]

_SCORERS = {
    "classify": tasks.top_k,
    "segment": tasks.mean_iou,
    "detect": detection.average_precision,
    "depth": tasks.depth_error,
    "regress": tasks.absolute_error,
}


def score(run: Run, labelled: LabelledSet, description: str = "Scoring") -> Scores:
    """Scores a model that has the source model's inputs and outputs."""
    return score_predictions(islice(_predict(run, labelled), len(labelled)), labelled, description)


def score_float(model: ir.Model, labelled: LabelledSet) -> Scores:
    """`score` through the cache, since compile, eval and bench all set a bundle beside its float model."""

    def compute() -> Arrays:
        scores = score(Session(model), labelled, "Scoring the float model")
        facts = [scores.metric, scores.value, scores.details, scores.notes]
        return {"facts": as_array(facts), "per_image": scores.per_image, "resampled": scores.resampled}

    arrays = cached("scores", [model_digest(model), labelled.digest], compute)
    metric, value, details, notes = json.loads(arrays["facts"].tobytes())
    names = labelled.samples.names
    scores = Scores(metric, value, details, arrays["per_image"], lambda _: arrays["resampled"], names, notes)
    scores.resampled = arrays["resampled"]  # a large set would otherwise be resampled in several parts
    return scores


def score_frames(
    predict: Callable[[np.ndarray], Prediction], labelled: LabelledSet, description: str = "Scoring"
) -> Scores:
    """Scores a function of an upright BGR frame."""
    frames = ahead(partial(read_image, file) for file in labelled.samples.files)
    return score_predictions(map(predict, frames), labelled, description)


def score_predictions(
    predictions: Iterable[Prediction], labelled: LabelledSet, description: str = "Scoring"
) -> Scores:
    """Scores one prediction for each of the set's samples, in its order."""
    pairs = zip(track(predictions, description, len(labelled)), labelled.truths(), strict=True)
    scores = _SCORERS[labelled.processing["task"]](pairs, labelled)
    scores.names, scores.notes = labelled.samples.names, labelled.notes + scores.notes
    return scores


def _predict(run: Run, labelled: LabelledSet) -> Iterator[Prediction]:
    decode = Decoder(labelled.processing, labelled.folder, scoring=True)
    for feed, placements in labelled.samples.read_placed():
        yield from map(decode, split_batch(run(feed), len(placements)), placements, strict=True)
