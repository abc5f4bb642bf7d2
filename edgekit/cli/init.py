"""`edgekit init`."""

from typing import TYPE_CHECKING, Annotated

import typer

import edgekit
from edgekit.cli.common import Json, finish, out

if TYPE_CHECKING:
    from edgekit.starter import Started


def command(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="A model file or timm:NAME.")] = None,
    example: Annotated[bool, typer.Option("--example", help="Write the example project.")] = False,
    as_json: Json = False,
) -> None:
    """Write an edgekit.toml from a model, or the example project, into this folder."""
    finish(edgekit.init(model, example=example), as_json, _show)


def _show(result: Started) -> None:
    out.print(f"Wrote {result.config}.")
    if result.to_fill:
        out.print(f"Fill in what the model cannot tell: {', '.join(result.to_fill)}.")
    out.print("Then run: edgekit compile" if result.to_fill else "Next: edgekit compile")
