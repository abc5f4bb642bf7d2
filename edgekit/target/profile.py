"""Finding, reading and overriding a profile."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from edgekit.config import read_toml, validate
from edgekit.runtime.errors import InputError
from edgekit.target.cost import Cost
from edgekit.target.power import Power
from edgekit.target.quantization import Quantization
from edgekit.target.table import Table

Precision = Literal["fp32", "fp16", "int8", "w4a8", "w4a4"]


class Target(Table):
    name: str
    description: str = ""
    backend: Literal["onnxruntime", "tensorrt", "ascend", "vitis"]
    architecture: Literal["amd64", "arm64", "arm"] | None = None  # of its processor, for device images
    containers: bool = True  # whether its system runs OCI images
    precisions: tuple[Precision, ...] = Field(min_length=1)  # those it computes in; the first is the default
    emulated: dict[Precision, str] = {}  # those it only stores, each with what the user should know
    refused: dict[Precision, str] = {}  # the reason for any other
    float_type: Literal["float32", "float16"] = "float32"  # of whatever is not quantized
    alignment: int = Field(1, ge=1)  # pruned widths are multiples of this
    quantization: Quantization
    rules: tuple[str, ...] = ()  # the rewrites that legalise a model, by name
    operators: dict[str, Any] = {}  # limits; the backend gives them meaning
    vendor: dict[str, str] = {}  # soc_version, fingerprint, container and the like
    cost: Cost
    power: Power | None = None

    def choose_precision(self, wanted: Precision | None) -> Precision:
        if wanted is None:
            return self.precisions[0]
        offered = [*self.precisions, *self.emulated]
        if wanted not in offered:
            reason = self.refused.get(wanted, "its profile does not list it")
            raise InputError(
                f"{self.name} cannot take {wanted}: {reason}. Choose one of {', '.join(offered)}."
            )
        return wanted


def profile_paths() -> dict[str, Path]:
    """The built-in profiles, which lie inside an installed package and beside a checkout's."""
    package = Path(__file__).parent.parent
    folder = package / "profiles" if (package / "profiles").is_dir() else package.parent / "targets"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_target(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Target:
    """A built-in profile or a TOML file, with the values of a project's `[target]` table put in."""
    path = _find(str(name))
    data = {"name": path.stem, **read_toml(path)}
    source = f"{path.name} with the [target] table of edgekit.toml" if overrides else str(path)
    return validate(Target, _overridden(data, overrides or {}), source)


def _find(name: str) -> Path:
    if name.lower().endswith(".toml"):
        return Path(name)
    known = profile_paths()
    if name.lower() not in known:
        near = "".join(f" Did you mean '{match}'?" for match in difflib.get_close_matches(name, known, 1))
        raise InputError(
            f"Unknown target '{name}'.{near} Choose one of {', '.join(known)}, or give a FILE.toml."
        )
    return known[name.lower()]


def _overridden(data: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Vendor values may be given bare. A project serves many targets, so another vendor's are skipped."""
    bare = {key: value for key, value in overrides.items() if key not in Target.model_fields}
    own = {key: value for key, value in bare.items() if key in data.get("vendor", {})}
    if foreign := bare.keys() - own.keys():
        known = {key for path in profile_paths().values() for key in read_toml(path).get("vendor", {})}
        for key in sorted(foreign - known):
            choices = sorted(known | Target.model_fields.keys())
            near = "".join(
                f" Did you mean '{match}'?" for match in difflib.get_close_matches(key, choices, 1)
            )
            raise InputError(f"Unknown key '{key}' under [target].{near}")
    tables = {key: value for key, value in overrides.items() if key not in bare}
    return _merged(_merged(data, tables), {"vendor": own})


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged
