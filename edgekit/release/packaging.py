"""`edgekit.package`: a bundle or an aid, with the runtime, as an OCI image or a root file system overlay."""

import os
import platform
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgekit.assist.session import bundles_for
from edgekit.release import oci
from edgekit.release.aids import describe_aid
from edgekit.release.archive import SUMS, Member, Members, open_members, tar_chunks, with_sums
from edgekit.release.rootfs import LISTING, START, root_files
from edgekit.runtime.errors import EdgekitError, Exit, InputError
from edgekit.runtime.files import sha256, whole_file
from edgekit.standing import Json, Standing

_ARCHITECTURES = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64", "arm": "arm"}
_ANY_MACHINE: Json = {"name": "any machine", "containers": True, "architecture": None}
_LATEST_EPOCH = 8**11 - 1  # the most that a tar header holds


class GateMissed(EdgekitError):
    exit_code = Exit.GATE_MISSED


class OnlyPrepared(EdgekitError):
    exit_code = Exit.PREPARED


@dataclass(frozen=True)
class Package:
    path: Path
    format: str
    sha256: str  # of the file
    digest: str | None = None  # of the OCI image, as a registry knows it
    architecture: str | None = None
    notes: list[str] = field(default_factory=list)
    exit_code = Exit.DONE

    def to_json(self) -> Json:
        return {**vars(self), "path": str(self.path)}


def package(
    bundle: str | Path | Sequence[str | Path] = (),
    *,
    aid: str | None = None,
    settings: Mapping[str, Any] | None = None,
    roles: Mapping[str, Any] | None = None,
    calibration: str | Path | None = None,
    camera: Mapping[str, Any] | None = None,
    output: str | Path | None = None,
    format: str | None = None,
    base: str | Path | None = None,
    arch: str | None = None,
    require_measured: bool = False,
) -> Package:
    """Write a device image. The same bundle, base and SOURCE_DATE_EPOCH give the same bytes anywhere."""
    bundles = bundles_for(aid, bundle, settings or roles or calibration or camera)
    standings, epoch = [Standing.of(each.folder) for each in bundles], _epoch()
    target = _common_target(standings)
    folder = bundles[0].folder.resolve() if bundles else None
    format = (format or ("oci" if base or target["containers"] else "tar")).lower()
    if format not in ("oci", "tar"):
        raise InputError(f"--format is oci or tar, not {format!r}.")
    if format == "tar" and (base or arch):
        raise InputError(
            "--base and --arch belong to --format oci. An overlay goes onto the board's own system."
        )
    stem = "-".join(filter(None, [folder.name if folder else None, aid]))
    path = Path(output or Path(folder.parent if folder else "", f"{stem}{'.oci' * (format == 'oci')}.tar"))
    _check_destination(path)
    entry = describe_aid(aid, bundles, settings, roles, calibration, camera) if aid else None
    files = root_files(standings, entry, measured=require_measured, service=format == "tar")
    if require_measured and not standings:
        raise InputError(
            f"--require-measured asks for each bundle's run on a board, and {aid} has no bundle."
        )
    for standing in standings:
        _admit(standing, require_measured)
    if format == "tar":
        return Package(path, format, _write(path, files, epoch))

    wanted = _architecture(arch) if arch else target["architecture"]
    with ExitStack() as stack:
        image = _base_image(str(base), wanted, path, stack) if base else oci.empty_image(wanted or _own())
        layer = Member.of_bytes(b"".join(tar_chunks(files, epoch)))
        process = {"Entrypoint": [f"/{START}"], "Cmd": ["0" if aid else "bench"]}
        labels = {"org.opencontainers.image.title": f"{aid or standings[0].model} for {target['name']}"}
        layout, digest = oci.add_layer(image, layer, process, labels, epoch)
        notes = (
            [] if base else ["With no --base, the image has no Python: it can be unpacked, but not started."]
        )
        return Package(
            path, format, _write(path, with_sums(layout, SUMS), epoch), digest, image.architecture, notes
        )


def _common_target(standings: Sequence[Standing]) -> Json:
    """A small model may run on the board's CPU beside one on its accelerator; two boards cannot mix."""
    targets = [standing.bundle.target for standing in standings]
    boards = {target["name"]: target for target in targets if target["backend"] != "onnxruntime"}
    if len(boards) > 1:
        raise InputError(f"The bundles are for {' and '.join(boards)}. Compile them for one board.")
    return [*boards.values(), *targets, _ANY_MACHINE][0]


