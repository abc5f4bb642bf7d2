"""`edgekit doctor`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

import edgekit
from edgekit.cli.common import Json, finish, print_table

if TYPE_CHECKING:
    from edgekit.lab.examine import Examination


def command(
    device: Annotated[
        str | None, typer.Option(help="Examine this board instead.", metavar="ssh://HOST")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="Default: ./edgekit.toml.")] = None,
    as_json: Json = False,
) -> None:
    """Show which toolchains and sensors were found, and how to get the others."""
    finish(edgekit.doctor(device, config=config), as_json, _show)


def _show(result: Examination) -> None:
    rows = [
        [
            check.name,
            Text("ok", style="green") if check.ok else Text("no", style="yellow"),
            f"{check.detail}\n{check.remedy}".strip(),
        ]
        for check in result.checks
    ]
    print_table([result.device, "", ""], rows, left=3)
