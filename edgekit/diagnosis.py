"""`edgekit.doctor`: which toolchains and sensors this machine or a board has, and how to get the rest."""

import importlib.util
import shutil
from dataclasses import replace
from pathlib import Path

from edgekit.backends.toolchain import container_engine, why_absent
from edgekit.config import load_config
from edgekit.lab.device import LOCAL
from edgekit.lab.examine import Check, Examination, examine
from edgekit.project import StrPath
from edgekit.target import Target, load_target

# The compiler that a built-in target needs on the host, and where it comes from.
_COMPILERS = {
    "atlas310": ("atc", "Install Huawei's CANN toolkit and source its set_env.sh"),
    "zcu102": ("vai_c_xir", "Run in AMD's Vitis AI 3.0 image"),
}
_EXTRAS = {
    "tensorrt_rtx": ("tensorrt-check", "building a Jetson bundle here as a check"),
    "torch": ("torch", "timm:NAME, .pt2 files, --recover and the zoo"),
    "distributed": ("cluster", "running a matrix on Dask"),
}
_ONLY_ON_BOARDS = "Only the board needs it: see `edgekit doctor --device ssh://BOARD`."


def doctor(device: str | None = None, *, config: StrPath | None = None) -> Examination:
    """Examine a board, or with no `device` this machine. What is optional and absent is no failure."""
    if device:
        return examine(device)
    overrides = load_config(Path(config) if config else None).target
    compilers = [_compiler(load_target(name, overrides), *needs) for name, needs in _COMPILERS.items()]
    here = examine(LOCAL)
    local = [
        check if check.ok or check.remedy else replace(check, remedy=_ONLY_ON_BOARDS)
        for check in here.checks
        if check.name != "free"
    ]
    ssh = shutil.which("ssh")
    reach = Check(
        "ssh", bool(ssh), ssh or "not on PATH", "" if ssh else "Install OpenSSH's client for --device."
    )
    return replace(
        here, checks=[*local, *compilers, reach, *(_extra(name, *use) for name, use in _EXTRAS.items())]
    )


def _compiler(target: Target, tool: str, source: str) -> Check:
    if path := shutil.which(tool):
        return Check(tool, True, path)
    if (image := target.vendor.get("container")) and (engine := container_engine()):
        return Check(tool, True, f"to be run by {engine} in {image}, which was not started for this check")
    remedy = (
        f"{source}, or set `container` under [target], or compile with `--device ssh://HOST`. "
        f"Without it, a bundle for {target.name} is only prepared."
    )
    return Check(tool, False, why_absent(tool, target.vendor), remedy)


def _extra(module: str, extra: str, use: str) -> Check:
    if importlib.util.find_spec(module):
        return Check(module, True, "installed")
    return Check(module, False, "not installed", f"For {use}: pip install 'edgekit[{extra}]'.")
