"""`edgekit.eval`: the task metric of a model, or of a bundle beside its float model."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx_ir as ir

from edgekit.config import Data, validate
from edgekit.data.labelled import LabelledSet, open_labelled
from edgekit.data.samples import ImageSamples
from edgekit.data.tensors import holds_tensors
from edgekit.graph.load import fix_shapes, model_digest, read_model
from edgekit.graph.signature import TensorSpec
from edgekit.metrics import Drop, Scores, drop, score, score_float, score_frames
from edgekit.project import StrPath, config_for, open_project, with_paths
from edgekit.runtime.bundle import Bundle, sha256
from edgekit.runtime.errors import Exit, InputError
from edgekit.runtime.model import Model


@dataclass(frozen=True)
class Evaluation:
    subject: str  # the model or the bundle
    val: Path
    labels: Path
    scores: Scores
    origin: str  # "measured" or "simulated"
    target: str | None = None  # None for a float model, which has no drop either
    float_scores: Scores | None = None
    drop: Drop | None = None
    no_drop_reason: str | None = None

    exit_code = Exit.DONE

    def to_json(self) -> dict[str, Any]:
        result = {
            "subject": self.subject,
            "val": str(self.val),
            "labels": str(self.labels),
            "origin": self.origin,
        }
        if self.target is None:
            return result | self.scores.to_json()
        unmeasured = {"value": None, "origin": "not measured", "reason": self.no_drop_reason}
        return {
            **result,
            "target": self.target,
            **self.scores.to_json(),
            "float": self.float_scores.to_json() if self.float_scores else None,
            "drop": {**self.drop.to_json(), "origin": self.origin} if self.drop else unmeasured,
        }


def eval(
    target: StrPath | None = None,
    *,
    val: StrPath | None = None,
    labels: StrPath | None = None,
    config: StrPath | None = None,
) -> Evaluation:
    """Score a model or a bundle on labelled data. Arguments left out come from the bundle or edgekit.toml."""
    if target and Path(target).is_dir():
        return _eval_bundle(Bundle(target), val, labels, config)
    project = open_project(target, config, val=val, labels=labels)
    data = project.config.data
    labelled = _required(project.val, data, project.config.task)
    scores = score_float(project.model, labelled)
    return Evaluation(str(project.source), data.val or Path(), labelled.labels, scores, "measured")


def _eval_bundle(
    bundle: Bundle, val: StrPath | None, labels: StrPath | None, config: StrPath | None
) -> Evaluation:
    data = bundle_data(bundle, val, labels, config)
    labelled = bundle_labelled(bundle, data)
    # A graph with the pre-processing folded in takes frames only; its simulation takes tensors too.
    folded = any(entry["feed"] == "pixels" for entry in bundle.deploy["inputs"])
    from_frames = isinstance(labelled.samples, ImageSamples)
    on_cpu = bundle.target["backend"] == "onnxruntime" and (from_frames or not folded)
    scores = score_bundle(bundle, labelled, simulate=not on_cpu)
    float_scores, reason = score_source(bundle, labelled)
    return Evaluation(
        str(bundle.folder),
        data.val or Path(),
        labelled.labels,
        scores,
        "measured" if on_cpu else "simulated",
        bundle.target["name"],
        float_scores,
        drop(float_scores, scores) if float_scores else None,
        reason,
    )


def bundle_data(bundle: Bundle, val: StrPath | None, labels: StrPath | None, config: StrPath | None) -> Data:
    """The data that a bundle was compiled with, unless `config` is given or it had none to score on."""
    recorded = {key: value for key, value in bundle.manifest["data"].items() if key in Data.model_fields}
    data = validate(
        Data, {key: value for key, value in recorded.items() if value is not None}, str(bundle.folder)
    )
    if config or data.val is None:
        settings = config_for(bundle.manifest["source"]["path"], config)
        data = data.model_copy(update=settings.data.model_dump(exclude_unset=True))
        if settings.data.val:
            data = data.model_copy(update={"labels": settings.data.labels})
    return with_paths(data, bundle.manifest["processing"]["task"], None, val, labels)


def bundle_labelled(bundle: Bundle, data: Data) -> LabelledSet:
    processing = bundle.manifest["processing"]
    if not processing["task"] or not (processing["image"] or holds_tensors(data.val)):
        raise InputError(
            f"{bundle.folder} was compiled from ready tensors or with no task, so it cannot score these. "
            "Set `task` and [input] in edgekit.toml, and compile it again."
        )
    if file := (processing["output"]["decoder"] or "").rpartition(":")[0]:
        bundle.file(file)  # the user's code runs only if it is what was compiled
    labelled = open_labelled(data, processing, _inputs(bundle), bundle.folder)
    return _required(labelled, data, processing["task"])


def score_bundle(bundle: Bundle, labelled: LabelledSet, *, simulate: bool) -> Scores:
    description = "Scoring the simulation" if simulate else "Scoring"
    with Model(bundle, simulate=simulate) as model:
        if isinstance(labelled.samples, ImageSamples):
            return score_frames(partial(model.predict, scoring=True), labelled, description)
        return score(lambda feed: list(model.infer(feed).values()), labelled, description)


def score_source(bundle: Bundle, labelled: LabelledSet) -> tuple[Scores | None, str | None]:
    """The scores of the float model that the bundle was compiled from, or the reason why there are none."""
    try:
        model = _source_model(bundle)
    except InputError as error:
        return None, str(error)
    return score_float(model, labelled), None


def _source_model(bundle: Bundle) -> ir.Model:
    source = bundle.manifest["source"]
    path = source["path"]
    if not path.startswith("timm:"):
        if not Path(path).is_file():
            raise InputError(f"The float model {path} is not there.")
        if sha256(path) != source["sha256"]:
            raise InputError(f"The float model {path} has changed since the bundle was compiled.")
    shapes = {spec.name: tuple(length or 1 for length in spec.shape) for spec in _inputs(bundle)}
    model = fix_shapes(read_model(path), shapes)
    # The file's hash covers neither external weights nor those on timm's hub.
    if "graph_sha256" in source and model_digest(model) != source["graph_sha256"]:
        raise InputError(
            f"The weights of {path} have changed since the bundle was compiled, or another version of "
            "edgekit compiled it."
        )
    return model


def _inputs(bundle: Bundle) -> list[TensorSpec]:
    return [
        TensorSpec(e["name"], tuple(e["shape"]), e["dtype"]) for e in bundle.manifest["signature"]["inputs"]
    ]


def _required(labelled: LabelledSet | None, data: Data, task: str | None) -> LabelledSet:
    if labelled is not None:
        return labelled
    if data.val is None:
        raise InputError("There is no data to score on. Give --val, or set [data] val in edgekit.toml.")
    if task is None:
        raise InputError(
            "No task is set, so there is no metric. Set `task` in edgekit.toml (see `edgekit init`)."
        )
    raise InputError(
        f"No labels were found for {data.val}. Give --labels, or set [data] labels in edgekit.toml."
    )
