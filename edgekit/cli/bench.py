from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from edgekit.cli.assist import AidName, Bundles, Calibration, CameraKeys, Role, Set, with_choices
from edgekit.cli.common import Json, err, finish, out, print_table

if TYPE_CHECKING:
    from edgekit.lab.results import BenchResult

Figures = dict[str, Any]

_MODES = {"single": "single stream", "pipelined": "pipelined", "camera": "camera"}


def command(
    bundle: Bundles = None,
    device: Annotated[
        list[str] | None, Option(help="ssh://[USER@]HOST[:PORT], or local (default). Repeat for several.")
    ] = None,
    val: Annotated[Path | None, Option(help="A labelled set to score on the device.")] = None,
    labels: Annotated[Path | None, Option(help="Its labels, if they lie elsewhere.")] = None,
    config: Annotated[Path | None, Option(help="Settings for that set. Default: edgekit.toml.")] = None,
    input: Annotated[Path | None, Option(help="Images or a video to time on. Default: from --val.")] = None,
    duration: Annotated[float, Option(help="Seconds of each timed phase.")] = 5.0,
    repeat: Annotated[int, Option(help="Repeat each phase, for a mean and spread.")] = 1,
    period: Annotated[float, Option(help="Seconds between power samples.")] = 0.05,
    rate: Annotated[float | None, Option(help="Also run at this camera rate; count missed frames.")] = None,
    streams: Annotated[
        int | None, Option(help="Frames in flight when pipelined; 1 skips that phase.")
    ] = None,
    threads: Annotated[int | None, Option(help="ONNX Runtime's threads. Default: its own choice.")] = None,
    sensor: Annotated[
        str | None, Option(help="ina3221, ina2xx, dcmi, rapl, nvml or none. Default: the target's.")
    ] = None,
    meter: Annotated[
        list[str] | None, Option(help="A command on this machine that prints watts. One for each device.")
    ] = None,
    min_fps: Annotated[float | None, Option(help="Exit 4 below this single-stream FPS.")] = None,
    max_watts: Annotated[float | None, Option(help="Exit 4 above this single-stream mean power.")] = None,
    max_drop: Annotated[float | None, Option(help="Exit 4 if the device loses more accuracy.")] = None,
    timeout: Annotated[float, Option(help="Seconds without progress after which a board has failed.")] = 60.0,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Where to write. Default: BUNDLE/results.")
    ] = None,
    aid: AidName = None,
    set: Set = None,
    role: Role = None,
    calibration: Calibration = None,
    camera: CameraKeys = None,
    as_json: Json = False,
) -> None:
    """Measure FPS, latency, power, energy and accuracy, here or on boards. With --aid, time that aid."""
    arguments = with_choices(locals())
    from edgekit.lab.benchmark import Interrupted, bench

    try:
        result = bench(**arguments)
    except Interrupted as interrupted:
        result = interrupted.result
    if as_json:
        for run in result.runs:
            _show_error(run)
    finish(result, as_json, _show)


def _show(result: BenchResult) -> None:
    for index, run in enumerate(result.runs):
        board = run["board"].get("model") or run["board"].get("cpu")
        title = f"{run['aid']['name'] if 'aid' in run else run['target']} on {run['device']}" + (
            f" ({board})" if board else ""
        )
        out.print(
            "\n" * bool(index) + title + f": {run['status']}" * (run["status"] != "complete"), style="bold"
        )
        if run["fps"] is not None:
            out.print(f"Measured on {run['input']}\n")
            _show_speed(run)
            for power in filter(None, [run["power"], run.get("board_power")]):
                _show_power(power)
            _show_thermal(run["thermal"])
            if "aid" not in run:
                _show_accuracy(run["accuracy"])
        for gate in run["gates"]:
            verdict, style = ("passed", "green") if gate["passed"] else ("FAILED", "red")
            out.print(f"{gate['name']} {verdict}: {gate['detail']}", style=style)
        for warning in run["warnings"]:
            out.print(warning, style="yellow")
        if "result" in run["files"]:
            out.print(f"Written to {run['files']['result']}")
        _show_error(run)


def _show_error(run: Figures) -> None:
    if run["error"]:
        kept = " The samples so far are kept, marked as partial." * (run["status"] == "partial")
        first, _, quoted = run["error"].partition("\n")
        err.print("error: ", style="bold red", end="")
        err.print(f"{run['device']}: {first}{kept}\n{quoted}".rstrip())


def _by_mode(figures: Figures) -> dict[str, Figures]:
    found = {mode: figures if mode == "single" else figures.get(mode) for mode in _MODES}
    return {_MODES[mode]: values for mode, values in found.items() if values}


def _show_speed(run: Figures) -> None:
    def times(milliseconds: Figures) -> list[str]:
        return [f"{milliseconds[name]:.2f}" for name in ("mean", "p50", "p90", "p99")]

    rows = []
    for name, speed in _by_mode(run).items():
        deviation = speed["fps_repeats"]["std"]
        fps = f"{speed['fps']:.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")
        rows.append(
            [name + (f" x{speed['streams']}" if "streams" in speed else ""), fps, *times(speed["latency_ms"])]
        )
        if speed is run:
            stages = run["stages_ms"].items()
            rows += [
                [f"  {stage}", "", *times(ms)] for stage, ms in stages if stage != "tail" or ms["p50"] > 0.02
            ]
    print_table(["", "FPS", "mean ms", "p50", "p90", "p99"], rows)
    if camera := run["camera"]:
        out.print("At {rate:g} FPS, {missed} of {offered} frames missed their deadline.".format(**camera))
    out.print()


def _show_power(power: Figures) -> None:
    if power["origin"] != "measured":
        out.print(f"Power not measured: {power['reason']}.")
        return
    refresh = f", changes every {power['refresh_s'] * 1e3:.0f} ms" if power["refresh_s"] else ""
    period = power["sampling"]["mean_period_s"] * 1e3
    out.print(f"Power by {power['sensor']}, of {power['covers']}; sampled every {period:.1f} ms{refresh}")
    keys = ("idle_w", "mean_w", "peak_w", "joules_per_frame", "joules_per_frame_above_idle", "fps_per_watt")
    rows = {}
    for name, figures in _by_mode(power).items():
        rows[name] = figures
        if figures is power and len(power["rails"]) > 1:
            rows |= {f"  {rail}": levels for rail, levels in power["rails"].items()}
    print_table(
        ["", "idle W", "mean W", "peak W", "J/frame", "above idle", "FPS/W"],
        [
            [name, *("" if row.get(key) is None else f"{row[key]:.4g}" for key in keys)]
            for name, row in rows.items()
        ],
    )
    out.print()


def _show_thermal(thermal: Figures) -> None:
    if thermal.get("celsius"):
        name, heat = max(thermal["celsius"].items(), key=lambda item: item[1]["max"])
        out.print(f"Hottest: {name}, from {heat['start']:.0f} to {heat['max']:.0f} °C")


def _show_accuracy(accuracy: Figures) -> None:
    if accuracy["origin"] != "measured":
        out.print(f"Accuracy not measured: {accuracy['reason']}.")
        return
    scores = [
        "not measured" if accuracy[key] is None else f"{accuracy[key]:.4g}"
        for key in ("float", "simulated", "board")
    ]
    drop = "not measured" if accuracy["drop"] is None else f"{accuracy['drop']:.2f} {accuracy['unit']}"
    print_table(
        ["", "float", "simulated", "board", "drop"],
        [[f"{accuracy['metric']}, {accuracy['samples']} samples", *scores, drop]],
    )
