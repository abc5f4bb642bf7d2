from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import edgekit
from edgekit.cli.common import Json, finish, out

if TYPE_CHECKING:
    from edgekit.reporting.pages import Report


def command(
    bundles: Annotated[list[Path], typer.Argument(help="One bundle, or several to compare.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Default: the bundle's report.html; for several, ./report.html."),
    ] = None,
    markdown: Annotated[
        Path | None, typer.Option(help="Also append a Markdown summary to this file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page about bundles and their measurements."""
    finish(edgekit.report(bundles, output=output, markdown=markdown), as_json, _show)


def _show(result: Report) -> None:
    out.print(f"Wrote {result.html}")
