from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import edgekit
from edgekit.cli.common import Json, err, finish, out

if TYPE_CHECKING:
    from edgekit.release.verifying import Verification


def command(
    path: Annotated[Path, typer.Argument(help="A bundle, or an image written by `edgekit package`.")],
    as_json: Json = False,
) -> None:
    """Check every hash of a bundle or a device image."""
    finish(edgekit.verify(path), as_json, _show)


def _show(result: Verification) -> None:
    if result.passed:
        out.print(f"{result.path} is intact\n{result.digest}")
        if names := sorted({name.partition("/")[0] + "/..." * ("/" in name) for name in result.unchecked}):
            out.print(f"Not deployed, and so without a hash: {', '.join(names)}")
        return
    for problem in result.problems:
        err.print(f"{result.path}: {problem}.", style="red")
    err.print("Do not deploy it. Copy or build it again.")
