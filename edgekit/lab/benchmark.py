"""`edgekit.bench`: the same measurement on this machine or on any number of boards at once."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from edgekit.assist.session import bundles_for
from edgekit.bundle import RESULTS
from edgekit.lab import results
from edgekit.lab.aids import aid_job
from edgekit.lab.build import NoCompiler
from edgekit.lab.device import LOCAL, Device
from edgekit.lab.figures import Figures
from edgekit.lab.inputs import timing_inputs
from edgekit.lab.link import DEFAULT_TIMEOUT_S
from edgekit.lab.measure import Job, Measurement
from edgekit.lab.meter import parse_command
from edgekit.lab.power import sensor_specs
from edgekit.lab.results import BenchResult
from edgekit.lab.settings import Settings
from edgekit.runtime.errors import EdgekitError, Exit, InputError
from edgekit.runtime.files import require_writable


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, raised again once the boards are free and the partial `result` has been written."""

    def __init__(self, result: BenchResult) -> None:
        self.result = result


def bench(
    bundle: str | Path | Sequence[str | Path] = (),
    *,
    aid: str | None = None,
    settings: Mapping[str, Any] | None = None,
    roles: Mapping[str, Any] | None = None,
    calibration: str | Path | None = None,
    camera: Mapping[str, Any] | None = None,
    device: str | Sequence[str] | None = None,
    val: str | Path | None = None,
    labels: str | Path | None = None,
    config: str | Path | None = None,
    input: str | Path | None = None,
    duration: float = 5.0,
    repeat: int = 1,
    period: float = 0.05,
    rate: float | None = None,
    streams: int | None = None,
    threads: int | None = None,
    sensor: str | None = None,
    meter: str | Sequence[str] | None = None,
    min_fps: float | None = None,
    max_watts: float | None = None,
    max_drop: float | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    output: str | Path | None = None,
) -> BenchResult:
    """Measure speed, power and accuracy on each device, and write the results into the bundle or `output`.

    With `aid`, that navigation aid is timed by stage on `input`, with all its bundles.
    A board that fails costs only its own run, which is marked. InputError is raised if no device could start.
    """
    asked = Settings(duration, repeat, period, rate, streams, threads, timeout, min_fps, max_watts, max_drop)
    devices = [Device.parse(address) for address in dict.fromkeys(_listed(device) or [LOCAL])]
    meters = [parse_command(command) for command in _listed(meter)]
    if meters and len(meters) != len(devices):
        raise InputError(f"Give one --meter for each of the {len(devices)} devices, in the same order.")
    bundles = bundles_for(aid, bundle, settings or roles or calibration or camera)
    home = bundles[0].folder if bundles else None
    folder = Path(output or Path(home or "", RESULTS, f"aid-{aid}" if aid else ""))
    require_writable(folder)
    specs = sensor_specs(bundles[0].target if bundles else None, sensor)
    scored, reference = val or labels or max_drop is not None, None
    if aid:
        if scored or (streams or 1) > 1:
            raise InputError("--val, --labels, --max-drop and --streams measure a model. Leave --aid out.")
        job = Job(
            bundles, asked, aid_job(aid, bundles, input, settings, roles, calibration, camera), specs, None
        )
    else:
        if scored:
            from edgekit.lab.accuracy import load_reference

            reference = load_reference(bundles[0], val, labels, config)
        inputs = timing_inputs(bundles[0], input, reference.images if reference else [])
        job = Job(bundles, asked, inputs, specs, reference)

    started, cancel = datetime.now(UTC), threading.Event()
    measurements = [Measurement(job, d, meters[i] if meters else None, cancel) for i, d in enumerate(devices)]
    errors = _run_all(measurements, cancel)
    refusals = [e for e, m in zip(errors, measurements, strict=True) if e and _is_refusal(e, m)]
    if len(refusals) == len(devices):
        raise type(refusals[0])("\n".join(dict.fromkeys(map(str, refusals))))
    runs = [
        _saved(results.record(job, one, measurement.seen, started, error), measurement, folder)
        for one, measurement, error in zip(devices, measurements, errors, strict=True)
    ]
    if cancel.is_set():
        raise Interrupted(BenchResult(home, runs))
    return BenchResult(home, runs)


def _listed(value: str | Sequence[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or [])


def _run_all(measurements: list[Measurement], cancel: threading.Event) -> list[BaseException | None]:
    """What ended each run early, if anything did."""
    with ThreadPoolExecutor(len(measurements)) as pool:
        futures = [pool.submit(measurement.run) for measurement in measurements]
        try:
            wait(futures)
        except KeyboardInterrupt:
            cancel.set()
    errors = [future.exception() for future in futures]
    for error in errors:
        if error and not isinstance(error, EdgekitError | OSError | KeyboardInterrupt):
            raise error
    return errors


def _is_refusal(error: BaseException, measurement: Measurement) -> bool:
    return isinstance(error, InputError | NoCompiler) and not measurement.seen.recording.of("single")


def _saved(run: Figures, measurement: Measurement, folder: Path) -> Figures:
    """With a full disk, the figures still reach the caller."""
    try:
        results.save(run, measurement.seen, folder)
    except OSError as error:
        problem = f"The results could not all be written to {folder}: {error.strerror}. Try another -o."
        kept = {name: path for name, path in run.get("files", {}).items() if Path(path).exists()}
        run.update(
            files=kept,
            error="\n".join(filter(None, [run["error"], problem])),
            exit_code=int(Exit.TOOL_FAILED),
        )
    return run
