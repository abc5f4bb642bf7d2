"""`edgekit.bench`: the same measurement on this machine or on any number of boards at once."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime
from pathlib import Path

from edgekit.bundle import RESULTS
from edgekit.lab import results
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
from edgekit.runtime.bundle import Bundle
from edgekit.runtime.errors import EdgekitError, Exit, InputError


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, raised again once the boards are free and the partial `result` has been written."""

    def __init__(self, result: BenchResult) -> None:
        self.result = result


def bench(
    bundle: str | Path,
    *,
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

    A board that fails costs only its own run, which is marked. InputError is raised if no device could start.
    """
    settings = Settings(
        duration, repeat, period, rate, streams, threads, timeout, min_fps, max_watts, max_drop
    )
    devices = [Device.parse(address) for address in dict.fromkeys(_listed(device) or [LOCAL])]
    meters = [parse_command(command) for command in _listed(meter)]
    if meters and len(meters) != len(devices):
        raise InputError(f"Give one --meter for each of the {len(devices)} devices, in the same order.")
    loaded = Bundle(bundle)
    folder = Path(output or loaded.folder / RESULTS)
    results.require_writable(folder)
    specs = sensor_specs(loaded.target, sensor)
    reference = None
    if val or labels or max_drop is not None:
        from edgekit.lab.accuracy import load_reference

        reference = load_reference(loaded, val, labels, config)
    job = Job(
        loaded,
        settings,
        timing_inputs(loaded, input, reference.images if reference else []),
        specs,
        reference,
    )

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
        raise Interrupted(BenchResult(loaded.folder, runs))
    return BenchResult(loaded.folder, runs)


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
