from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import edgekit
from edgekit.cli.common import Json, finish, out

if TYPE_CHECKING:
    from edgekit.release.packaging import Package


def command(
    bundle: Annotated[Path, typer.Argument(help="A folder written by `edgekit compile`.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: beside the bundle.")] = None,
    format: Annotated[
        str | None, typer.Option(metavar="oci|tar", help="Default: oci; tar for a board without containers.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="IMAGE", help="An OCI layout or archive with Python: PATH[:TAG].")
    ] = None,
    arch: Annotated[str | None, typer.Option(help="amd64, arm64 or arm. Default: the board's.")] = None,
    require_measured: Annotated[
        bool, typer.Option("--require-measured", help="Refuse a bundle with no passing `edgekit bench` run.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a reproducible device image, with no container engine."""
    result = edgekit.package(
        bundle, output=output, format=format, base=base, arch=arch, require_measured=require_measured
    )
    finish(result, as_json, _show)


def _show(result: "Package") -> None:
    kind = f"an OCI image for {result.architecture}" if result.digest else "a root file system overlay"
    out.print(f"Wrote {result.path}, {kind}\n{result.digest or f'sha256:{result.sha256}'}")
    for note in result.notes:
        out.print(note, style="yellow")
