"""A run's figures, gates and files."""

import itertools
import json
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import edgekit
from edgekit.lab import aids, figures, power
from edgekit.lab.device import Device
from edgekit.lab.figures import Figures, not_measured
from edgekit.lab.measure import Job, Observations
from edgekit.lab.settings import Settings
from edgekit.runtime.errors import Exit
from edgekit.runtime.files import write_whole


@dataclass(frozen=True)
class BenchResult:
    """`runs` holds one record a device, as its JSON file does."""

    bundle: Path | None  # an aid's first, if it has any
    runs: list[Figures]

    @property
    def exit_code(self) -> int:
        codes = {run["exit_code"] for run in self.runs}
        gravest_first = Exit.INTERRUPTED, Exit.TOOL_FAILED, Exit.GATE_MISSED
        return next((code for code in gravest_first if code in codes), Exit.DONE)

    def to_json(self) -> dict[str, Any]:
        return {
            "bundle": self.bundle and str(self.bundle),
            "exit_code": int(self.exit_code),
            "runs": self.runs,
        }


def record(
    job: Job, device: Device, seen: Observations, started: datetime, error: BaseException | None
) -> Figures:
    recording, models = seen.recording, [bundle.files[bundle.deploy["model"]] for bundle in job.bundles]
    run: Figures = {
        "device": device.name,
        "status": "complete"
        if error is None
        else "partial"
        if any(p.blocks for p in recording.phases)
        else "failed",
        "error": None if error is None else str(error) or "Interrupted.",
        "started": started.isoformat(timespec="seconds"),
        "edgekit": edgekit.__version__,
        "target": job.bundles[0].target["name"] if job.bundles else None,
        **({"aid": job.aid.to_json() | {"models": models}} if job.aid else {"model_sha256": models[0]}),
        "board": seen.board,
        "settings": vars(job.settings),
        "input": job.inputs.description,
        **_speed(seen),
        **_power(seen, job.settings.period),
        "thermal": figures.thermal(recording),
        "accuracy": seen.accuracy
        or not_measured("the run ended early" if job.reference else "no --val was given"),
    }
    run["gates"] = _agreement_gates(seen) + _asked_gates(run, job.settings)
    if job.aid and run["fps"] is not None:
        run["gates"].append(aids.answered_gate(recording.of("single")))
    run["warnings"] = _warnings(run)
    if error is None:
        run["exit_code"] = int(
            Exit.DONE if all(gate["passed"] for gate in run["gates"]) else Exit.GATE_MISSED
        )
    else:
        run["exit_code"] = int(Exit.INTERRUPTED if isinstance(error, KeyboardInterrupt) else Exit.TOOL_FAILED)
    return run


def save(run: Figures, seen: Observations, folder: Path) -> None:
    """Write the run and its samples under a new name, and list the files in `run`."""
    stem = (
        re.sub(r"[-:]", "", run["started"][:19])
        + "-"
        + re.sub(r"\W+", "-", run["device"].removeprefix("ssh://"))
    )
    stem += "" if run["status"] == "complete" else f"-{run['status']}"
    stem = _claim(folder, stem)
    texts = {name: (f"{stem}.{name}.csv", text) for name, text in seen.recording.tables().items()}
    if seen.log:
        texts["log"] = f"{stem}.log", seen.log
    run["files"] = {"result": str(folder / f"{stem}.json")} | {
        key: str(folder / t[0]) for key, t in texts.items()
    }
    try:
        write_whole(folder / f"{stem}.json", json.dumps(run, indent=2).encode() + b"\n")
        for name, text in texts.values():
            write_whole(folder / name, text.encode())
    finally:
        (folder / f".{stem}").unlink()


def _claim(folder: Path, stem: str) -> str:
    """A name that no other run has or is writing, even one that began in the same second."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2))):
        try:
            (folder / f".{name}").touch(exist_ok=False)
        except FileExistsError:
            continue
        if not (folder / f"{name}.json").exists():
            break
        (folder / f".{name}").unlink()
    return name


def _speed(seen: Observations) -> Figures:
    warm_up, single, pipelined, camera = map(seen.recording.of, ("warm_up", "single", "pipelined", "camera"))
    if not single:
        return {"origin": figures.NOT_MEASURED, "fps": None}
    return {
        "origin": "measured",
        **figures.speed(single),
        "warm_up": figures.warm_up(warm_up[0]),
        "pipelined": {"streams": seen.streams, **figures.speed(pipelined)} if pipelined else None,
        "camera": figures.deadlines(camera) | figures.speed(camera) if camera else None,
    }


def _power(seen: Observations, period: float) -> Figures:
    """A meter is the headline when there is one; the board's own sensor then stands beside it."""
    recording = seen.recording
    found = [
        power.summarise(trace, recording, period) for trace in (recording.meter, recording.sensor) if trace
    ]
    return dict(zip(("power", "board_power"), found or [not_measured(seen.no_sensor)], strict=False))


def _agreement_gates(seen: Observations) -> list[Figures]:
    gates = [{"name": "agreement", **each} for each in seen.agreements]
    return gates + ([{"name": "accuracy-agreement", **seen.accuracy["agreement"]}] if seen.accuracy else [])


def _asked_gates(run: Figures, settings: Settings) -> list[Figures]:
    watts, accuracy = run["power"], run["accuracy"]
    no_total = "the sensor lacks a rail of the total"
    asked = [
        ("min-fps", settings.min_fps, run["fps"], "FPS", "the run ended early"),
        ("max-watts", settings.max_watts, watts.get("mean_w"), "W", watts.get("reason", no_total)),
        ("max-drop", settings.max_drop, accuracy.get("drop"), accuracy.get("unit"), accuracy.get("reason")),
    ]
    gates = []
    for name, limit, value, unit, reason in asked:
        if limit is None:
            continue
        passed = value is not None and (value >= limit if name == "min-fps" else value <= limit)
        detail = (
            f"not measured: {reason}" if value is None else f"{value:.2f} {unit} against a limit of {limit:g}"
        )
        gates.append({"name": name, "limit": limit, "value": value, "passed": passed, "detail": detail})
    return gates


def _warnings(run: Figures) -> list[str]:
    warnings = []
    if run.get("warm_up", {}).get("steady") is False:
        warnings.append(f"The latency was not yet steady after {run['warm_up']['seconds']:.1f} s of warm-up.")
    if run["thermal"].get("throttled"):
        warnings.append(f"The board throttled: {'; '.join(run['thermal']['signs'])}.")
    for source in (run["power"], run.get("board_power", {})):
        if source.get("constant"):
            warnings.append(f"The {source['sensor']} reading never changed, so it may be stuck, or a rating.")
        if "sampling" in source and not source["total"]:
            warnings.append(
                f"The {source['sensor']} sensor lacks a rail of the total, so only rails are given."
            )
    return warnings
