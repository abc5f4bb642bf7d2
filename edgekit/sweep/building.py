"""`edgekit.matrix`: build every cell that is not built yet, time those that run here, and compare them."""

import logging
import math
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import edgekit
from edgekit.bundle import REPORT, check_destination, staged
from edgekit.config import load_config
from edgekit.jobs import Job, Outcome, check_jobs, run_jobs
from edgekit.progress import track
from edgekit.reporting.pages import Report, report
from edgekit.runtime.errors import EdgekitError, Exit, InputError
from edgekit.runtime.files import write_whole
from edgekit.runtime.machine import usable_cores
from edgekit.standing import Json, Standing
from edgekit.sweep.cells import Cell, cells_of
from edgekit.sweep.inputs import Inputs

log = logging.getLogger(__name__)

_MOST_LOCAL_JOBS = 4  # a compile can take gigabytes, and has threads of its own


@dataclass(frozen=True)
class CellResult:
    name: str
    state: Literal["built", "reused", "failed", "skipped"]
    bundle: Path | None = None
    reason: str = ""  # why there is no bundle


@dataclass(frozen=True)
class MatrixResult:
    cells: list[CellResult]
    report: Report | None  # None if no cell has a bundle
    exit_code: Exit

    def to_json(self) -> Json:
        entries = [entry.to_json() for entry in self.report.entries] if self.report else []
        figures = {entry["bundle"]: entry for entry in entries}
        return {
            "cells": [vars(cell) | figures.get(str(cell.bundle), {}) for cell in self.cells],
            "report": self.report and str(self.report.html),
            "exit_code": int(self.exit_code),
        }


def matrix(
    config: str | Path | None = None,
    *,
    output: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    prepare_only: bool = False,
    bench: float = 1.0,
) -> MatrixResult:
    """Compile the [matrix] of edgekit.toml. `bench` is the seconds for which each CPU bundle is timed."""
    check_jobs(jobs, scheduler)
    if not 0 <= bench < math.inf:
        raise InputError(f"--bench is seconds, or 0 to time nothing; not {bench:g}.")
    cells, folder = cells_of(load_config(Path(config) if config else None)), Path(output or "build/matrix")
    if all(cell.refusal for cell in cells):
        raise InputError(f"No cell of the matrix can be built. {cells[0].refusal}")
    for cell in cells:
        check_destination(folder / cell.name)

    inputs = Inputs()
    plans = {cell.name: _plan(cell, folder / cell.name, inputs, prepare_only) for cell in cells}
    results = {name: plan for name, plan in plans.items() if isinstance(plan, CellResult)}
    due = {name: plan for name, plan in plans.items() if isinstance(plan, Job)}
    workers = jobs or min(usable_cores(), _MOST_LOCAL_JOBS)
    with closing(run_jobs(list(due.values()), workers, scheduler)) as outcomes:
        for index, outcome in track(outcomes, "Compiling", len(due)):
            result = _keep(outcome, folder / list(due)[index])
            results[result.name] = result
            log.info("%s: %s", result.name, result.state)

    ordered = [results[cell.name] for cell in cells]
    bundles = [result.bundle for result in ordered if result.bundle]
    if bench:
        _time_on_cpu(bundles, bench)
    comparison = report(bundles, output=folder / REPORT) if bundles else None
    return MatrixResult(ordered, comparison, _exit_code(ordered, comparison, prepare_only))


def _plan(cell: Cell, bundle: Path, inputs: Inputs, prepare_only: bool) -> Job | CellResult:
    """The job that the cell needs, or its result if it needs none."""
    if cell.refusal:
        return CellResult(cell.name, "skipped", reason=cell.refusal)
    try:
        key, paths = inputs.key(cell), inputs.paths(cell.config)
        if standing := _built_before(bundle, key):
            if standing.awaits_compiler and not prepare_only:
                edgekit.compile(bundle, config=cell.config)  # the vendor's compiler may be there by now
            return CellResult(cell.name, "reused", bundle)
    except (EdgekitError, OSError) as error:
        return CellResult(cell.name, "failed", reason=str(error))
    settings = cell.config.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    request = {"config": settings, "paths": list(map(str, paths)), "key": key, "prepare_only": prepare_only}
    return Job("edgekit.sweep.job", request | {"edgekit": edgekit.__version__}, paths)


def _built_before(bundle: Path, key: str) -> Standing | None:
    with suppress(InputError):
        standing = Standing.of(bundle)
        if standing.bundle.manifest.get("matrix_key") == key and not standing.bundle.problems():
            return standing
    return None


def _keep(outcome: Outcome, bundle: Path) -> CellResult:
    """Each bundle lands whole as soon as it is built, which is all that resuming needs."""
    log_file = bundle.with_name(f"{bundle.name}.log")
    if outcome.exit_code:
        write_whole(log_file, outcome.log.encode() + b"\n")
        return CellResult(bundle.name, "failed", reason=f"{outcome.error} (see {log_file})")
    with staged(bundle) as new:
        outcome.write_into(new)
    log_file.unlink(missing_ok=True)
    report(bundle)
    return CellResult(bundle.name, "built", bundle)


def _time_on_cpu(bundles: Sequence[Path], seconds: float) -> None:
    """One at a time and after the builds: a time taken beside a compile, or on a worker, is no use."""
    standings = map(Standing.of, bundles)
    untimed = [
        one.bundle.folder
        for one in standings
        if one.bundle.target["backend"] == "onnxruntime" and not one.runs
    ]
    for bundle in track(untimed, "Timing"):
        try:
            problem = edgekit.bench(bundle, duration=seconds, streams=1).runs[0]["error"]
        except EdgekitError as error:
            problem = str(error)
        if problem:
            log.warning("%s could not be timed: %s", bundle.name, problem)
        report(bundle)


def _exit_code(cells: Sequence[CellResult], comparison: Report | None, prepare_only: bool) -> Exit:
    if comparison is None or any(cell.state == "failed" for cell in cells):
        return Exit.TOOL_FAILED
    standings = [entry.summary.standing for entry in comparison.entries]
    if any(standing.missed for standing in standings):
        return Exit.GATE_MISSED
    waiting = not prepare_only and any(standing.awaits_compiler for standing in standings)
    return Exit.PREPARED if waiting else Exit.DONE
