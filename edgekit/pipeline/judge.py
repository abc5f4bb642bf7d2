"""Judging a compressed model: by its drop on labelled data, or else by its likeness to the float one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from edgekit.compress.feeds import Feeds
from edgekit.data.labelled import LabelledSet
from edgekit.graph.session import Session
from edgekit.metrics import Scores, drop, score, score_float
from edgekit.metrics.fidelity import Noise, agreement, decibels
from edgekit.pipeline.settings import Settings
from edgekit.project import Project
from edgekit.runtime.decode import Classification, Decoder, Prediction, Regression, split_batch
from edgekit.runtime.errors import InputError

FLOOR_DB = (
    3.0  # below this, the error is half as strong as the output's own variation: the model has collapsed
)
# Layers are lifted until every output reaches this. A choice of class forgives more than a measurement.
_AIM_DB = {"depth": 20.0, "regress": 20.0}
_DEFAULT_AIM_DB = 10.0
FLOOR_BOXES, _AIM_BOXES = 0.5, 0.8  # the same for detectors, as shares of the boxes
_HELD_ASIDE = 16
_MOST_UNLABELLED = 64


@dataclass(frozen=True)
class Verdict:
    model: bytes  # simulated.onnx
    session: Session
    excess: float  # over the budget, if above zero
    figures: dict[str, Any]
    gates: list[dict[str, Any]]
    scores: Scores | None = None


class Judge(ABC):
    def __init__(self, project: Project, settings: Settings, need_aside: bool) -> None:
        self.project, self.settings = project, settings
        # What compression may learn from, and what it may not. With too few samples to spare, both are all.
        self.feeds = self.aside = feeds = None if project.calib is None else Feeds.all_of(project.calib)
        if feeds is not None and len(feeds) >= 4 and (need_aside or settings.recover):
            count = min(_HELD_ASIDE, max(1, len(feeds) // 8))
            self.feeds, self.aside = feeds.subset(len(feeds), start=count), feeds.subset(count)

    @cached_property
    def float_session(self) -> Session:
        return Session(self.project.model)

    @abstractmethod
    def __call__(self, model: bytes) -> Verdict: ...

    @abstractmethod
    def excuse(self, pruned: Session) -> None:
        """Measure what a requested cut costs, and count only further loss against the default budget."""

    def can_be_met(self) -> bool:
        """False where the cut alone has spent the budget, so that no lifted layer could help."""
        return True


def judge_for(project: Project, settings: Settings) -> Judge:
    return Unlabelled(project, settings) if project.val is None else Labelled(project, settings, project.val)


class Labelled(Judge):
    def __init__(self, project: Project, settings: Settings, labelled: LabelledSet) -> None:
        super().__init__(project, settings, need_aside=False)
        self.labelled = labelled
        # First, so that bad validation data stops a compile early.
        self.float_scores = score_float(project.model, labelled)
        if not np.isfinite(self.float_scores.value):
            raise InputError(
                f"The float model's {self.float_scores.metric} on {labelled.labels} is "
                f"{self.float_scores.value}. Check the labels, and the pre-processing under [input]."
            )
        self._pruned: Scores | None = None

    def excuse(self, pruned: Session) -> None:
        scores = score(pruned, self.labelled, "Scoring the pruned model")
        self._pruned = scores if np.isfinite(scores.value) else None

    def can_be_met(self) -> bool:
        if self._pruned is None or not self.settings.explicit_drop:
            return True
        return drop(self.float_scores, self._pruned).value <= (self.settings.max_drop or 0)

    def __call__(self, model: bytes) -> Verdict:
        session = Session(model)
        scores, limit = score(session, self.labelled), self.settings.max_drop
        if not np.isfinite(scores.value):
            reason = f"the compressed model's {scores.metric} is {scores.value}"
            figures = {"accuracy": {"origin": "not measured", "reason": reason}}
            gates = [] if limit is None else [_gate("max-drop", np.inf, reason)]
            return Verdict(model, session, np.inf if gates else 0.0, figures, gates)
        total = counted = drop(self.float_scores, scores)
        accuracy = {
            "origin": "simulated",
            "float": self.float_scores.to_json(),
            "compressed": scores.to_json(),
            "drop": total.to_json(),
        }
        if self._pruned is not None:
            accuracy["pruning_drop"] = drop(self.float_scores, self._pruned).to_json()
            if not self.settings.explicit_drop:
                counted = drop(self._pruned, scores)
        if limit is None:
            return Verdict(model, session, 0.0, {"accuracy": accuracy}, [], scores)
        beyond = "" if counted is total else " beyond the cost of the pruning"
        detail = (
            f"{scores.metric} drops by {counted.value:.2f} {counted.unit}{beyond}; the budget is {limit:g}"
        )
        excess = counted.value - limit
        return Verdict(
            model, session, excess, {"accuracy": accuracy}, [_gate("max-drop", excess, detail)], scores
        )


class Unlabelled(Judge):
    def __init__(self, project: Project, settings: Settings) -> None:
        val = project.unlabelled_val
        super().__init__(project, settings, need_aside=val is None)
        self._held = self.aside if val is None else Feeds.all_of(val).subset(_MOST_UNLABELLED)
        self._pruned: Session | None = None

    def excuse(self, pruned: Session) -> None:
        self._pruned = pruned

    def __call__(self, model: bytes) -> Verdict:
        figures: dict[str, Any] = {
            "accuracy": {"origin": "not measured", "reason": "no labelled data was given"}
        }
        session = Session(model)
        if self._held is None:
            return Verdict(model, session, 0.0, figures, [])
        figures["fidelity"] = counted = self._compare(self.float_session, session, self._held)
        if self.settings.max_drop is None:
            return Verdict(model, session, 0.0, figures, [])
        if self._pruned is not None:
            counted = self._compare(self._pruned, session, self._held)
        if self.project.config.task == "detect" and (agreed := counted["agreement"]) is not None:
            # Most of a detector's output describes background cells, where it may be anything.
            detail = f"{agreed:.0%} of the boxes agree; under {FLOOR_BOXES:.0%} a detector has collapsed"
            return Verdict(
                model,
                session,
                _AIM_BOXES - agreed,
                figures,
                [_gate("collapse", FLOOR_BOXES - agreed, detail)],
            )
        output, worst = min(counted["sqnr_db"].items(), key=lambda item: item[1])
        detail = (
            f"output '{output}' has an SQNR of {worst:.1f} dB; under {FLOOR_DB:g} dB a model has collapsed"
        )
        aim = _AIM_DB.get(self.project.config.task or "", _DEFAULT_AIM_DB)
        return Verdict(model, session, aim - worst, figures, [_gate("collapse", FLOOR_DB - worst, detail)])

    def _compare(self, reference: Session, session: Session, held: Feeds) -> dict[str, Any]:
        processing, noise, agreed = self.project.processing, Noise(), np.zeros(2)
        decode = Decoder(processing, self.project.decoder_folder) if processing["task"] else _guess_classes
        for feed in held:
            outputs = reference(feed), session(feed)
            noise.add(*outputs)
            for expected, actual in zip(
                *(split_batch(each, held.samples.batch) for each in outputs), strict=True
            ):
                agreed += agreement(decode(expected, None), decode(actual, None))
        names = [spec.name for spec in self.project.signature.outputs]
        return {
            "origin": "simulated",
            "samples": len(held) * held.samples.batch,
            "held_aside": held is not self.feeds,
            "sqnr_db": dict(zip(names, map(decibels, noise.relative()), strict=True)),
            "agreement": float(agreed[0] / agreed[1]) if agreed[1] else None,
        }


def _guess_classes(outputs: Sequence[np.ndarray], _: object) -> Prediction:
    """With no task, one row of scores is still worth comparing by its largest."""
    row = len(outputs) == 1 and outputs[0].ndim == 2 and outputs[0].shape[0] == 1 < outputs[0].size
    return Classification(outputs[0][0]) if row else Regression(outputs[0])


def _gate(name: str, excess: float, detail: str) -> dict[str, Any]:
    return {"name": name, "passed": bool(excess <= 0), "detail": detail}
