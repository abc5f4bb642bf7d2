"""`edgekit.compile`: from a trained model to a compressed, checked bundle."""

import os
from pathlib import Path

from edgekit.backends import backend_for
from edgekit.bundle import check_destination
from edgekit.compress.fit.algebra import quiet_blas
from edgekit.config import Config
from edgekit.pipeline.admission import admit
from edgekit.pipeline.compressing import compress, legalised
from edgekit.pipeline.finishing import Compiled, finish
from edgekit.pipeline.judge import judge_for
from edgekit.pipeline.manifest import describe_compile
from edgekit.pipeline.settings import check_arguments, settings_for
from edgekit.pipeline.writing import write_bundle
from edgekit.project import StrPath, config_for, open_project
from edgekit.runtime.errors import InputError


def compile(
    model: StrPath | None = None,
    *,
    target: StrPath | None = None,
    calib: StrPath | None = None,
    val: StrPath | None = None,
    labels: StrPath | None = None,
    config: StrPath | Config | None = None,
    output: StrPath | None = None,
    precision: str | None = None,
    prune: float | str | None = None,
    recover: float | None = None,
    max_drop: float | str | None = None,
    effort: str | None = None,
    device: str | None = None,
    prepare_only: bool = False,
) -> Compiled:
    """Compile a model for a target, or finish a prepared bundle. What is left out comes from edgekit.toml."""
    arguments = check_arguments(
        target=target and os.fspath(target),
        output=output and os.fspath(output),
        precision=precision,
        prune=prune,
        recover=recover,
        max_drop=max_drop,
        effort=effort,
    )
    if device:
        from edgekit.lab.device import Device

        Device.parse(device)
    if model and Path(model).is_dir():
        if arguments or calib or val or labels:
            raise InputError(
                f"{model} is a folder, so it can only be finished as it is. To change it, compile its model."
            )
        return finish(Path(model), device, prepare_only, config_for(None, config))

    project = open_project(model, config, calib, val, labels)
    settings = settings_for(project, arguments)
    check_destination(settings.output)
    admit(project, settings)
    backend = backend_for(settings.target)
    legal = legalised(project.model, backend)
    judge = judge_for(project, settings)
    with quiet_blas():
        outcome = compress(legal, backend, judge)
    manifest = describe_compile(project, legal[0], settings, outcome)
    write_bundle(settings.output, manifest, backend, outcome.trial, judge)
    return finish(settings.output, device, prepare_only, project.config)
