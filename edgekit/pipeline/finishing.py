"""The vendor's step on a written bundle, and what a compile returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgekit.backends import backend_for
from edgekit.backends.protocol import Build
from edgekit.bundle import mark_compiled
from edgekit.config import Config, validate
from edgekit.pipeline.writing import write_report
from edgekit.runtime.bundle import Bundle
from edgekit.runtime.errors import Exit, InputError
from edgekit.target import Target

_PLACE = ("container", "container_setup")


@dataclass(frozen=True)
class Compiled:
    """A written bundle. A missed gate or a missing compiler is no exception: see `exit_code`."""

    bundle: Path
    manifest: dict[str, Any]
    next_step: str = ""  # while the bundle is only prepared
    waiting: bool = False  # for a vendor compiler that was wanted and not found

    @property
    def status(self) -> str:
        return str(self.manifest["status"])

    @property
    def passed(self) -> bool:
        return all(gate["passed"] for gate in self.manifest["gates"])

    @property
    def exit_code(self) -> Exit:
        return Exit.GATE_MISSED if not self.passed else Exit.PREPARED if self.waiting else Exit.DONE

    def to_json(self) -> dict[str, Any]:
        return {
            "bundle": str(self.bundle),
            "status": self.status,
            "passed": self.passed,
            "target": self.manifest["target"]["name"],
            **{key: self.manifest[key] for key in ("settings", "gates", "figures", "notes")},
            "lifted": [layer["name"] for layer in self.manifest["layers"] if layer["lifted"]],
            "next_step": self.next_step or None,
            "exit_code": int(self.exit_code),
        }


def finish(folder: Path, device: str | None, prepare_only: bool, config: Config) -> Compiled:
    """Run the vendor's compiler on a prepared bundle: here, in its container, or on `device`."""
    bundle = Bundle(folder)
    if problems := bundle.problems():
        raise InputError(f"{folder}: {problems[0]}. Copy or compile the bundle again.")
    if bundle.manifest["status"] == "compiled":
        return Compiled(folder, bundle.manifest)
    if device and not prepare_only:
        build = _build_on(device, folder)
    else:
        # Where the tool runs is this machine's business, and may have been set since the bundle was prepared.
        vendor = bundle.target["vendor"] | {
            key: value for key, value in config.target.items() if key in _PLACE
        }
        backend = backend_for(validate(Target, bundle.target | {"vendor": vendor}, str(folder)))
        build = backend.build(folder, bundle.deploy, run=not prepare_only)
        if build.binary:
            mark_compiled(folder, {"binary": build.binary})
    if build.binary:
        write_report(folder)
    waiting = not (build.binary or build.on_board or prepare_only)
    return Compiled(
        folder, Bundle(folder).manifest, build.next_step.replace("BUNDLE", bundle.argument), waiting
    )


def _build_on(device: str, folder: Path) -> Build:
    from edgekit.lab.build import NoCompiler, build_on

    try:
        build_on(device, folder)
    except NoCompiler as absent:
        return Build(next_step=str(absent))
    return Build(binary=Bundle(folder).deploy["binary"])
