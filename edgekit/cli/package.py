from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import edgekit
from edgekit.cli.assist import AidName, Bundles, Calibration, CameraKeys, Role, Set, with_choices
from edgekit.cli.common import Json, finish, out

if TYPE_CHECKING:
    from edgekit.release.packaging import Package


def command(
    bundle: Bundles = None,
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
    aid: AidName = None,
    set: Set = None,
    role: Role = None,
    calibration: Calibration = None,
    camera: CameraKeys = None,
    as_json: Json = False,
) -> None:
    """Write a reproducible device image, with no container engine. With --aid, it starts that aid."""
    finish(edgekit.package(**with_choices(locals())), as_json, _show)


def _show(result: Package) -> None:
    kind = f"an OCI image for {result.architecture}" if result.digest else "a root file system overlay"
    out.print(f"Wrote {result.path}, {kind}\n{result.digest or f'sha256:{result.sha256}'}")
    for note in result.notes:
        out.print(note, style="yellow")
