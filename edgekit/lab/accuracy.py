"""Accuracy on a board, beside the float model's and the simulation's. The host does all the scoring."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from edgekit.data.labelled import LabelledSet
from edgekit.data.samples import ImageSamples
from edgekit.evaluation import bundle_data, bundle_labelled, score_bundle, score_source
from edgekit.lab.figures import Figures
from edgekit.lab.link import Link
from edgekit.metrics import Scores, drop, score, score_frames
from edgekit.runtime.board.wire import pack, unpack
from edgekit.runtime.bundle import Bundle, Tensors
from edgekit.runtime.decode import Prediction
from edgekit.runtime.errors import InputError

# How far a board's score may lie from the simulation's, in the drop's unit.
TOLERANCE = 1.0

_PREDICTIONS = {kind.__name__: kind for kind in get_args(Prediction)}


@dataclass(frozen=True)
class Reference:
    labelled: LabelledSet
    simulated: Scores
    float_scores: Scores | None
    no_float_reason: str | None

    @property
    def images(self) -> list[Path]:
        samples = self.labelled.samples
        return samples.files if isinstance(samples, ImageSamples) else []

    def score_on(self, link: Link) -> Figures:
        """Frames go to the board whole, so its own pre-processing and decoding are scored too."""
        description = f"Scoring on {link.device.name}"
        if self.images:
            board = score_frames(partial(_predict_on, link), self.labelled, description)
        else:
            board = score(partial(_infer_on, link), self.labelled, description)
        lost = drop(self.float_scores, board) if self.float_scores else None
        return {
            "origin": "measured",
            "metric": board.metric,
            "samples": len(self.labelled),
            "float": self.float_scores.value if self.float_scores else None,
            "simulated": self.simulated.value,
            "board": board.value,
            "drop": lost.value if lost else None,
            "interval": [lost.low, lost.high] if lost else None,
            "unit": lost.unit if lost else None,
            "reason": self.no_float_reason,
            "agreement": _agreement(self.simulated, board),
        }


def load_reference(
    bundle: Bundle, val: str | Path | None, labels: str | Path | None, config: str | Path | None
) -> Reference:
    labelled = bundle_labelled(bundle, bundle_data(bundle, val, labels, config))
    from_frames = isinstance(labelled.samples, ImageSamples)
    if not from_frames and any(entry["feed"] == "pixels" for entry in bundle.deploy["inputs"]):
        raise InputError(
            f"{bundle.folder} takes frames on its board, not ready tensors. Give images as --val."
        )
    simulated = score_bundle(bundle, labelled, simulate=True)
    return Reference(labelled, simulated, *score_source(bundle, labelled))


def _predict_on(link: Link, frame: np.ndarray) -> Prediction:
    reply, payload = link.request("predict", pack({"": frame}))
    prediction: Prediction = _PREDICTIONS[reply["type"]](**unpack(payload))
    return prediction


def _infer_on(link: Link, feed: Tensors) -> list[np.ndarray]:
    return list(unpack(link.request("infer", pack(feed))[1]).values())


def _agreement(simulated: Scores, board: Scores) -> Figures:
    """On a small set one close call moves the score by points, so the gap must also be beyond chance."""
    gap = drop(simulated, board)
    by_chance = gap.low <= 0 <= gap.high
    detail = f"the board's {board.metric} is {abs(gap.value):.2f} {gap.unit} from the simulation's"
    return {"passed": abs(gap.value) <= TOLERANCE or by_chance, "value": gap.value, "detail": detail}
