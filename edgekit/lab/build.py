"""Finishing a prepared bundle on a device, and bringing its binary back."""

import logging
import subprocess
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edgekit.bundle import mark_compiled
from edgekit.config import validate
from edgekit.lab.device import Device
from edgekit.lab.examine import require_board
from edgekit.lab.link import DEFAULT_TIMEOUT_S, Link
from edgekit.lab.transfer import send_bundle, send_files
from edgekit.runtime.bundle import Bundle
from edgekit.runtime.errors import EdgekitError, Exit, ToolError
from edgekit.runtime.files import write_whole
from edgekit.target import Target

log = logging.getLogger(__name__)

BUILD_PATIENCE_S = 3600.0
PLAN = "deploy/model.engine"

_changing_bundle = threading.Lock()  # several devices may be measuring the same bundle


class NoCompiler(EdgekitError):
    exit_code = Exit.PREPARED


@dataclass(frozen=True)
class OnBoard:
    """Where a program on the device finds them."""

    bundle: str
    runtime: str  # for PYTHONPATH


def build_on(device: str, bundle_dir: str | Path, *, timeout: float = DEFAULT_TIMEOUT_S) -> OnBoard:
    """Run the vendor's step on `device`, put the binary into the bundle and mark it compiled.

    If that fails the bundle stays prepared. NoCompiler is raised if the device lacks the compiler.
    """
    bundle = Bundle(bundle_dir)
    with Link(Device.parse(device), timeout) as link:
        link.lock()
        if bundle.target["backend"] == "tensorrt":
            require_board(link, bundle)
            _build_plan(link, bundle, keep=True)
        else:
            finish(link, bundle)
        there = OnBoard(send_bundle(link, Bundle(bundle_dir)), link.runtime_path)
    log.info("On the board, the bundle is %s; its programs need PYTHONPATH=%s", there.bundle, there.runtime)
    return there


def finish(link: Link, bundle: Bundle) -> Bundle:
    """The bundle in a state that the device can load."""
    if bundle.target["backend"] == "tensorrt":
        _build_plan(link, bundle, keep=bundle.manifest["status"] == "prepared")
        return bundle  # the board keeps its own plan, and need not be sent it
    with _changing_bundle:
        if Bundle(bundle.folder).manifest["status"] == "prepared":
            from edgekit.backends import backend_for

            for name in bundle.files:
                if not name.endswith(".log"):  # an attempt that failed has written its own
                    bundle.file(name)
            backend = backend_for(validate(Target, bundle.target, str(bundle.folder)))
            build = backend.build(bundle.folder, bundle.deploy, runner=partial(_run_tool, link, bundle))
            mark_compiled(bundle.folder, {"binary": build.binary})
        return Bundle(bundle.folder)


def _build_plan(link: Link, bundle: Bundle, *, keep: bool) -> None:
    if keep:
        log.info("Building the engine on %s. This can take minutes.", link.device.name)
    reply, plan = link.request(
        "plan", folder=send_bundle(link, bundle), fetch=keep, patience=BUILD_PATIENCE_S
    )
    if keep:
        with _changing_bundle:
            write_whole(bundle.path(PLAN), plan)
            mark_compiled(bundle.folder, {"binary": PLAN, "built_for": reply["built_for"]})


def _run_tool(link: Link, bundle: Bundle, argv: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    """As if `argv` had run in `folder` on this machine."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    there = str(folder) if link.device.host is None else send_files(link, files)
    log.info("Running %s on %s.", argv[0], link.device.name)
    reply, contents = link.request("tool", argv=argv, folder=there, patience=BUILD_PATIENCE_S)
    if not reply["found"]:
        raise NoCompiler(
            f"{bundle.folder} is prepared, but {link.device.name} has no `{argv[0]}` to finish it. "
            f"Run `edgekit compile {bundle.argument}` where that compiler is."
        )
    start = 0
    for name, size in reply["files"]:
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise ToolError(
                f"{link.device.name} sent the file {name!r}, which lies outside the build folder."
            )
        write_whole(folder / name, contents[start : start + size])
        start += size
    return subprocess.CompletedProcess(argv, reply["code"], reply["log"])
