"""Reading a bundle. A file is handed out only if it lies inside the folder and matches its hash."""

import json
import os
import shlex
from pathlib import Path
from typing import Any, Dict, List, Optional

import numpy as np

from edgekit.runtime.errors import InputError
from edgekit.runtime.files import PathLike
from edgekit.runtime.files import sha256 as sha256

FORMAT = 1
MANIFEST = "manifest.json"
PROBE = "probe.npz"

Tensors = Dict[str, np.ndarray]

_SECTIONS = ("target", "signature", "processing", "deploy", "files")


class Bundle:
    """A folder written by `edgekit compile`."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.manifest = _read_manifest(self.folder)
        self.target: Dict[str, Any] = self.manifest["target"]
        self.deploy: Dict[str, Any] = self.manifest["deploy"]
        self.files: Dict[str, str] = self.manifest["files"]

    @property
    def argument(self) -> str:
        """Its folder, for a command that the user may paste into a shell."""
        return shlex.quote(str(self.folder))

    def path(self, name: str) -> Path:
        """Where `name` lies or would lie. Neither `..` nor a link may lead out of the bundle."""
        root = Path(os.path.realpath(str(self.folder)))
        path = Path(os.path.realpath(str(root / name)))
        if root not in path.parents:
            raise InputError(
                f"{self.folder}: the manifest names {name!r}, which lies outside the bundle. "
                "Compile the bundle again."
            )
        return path

    def file(self, name: str) -> Path:
        """The path of a file that the manifest lists, after checking its content."""
        problem = self._problem(name)
        if problem:
            raise InputError(f"{self.folder}: {problem}. Copy or compile the bundle again.")
        return self.path(name)

    def arrays(self, name: str) -> Tensors:
        with np.load(str(self.file(name)), allow_pickle=False) as archive:
            return {key: archive[key] for key in archive.files}

    def probe(self, side: str) -> Tensors:
        """The "input" or "output" tensors of the one sample that the bundle carries, by name."""
        arrays = self.arrays(PROBE).items()
        return {key.partition("/")[2]: array for key, array in arrays if key.startswith(side + "/")}

    def problems(self) -> List[str]:
        """One line for each listed file that is missing or has changed."""
        return [problem for problem in map(self._problem, sorted(self.files)) if problem]

    def _problem(self, name: str) -> Optional[str]:
        path = self.path(name)
        if name not in self.files:
            return f"{name} is not listed in the manifest"
        if not path.is_file():
            return f"{name} is missing"
        if sha256(path) != self.files[name]:
            return f"{name} has changed since it was written"
        return None


def _read_manifest(folder: Path) -> Dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        why = f"it holds no {MANIFEST}" if folder.is_dir() else "no such folder"
        raise InputError(f"{folder} is not an edgekit bundle ({why}). Make one with `edgekit compile`.")
    try:
        manifest = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy or compile the bundle again.") from None
    if not isinstance(manifest, dict) or "edgekit" not in manifest:
        raise InputError(f"{path} was not written by edgekit. Make a bundle with `edgekit compile`.")
    if manifest.get("format") != FORMAT:
        raise InputError(
            f"{path} has format {manifest.get('format')!r}, and this edgekit reads format {FORMAT}. "
            f"Use edgekit {manifest['edgekit']}, or compile the bundle again."
        )
    for section in _SECTIONS:
        if not isinstance(manifest.get(section), dict):
            raise InputError(f"{path} lacks its {section!r} section. Copy or compile the bundle again.")
    return manifest
