from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import edgekit
from edgekit.cli.common import Json, finish, out, print_table

if TYPE_CHECKING:
    from edgekit.sweep.building import MatrixResult


def command(
    config: Annotated[Path | None, typer.Option(help="Default: ./edgekit.toml.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: build/matrix.")] = None,
    jobs: Annotated[int | None, typer.Option(help="Compiles at once. Default: one a core, up to 4.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Compile on this Dask cluster: tcp://HOST:8786.")
    ] = None,
    prepare_only: Annotated[bool, typer.Option("--prepare-only", help="Run no vendor compiler.")] = False,
    bench: Annotated[
        float, typer.Option(metavar="SECONDS", help="Time each cpu bundle for this long; 0 for none.")
    ] = 1.0,
    as_json: Json = False,
) -> None:
    """Compile many models, targets and settings, and compare them."""
    result = edgekit.matrix(
        config, output=output, jobs=jobs, scheduler=scheduler, prepare_only=prepare_only, bench=bench
    )
    finish(result, as_json, _show)


def _show(result: MatrixResult) -> None:
    from edgekit.reporting.pareto import HEADERS, LEGEND

    for cell in result.cells:
        if cell.reason:
            out.print(
                f"{cell.name} {cell.state}: {cell.reason}", style="red" if cell.state == "failed" else "dim"
            )
    if result.report:
        reused = sum(cell.state == "reused" for cell in result.cells)
        out.print(f"{len(result.report.entries)} bundles, {reused} unchanged. Report: {result.report.html}\n")
        print_table(HEADERS, [entry.cells(brief=True) for entry in result.report.entries], left=2)
        out.print(LEGEND, style="dim")
