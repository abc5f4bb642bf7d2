"""Whether a device is a bundle's board, and whether it is ready to be measured."""

from dataclasses import dataclass
from typing import Any

from edgekit.lab.device import Device
from edgekit.lab.link import DEFAULT_TIMEOUT_S, LOADING_PATIENCE_S, Link
from edgekit.lab.power import sensor_specs
from edgekit.runtime.bundle import Bundle
from edgekit.runtime.errors import Exit, InputError, ToolError

_BASICS = {"numpy": "Install python3-numpy on the board.", "cv2": "Install python3-opencv on the board."}
# What each backend imports. Of the names within one tuple, any will do.
_ENGINES: dict[str, list[tuple[str, ...]]] = {
    "onnxruntime": [("onnxruntime",)],
    "tensorrt": [("tensorrt",), ("pycuda.driver", "libcudart")],
    "ascend": [("acl",)],
    "vitis": [("xir",), ("vart",)],
}


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    remedy: str = ""


@dataclass(frozen=True)
class Examination:
    device: str
    board: dict[str, str]
    checks: list[Check]
    ready: bool  # for at least one backend

    @property
    def exit_code(self) -> Exit:
        return Exit.DONE if self.ready else Exit.TOOL_FAILED

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "checks": [vars(check) for check in self.checks]}


def require_board(link: Link, bundle: Bundle | None) -> dict[str, str]:
    """Refuse a device that cannot be the bundle's target. Returns the versions of what it imports."""
    target: dict[str, Any] = bundle.target if bundle else {"backend": ""}
    needs = _ENGINES.get(target["backend"], [])
    found = _modules(link, [*_BASICS, *(name for choices in needs for name in choices)])
    lacking, chip = _lacking(found, needs), target.get("vendor", {}).get("soc", "")
    if lacking and target["backend"] == "onnxruntime":
        raise ToolError(f"{lacking}. Install onnxruntime there, or name another Python with `?python=PATH`.")
    if not lacking and chip not in link.board.get("compatible", chip):
        lacking = f"it is a {link.board.get('model', 'board')} with no {chip}"
    if lacking:
        raise InputError(
            f"The bundle is for {target['name']}, and {link.device.name} is not that board: {lacking}. "
            "Measure it on its board with `--device ssh://BOARD`; `edgekit eval` scores its simulation here."
        )
    for name, remedy in _BASICS.items():
        if name in found["missing"]:
            raise ToolError(f"{_lacking(found, [(name,)])}. {remedy}")
    return dict(found["versions"])


def numpy_for_aids(versions: dict[str, str]) -> Check:
    """Ubuntu 18.04, and so JetPack 4, has NumPy 1.13. That is enough for a model alone."""
    version = versions["numpy"]
    if tuple(map(int, version.split(".")[:2])) >= (1, 19):
        return Check("aids", True, "NumPy is new enough")
    remedy = "On the board, run `python3 -m pip install pip==21.3.1`, and then the same for numpy==1.19.4."
    return Check("aids", False, f"The navigation aids need NumPy 1.19, and the board has {version}", remedy)


def examine(device: str, *, timeout: float = DEFAULT_TIMEOUT_S) -> Examination:
    """What `edgekit doctor --device` reports: imports, the power sensor and the power mode."""
    parsed = Device.parse(device)
    with Link(parsed, timeout) as link:
        engines = [name for needs in _ENGINES.values() for choices in needs for name in choices]
        found = _modules(link, [*_BASICS, *engines])
        sensor = _sensor_check(link, _lacking(found, _ENGINES["ascend"]) == "")
        free = link.request("lock")[0]["held"]
    basics = [_import_check(name, found, [(name,)], remedy) for name, remedy in _BASICS.items()]
    backends = [_import_check(name, found, needs, "") for name, needs in _ENGINES.items()]
    checks = [
        Check("python", True, link.board["python"]),
        *basics,
        *([numpy_for_aids(found["versions"])] if basics[0].ok else []),
        *backends,
        sensor,
        *_mode_checks(link.board),
    ]
    checks.append(Check("free", free, "no run holds it" if free else "another run holds it"))
    ready = all(check.ok for check in basics) and any(check.ok for check in backends)
    return Examination(parsed.name, link.board, checks, ready)


def _modules(link: Link, names: list[str]) -> dict[str, Any]:
    return link.request("modules", names=names, patience=LOADING_PATIENCE_S)[0]


def _lacking(found: dict[str, Any], needs: list[tuple[str, ...]]) -> str:
    for choices in needs:
        if all(name in found["missing"] for name in choices):
            return f"Python cannot import {' or '.join(choices)} ({found['missing'][choices[0]]})"
    return ""


def _import_check(name: str, found: dict[str, Any], needs: list[tuple[str, ...]], remedy: str) -> Check:
    if lacking := _lacking(found, needs):
        return Check(name, False, lacking, remedy)
    versions = found["versions"]
    present = [next(module for module in choices if module in versions) for choices in needs]
    return Check(name, True, ", ".join(f"{module} {versions[module]}" for module in present))


def _sensor_check(link: Link, has_ascend: bool) -> Check:
    found, _ = link.request("sensors", specs=sensor_specs(None, "dcmi" if has_ascend else None))
    if "reason" in found:
        return Check(
            "power sensor", False, found["reason"], "An external meter works too: see `bench --meter`."
        )
    detail = f"{found['name']}: {', '.join(found['rails'])}"
    if not found["total"]:
        return Check("power sensor", False, f"{detail}; no rail for the total", "Use `bench --meter`.")
    return Check("power sensor", True, f"{detail}; the total covers {found['covers']}")


def _mode_checks(board: dict[str, str]) -> list[Check]:
    if "l4t" not in board:
        return [Check("governor", True, board["governor"])] if "governor" in board else []
    mode = board.get("power_mode", "")
    remedy = "For the highest speed, choose MAXN with `sudo nvpmodel -m`, then run `sudo jetson_clocks`."
    fastest = mode.startswith("MAXN")
    return [Check("power mode", fastest, mode or "nvpmodel does not say", "" if fastest else remedy)]