def _admit(standing: Standing, require_measured: bool) -> None:
    folder = standing.bundle.folder
    if missed := standing.missed:
        gates = "; ".join(f"{gate['name']} ({gate['where']}): {gate['detail']}" for gate in missed)
        raise GateMissed(f"{folder} missed a gate: {gates}. Compile or bench it again until it passes.")
    if require_measured and not standing.runs:
        raise GateMissed(
            f"{folder} has no complete run on a board, which --require-measured asks for. "
            f"Run `edgekit bench {standing.bundle.argument} --device ssh://BOARD` first."
        )
    if standing.awaits_compiler:
        raise OnlyPrepared(
            f"{folder} is only prepared, and the board cannot finish it. Run "
            f"`edgekit compile {standing.bundle.argument}` where the vendor's compiler is, then package it."
        )


def _epoch() -> int:
    text = os.environ.get("SOURCE_DATE_EPOCH") or "0"
    if not text.isdecimal() or int(text) > _LATEST_EPOCH:
        raise InputError(f"SOURCE_DATE_EPOCH should be whole seconds since 1970, not {text!r}.")
    return int(text)


def _architecture(name: str) -> str:
    if name.lower() not in _ARCHITECTURES:
        raise InputError(f"--arch is one of {', '.join(sorted(set(_ARCHITECTURES.values())))}, not {name!r}.")
    return _ARCHITECTURES[name.lower()]


def _own() -> str:
    return _ARCHITECTURES.get(platform.machine().lower(), platform.machine())


def _base_image(name: str, architecture: str | None, output: Path, stack: ExitStack) -> oci.Image:
    """`name` is PATH or PATH:TAG, with or without skopeo's transport in front."""
    name = name.removeprefix("oci:").removeprefix("oci-archive:")
    location, _, tag = (name, "", "") if Path(name).exists() else name.partition(":")
    fetch = f"skopeo copy --override-arch {architecture or _own()}"
    if not Path(location).exists():
        source = name if "://" in name else f"docker://{name}"
        raise InputError(
            f"--base {name} is no file or folder. Fetch it first: {fetch} {source} oci:base:latest"
        )
    if output.exists() and output.samefile(location):
        raise InputError(f"{output} is the base image. Give -o another name.")
    layout = stack.enter_context(open_members(Path(location)))
    if oci.INDEX not in layout:
        raise InputError(
            f"--base {location} is not an OCI layout or archive. If `docker save` wrote it, convert it: "
            f"skopeo copy docker-archive:{location} oci:base:latest"
        )
    try:
        image = _choose(oci.images(layout), tag, architecture)
        for layer in image.layers:
            oci.blob(layout, layer)
    except InputError as error:
        raise InputError(
            f"--base {location}: {error}. Name one as PATH:TAG, or fetch it with {fetch}."
        ) from None
    return image


def _choose(images: list[oci.Image], tag: str, architecture: str | None) -> oci.Image:
    tagged = list({image.digest: image for image in images if not tag or image.tag == tag}.values())
    if architecture is None and len(tagged) == 1:
        return tagged[0]
    wanted = architecture or _own()
    fitting = [image for image in tagged if image.architecture == wanted]
    if len(fitting) != 1:
        held = (
            ", ".join(f"{image.tag or 'untagged'} ({image.architecture})" for image in images)
            or "no Linux image"
        )
        raise InputError(f"one {wanted} image is needed (see --arch), and it holds {held}")
    return fitting[0]


def _check_destination(path: Path) -> None:
    """Only an earlier device image, or an empty file, may be replaced."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    with suppress(InputError):
        if path.is_file():
            with open_members(path) as members:
                if LISTING in members or {SUMS, oci.INDEX} <= members.keys():
                    return
    raise InputError(
        f"{path} exists and is not an edgekit image, so it is left alone. Give -o a new file name."
    )


def _write(path: Path, members: Members, epoch: int) -> str:
    """Returns the file's hash. It appears whole or not at all."""
    with whole_file(path) as file:
        file.writelines(tar_chunks(members, epoch))
    return sha256(path)
