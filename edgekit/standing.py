"""Where a bundle stands: its gates at compile time, and its latest measurement on each device."""

import json
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from edgekit.bundle import RESULTS, manifest_bytes
from edgekit.runtime.bundle import MANIFEST, Bundle
from edgekit.runtime.errors import InputError

Json = dict[str, Any]


@dataclass(frozen=True)
class Run:
    path: Path
    figures: Json


@dataclass(frozen=True)
class Standing:
    bundle: Bundle
    runs: list[Run]  # the latest complete run of this very model on each device, newest first

    @classmethod
    def of(cls, folder: str | Path) -> Standing:
        bundle = Bundle(folder)
        if not manifest_is_intact(bundle):
            raise InputError(
                f"{folder}: {MANIFEST} has changed since it was written. Copy or compile it again."
            )
        if "figures" not in bundle.manifest:
            raise InputError(f"{folder} comes out of a device image. Use the bundle that was packaged.")
        return cls(bundle, _latest_runs(bundle))

    @property
    def model(self) -> str:
        return PurePath(self.bundle.manifest["source"]["path"]).name

    @property
    def gates(self) -> list[Json]:
        """Each has a name, a detail, whether it passed, and where it was judged."""
        compiled = [gate | {"where": "compile"} for gate in self.bundle.manifest["gates"]]
        return compiled + [
            g | {"where": run.figures["device"]} for run in self.runs for g in run.figures["gates"]
        ]

    @property
    def missed(self) -> list[Json]:
        return [gate for gate in self.gates if not gate["passed"]]

    @property
    def awaits_compiler(self) -> bool:
        """A TensorRT engine is always built on the board, so that bundle is done once it is prepared."""
        return bool(
            self.bundle.manifest["status"] == "prepared" and self.bundle.target["backend"] != "tensorrt"
        )


def manifest_is_intact(bundle: Bundle) -> bool:
    return manifest_bytes(bundle.manifest) == (bundle.folder / MANIFEST).read_bytes()


def _latest_runs(bundle: Bundle) -> list[Run]:
    model, latest = bundle.files[bundle.deploy["model"]], {}
    # Names begin with the time; a later run in the same second has a longer one.
    for path in sorted((bundle.folder / RESULTS).glob("[0-9]*.json"), key=lambda path: path.stem):
        try:
            figures = json.loads(bundle.path(f"{RESULTS}/{path.name}").read_bytes())
            if figures["status"] == "complete" and "aid" not in figures and figures["model_sha256"] == model:
                latest[figures["device"]] = Run(path, figures)
        except ValueError, LookupError, TypeError:
            raise InputError(
                f"{path} is damaged, or is not a result of `edgekit bench`. Remove it."
            ) from None
    return sorted(latest.values(), key=lambda run: run.path.stem, reverse=True)
