from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import edgekit
from edgekit.cli.common import Json, finish, out, print_table

if TYPE_CHECKING:
    from edgekit.running import RunResult

_LISTED = 10


def command(
    bundle: Annotated[Path, typer.Argument(help="A folder written by `edgekit compile`.")],
    input: Annotated[str, typer.Argument(help="An image, a folder, a video, or a camera's number or URL.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where to write. Default: predictions/BUNDLE.")
    ] = None,
    frames: Annotated[int | None, typer.Option(help="Stop after this many frames.")] = None,
    simulate: Annotated[bool, typer.Option("--simulate", help="Run the bundle's simulation.")] = False,
    as_json: Json = False,
) -> None:
    """Write predictions and overlays for images, a video or a camera."""
    finish(edgekit.run(bundle, input, output=output, frames=frames, simulate=simulate), as_json, _show)


def _show(result: RunResult) -> None:
    from edgekit.runtime.overlay import caption

    listed = result.predictions[:_LISTED]
    rows = [(record.get("image") or f"frame {record['frame']}", caption(record)) for record in listed]
    print_table(["", ""], rows, left=2)
    count = f"{result.frames} frame{'s' * (result.frames != 1)}"
    notes = " (simulated)" * (result.origin == "simulated") + f", {len(result.skipped)} skipped" * bool(
        result.skipped
    )
    out.print(f"{count}{notes}. Overlays and predictions.jsonl are in {result.output}")
