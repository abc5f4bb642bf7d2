from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import edgekit
from edgekit.cli.common import Json, finish, out, print_table

if TYPE_CHECKING:
    from edgekit.pipeline.finishing import Compiled


def _text(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar)


def command(
    model: Annotated[
        str | None, typer.Argument(help="An ONNX or .pt2 file, timm:NAME, or a prepared bundle to finish.")
    ] = None,
    target: Annotated[
        str | None, _text("See `edgekit targets`, or give a FILE.toml. Default: cpu.", "NAME")
    ] = None,
    calib: Annotated[
        Path | None, typer.Option(help="Images, a video, or a .npy/.npz of ready tensors.")
    ] = None,
    val: Annotated[Path | None, typer.Option(help="Data to measure the accuracy drop on.")] = None,
    labels: Annotated[Path | None, typer.Option(help="The labels of --val, if they lie elsewhere.")] = None,
    config: Annotated[Path | None, typer.Option(help="Default: ./edgekit.toml.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: build/MODEL-TARGET.")
    ] = None,
    precision: Annotated[
        str | None, _text("Default: the target's best native one.", "fp32|fp16|int8|w4a8|w4a4")
    ] = None,
    prune: Annotated[str | None, _text("The share of multiply-adds to remove.", "FRACTION|auto")] = None,
    recover: Annotated[
        float | None, _text("Distil from the float model for this long (needs PyTorch).", "MINUTES")
    ] = None,
    max_drop: Annotated[str | None, _text("The accuracy budget. Default: 1.0.", "POINTS|none")] = None,
    effort: Annotated[
        str | None, _text("`fast` skips the layerwise fit. Default: full.", "fast|full")
    ] = None,
    device: Annotated[str | None, _text("Run the vendor's step on this board.", "ssh://HOST")] = None,
    prepare_only: Annotated[
        bool, typer.Option("--prepare-only", help="Stop before the vendor's compiler.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Compress a model for a target, check its accuracy, and write a bundle."""
    result = edgekit.compile(
        model,
        target=target,
        calib=calib,
        val=val,
        labels=labels,
        config=config,
        output=output,
        precision=precision,
        prune=prune,
        recover=recover,
        max_drop=max_drop,
        effort=effort,
        device=device,
        prepare_only=prepare_only,
    )
    finish(result, as_json, _show)


def _show(result: Compiled) -> None:
    manifest = result.manifest
    print_table(["", "float", manifest["settings"]["precision"], ""], _rows(manifest["figures"]))
    for line in [*_accuracy_lines(manifest["figures"]), *manifest["notes"]]:
        out.print(line)
    if points := manifest["figures"].get("search"):
        print_table(["Cut", "Score", "Drop", "Estimated ms", ""], map(_point_row, points), left=0)
    for gate in manifest["gates"]:
        if not gate["passed"]:
            out.print(f"Gate missed: {gate['detail']}.", style="bold red")
    out.print(f"{result.status.capitalize()} for {manifest['target']['name']}: {result.bundle}", style="bold")
    if result.next_step:
        out.print(result.next_step)


def _rows(figures: dict[str, Any]) -> list[list[str]]:
    rows = []
    for key, title, unit in (
        ("weight_bytes", "Weights, MB", 1e6),
        ("macs", "Multiply-adds, millions", 1e6),
        ("latency_ms", "Latency, ms", 1),
    ):
        if "before" in (figure := figures.get(key, {})):
            origin = "" if figure["origin"] == "measured" else figure["origin"]
            values = (f"{figure[side] / unit:.2f}" if figure[side] else "" for side in ("before", "after"))
            rows.append([title, *values, origin])
    rows.append(["Multiply-adds in integers", "", f"{figures['integer_share']['value']:.0%}", ""])
    if "drop" in (accuracy := figures["accuracy"]):
        values = (f"{accuracy[side]['value']:#.4g}" for side in ("float", "compressed"))
        rows.append([accuracy["float"]["metric"], *values, accuracy["origin"]])
    return rows


def _point_row(point: dict[str, Any]) -> list[str]:
    verdict = "chosen" if point["chosen"] else "" if point["passed"] else "over budget"
    return [
        f"{point['removed']:.0%}",
        f"{point['value']:#.4g}",
        f"{point['drop']:.2f}",
        f"{point['estimated_ms']:.2f}",
        verdict,
    ]


def _accuracy_lines(figures: dict[str, Any]) -> list[str]:
    accuracy, fidelity = figures["accuracy"], figures.get("fidelity")
    if drop := accuracy.get("drop"):
        interval = (
            f"95% interval {drop['low']:z.2f} to {drop['high']:z.2f}, {accuracy['float']['images']} images"
        )
        cut = accuracy.get("pruning_drop")
        lines = [f"Drop: {drop['value']:z.2f} {drop['unit']} ({interval})."]
        return lines + ([f"Of that, pruning alone costs {cut['value']:.2f}."] if cut else [])
    lines = [f"Drop: not measured ({accuracy['reason']})."]
    if fidelity:
        facts = [f"SQNR of '{name}' {value:.1f} dB" for name, value in fidelity["sqnr_db"].items()]
        if fidelity["agreement"] is not None:
            facts.insert(0, f"agreement {fidelity['agreement']:.1%}")
        which = "held-aside" if fidelity["held_aside"] else "calibration"
        samples = f"{fidelity['samples']} {which} sample{'s' * (fidelity['samples'] > 1)}"
        lines.append(f"Beside the float model, on {samples}: {', '.join(facts)}.")
    return lines
