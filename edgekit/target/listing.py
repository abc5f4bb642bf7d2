"""`edgekit.targets`: the built-in profiles."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgekit.runtime.errors import Exit
from edgekit.target.profile import Target, load_target, profile_paths

_SHOWN = {"name", "description", "backend", "precisions", "emulated", "refused", "alignment", "vendor"}


@dataclass(frozen=True)
class Targets:
    profiles: dict[Path, Target]
    exit_code = Exit.DONE

    def to_json(self) -> dict[str, Any]:
        return {
            "targets": [
                {**target.model_dump(mode="json", include=_SHOWN), "file": str(path)}
                for path, target in self.profiles.items()
            ]
        }


def targets() -> Targets:
    """The boards that `--target` knows by name, each under the file that describes it."""
    return Targets({path: load_target(name) for name, path in profile_paths().items()})
