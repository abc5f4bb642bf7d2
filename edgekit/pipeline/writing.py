"""Putting a compressed model and everything that describes it into a bundle."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from edgekit import bundle
from edgekit.backends.protocol import Backend
from edgekit.compress.budget import Trial
from edgekit.graph.session import Session
from edgekit.pipeline.judge import Judge, Labelled, Verdict
from edgekit.project import Project
from edgekit.reporting import render
from edgekit.reporting.worst import save_worst_images
from edgekit.runtime.bundle import PROBE
from edgekit.runtime.decode import class_axis
from edgekit.runtime.files import write_whole
from edgekit.runtime.model import SIMULATED
from edgekit.runtime.preprocess import Preprocessor


def write_bundle(
    folder: Path, manifest: dict[str, Any], backend: Backend, trial: Trial[Verdict], judge: Judge
) -> None:
    project, verdict = judge.project, trial.verdict
    # Ready tensors mean that the deployed model keeps the source's interface.
    processing = {**project.processing, "image": None} if project.ready_tensors else project.processing
    with bundle.staged(folder) as new:
        for name, path in project.files.items():
            shutil.copyfile(path, new / name)
        (new / SIMULATED).write_bytes(verdict.model)
        lowered = backend.lower(trial.plan, processing, new)
        _write_probe(new / PROBE, project, lowered.deploy, verdict.session)
        if binary := backend.build(new, lowered.deploy, run=False).binary:
            manifest["status"], lowered.deploy["binary"] = "compiled", binary
        manifest["notes"] += lowered.notes
        bundle.write_manifest(new, {**manifest, "deploy": lowered.deploy, "files": bundle.hash_files(new)})
        if isinstance(judge, Labelled) and verdict.scores is not None:
            before = judge.float_session, judge.float_scores
            save_worst_images(new, judge.labelled, before, (verdict.session, verdict.scores))
        write_report(new)


def write_report(folder: Path) -> None:
    write_whole(folder / bundle.REPORT, render([folder]).encode())


def _write_probe(path: Path, project: Project, deploy: dict[str, Any], simulation: Session) -> None:
    """One sample and the simulation's answer, against which a board can be checked with no data."""
    if project.calib is None:
        random = np.random.default_rng(0)
        feed = {
            spec.name: random.random([size or 1 for size in spec.shape]).astype(spec.dtype)
            for spec in project.signature.inputs
        }
    else:
        feed = next(project.calib.read([0]))
    inputs = dict(feed)
    for entry in deploy["inputs"]:
        if entry["feed"] == "pixels":
            name, image = entry["name"], project.processing["image"]
            inputs[name] = Preprocessor(image).pixels_of(feed[name])
            feed = {**feed, name: np.concatenate(list(map(Preprocessor(image).tensor, inputs[name])))}
    outputs = dict(zip((spec.name for spec in project.signature.outputs), simulation(feed), strict=True))
    if deploy.get("argmax"):  # the scores would outweigh a small model many times
        ((name, scores),), image = outputs.items(), project.processing["image"]
        classes = scores.argmax(class_axis(scores.shape, (image["height"], image["width"])))
        outputs = {name: classes.astype(np.min_scalar_type(classes.max()))}
    arrays = {f"input/{name}": array for name, array in inputs.items()}
    np.savez(
        path, allow_pickle=False, **arrays, **{f"output/{name}": array for name, array in outputs.items()}
    )
